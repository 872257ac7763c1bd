//! The trainer's settings and its learning-rate schedule.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::Error;

/// How to train: with AdamW, a linear warm-up and then a cosine decay to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    /// The passes over the training data.
    pub epochs: usize,
    /// The examples in a step.
    pub batch_size: usize,
    /// The highest learning rate.
    pub lr: f64,
    /// The share of the run over which the learning rate rises.
    pub warmup: f64,
    /// AdamW's weight decay.
    pub weight_decay: f64,
    /// The largest joint norm of the gradients, or 0 for no clipping.
    pub clip: f64,
    /// The seed of batch order, dropout and augmentation.
    pub seed: u64,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            epochs: 20,
            batch_size: 16,
            lr: 1e-3,
            warmup: 0.1,
            weight_decay: 0.01,
            clip: 5.0,
            seed: 0,
        }
    }
}

impl TrainSettings {
    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        let rules = [
            ("epochs", self.epochs as f64, self.epochs > 0, "at least 1"),
            (
                "batch_size",
                self.batch_size as f64,
                self.batch_size > 0,
                "at least 1",
            ),
            ("lr", self.lr, self.lr > 0.0, "above 0"),
            (
                "warmup",
                self.warmup,
                (0.0..1.0).contains(&self.warmup),
                "at least 0 and below 1",
            ),
            (
                "weight_decay",
                self.weight_decay,
                self.weight_decay >= 0.0,
                "at least 0",
            ),
            ("clip", self.clip, self.clip >= 0.0, "at least 0"),
        ];
        match rules
            .into_iter()
            .find(|(_, value, holds, _)| !(*holds && value.is_finite()))
        {
            Some((name, value, _, rule)) => Err(Error::Settings(format!(
                "train.{name} is {value}, but must be {rule}"
            ))),
            None => Ok(()),
        }
    }

    /// The learning rate when the share `done` of the run is over.
    pub(crate) fn learning_rate(&self, done: f64) -> f64 {
        if done < self.warmup {
            return self.lr * done / self.warmup;
        }
        self.lr * (1.0 + (PI * (done - self.warmup) / (1.0 - self.warmup)).cos()) / 2.0
    }
}
