//! The settings of a speech run, and defaults that fit the data.

use std::collections::HashMap;

use anyhow::Result;
use refrain_audio::{FeatureConfig, FeatureKind, Masking, Normalization, Utterance};
use refrain_models::{AcousticConfig, CellKind};
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

use super::Units;
use crate::limits::{check_layers, check_share, check_within};

/// The recordings that are opened to learn the corpus's sample rate.
const PROBED: usize = 32;
/// Speech has little to add above half this rate.
const HIGHEST_RATE: u32 = 16_000;

/// A vocabulary is closed if it has at most this many words, and all but a few slips of what is
/// said are words that come this often.
const CLOSED_WORDS: usize = 50;
const CLOSED_REPEATS: usize = 10;
const CLOSED_SHARE: f64 = 0.99;

const MOST_STACKED: usize = 16;
const MOST_MASKS: usize = 100;

/// Every setting of a run, in the sections of its `config.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The files and the threads.
    pub run: RunSettings,
    /// The trainer's.
    pub train: TrainSettings,
    /// The layers.
    pub model: AcousticConfig,
    /// The features of each frame.
    pub features: FeatureConfig,
    /// How frames reach the model.
    pub input: InputSettings,
    /// What is hidden from the model in training.
    pub masking: Masking,
    /// How transcripts become labels.
    pub text: TextSettings,
}

/// How frames reach the model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InputSettings {
    /// The frames that are joined into one step.
    pub stack: usize,
}

impl Default for InputSettings {
    fn default() -> Self {
        Self { stack: 3 }
    }
}

/// How transcripts become labels.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TextSettings {
    /// What the model outputs.
    pub units: Units,
}

impl Settings {
    /// The defaults for these training utterances.
    pub(super) fn fitted(utterances: &[Utterance]) -> Self {
        // A bad file is passed over here, and reported when all are read.
        let probed = utterances
            .iter()
            .step_by(utterances.len().div_ceil(PROBED).max(1));
        let mut rates: Vec<u32> = probed
            .filter_map(|utterance| Some(utterance.read().ok()?.rate()))
            .collect();
        rates.sort_unstable();
        let features = FeatureConfig {
            kind: FeatureKind::Fbank,
            sample_rate: rates
                .get(rates.len() / 2)
                .map_or(HIGHEST_RATE, |&median| median.min(HIGHEST_RATE)),
            normalization: Normalization::Corpus,
            ..FeatureConfig::default()
        };
        let train = |epochs, lr| {
            let mut train = TrainSettings::default();
            (train.epochs, train.lr) = (epochs, lr);
            train
        };
        let open = Self {
            train: train(40, 3e-3),
            features,
            ..Self::default()
        };
        if !is_closed(utterances) {
            return open;
        }
        // Telling a few words apart takes a much smaller model than spelling them.
        Self {
            train: train(20, 6e-3),
            model: AcousticConfig {
                cell: CellKind::Gru,
                hidden: 48,
                ..open.model
            },
            text: TextSettings {
                units: Units::Words,
            },
            ..open
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.train.validate()?;
        self.features.validate()?;
        let Self { model, masking, .. } = self;
        check_layers(model.layers, model.hidden)?;
        check_within("input.stack", self.input.stack, 1..=MOST_STACKED)?;
        check_within("masking.time_masks", masking.time_masks, 0..=MOST_MASKS)?;
        check_within(
            "masking.frequency_masks",
            masking.frequency_masks,
            0..=MOST_MASKS,
        )?;
        check_share("model.dropout", model.dropout)?;
        check_share("masking.time_fraction", masking.time_fraction)?;
        check_share("masking.frequency_fraction", masking.frequency_fraction)
    }
}

/// Whether the transcripts repeat a few words, as commands and digits do.
fn is_closed(utterances: &[Utterance]) -> bool {
    let mut counts = HashMap::<&str, usize>::new();
    for word in utterances
        .iter()
        .flat_map(|utterance| &utterance.text)
        .flat_map(|text| Units::Words.split(text))
    {
        *counts.entry(word).or_default() += 1;
    }
    let common: usize = counts
        .values()
        .filter(|&&count| count >= CLOSED_REPEATS)
        .sum();
    counts.len() <= CLOSED_WORDS
        && common as f64 >= CLOSED_SHARE * counts.values().sum::<usize>() as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asr::Corpus;

    #[test]
    fn a_slip_leaves_a_vocabulary_closed_and_varied_text_opens_it() {
        let mut utterances = Corpus::sample().train;
        utterances[0].text = Some("zeor".into());
        let settings = Settings::fitted(&utterances);
        assert_eq!(
            (settings.text.units, settings.features.sample_rate),
            (Units::Words, 8000)
        );
        for (index, utterance) in utterances.iter_mut().enumerate().take(60) {
            utterance.text = Some(format!("word{index}"));
        }
        assert_eq!(Settings::fitted(&utterances).text.units, Units::Chars);
    }
}
