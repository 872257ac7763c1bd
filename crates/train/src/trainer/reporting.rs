//! The line of each epoch, and when the report is drawn.

use super::state::Trainer;
use crate::Task;
use crate::diagnosis::Account;
use crate::journal::View;
use crate::records::EpochRecord;

pub(super) fn describe(record: &EpochRecord, epochs: usize, is_best: bool) -> String {
    let scores = record.valid.iter();
    let scores = Vec::from_iter(scores.map(|(name, score)| format!("{name} {score:.4}")));
    let (epoch, train_loss, seconds) = (record.epoch, record.train_loss, record.seconds);
    let digits = epochs.to_string().len();
    let mark = if is_best { "  best" } else { "" };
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
            let (epoch, epochs) = (done + 1, self.settings.epochs);
            let status = format!("Training: epoch {epoch} of {epochs}, step {step}");
            self.report(&status, true);
        });
        self.reporting.report_pace = pace;
    }

    /// That runs the model on held-out data, so it counts as validation.
    pub(super) fn draw_figures(&mut self, heading: String) {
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
    pub(super) fn report(&mut self, status: &str, live: bool) -> Vec<String> {
        if !self.run.ranks.is_first() {
            return Vec::new();
        }
        let profile = self.learner.profile.as_ref();
        let account = Account {
            totals: self.journal.totals(),
            preparing: self.reporting.preparing,
            item: self.task.item(),
            owns_loader: self.reporting.owns_loader,
            settings: self.settings,
            threads: self.run.threads,
            ranks: self.run.ranks.count(),
            backend: refrain_tensor::Backend::current(),
            cores: std::thread::available_parallelism().map_or(self.run.threads, usize::from),
            profile: profile.map(|(profile, seconds)| (profile.layers(), *seconds)),
        };
        let worded = |line: String| self.progress.worded(&line);
        let sentences: Vec<_> = account.sentences().into_iter().map(worded).collect();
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
}
