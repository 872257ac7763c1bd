//! What is measured of a training step.

use serde::{Deserialize, Serialize};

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
    /// Exchanges with other ranks, and waiting for the slowest of them.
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

    /// That of the training steps.
    pub fn steps(&self) -> f64 {
        self.load + self.compute() + self.communicate
    }

    /// That of their arithmetic.
    pub fn compute(&self) -> f64 {
        self.forward + self.backward + self.update
    }

    /// Adds each part of `other`.
    pub fn add(&mut self, other: &Self) {
        self.load += other.load;
        self.forward += other.forward;
        self.backward += other.backward;
        self.update += other.update;
        self.communicate += other.communicate;
        self.validate += other.validate;
        self.save += other.save;
    }

    /// The parts of a step by name.
    pub fn phases(&self) -> [(&'static str, f64); 5] {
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
    /// The size of its examples together.
    pub items: usize,
    /// Its time.
    pub times: Times,
    /// The process's resident memory after it, where the system says.
    pub memory_mb: Option<f32>,
}
