//! From log-probabilities to words, all at once or as they come.

use crate::beam::Beam;
use crate::greedy::{best_class, check};
use crate::scorer::{Scorer, Search};
use crate::words::Spelling;
use crate::{Alphabet, Error, Role, Word};

/// Decodes the output of one CTC model. Build it once, and share it between threads.
#[derive(Debug)]
pub struct Decoder {
    alphabet: Alphabet,
    search: Option<(usize, Scorer)>,
}

impl Decoder {
    /// Takes the best class of each frame.
    pub fn greedy(alphabet: Alphabet) -> Self {
        let search = None;
        Self { alphabet, search }
    }

    /// Searches for the most probable words.
    pub fn beam(alphabet: Alphabet, search: Search) -> Self {
        let search = Some((search.width.max(1), Scorer::new(search)));
        Self { alphabet, search }
    }

    /// The words in row-major `[frames, classes]` log-probabilities.
    pub fn decode(&self, scores: &[f32]) -> Result<Vec<Word>, Error> {
        let mut decoding = self.start();
        let mut words = decoding.push(scores)?;
        words.extend(decoding.finish());
        Ok(words)
    }

    /// Begins an utterance whose frames come a few at a time.
    pub fn start(&self) -> Decoding<'_> {
        let search = self.search.as_ref();
        Decoding {
            alphabet: &self.alphabet,
            frames: 0,
            beam: search.map(|(width, scorer)| Beam::new(&self.alphabet, scorer, *width)),
            spelling: Spelling::default(),
            last: self.alphabet.blank,
        }
    }
}

/// An utterance that is being decoded. Its words do not depend on how its frames are divided, and
/// its memory does not grow with their number.
pub struct Decoding<'a> {
    alphabet: &'a Alphabet,
    frames: usize,
    beam: Option<Beam<'a>>,
    /// Without a beam, the best path's word and class.
    spelling: Spelling,
    last: usize,
}

impl Decoding<'_> {
    /// Takes more frames, and returns the further words that no later frame can change.
    pub fn push(&mut self, scores: &[f32]) -> Result<Vec<Word>, Error> {
        let (classes, mut words) = (self.alphabet.symbols.len(), Vec::new());
        check(scores, classes, self.alphabet.blank, self.frames)?;
        for row in scores.chunks_exact(classes) {
            match &mut self.beam {
                Some(beam) => beam.advance(self.frames, row, &mut words),
                None => words.extend(self.follow(row)),
            }
            self.frames += 1;
        }
        Ok(words)
    }

    /// The remaining words.
    pub fn finish(mut self) -> Vec<Word> {
        self.beam
            .map_or_else(|| Vec::from_iter(self.spelling.take()), Beam::finish)
    }

    fn follow(&mut self, row: &[f32]) -> Option<Word> {
        let class = best_class(row);
        let (symbols, blank) = (&self.alphabet.symbols, self.alphabet.blank);
        let last = std::mem::replace(&mut self.last, class);
        let was_whole = last != blank && symbols[last].1 == Role::Whole;
        if class == blank {
            let ends = was_whole || self.frames - self.spelling.last_frame >= self.alphabet.pause;
            return ends.then(|| self.spelling.take())?;
        }
        if class == last {
            self.spelling.hold(self.frames, row[class]);
            return None;
        }
        let (text, role) = &symbols[class];
        let ended = (was_whole || *role != Role::Inside).then(|| self.spelling.take());
        self.spelling.add(text, self.frames, row[class]);
        ended.flatten()
    }
}

impl std::fmt::Debug for Decoding<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Decoding")
            .field("frames", &self.frames)
            .finish_non_exhaustive()
    }
}
