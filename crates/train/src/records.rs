//! What is measured of each epoch.

use serde::{Deserialize, Serialize};

use crate::{Scores, StepRecord, Times};

/// How an epoch went: one line of `metrics.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EpochRecord {
    pub epoch: usize,
    pub step: u64,
    #[serde(deserialize_with = "nan_for_null::number")]
    pub train_loss: f64,
    pub lr: f64,
    #[serde(deserialize_with = "nan_for_null::scores")]
    pub valid: Scores,
    pub best: bool,
    pub skipped: usize,
    pub seconds: f64,
    pub times: Times,
    #[serde(deserialize_with = "nan_for_null::number")]
    pub items_per_second: f64,
    pub memory_mb: Option<f32>,
}

/// One line of `warnings.jsonl`.
#[derive(Serialize, Deserialize)]
pub(crate) struct WarningRecord {
    pub step: u64,
    pub warning: String,
}

/// Any number of steps, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub steps: usize,
    pub skipped: usize,
    pub items: usize,
    pub times: Times,
    /// The most that was seen.
    pub memory_mb: Option<f32>,
}

impl Totals {
    pub fn of(record: &StepRecord) -> Self {
        Self {
            steps: 1,
            skipped: usize::from(record.gradient_norm.is_none()),
            items: record.items,
            times: record.times,
            memory_mb: record.memory_mb,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.skipped += other.skipped;
        self.items = self.items.saturating_add(other.items);
        self.times.add(&other.times);
        let seen = self.memory_mb.into_iter().chain(other.memory_mb);
        self.memory_mb = seen.reduce(f32::max);
    }

    pub fn items_per_second(&self) -> f64 {
        self.items as f64 / self.times.steps()
    }
}

/// JSON has `null` for a number that is not finite.
pub(crate) mod nan_for_null {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer};

    use crate::Scores;

    pub fn number<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
        Ok(Option::deserialize(source)?.unwrap_or(f64::NAN))
    }

    pub fn scores<'de, D: Deserializer<'de>>(source: D) -> Result<Scores, D::Error> {
        let scores = BTreeMap::<String, Option<f64>>::deserialize(source)?.into_iter();
        let scores = scores.map(|(name, score)| (name, score.unwrap_or(f64::NAN)));
        Ok(scores.collect())
    }
}
