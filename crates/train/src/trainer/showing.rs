//! When the report is drawn, and what the user is told at the end.

use refrain_report::Figure;
use refrain_report::words::counted;

use super::clock::Pace;
use super::{Outcome, Trainer};
use crate::diagnosis::Account;
use crate::journal::View;
use crate::records::EpochRecord;
use crate::{Error, Task};

pub(super) struct Showing {
    preparing: f64,
    /// The most examples that a batch has had.
    pub batch: usize,
    figures: (String, Vec<Figure>),
    figures_failed: bool,
    figure_pace: Pace,
    report_pace: Pace,
}

impl Showing {
    pub fn new(preparing: f64) -> Self {
        Self {
            preparing,
            batch: 0,
            figures: Default::default(),
            figures_failed: false,
            figure_pace: Pace::default(),
            report_pace: Pace::default(),
        }
    }
}

pub(super) fn describe(record: &EpochRecord, epochs: usize) -> String {
    let scores: Vec<String> = record
        .valid
        .iter()
        .map(|(name, score)| format!("{name} {score:.4}"))
        .collect();
    let EpochRecord {
        epoch,
        train_loss,
        seconds,
        ..
    } = record;
    let (digits, mark) = (
        epochs.to_string().len(),
        if record.best { "  best" } else { "" },
    );
    format!(
        "epoch {epoch:digits$}/{epochs}  loss {train_loss:.4}  held out: {}  {seconds:.1} s{mark}",
        scores.join(", ")
    )
}

impl<T: Task> Trainer<'_, T> {
    /// Redraws what is due. The task's figures are only drawn `between_epochs`.
    pub(super) fn show_progress(&mut self, between_epochs: bool) {
        let (done, step) = (self.learner.standing.epochs, self.learner.standing.step);
        let (mut pace, mut drawn) = (std::mem::take(&mut self.showing.figure_pace), false);
        if between_epochs {
            pace.run(false, || {
                self.draw_figures(format!("The model after epoch {done}"));
                drawn = true;
            });
        }
        self.showing.figure_pace = pace;
        let mut pace = std::mem::take(&mut self.showing.report_pace);
        pace.run(drawn, || {
            self.report(
                &format!(
                    "Training: epoch {} of {}, step {step}",
                    done + 1,
                    self.settings.epochs
                ),
                true,
            );
        });
        self.showing.report_pace = pace;
    }

    /// That runs the model on held-out data, so it counts as validation.
    fn draw_figures(&mut self, heading: String) {
        if !self.run.ranks.is_first() {
            return;
        }
        self.journal.times().save += self.stopwatch.lap();
        let figures = self.task.figures();
        self.journal.times().validate += self.stopwatch.lap();
        match figures {
            Ok(figures) => self.showing.figures = (heading, figures),
            Err(_) if std::mem::replace(&mut self.showing.figures_failed, true) => (),
            Err(error) => self
                .journal
                .warn(format!("the report's pictures could not be drawn: {error}")),
        }
    }

    /// Writes the report, and returns its account of the time as lines.
    fn report(&mut self, status: &str, live: bool) -> Vec<String> {
        if !self.run.ranks.is_first() {
            return Vec::new();
        }
        let account = Account {
            totals: self.journal.totals(),
            preparing: self.showing.preparing,
            item: self.task.item(),
            batch: self.showing.batch,
            settings: self.settings,
            threads: self.run.threads(),
            ranks: self.run.ranks.count(),
            backend: refrain_tensor::Backend::current(),
            cores: std::thread::available_parallelism().map_or(self.run.threads(), usize::from),
            profile: self
                .learner
                .profile
                .as_ref()
                .map(|(profile, seconds)| (profile.layers(), *seconds)),
        };
        let lines = [account.layer_table(), account.sentences()].concat();
        let best = self.learner.standing.best.as_ref();
        self.journal.report(&View {
            status,
            live,
            run: &self.run,
            best,
            account,
            figures: &self.showing.figures,
        });
        lines
    }

    /// Leaves a last report, however the run ended.
    pub(super) fn conclude(mut self, result: Result<(), Error>) -> Result<Outcome, Error> {
        let standing = self.learner.standing.clone();
        let best = result.and_then(|()| {
            standing
                .best
                .clone()
                .ok_or_else(|| Error::Contract("no epoch was run".into()))
        });
        let status = match &best {
            Ok(best) => {
                self.draw_figures(format!("The best model, of epoch {}", best.epoch));
                if standing.has_reached(self.settings, &self.task.goals()) {
                    self.progress
                        .note("stopping, since the best model has reached --stop-at");
                } else if standing.epochs < self.settings.epochs {
                    let stale = counted(standing.epochs - best.epoch, "epoch");
                    self.progress.note(&format!(
                        "stopping early, after {stale} without a better model"
                    ));
                }
                format!("Finished after {}", counted(standing.epochs, "epoch"))
            }
            Err(Error::Interrupted { step, .. }) => {
                format!("Interrupted after step {step}, and can be resumed")
            }
            Err(error) => format!("Stopped by an error: {error}"),
        };
        self.journal.times().save += self.stopwatch.lap();
        let lines = self.report(&status, false);
        if matches!(best, Ok(_) | Err(Error::Interrupted { .. })) {
            lines.iter().for_each(|line| self.progress.note(line));
        }
        Ok(Outcome {
            best: best?,
            epochs: standing.epochs,
            times: self.journal.totals().times,
            warnings: self.journal.warnings(),
        })
    }
}
