//! A run's scalars in TensorBoard.

use std::fs::File;
use std::io::{BufWriter, Result};
use std::path::Path;

use refrain_report::Events;

use crate::StepRecord;
use crate::records::EpochRecord;
use crate::run::folder::EVENTS;

/// One step in this many is logged. TensorBoard shows no more than a thousand anyway.
const EVERY: u64 = 10;

pub(super) struct Board(Events<BufWriter<File>>);

impl Board {
    /// A new file for the steps from `first_step` on. Its name sorts after those before it.
    pub fn create(folder: &Path, first_step: u64) -> Result<Self> {
        let now = jiff::Timestamp::now();
        let (second, microsecond) = (now.as_second(), now.subsec_microsecond());
        let name = format!("{EVENTS}{second}.{microsecond:06}");
        Events::new(BufWriter::new(File::create(folder.join(name))?), first_step).map(Self)
    }

    pub fn step(&mut self, record: &StepRecord) -> Result<()> {
        let is_due = record.step.is_multiple_of(EVERY);
        let Some(norm) = record.gradient_norm.filter(|_| is_due) else {
            return Ok(());
        };
        let mut values: Vec<(String, f64)> = vec![
            ("step/loss".into(), record.loss.into()),
            ("step/gradient_norm".into(), norm.into()),
            ("step/lr".into(), record.lr.into()),
        ];
        if let Some(memory) = record.memory_mb {
            values.push(("speed/memory_mb".into(), memory.into()));
        }
        let speed = record.items as f64 / record.times.steps();
        values.push(("speed/items_per_second".into(), speed));
        for (phase, seconds) in record.times.phases() {
            values.push((format!("speed/{phase}_ms"), 1e3 * seconds));
        }
        self.0.scalars(record.step, values)
    }

    pub fn epoch(&mut self, record: &EpochRecord) -> Result<()> {
        let valid = record.valid.iter();
        let mut values = Vec::from_iter(valid.map(|(name, &own)| (format!("valid/{name}"), own)));
        values.push(("train/loss".into(), record.train_loss));
        values.push(("train/epoch".into(), record.epoch as f64));
        self.0.scalars(record.step, values)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }
}
