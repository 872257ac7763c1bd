//! What is measured of each step and each epoch.

use serde::{Deserialize, Serialize};

use crate::Scores;

/// Seconds of wall time, by what they were spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Times {
    /// Waiting for batches. Loading that keeps ahead on its own thread costs none.
    pub load: f64,
    /// Forward passes, with the loss.
    pub forward: f64,
    /// Backward passes.
    pub backward: f64,
    /// Clipping and the optimiser.
    pub update: f64,
    /// Exchanges with other [`Ranks`](crate::Ranks), and waiting for the slowest of them.
    pub communicate: f64,
    /// Validation.
    pub validate: f64,
    /// Checkpoints, models, logs and the report.
    pub save: f64,
}

impl Times {
    /// The sum of the parts.
    pub fn total(&self) -> f64 {
        self.steps() + self.validate + self.save
    }

    pub(crate) fn steps(&self) -> f64 {
        self.load + self.compute() + self.communicate
    }

    pub(crate) fn compute(&self) -> f64 {
        self.forward + self.backward + self.update
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.load += other.load;
        self.forward += other.forward;
        self.backward += other.backward;
        self.update += other.update;
        self.communicate += other.communicate;
        self.validate += other.validate;
        self.save += other.save;
    }

    /// The parts of a step by name.
    pub(crate) fn phases(&self) -> [(&'static str, f64); 5] {
        [
            ("load", self.load),
            ("forward", self.forward),
            ("backward", self.backward),
            ("update", self.update),
            ("communicate", self.communicate),
        ]
    }
}

/// How a step went: one row of `steps.csv`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StepRecord {
    /// Its number in the run, from 1.
    pub step: u64,
    /// Its epoch, from 1.
    pub epoch: usize,
    /// The mean loss.
    pub loss: f32,
    /// The norm of the gradients before clipping, or `None` if the step was skipped.
    pub gradient_norm: Option<f32>,
    /// The learning rate.
    pub lr: f32,
    /// The [size](crate::Task::size) of its examples together.
    pub items: usize,
    /// Its time.
    pub times: Times,
    /// The process's resident memory after it, where the system says.
    pub memory_mb: Option<f32>,
}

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
        self.memory_mb = self
            .memory_mb
            .into_iter()
            .chain(other.memory_mb)
            .reduce(f32::max);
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
        Ok(scores
            .map(|(name, score)| (name, score.unwrap_or(f64::NAN)))
            .collect())
    }
}
