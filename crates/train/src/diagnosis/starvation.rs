//! A model that waits for its batches.

use refrain_report::words::{duration, percent};

use super::detector::Detector;
use crate::StepRecord;

/// A stretch is judged once it has this many steps and seconds.
const LEAST_STEPS: usize = 16;
const LEAST_SECONDS: f64 = 1.0;
/// A step starves if it waits for this share of its time. A stretch does if it does as a whole,
/// and most of its steps do: a few long waits are stalls.
const SHARE: f64 = 0.3;
/// The starving stretches in a row that warn.
const STRETCHES: usize = 2;

#[derive(Default)]
pub(super) struct Starvation {
    steps: usize,
    starving_steps: usize,
    waited: f64,
    seconds: f64,
    stretches: usize,
}

impl Detector for Starvation {
    fn observe(&mut self, record: &StepRecord) -> Option<String> {
        let (waited, seconds) = (record.times.load, record.times.steps());
        self.steps += 1;
        self.starving_steps += usize::from(waited >= SHARE * seconds);
        self.waited += waited;
        self.seconds += seconds;
        if self.steps < LEAST_STEPS || self.seconds < LEAST_SECONDS {
            return None;
        }
        let stretch = std::mem::take(self);
        let (steps, waited, seconds) = (stretch.steps, stretch.waited, stretch.seconds);
        if waited >= SHARE * seconds && 2 * stretch.starving_steps >= steps {
            self.stretches = stretch.stretches + 1;
        }
        (self.stretches == STRETCHES).then(|| {
            format!(
                "loading starves the model: steps wait {} of their time for a batch, {} each. Batches take longer to make than to train on, so read and compute what you can once, before training, or leave the loader a core with `run.threads`",
                percent(waited, seconds), duration(waited / steps as f64)
            )
        })
    }
}
