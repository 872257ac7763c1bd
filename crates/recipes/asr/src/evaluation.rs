//! Error rates, in all and by speaker.

use std::collections::BTreeMap;

use refrain_audio::{Measured, Utterance, measure_all};
use refrain_decode::ErrorCounts;
use refrain_recipes_core::Result;
use refrain_train::Progress;

use crate::Transcriber;
use crate::corpus::transcripts;

/// The errors in some utterances.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Errors {
    /// The number of utterances.
    pub count: usize,
    /// The errors in words.
    pub words: ErrorCounts,
    /// The errors in characters.
    pub characters: ErrorCounts,
}

impl Errors {
    /// Returns the errors that it adds.
    pub(crate) fn add(&mut self, reference: &str, hypothesis: &str) -> Self {
        let reference = reference.split_whitespace().collect::<Vec<_>>().join(" ");
        let own = Self {
            count: 1,
            words: ErrorCounts::words(&reference, hypothesis),
            characters: ErrorCounts::characters(&reference, hypothesis),
        };
        self.merge(own);
        own
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.words += other.words;
        self.characters += other.characters;
    }
}

/// How well a model transcribes some utterances.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The errors in all of them.
    pub all: Errors,
    /// The errors of each speaker who is named.
    pub speakers: BTreeMap<String, Errors>,
    /// The id of each utterance with errors, what was said, and what was heard.
    pub wrong: Vec<[String; 3]>,
    /// What was heard in those with empty transcripts, and in any negatives.
    pub wordless: Wordless,
}

/// The false alarms in audio that has no words.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Wordless {
    /// The number of utterances.
    pub count: usize,
    /// Their length.
    pub hours: f64,
    /// Those that gave a word.
    pub with_words: usize,
    /// The words that they gave.
    pub false_alarms: usize,
}

impl Transcriber<'_> {
    /// Transcribes utterances and compares the results with their transcripts. One that cannot be
    /// read is an error, since a score without it would mislead.
    pub fn evaluate(&self, data: &[Utterance], progress: &dyn Progress) -> Result<Evaluation> {
        self.evaluate_with(data, &[], progress)
    }

    /// The same with `negatives`, which must give no words whatever their transcripts say. They do not
    /// count in the error rates.
    pub fn evaluate_with(
        &self,
        utterances: &[Utterance],
        negatives: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let vocabulary = self.recognizer.vocabulary()?;
        let written = transcripts(utterances, progress)?;
        let texts = Vec::from_iter(written.iter().map(|text| vocabulary.normalized(text)));
        vocabulary.warn_of_unknown(&Vec::from_iter(texts.iter().map(String::as_str)), progress);
        let mut evaluation = Evaluation::default();
        let (mut texts, mut wordless) = (texts.into_iter(), Vec::new());
        let all = [utterances, negatives].concat();
        self.transcribe(&all, progress, |utterance, transcript| {
            let (said, transcript) = (texts.next(), transcript?);
            let heard = transcript.text();
            if let Some(said) = &said {
                let errors = evaluation.all.add(said, &heard);
                if let Some(speaker) = &utterance.speaker {
                    let own = evaluation.speakers.entry(speaker.clone()).or_default();
                    own.merge(errors);
                }
            }
            let said = said.unwrap_or_default();
            if said.trim().is_empty() {
                wordless.push(utterance.clone());
                evaluation.wordless.with_words += usize::from(!heard.is_empty());
                evaluation.wordless.false_alarms += transcript.words.len();
            }
            if said.split_whitespace().ne(heard.split_whitespace()) {
                evaluation.wrong.push([utterance.id.clone(), said, heard]);
            }
            Ok(())
        })?;
        let features = &self.recognizer.description.front_end.features;
        evaluation.wordless.count = wordless.len();
        for measured in measure_all(&wordless, || ()) {
            evaluation.wordless.hours += match measured? {
                Measured::Audio { seconds, .. } => seconds,
                Measured::Features { frames, .. } => frames as f64 * features.frame_seconds(),
                _ => 0.0,
            } / 3600.0;
        }
        Ok(evaluation)
    }
}
