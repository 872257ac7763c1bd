//! Noticing what goes wrong in a run, from the records of its steps alone.
//!
//! A shared machine may run at half speed for minutes, and lose any step to another program. So
//! each detector asks for a shape that noise does not have, and not for a slow step.

mod detector;
mod gradients;
mod growth;
mod stalls;
mod starvation;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use gradients::Unreached;
pub(crate) use summary::Account;

use crate::StepRecord;
use detector::Detector;
use growth::Growth;
use stalls::Stalls;
use starvation::Starvation;

/// The detectors that have not warned yet.
pub(crate) struct Watch {
    detectors: Vec<Box<dyn Detector>>,
    epoch: usize,
}

impl Watch {
    /// `item` is the task's unit of work. A slow loader is only named to a user who `owns_loader`.
    pub fn new(item: &str, owns_loader: bool) -> Self {
        let mut detectors: Vec<Box<dyn Detector>> = vec![
            Box::new(Growth::of_time(item)),
            Box::new(Growth::of_memory()),
            Box::new(Stalls::default()),
        ];
        if owns_loader {
            detectors.push(Box::new(Starvation::default()));
        }
        Self {
            detectors,
            epoch: 0,
        }
    }

    pub fn observe(&mut self, record: &StepRecord) -> Vec<String> {
        let (mut record, mut warnings) = (record.clone(), Vec::new());
        // An epoch's first batch cannot be loaded ahead.
        if std::mem::replace(&mut self.epoch, record.epoch) != record.epoch {
            record.times.load = 0.0;
        }
        if record.items > 0 && record.gradient_norm.is_some() {
            self.detectors.retain_mut(|detector| {
                let warning = detector.observe(&record);
                warning.map(|warning| warnings.push(warning)).is_none()
            });
        }
        warnings
    }
}
