//! What a run remembers of its steps and epochs.

use crate::StepRecord;
use crate::buckets::Buckets;
use crate::records::{EpochRecord, Totals};

/// The most points of a curve over steps.
const POINTS: usize = 256;

/// Some consecutive steps.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub last_step: u64,
    pub totals: Totals,
    /// The sums of the loss and of the gradient's norm, over the steps that were not skipped.
    pub loss: f64,
    pub norm: f64,
    pub last_lr: f64,
}

pub(super) struct History {
    pub stretches: Buckets<Stretch>,
    pub epochs: Vec<EpochRecord>,
    pub warnings: Vec<String>,
    /// The steps of the epoch in hand.
    pub current: Totals,
    /// Those of the earlier epochs.
    earlier: Totals,
}

impl History {
    pub fn new() -> Self {
        let merge = |stretch: &mut Stretch, next: &Stretch| {
            stretch.totals.add(&next.totals);
            stretch.loss += next.loss;
            stretch.norm += next.norm;
            (stretch.last_step, stretch.last_lr) = (next.last_step, next.last_lr);
        };
        Self {
            stretches: Buckets::new(POINTS, merge),
            epochs: Vec::new(),
            current: Totals::default(),
            warnings: Vec::new(),
            earlier: Totals::default(),
        }
    }

    /// Adds a step, of the epoch in hand or, when a log is read back, of an earlier one.
    pub fn step(&mut self, record: &StepRecord, is_current: bool) {
        let totals = Totals::of(record);
        match is_current {
            true => self.current.add(&totals),
            false => self.earlier.add(&totals),
        }
        let taken = |norm: f32| (record.loss.into(), norm.into());
        let (loss, norm) = record.gradient_norm.map_or((0.0, 0.0), taken);
        self.stretches.push(Stretch {
            last_step: record.step,
            totals,
            loss,
            norm,
            last_lr: record.lr.into(),
        });
    }

    /// Ends the epoch in hand, or adds one that was read back.
    pub fn epoch(&mut self, record: EpochRecord) {
        let mut steps = std::mem::take(&mut self.current);
        (steps.times.validate, steps.times.save) = (record.times.validate, record.times.save);
        self.earlier.add(&steps);
        self.epochs.push(record);
    }

    pub fn totals(&self) -> Totals {
        let mut totals = self.earlier;
        totals.add(&self.current);
        totals
    }
}
