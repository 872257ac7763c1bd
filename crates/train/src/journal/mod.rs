//! The files that show a run: its logs, its events and its report.
//!
//! Only `metrics.jsonl` must be written. If any of the others cannot be, training goes on with a
//! warning.

mod board;
mod history;
mod logs;
mod page;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

#[cfg(test)]
pub(crate) use logs::parse_step;
pub(crate) use page::View;

use crate::records::{EpochRecord, Totals, WarningRecord};
use crate::run::folder::{METRICS, REPORT, STEPS, WARNINGS};
use crate::run_state::RunState;
use crate::{Error, Progress, Run, StepRecord, Times};
use board::Board;
use history::History;

pub(crate) struct Journal<'a> {
    folder: PathBuf,
    progress: &'a dyn Progress,
    history: History,
    /// `None` on all ranks but the first, which keep no files.
    metrics: Option<File>,
    warnings: Option<File>,
    step: u64,
    /// `None` once it has failed.
    details: Option<(BufWriter<File>, Board)>,
    report_failed: bool,
}

/// Adds a line of JSON in one write.
fn append(log: &mut File, record: &impl serde::Serialize) -> std::io::Result<()> {
    log.write_all((serde_json::to_string(record)? + "\n").as_bytes())
}

impl<'a> Journal<'a> {
    /// Reads the logs back as far as `standing`, and goes on from there.
    pub fn open(run: &Run, standing: &RunState, progress: &'a dyn Progress) -> Result<Self, Error> {
        let folder = run.path();
        let mut journal = Self {
            folder: folder.to_owned(),
            progress,
            history: History::new(),
            metrics: None,
            warnings: None,
            step: standing.step,
            details: None,
            report_failed: false,
        };
        if !run.ranks.is_first() {
            return Ok(journal);
        }
        let history = &mut journal.history;
        let metrics = logs::reopen(&folder.join(METRICS), |line| {
            match serde_json::from_str::<EpochRecord>(line) {
                Ok(record) if record.epoch > standing.epochs => return false,
                Ok(record) => history.epoch(record),
                Err(_) => (),
            }
            true
        });
        journal.metrics = Some(metrics.map_err(Error::writing(&folder.join(METRICS)))?);
        let warnings = logs::reopen(&folder.join(WARNINGS), |line| {
            match serde_json::from_str::<WarningRecord>(line) {
                Ok(record) if record.step > standing.step => return false,
                Ok(record) => history.warnings.push(record.warning),
                Err(_) => (),
            }
            true
        });
        journal.warnings = warnings.ok();
        let mut open_details = || {
            let mut steps = logs::reopen(&folder.join(STEPS), |line| {
                match logs::parse_step(line) {
                    Some(record) if record.step > standing.step => return false,
                    Some(record) => history.step(&record, record.epoch > standing.epochs),
                    None => (),
                }
                true
            })?;
            if steps.metadata()?.len() == 0 {
                writeln!(steps, "{}", logs::STEP_HEADER)?;
            }
            let board = Board::create(folder, standing.step + 1)?;
            Ok((BufWriter::new(steps), board))
        };
        match open_details() {
            Ok(details) => journal.details = Some(details),
            Err(error) => journal.lose_details(&error),
        }
        Ok(journal)
    }

    fn log(&mut self, write: impl FnOnce(&mut BufWriter<File>, &mut Board) -> std::io::Result<()>) {
        if let Some((steps, board)) = &mut self.details
            && let Err(error) = write(steps, board)
        {
            self.lose_details(&error);
        }
    }

    fn lose_details(&mut self, error: &std::io::Error) {
        self.details = None;
        let path = self.folder.join(STEPS);
        self.warn(format!("{} or TensorBoard's events cannot be written, so training goes on without them: {error}", path.display()));
    }

    /// Tells the user, and keeps the warning for its log and the report.
    pub fn warn(&mut self, warning: String) {
        let warning = self.progress.worded(&warning);
        self.progress.warn(&warning);
        let step = self.step;
        let record = WarningRecord { step, warning };
        if let Some(log) = &mut self.warnings {
            // The user has been told, and the report says it too.
            let _ = append(log, &record);
        }
        self.history.warnings.push(record.warning);
    }

    pub fn step(&mut self, record: &StepRecord) {
        self.step = record.step;
        self.history.step(record, true);
        self.log(|steps, board| {
            writeln!(steps, "{}", logs::step_row(record)).and_then(|()| board.step(record))
        });
        self.progress.step(record);
    }

    /// The times of the epoch in hand, to add to.
    pub fn times(&mut self) -> &mut Times {
        &mut self.history.current.times
    }

    /// Completes `record` with what was measured, and logs it.
    pub fn epoch(&mut self, record: EpochRecord) -> Result<EpochRecord, Error> {
        let totals = self.history.current;
        let record = EpochRecord {
            skipped: totals.skipped,
            seconds: totals.times.total(),
            times: totals.times,
            items_per_second: totals.items_per_second(),
            memory_mb: totals.memory_mb,
            ..record
        };
        if let Some(metrics) = &mut self.metrics {
            append(metrics, &record).map_err(Error::writing(&self.folder.join(METRICS)))?;
        }
        self.log(|_, board| board.epoch(&record));
        self.flush();
        self.history.epoch(record.clone());
        Ok(record)
    }

    /// Makes the epochs' lines durable, as they must be before a checkpoint is.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.flush();
        let synced = self.metrics.iter().try_for_each(File::sync_data);
        synced.map_err(Error::writing(&self.folder.join(METRICS)))
    }

    fn flush(&mut self) {
        self.log(|steps, board| steps.flush().and_then(|()| board.flush()));
    }

    /// All steps of the run, those before it was resumed too.
    pub fn totals(&self) -> Totals {
        self.history.totals()
    }

    pub fn epochs(&self) -> &[EpochRecord] {
        &self.history.epochs
    }

    pub fn warnings(&self) -> Vec<String> {
        self.history.warnings.clone()
    }

    pub fn report(&mut self, view: &View) {
        self.flush();
        let html = page::html(view, &self.history);
        if let Err(error) =
            refrain_store::write_atomically(&self.folder.join(REPORT), html.as_bytes())
            && !std::mem::replace(&mut self.report_failed, true)
        {
            self.warn(format!("{error}; training goes on"));
        }
    }
}
