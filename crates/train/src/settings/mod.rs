//! The settings that every application shares.

mod overrides;
mod schedule;
pub(crate) mod suggestion;

use std::num::NonZeroU16;
use std::path::PathBuf;

use refrain_tensor::Precision;
use serde::{Deserialize, Serialize};

pub use overrides::Overrides;
pub(crate) use overrides::{settings_of, table_of};

use crate::{Error, Goal};

/// The section of [`TrainSettings`] in a config file.
pub(crate) const TRAIN: &str = "train";
/// The section of [`RunSettings`].
pub(crate) const RUN: &str = "run";
/// The sections whose text values are paths: that one, and one for an application's own files.
/// They are left out of checkpoints, and may differ when a run is resumed.
pub(crate) const PLACES: [&str; 2] = [RUN, "files"];

/// How the learning rate falls. Each starts with the same linear warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Schedule {
    /// Along half a cosine, to zero at the last epoch's end.
    Cosine,
    /// By `decay_factor` after every `decay_epochs` epochs.
    Step,
    /// By `decay_factor` whenever `decay_epochs` epochs after the warm-up bring no better model.
    Plateau,
    /// Not at all.
    Constant,
}

/// Which validated epoch's model a run keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Keep {
    /// That with the best held-out scores.
    Best,
    /// The last. Among many epochs, a few held-out examples would choose by luck.
    Last,
}

/// How to train, with AdamW: the `[train]` section of a config file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TrainSettings {
    /// The most passes over the training data.
    pub epochs: usize,
    /// The epochs after the warm-up without a better model that stop training, or 0 to go on.
    pub patience: usize,
    /// A score among the task's goals and a value, such as `r2=0.99`. Training stops once the best
    /// model does that well.
    pub stop_at: Option<String>,
    /// The examples in a batch.
    pub batch_size: usize,
    /// The batches whose gradients add up to one step.
    pub accumulate: usize,
    /// The highest learning rate.
    pub lr: f64,
    /// The share of `epochs` over which the learning rate rises from zero.
    pub warmup: f64,
    /// The most epochs that this takes.
    pub max_warmup_epochs: f64,
    /// How the learning rate falls.
    pub schedule: Schedule,
    /// What the step and plateau schedules multiply the learning rate by.
    pub decay_factor: f64,
    /// The epochs after which they do so.
    pub decay_epochs: usize,
    /// AdamW's weight decay.
    pub weight_decay: f64,
    /// The largest joint norm of the gradients, or 0 for no clipping.
    pub clip: f64,
    /// What is validated and saved is a running mean of the weights at the ends of about this many
    /// epochs. Training goes on from the weights themselves.
    pub average: usize,
    /// Which validated epoch's model is kept.
    pub keep: Keep,
    /// The share of `epochs`, at the end, that also trains on the held-out examples, with a cosine
    /// of its own. Those epochs are not validated, and their last model is the one that is saved.
    pub refit: f64,
    /// The beginnings of the names of parameters that stay as they are. `*` is any characters.
    pub freeze: Vec<String>,
    /// The steps in a row that may be skipped for not being finite before training stops.
    pub max_skips: usize,
    /// The time between checkpoints within an epoch. With 0, every step is saved.
    pub checkpoint_seconds: f64,
    /// What the factors of training's products are.
    pub precision: Precision,
    /// The seed of batch order, dropout and augmentation.
    pub seed: u64,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            epochs: 20,
            patience: 0,
            stop_at: None,
            batch_size: 16,
            accumulate: 1,
            lr: 1e-3,
            warmup: 0.1,
            max_warmup_epochs: 5.0,
            schedule: Schedule::Cosine,
            decay_factor: 0.5,
            decay_epochs: 5,
            weight_decay: 0.01,
            clip: 5.0,
            average: 1,
            keep: Keep::Best,
            refit: 0.0,
            freeze: Vec::new(),
            max_skips: 10,
            checkpoint_seconds: 60.0,
            precision: Precision::F32,
            seed: 0,
        }
    }
}

impl TrainSettings {
    /// The keys that a resumed run may change, since they only say when to save and to stop.
    pub(crate) const ADJUSTABLE: [&str; 5] = [
        "epochs",
        "patience",
        "stop_at",
        "max_skips",
        "checkpoint_seconds",
    ];

    /// The goal that `stop_at` names, and its value.
    pub(crate) fn stop<'a>(&self, goals: &[Goal<'a>]) -> Result<Option<(Goal<'a>, f64)>, Error> {
        let Some(text) = &self.stop_at else {
            return Ok(None);
        };
        let stop = text.split_once('=').and_then(|(name, value)| {
            let is_named = |goal: &&Goal| goal.direction().0.eq_ignore_ascii_case(name.trim());
            let goal = *goals.iter().find(is_named)?;
            let value: f64 = value.trim().parse().ok()?;
            value.is_finite().then_some((goal, value))
        });
        let names = Vec::from_iter(goals.iter().map(|goal| goal.direction().0)).join(", ");
        stop.map(Some).ok_or_else(|| {
            Error::Settings(format!(
                "`train.stop_at` is {text:?}, but must be SCORE=NUMBER, where the score is one of {names}"
            ))
        })
    }

    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        type Rule = (&'static str, fn(f64) -> bool);

        const COUNT: Rule = ("at least 1", |value| value >= 1.0);
        const AMOUNT: Rule = ("finite and at least 0", |value| value >= 0.0);
        const POSITIVE: Rule = ("finite and above 0", |value| value > 0.0);
        const SHARE: Rule = ("at least 0 and below 1", |value| {
            (0.0..1.0).contains(&value)
        });
        const FACTOR: Rule = ("above 0 and at most 1", |value| value > 0.0 && value <= 1.0);
        for (name, value, (rule, holds)) in [
            ("epochs", self.epochs as f64, COUNT),
            ("batch_size", self.batch_size as f64, COUNT),
            ("accumulate", self.accumulate as f64, COUNT),
            ("average", self.average as f64, COUNT),
            ("lr", self.lr, POSITIVE),
            ("warmup", self.warmup, SHARE),
            ("refit", self.refit, SHARE),
            ("max_warmup_epochs", self.max_warmup_epochs, AMOUNT),
            ("decay_factor", self.decay_factor, FACTOR),
            ("decay_epochs", self.decay_epochs as f64, COUNT),
            ("weight_decay", self.weight_decay, AMOUNT),
            ("clip", self.clip, AMOUNT),
            ("checkpoint_seconds", self.checkpoint_seconds, AMOUNT),
        ] {
            if !(value.is_finite() && holds(value)) {
                let message = format!("{TRAIN}.{name} is {value}, but must be {rule}");
                return Err(Error::Settings(message));
            }
        }
        Ok(())
    }
}

/// What a run reads and runs on: the `[run]` section of a config file. The application acts on
/// these. They may differ when a run is resumed, since files are compared by what they hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RunSettings {
    /// The training data. None means the application's built-in sample.
    pub data: Vec<PathBuf>,
    /// The validation data.
    pub valid: Option<PathBuf>,
    /// The model whose weights training starts from.
    pub init: Option<PathBuf>,
    /// The threads to compute with. Their number decides the last bits of sums.
    pub threads: Option<NonZeroU16>,
}
