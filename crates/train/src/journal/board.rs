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
        let name = format!(
            "{EVENTS}{}.{:06}",
            now.as_second(),
            now.subsec_microsecond()
        );
        Events::new(BufWriter::new(File::create(folder.join(name))?), first_step).map(Self)
    }

    pub fn step(&mut self, record: &StepRecord) -> Result<()> {
        let Some(norm) = record
            .gradient_norm
            .filter(|_| record.step.is_multiple_of(EVERY))
        else {
            return Ok(());
        };
        let values = [
            ("step/loss", record.loss),
            ("step/gradient_norm", norm),
            ("step/lr", record.lr),
        ];
        let values = (values
            .into_iter()
            .chain(record.memory_mb.map(|memory| ("speed/memory_mb", memory))))
        .map(|(tag, value)| (tag.to_owned(), f64::from(value)))
        .chain([(
            "speed/items_per_second".to_owned(),
            record.items as f64 / record.times.steps(),
        )])
        .chain(
            record
                .times
                .phases()
                .map(|(phase, seconds)| (format!("speed/{phase}_ms"), 1e3 * seconds)),
        );
        self.0.scalars(record.step, values)
    }

    pub fn epoch(&mut self, record: &EpochRecord) -> Result<()> {
        let scores = record
            .valid
            .iter()
            .map(|(name, score)| (format!("valid/{name}"), *score));
        let own = [
            ("train/loss", record.train_loss),
            ("train/epoch", record.epoch as f64),
        ];
        self.0.scalars(
            record.step,
            scores.chain(own.map(|(tag, value)| (tag.to_owned(), value))),
        )
    }

    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }
}
