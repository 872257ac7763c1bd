//! Cross-validation by speaker.

use std::collections::{BTreeSet, HashSet};

use refrain_recipes_core::folds::{Folds, deal};
use refrain_recipes_core::{Result, Start};
use refrain_report::words::{a_few, counted};
use refrain_train::{Quiet, Ranks, Scores};
use serde_json::json;

use crate::recognizer::Description;
use crate::screening::Entry;
use crate::training::{Speech, learn};
use crate::{Decoding, Recognizer, Settings};

/// The utterances before any is held out, and the fold of each training one.
pub(crate) struct Plan {
    speech: Speech,
    fold_of: Vec<usize>,
    noun: &'static str,
}

impl Plan {
    /// Unless every utterance has a speaker, and there are several, it divides the utterances.
    pub fn new(speech: &Speech, settings: &Settings) -> Result<Self> {
        let (count, seed) = (settings.split.folds, settings.train.seed);
        let entries = speech.split.train.iter();
        let speakers: Option<Vec<_>> = entries.map(|own| own.utterance.speaker.as_ref()).collect();
        let copies = &speech.copies[..speech.split.train.len()];
        let (noun, fold_of) = match speakers.filter(|all| all.iter().any(|own| *own != all[0])) {
            Some(speakers) => ("speaker", deal(&speakers, "speaker", count, seed)?),
            None => ("utterance", deal(copies, "utterance", count, seed)?),
        };
        Ok(Self {
            speech: speech.clone(),
            fold_of,
            noun,
        })
    }

    /// What a fold trains on, and is tested on. Copies of the latter are in neither.
    fn divide(&self, fold: usize, settings: &Settings) -> Result<(Speech, Vec<&Entry>)> {
        let (all, copies) = (&self.speech.split.train, &self.speech.copies);
        let own = (0..all.len()).filter(|&index| self.fold_of[index] == fold);
        let tested = HashSet::<_>::from_iter(own.clone().map(|index| copies[index]));
        let (mut speech, mut copies) = (self.speech.clone(), copies.iter());
        for entries in [&mut speech.split.train, &mut speech.split.valid] {
            entries.retain(|_| copies.next().is_some_and(|own| !tested.contains(own)));
        }
        speech.copies = speech.split.originals(&speech.cache)?;
        speech.split.hold_out(&speech.copies, settings, &Quiet)?;
        Ok((speech, own.map(|index| &all[index]).collect()))
    }

    pub fn validate(
        &self,
        folds: &Folds<Settings>,
        start: &Start<Description>,
    ) -> Result<Vec<(String, Scores)>> {
        let (settings, headline) = (folds.settings, ["wer", "cer", "frame_accuracy"]);
        folds.validate(self.noun, &headline, |fold, run, progress| {
            let ((speech, tested), folder) = (self.divide(fold, settings)?, run.path().to_owned());
            learn(speech, settings, start, run, progress)?;
            if !Ranks::current().is_first() {
                return Ok(Default::default());
            }
            let tested = Vec::from_iter(tested.iter().map(|own| own.utterance.clone()));
            let recognizer = Recognizer::open(&folder)?;
            let scores = if recognizer.labels_frames() {
                let all =
                    recognizer.evaluate_frames(&tested, &settings.files.alignments, progress)?;
                json!({"count": all.count, "frame_accuracy": all.accuracy})
            } else {
                let transcriber = recognizer.transcriber(&Decoding::default(), progress)?;
                let all = transcriber.evaluate(&tested, progress)?.all;
                json!({"count": all.count, "wer": all.words.rate(), "cer": all.characters.rate()})
            };
            let speakers = BTreeSet::from_iter(tested.iter().flat_map(|own| own.speaker.clone()));
            let mut name = counted(tested.len(), "utterance");
            if self.noun == "speaker" {
                name += &format!(" of {}", a_few(&Vec::from_iter(speakers)));
            }
            Ok((name, scores))
        })
    }
}
