//! What the trainer holds while it runs.

use std::time::Instant;

use refrain_report::Figure;

use super::clock::{MemoryGauge, Pace, Stopwatch};
use super::learner::Learner;
use crate::diagnosis::Watch;
use crate::journal::Journal;
use crate::{Progress, Run, TrainSettings, Verdict};

pub(super) struct Trainer<'a, T> {
    pub task: &'a T,
    pub settings: &'a TrainSettings,
    pub progress: &'a dyn Progress,
    pub learner: Learner<'a, T>,
    pub journal: Journal<'a>,
    /// After the journal, so that the lock outlives its files.
    pub run: Run,
    pub reporting: Reporting,
    pub watch: Watch,
    pub stopwatch: Stopwatch,
    pub memory: MemoryGauge,
    pub resumed: bool,
    pub saved: Instant,
    /// Whether the model in the run folder is older than the one that is kept.
    pub owes_model: bool,
    /// When an epoch last had its line.
    pub shown: Option<Instant>,
    /// The reasons for skipping that the user has been told.
    pub skips: Vec<String>,
}

#[derive(Default)]
pub(super) struct Reporting {
    pub preparing: f64,
    /// Whether the user wrote the code that loads batches.
    pub owns_loader: bool,
    pub verdict: Option<Verdict>,
    pub figures: (String, Vec<Figure>),
    pub figures_failed: bool,
    pub figure_pace: Pace,
    pub report_pace: Pace,
}
