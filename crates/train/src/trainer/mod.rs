//! Starting or resuming a run, and judging its model at the end.

mod clock;
mod epochs;
mod faults;
mod freezing;
mod learner;
mod reporting;
mod state;

use std::collections::BTreeSet;
use std::time::Instant;

use refrain_report::words::counted;
use refrain_tensor::Seed;

use crate::diagnosis::Watch;
use crate::journal::Journal;
use crate::verdict::Course;
use crate::{
    Best, Digest, Error, Evidence, Inventory, Progress, Run, Scores, Task, Times, TrainSettings,
    Verdict,
};
use clock::{MemoryGauge, Pace, Stopwatch};
use learner::{Learner, Plan};
use state::{Reporting, Trainer};

/// How a finished run went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The epoch whose model is in the run folder, unless that was refitted.
    pub best: Best,
    /// Whether training went on from there with the held-out examples too, to the last epoch.
    pub is_refitted: bool,
    /// Whether the model has learned. Every application's run has one.
    pub verdict: Option<Verdict>,
    /// Where the time went and what would save some, in sentences.
    pub speed: Vec<String>,
    /// The epochs that were run, which are fewer than were set if training stopped early.
    pub epochs: usize,
    /// Where the time went.
    pub times: Times,
    /// The trainer's warnings.
    pub warnings: Vec<String>,
    /// With `split.folds`: the main scores of each fold, and then their `mean` and `deviation`.
    pub folds: Vec<(String, Scores)>,
}

/// Puts the weights of the saved model in place of those that were validated. Returns whether it
/// was refitted.
pub type LoadSaved<'a> = &'a dyn Fn() -> candle_core::Result<bool>;

/// Trains `task`, or goes on training it, and leaves its parameters at those of the saved model.
///
/// The same settings, thread count, [`Ranks`](crate::Ranks) and machine give the same model, byte for byte, however often
/// the run is stopped and resumed.
pub fn train(
    task: &impl Task,
    settings: &TrainSettings,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome, Error> {
    let outcome = start(task, settings, run, progress, true)?.finish(|_| Ok::<_, Error>(None))?;
    outcome.speed.iter().for_each(|line| progress.note(line));
    Ok(outcome)
}

/// [`train`] for an application, whose users cannot change how batches are loaded. `judge` is
/// called with the validated weights in place. Nothing is said at the end, so that the caller can
/// put the verdict first.
pub fn train_and_judge<E: From<Error>>(
    task: &impl Task,
    settings: &TrainSettings,
    run: Run,
    progress: &dyn Progress,
    judge: impl FnOnce(LoadSaved) -> Result<Evidence, E>,
) -> Result<Outcome, E> {
    start(task, settings, run, progress, false)?.finish(|load| judge(load).map(Some))
}

fn start<'a, T: Task>(
    task: &'a T,
    settings: &'a TrainSettings,
    mut run: Run,
    progress: &'a dyn Progress,
    owns_loader: bool,
) -> Result<Trainer<'a, T>, Error> {
    settings.validate()?;
    settings.stop(&task.goals())?;
    let refit_batches = || task.refit_batches(settings.batch_size, Seed::new(0));
    if settings.refit > 0.0 && refit_batches().is_none() {
        return Err(Error::Settings(format!(
            "train.refit is {}, but this run does not train on its validation data; set it to 0",
            settings.refit
        )));
    }
    freezing::freeze(task.parameters(), &settings.freeze, progress)?;
    let mut learner = Learner::new(task, settings, run.profile);
    let saved = run.begin(settings, || sizes(task, settings), progress)?;
    let resumed = saved.is_some();
    if let Some(saved) = saved {
        learner.restore(saved, &run)?;
    }
    run.check_ranks(|| learner.snapshot())?;
    run.write_config(&run.settings)?;
    if resumed {
        let (standing, path) = (&learner.standing, run.path().display());
        let (step, epoch) = (standing.step, standing.epochs + 1);
        if standing.is_over(settings, &task.goals()) {
            progress.note(&format!("{path} has finished; a later stop by `train.epochs`, `train.patience` or `train.stop_at` would train it further"));
        } else {
            let note = format!("resuming {path} after step {step}, in epoch {epoch}");
            progress.note(&note);
        }
    } else {
        // From here on, the folder is known as a run's.
        run.save(learner.snapshot()?)?;
    }

    let mut stopwatch = Stopwatch(run.opened);
    Ok(Trainer {
        task,
        settings,
        progress,
        journal: Journal::open(&run, &learner.standing, progress)?,
        reporting: Reporting {
            preparing: stopwatch.lap(),
            owns_loader,
            figure_pace: Pace::delayed(),
            ..Reporting::default()
        },
        watch: Watch::new(task.item(), owns_loader),
        run,
        learner,
        stopwatch,
        memory: MemoryGauge::default(),
        resumed,
        saved: Instant::now(),
        owes_model: false,
        shown: None,
        skips: Vec::new(),
    })
}

