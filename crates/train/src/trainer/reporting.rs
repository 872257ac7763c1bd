//! When the report is drawn, and what the user is told at the end.

use refrain_report::Figure;
use refrain_report::words::counted;

use super::clock::Pace;
use super::{LoadSaved, Outcome, Trainer};
use crate::diagnosis::Account;
use crate::journal::View;
use crate::records::EpochRecord;
use crate::verdict::Course;
use crate::{Best, Error, Evidence, Task, Verdict};

pub(super) struct Reporting {
    preparing: f64,
    /// Whether the user wrote the code that loads batches.
    owns_loader: bool,
    verdict: Option<Verdict>,
    figures: (String, Vec<Figure>),
    figures_failed: bool,
    figure_pace: Pace,
    report_pace: Pace,
}

impl Reporting {
    pub fn new(preparing: f64, owns_loader: bool) -> Self {
        Self {
            preparing,
            owns_loader,
            verdict: None,
            figures: Default::default(),
            figures_failed: false,
            figure_pace: Pace::default(),
            report_pace: Pace::default(),
        }
    }
}

pub(super) fn describe(record: &EpochRecord, epochs: usize, is_best: bool) -> String {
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
        if is_best { "  best" } else { "" },
    );
    let held_out = match record.valid.values().all(|score| score.is_nan()) {
        true => String::new(),
        false => format!("  held out: {}", scores.join(", ")),
    };
    format!("epoch {epoch:digits$}/{epochs}  loss {train_loss:.4}{held_out}  {seconds:.1} s{mark}")
}

impl<T: Task> Trainer<'_, T> {
    /// Redraws what is due. The task's figures are only drawn `between_epochs`.
    pub(super) fn show_progress(&mut self, between_epochs: bool) {
        let (done, step) = (self.learner.standing.epochs, self.learner.standing.step);
        let (mut pace, mut drawn) = (std::mem::take(&mut self.reporting.figure_pace), false);
        if between_epochs && self.learner.standing.refit_since.is_none() {
            pace.run(false, || {
                self.draw_figures(format!("The model after epoch {done}"));
                drawn = true;
            });
        }
        self.reporting.figure_pace = pace;
        let mut pace = std::mem::take(&mut self.reporting.report_pace);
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
        self.reporting.report_pace = pace;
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
            Ok(figures) => self.reporting.figures = (heading, figures),
            Err(_) if std::mem::replace(&mut self.reporting.figures_failed, true) => (),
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
            preparing: self.reporting.preparing,
            item: self.task.item(),
            owns_loader: self.reporting.owns_loader,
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
        let sentences = Vec::from_iter(
            account
                .sentences()
                .iter()
                .map(|line| self.progress.worded(line)),
        );
        let lines = [account.layer_table(), sentences.clone()].concat();
        let best = self.learner.standing.best.as_ref();
        self.journal.report(&View {
            status: &self.progress.worded(status),
            sentences: &sentences,
            live,
            run: &self.run,
            best,
            is_refit: self.learner.standing.refit_since.is_some(),
            verdict: self.reporting.verdict.as_ref(),
            account,
            figures: &self.reporting.figures,
        });
        lines
    }

    /// Trains to the end and judges the model. It leaves a last report, however the run ends.
    pub(super) fn finish<E: From<Error>>(
        mut self,
        judge: impl FnOnce(LoadSaved) -> Result<Option<Evidence>, E>,
    ) -> Result<Outcome, E> {
        let trained = self.epochs();
        self.progress.end();
        let standing = self.learner.standing.clone();
        let best = trained.and_then(|()| {
            standing
                .best
                .clone()
                .ok_or_else(|| Error::Contract("no epoch was run".into()))
        });
        let best = match best {
            Ok(best) => best,
            Err(error) => return Err(self.abandon(error).into()),
        };
        let is_refitted = standing.is_refitted(self.settings);
        if !is_refitted && standing.has_reached(self.settings, &self.task.goals()) {
            self.progress
                .note("stopping, since the best model has reached `train.stop_at`");
        } else if let Some(peak) = standing
            .peak()
            .filter(|_| standing.epochs < self.settings.epochs)
        {
            let stale = counted(standing.epochs - peak.epoch, "epoch");
            self.progress.note(&format!(
                "stopping early, after {stale} without a better model"
            ));
        }
        let judged = self.judge(&best, judge);
        let speed = self.report(
            &format!("Finished after {}", counted(standing.epochs, "epoch")),
            false,
        );
        judged?;
        Ok(Outcome {
            best,
            is_refitted,
            verdict: self.reporting.verdict,
            speed,
            epochs: standing.epochs,
            times: self.journal.totals().times,
            warnings: self.journal.warnings(),
        })
    }

    fn judge<E: From<Error>>(
        &mut self,
        kept: &Best,
        judge: impl FnOnce(LoadSaved) -> Result<Option<Evidence>, E>,
    ) -> Result<(), E> {
        let latest = self.task.parameters().snapshot().map_err(Error::from)?;
        self.learner.load_best().map_err(Error::from)?;
        self.draw_figures(format!(
            "The model of epoch {}, on held-out data",
            kept.epoch
        ));
        let evidence = judge(&|| {
            self.learner
                .load_kept(&latest)
                .map(|()| self.learner.standing.is_refitted(self.settings))
        })?;
        self.learner.load_kept(&latest).map_err(Error::from)?;
        let course = Course {
            epochs: self.journal.epochs(),
            goal: self.task.goals().first().copied(),
            kept,
            peak: self.learner.standing.peak().unwrap_or(kept),
            length: self.settings.epochs,
        };
        self.reporting.verdict = evidence.map(|evidence| Verdict::new(evidence, &course));
        for line in self
            .reporting
            .verdict
            .iter_mut()
            .flat_map(|verdict| &mut verdict.lines)
        {
            *line = self.progress.worded(line);
        }
        Ok(())
    }

    /// Reports a run that `error` has cut short.
    fn abandon(mut self, error: Error) -> Error {
        self.journal.times().save += self.stopwatch.lap();
        if let Error::Interrupted { step, .. } = &error {
            let lines = self.report(
                &format!("Interrupted after step {step}, and can be resumed"),
                false,
            );
            lines.iter().for_each(|line| self.progress.note(line));
        } else {
            self.report(&format!("Stopped by an error: {error}"), false);
        }
        error
    }
}
