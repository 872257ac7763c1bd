//! Error rates, in all and by speaker.

use std::collections::BTreeMap;

use refrain_audio::Utterance;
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
}

impl Transcriber<'_> {
    /// Transcribes utterances and compares the results with their transcripts. One that cannot be
    /// read is an error, since a score without it would mislead.
    pub fn evaluate(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let vocabulary = self.recognizer.vocabulary()?;
        let written = transcripts(utterances, progress)?;
        let texts = Vec::from_iter(written.iter().map(|text| vocabulary.normalized(text)));
        vocabulary.warn_of_unknown(&Vec::from_iter(texts.iter().map(String::as_str)), progress);
        let mut evaluation = Evaluation::default();
        self.transcribe(utterances, progress, |utterance, transcript| {
            let reference = vocabulary.normalized(utterance.transcript()?);
            let errors = evaluation.all.add(&reference, &transcript?.text());
            if let Some(speaker) = &utterance.speaker {
                let own = evaluation.speakers.entry(speaker.clone()).or_default();
                own.merge(errors);
            }
            Ok(())
        })?;
        Ok(evaluation)
    }
}
