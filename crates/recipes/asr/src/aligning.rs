//! When each word and symbol of a known transcript is said.

use std::ops::Range;

use refrain_audio::{Frames, Utterance};
use refrain_decode::{Token, align};
use refrain_models::Acoustic;
use refrain_recipes_core::{Result, fault};
use refrain_train::Progress;

use crate::TimedWord;
use crate::corpus::{check_keys, name};
use crate::listening::FILE_FRAMES;
use crate::recognizer::{Heard, Recognizer};
use crate::screening::tolerate;

/// CTC marks a symbol with a step or two. It is taken to last up to this long on either side.
const REACH_SECONDS: f64 = 0.15;

/// An utterance's transcript, placed in time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Alignment {
    /// Each word, from the first frame of its first symbol to the last of its last.
    pub words: Vec<TimedWord>,
    /// For each frame, the number of its symbol in [`Recognizer::symbols`].
    pub labels: Vec<u32>,
}

impl Recognizer {
    /// The names of a CTC model's classes, and last `<sil>`. None has white space.
    pub fn symbols(&self) -> Result<Vec<&str>> {
        let own = self.vocabulary()?.symbols.iter();
        let mut symbols = vec!["<blank>"];
        symbols.extend(own.map(|symbol| if symbol == " " { "<space>" } else { symbol }));
        symbols.push("<sil>");
        Ok(symbols)
    }

    /// Hands each utterance to `deliver` in order, with its alignment. A few that cannot be aligned
    /// are named and skipped.
    pub fn align(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
        mut deliver: impl FnMut(&Utterance, Alignment) -> anyhow::Result<()>,
    ) -> Result<()> {
        self.vocabulary()?;
        check_keys(utterances)?;
        let whole = |utterance: &Utterance, heard: Heard| {
            let scores = self.log_probabilities(&heard.hidden)?;
            self.align_one(utterance, &scores, heard.frames)
        };
        let long = |utterance: &Utterance| {
            let (blocks, mut scores) = (Frames::of(utterance, &self.extractor)?, Vec::new());
            let frames = self.listen(blocks, FILE_FRAMES, &mut |more| {
                scores.extend_from_slice(more);
                Ok(())
            })?;
            self.align_one(utterance, &scores, frames)
                .map_err(|cause| fault!(Data, "{}: {cause}", name(utterance)))
        };
        let mut faults = Vec::new();
        let finish = |utterance: &Utterance, alignment: Result<Option<Alignment>>| {
            match alignment.transpose().unwrap_or_else(|| long(utterance)) {
                Ok(alignment) => deliver(utterance, alignment)?,
                Err(fault) => faults.push(fault.to_string()),
            }
            Ok(())
        };
        self.hear_all(utterances, self.window_seconds(), progress, whole, finish)?;
        tolerate(&faults, utterances.len(), progress)
    }

    /// `scores` are the log-probabilities of the steps that its `frames` make.
    fn align_one(&self, utterance: &Utterance, scores: &[f32], frames: usize) -> Result<Alignment> {
        let (vocabulary, front_end) = (self.vocabulary()?, &self.description.front_end);
        let missing = || fault!(Data, "it has no transcript");
        let text = &vocabulary.normalized(utterance.text.as_deref().ok_or_else(missing)?);
        let classes = vocabulary.classes();
        let unknown = |part| fault!(Data, "the model cannot output {part:?}");
        let encoded = vocabulary.encode(text).map_err(unknown)?;
        let target = Vec::from_iter(encoded.into_iter().map(|class| class as usize));
        let mut tokens = align(scores, classes, Acoustic::BLANK as usize, &target)?;
        tokens.retain(|token| Some(token.class as u32) != vocabulary.space());

        let frame_seconds = front_end.features.frame_seconds();
        let reach = (REACH_SECONDS / frame_seconds).round() as usize;
        let spans = spread(&tokens, front_end.stack, reach, frames);
        let mut labels = vec![classes as u32; frames];
        for (token, span) in tokens.iter().zip(&spans) {
            labels[span.clone()].fill(token.class as u32);
        }
        let peak = |token: &Token| {
            let steps = token.first_frame..=token.last_frame;
            let own = steps.map(|step| scores[step * classes + token.class]);
            own.fold(f32::MIN, f32::max)
        };
        let (mut words, mut first) = (Vec::new(), 0);
        for word in text.split_whitespace() {
            let end = first + vocabulary.spell(word).map_err(unknown)?.len();
            let peaks: f32 = tokens[first..end].iter().map(peak).sum();
            words.push(TimedWord {
                word: word.into(),
                start: spans[first].start as f64 * frame_seconds,
                end: spans[end - 1].end as f64 * frame_seconds,
                confidence: (peaks / (end - first) as f32).exp(),
            });
            first = end;
        }
        Ok(Alignment { words, labels })
    }
}

/// The frames of each token, when each blank frame goes to the nearest one within `reach`.
fn spread(tokens: &[Token], stack: usize, reach: usize, frames: usize) -> Vec<Range<usize>> {
    let start = |token: &Token| token.first_frame * stack;
    let end = |token: &Token| (token.last_frame + 1) * stack;
    let middle =
        |next: usize| Some((end(tokens.get(next.checked_sub(1)?)?) + start(tokens.get(next)?)) / 2);
    let span = |(index, token)| {
        let earliest = middle(index).unwrap_or(0);
        let latest = middle(index + 1).unwrap_or(frames);
        start(token).saturating_sub(reach).max(earliest)..(end(token) + reach).min(latest)
    };
    tokens.iter().enumerate().map(span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_go_to_the_nearest_symbol_and_long_gaps_stay_silent() {
        let tokens = [(2, 2), (5, 6), (20, 20)].map(|(first_frame, last_frame)| Token {
            class: 1,
            first_frame,
            last_frame,
        });
        assert_eq!(spread(&tokens, 3, 4, 62), [2..12, 12..25, 56..62]);
    }
}
