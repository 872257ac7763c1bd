//! From utterances and streams to words with their times.

use std::io::Read;
use std::path::PathBuf;

use refrain_audio::{Frames, Utterance};
use refrain_decode::{Decoder, Search, Word};
use refrain_recipes_core::Result;
use refrain_train::Progress;

use crate::Units;
use crate::language::{check_words, read_model, read_words};
use crate::listening::FILE_FRAMES;
use crate::recognizer::{Heard, Recognizer};

/// A silence this long ends a word.
const PAUSE_SECONDS: f64 = 0.8;

/// How to find the words. With nothing set, the best symbol of each step is taken, except that
/// phones are always searched for the words of their lexicon.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Decoding {
    /// The width of the beam search.
    pub beam: Option<usize>,
    /// An ARPA language model, which may be gzipped.
    pub lm: Option<PathBuf>,
    /// A file with the only words that may be output, one at the start of each line.
    pub words: Option<PathBuf>,
    /// What the language model's natural logarithms are multiplied by.
    pub lm_weight: Option<f32>,
    /// What is added to them for each word.
    pub word_bonus: Option<f32>,
}

/// A word, with its times in seconds from the start of its utterance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TimedWord {
    /// The word.
    pub word: String,
    /// When it begins.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The probability that it is right, as calibrated on validation data. In an alignment, and
    /// without such data, it is the geometric mean of its symbols' highest probabilities.
    pub confidence: f32,
}

/// What a model hears in an utterance.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// The words, in order.
    pub words: Vec<TimedWord>,
}

impl Transcript {
    /// The words with spaces between them.
    pub fn text(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| word.word.as_str())).join(" ")
    }
}

pub(crate) fn text_of(words: &[Word]) -> String {
    Vec::from_iter(words.iter().map(|word| word.text.as_str())).join(" ")
}

/// A model trained with CTC, and a way to decode it.
#[derive(Debug)]
pub struct Transcriber<'a> {
    pub(crate) recognizer: &'a Recognizer,
    pub(crate) decoder: Decoder,
}

impl Recognizer {
    /// Reads the files that `decoding` names.
    pub fn transcriber(
        &self,
        decoding: &Decoding,
        progress: &dyn Progress,
    ) -> Result<Transcriber<'_>> {
        let vocabulary = self.vocabulary()?;
        let pause = (PAUSE_SECONDS / self.description.front_end.step_seconds()) as usize;
        let alphabet = vocabulary.alphabet().pause(pause);
        let mut search = Search::default();
        if let Some(path) = &decoding.lm {
            let model = read_model(path)?;
            check_words(path, model.words(), vocabulary, progress)?;
            search.model = Some(model);
        }
        if let Some(path) = &decoding.words {
            let words = read_words(path)?;
            check_words(path, words.iter().map(String::as_str), vocabulary, progress)?;
            search.lexicon = Some(vocabulary.spellings(words.iter().map(String::as_str)));
        } else if vocabulary.units == Units::Phones {
            search.lexicon = Some(vocabulary.spellings(vocabulary.lexicon.words()));
        }
        search.width = decoding.beam.unwrap_or(search.width);
        search.weight = decoding.lm_weight.unwrap_or(search.weight);
        search.bonus = decoding.word_bonus.unwrap_or(search.bonus);
        let is_greedy =
            decoding.beam.is_none() && search.model.is_none() && search.lexicon.is_none();
        let decoder = match is_greedy {
            true => Decoder::greedy(alphabet),
            false => Decoder::beam(alphabet, search),
        };
        Ok(Transcriber {
            recognizer: self,
            decoder,
        })
    }
}

impl Transcriber<'_> {
    /// Hands each utterance to `deliver` in order, with its transcript or why it has none.
    pub fn transcribe(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
        mut deliver: impl FnMut(&Utterance, Result<Transcript>) -> anyhow::Result<()>,
    ) -> Result<()> {
        let recognizer = self.recognizer;
        let whole = |_: &Utterance, heard: Heard| {
            let scores = recognizer.log_probabilities(&heard.hidden)?;
            Ok(self.timed(self.decoder.decode(&scores)?))
        };
        let long = |utterance: &Utterance| {
            let blocks = Frames::of(utterance, &recognizer.extractor)?;
            self.follow(blocks, FILE_FRAMES, |_| Ok(()))
        };
        let finish = |utterance: &Utterance, transcript: Result<Option<Transcript>>| {
            let transcript = transcript.transpose().unwrap_or_else(|| long(utterance));
            Ok(deliver(utterance, transcript)?)
        };
        let most_seconds = recognizer.window_seconds();
        recognizer.hear_all(utterances, most_seconds, progress, whole, finish)
    }

    /// Transcribes a stream as it arrives, with the result that the same audio has as a file.
    /// `deliver` gets the further words that are settled.
    ///
    /// The stream is in a format of files, or else one channel of little-endian 16-bit samples at
    /// `rate`, by default the model's own. `name` stands for it in messages.
    pub fn stream(
        &self,
        name: &str,
        input: impl Read + Send + Sync + 'static,
        rate: Option<u32>,
        deliver: impl FnMut(&Transcript) -> anyhow::Result<()>,
    ) -> Result<Transcript> {
        self.recognizer.description.front_end.check_audio(name)?;
        let extractor = &self.recognizer.extractor;
        let rate = rate.unwrap_or(extractor.config().sample_rate);
        self.follow(Frames::live(name, input, rate, extractor)?, 0, deliver)
    }

    fn follow(
        &self,
        blocks: Frames,
        least: usize,
        mut deliver: impl FnMut(&Transcript) -> anyhow::Result<()>,
    ) -> Result<Transcript> {
        let (mut decoding, mut all) = (self.decoder.start(), Transcript::default());
        let mut settle = |words: Vec<Word>| {
            let settled = self.timed(words);
            if !settled.words.is_empty() {
                deliver(&settled)?;
            }
            all.words.extend(settled.words);
            Ok(())
        };
        self.recognizer
            .listen(blocks, least, &mut |scores| settle(decoding.push(scores)?))?;
        settle(decoding.finish())?;
        Ok(all)
    }

    fn timed(&self, words: Vec<Word>) -> Transcript {
        let time = |step: usize| step as f64 * self.recognizer.description.front_end.step_seconds();
        let odds = self.recognizer.description.odds;
        let calibrated = |own: f32| odds.map_or(own, |odds| odds.apply(own.into()) as f32);
        let timed = |word: Word| TimedWord {
            start: time(word.first_frame),
            end: time(word.last_frame + 1),
            confidence: calibrated(word.confidence),
            word: word.text,
        };
        let words = words.into_iter().map(timed).collect();
        Transcript { words }
    }
}