/// What can be known of the data of a task that has not declared it.
fn sizes(task: &impl Task, settings: &TrainSettings) -> Inventory {
    let mut inventory = Inventory::default();
    let plan = Plan::new(task, settings, 1, false);
    for example in BTreeSet::from_iter(plan.batches.into_iter().flatten()) {
        let size = Digest::of((task.size(example) as u64).to_le_bytes());
        inventory.add("training example", &task.name(example), &[("size", size)]);
    }
    inventory
}

impl<T: Task> Trainer<'_, T> {
    /// Trains to the end and judges the model. It leaves a last report, however the run ends.
    fn finish<E: From<Error>>(
        mut self,
        judge: impl FnOnce(LoadSaved) -> Result<Option<Evidence>, E>,
    ) -> Result<Outcome, E> {
        let trained = self.in_precision();
        self.progress.end();
        let standing = self.learner.standing.clone();
        let no_epoch = || Error::Contract("no epoch was run".into());
        let best = match trained.and_then(|()| standing.best.clone().ok_or_else(no_epoch)) {
            Ok(best) => best,
            Err(error) => return Err(self.abandon(error).into()),
        };
        let is_refitted = standing.is_refitted(self.settings);
        if !is_refitted && standing.has_reached(self.settings, &self.task.goals()) {
            self.progress
                .note("stopping, since the best model has reached `train.stop_at`");
        } else if let Some(peak) = standing.peak()
            && standing.epochs < self.settings.epochs
        {
            let stale = counted(standing.epochs - peak.epoch, "epoch");
            let note = format!("stopping early, after {stale} without a better model");
            self.progress.note(&note);
        }
        let judged = self.judge(&best, judge);
        let status = format!("Finished after {}", counted(standing.epochs, "epoch"));
        let speed = self.report(&status, false);
        judged?;
        Ok(Outcome {
            best,
            is_refitted,
            verdict: self.reporting.verdict,
            speed,
            epochs: standing.epochs,
            times: self.journal.totals().times,
            warnings: self.journal.warnings(),
            folds: Vec::new(),
        })
    }

    fn judge<E: From<Error>>(
        &mut self,
        kept: &Best,
        judge: impl FnOnce(LoadSaved) -> Result<Option<Evidence>, E>,
    ) -> Result<(), E> {
        let latest = self.task.parameters().snapshot().map_err(Error::from)?;
        self.learner.load_best().map_err(Error::from)?;
        let heading = format!("The model of epoch {}, on held-out data", kept.epoch);
        self.draw_figures(heading);
        let evidence = judge(&|| {
            self.learner.load_kept(&latest)?;
            Ok(self.learner.standing.is_refitted(self.settings))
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
        if let Some(verdict) = &mut self.reporting.verdict {
            for line in &mut verdict.lines {
                *line = self.progress.worded(line);
            }
        }
        Ok(())
    }

    /// Reports a run that `error` has cut short.
    fn abandon(mut self, error: Error) -> Error {
        if let Err(unsaved) = self.save_model(false) {
            self.journal.warn(unsaved.to_string());
        }
        self.journal.times().save += self.stopwatch.lap();
        if let Error::Interrupted { step, .. } = &error {
            let status = format!("Interrupted after step {step}, and can be resumed");
            for line in self.report(&status, false) {
                self.progress.note(&line);
            }
        } else {
            self.report(&format!("Stopped by an error: {error}"), false);
        }
        error
    }
}
