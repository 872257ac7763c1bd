//! The training loop: epochs, validation, and when to save and to stop.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use refrain_report::words::counted;
use refrain_tensor::{Backend, Precision, fused};

use super::learner::{Plan, Stepped};
use super::reporting::describe;
use super::state::Trainer;
use crate::records::EpochRecord;
use crate::{Error, Keep, Scores, Tally, Task};

/// The batches that are loaded ahead.
const PREFETCH: usize = 4;
/// Fewer are, if they would hold more items than this: long steps hide the loading anyway.
const PREFETCHED_ITEMS: usize = 200_000;
/// After this many warnings, skipped steps are only counted.
const MOST_SKIPS_NAMED: usize = 20;
/// Epochs that take fewer seconds share a checkpoint, since syncing it would slow them down.
const SAVING_PAUSE: f64 = 1.0;
/// A longer run shows an epoch once a second at most.
const MOST_EPOCHS_SHOWN: usize = 100;

impl<T: Task> Trainer<'_, T> {
    fn is_over(&self) -> bool {
        let goals = self.task.goals();
        self.learner.standing.is_over(self.settings, &goals)
    }

    /// Takes all epochs in the precision of the settings.
    pub(super) fn in_precision(&mut self) -> Result<(), Error> {
        let (engine, precision) = (fused::engine()?, self.settings.precision);
        // Once, however many folds the process trains.
        static IS_TOLD: AtomicBool = AtomicBool::new(false);
        let has_bf16 = engine.isa().has_bf16() && Backend::current() == Backend::Cpu;
        if precision == Precision::Bf16 && !has_bf16 && !IS_TOLD.swap(true, Ordering::Relaxed) {
            self.journal.warn("`train.precision` bf16 needs a CPU with AMX or AVX512-BF16, so this run trains in f32".into());
        }
        engine.with_precision(precision).scope(|| self.epochs())
    }

    fn epochs(&mut self) -> Result<(), Error> {
        while !self.is_over() {
            let standing = &mut self.learner.standing;
            standing.begin_epoch(self.settings);
            if standing.refit_since == Some(standing.epochs) && standing.batches == 0 {
                self.progress.note(
                    "the held-out examples now join the training, so the remaining epochs are not scored",
                );
            }
            let is_refit = standing.refit_since.is_some();
            let plan = Plan::new(self.task, self.settings, standing.epochs + 1, is_refit);
            self.steps(&plan)?;
            self.learner.average_weights()?;
            let valid = self.validate()?;
            self.end_epoch(&plan, valid)?;
            self.learner.take_back_weights()?;
        }
        Ok(())
    }

    /// Takes the steps that are left of an epoch.
    fn steps(&mut self, plan: &Plan) -> Result<(), Error> {
        let (task, settings, standing) = (self.task, self.settings, &self.learner.standing);
        let batches = plan.batches.len();
        if batches == 0 {
            return Err(Error::Contract("there is nothing to train on".into()));
        }
        let Some(left) = batches.checked_sub(standing.batches) else {
            let change = format!("the epoch has only {batches} batches");
            return Err(self.run.changed(vec![change]));
        };
        let [steps, steps_left] = [batches, left].map(|count| count.div_ceil(settings.accumulate));
        let stage = format!("epoch {}/{}", standing.epochs + 1, settings.epochs);
        self.progress.begin(&stage, steps_left);

        let loading = (standing.batches..batches).map(|batch| plan.load(task, batch));
        let sizes = plan.batches[0].iter().map(|&example| task.size(example));
        let depth = PREFETCH.min(PREFETCHED_ITEMS / sizes.sum::<usize>().max(1));
        refrain_data::prefetch(depth, loading, |loaded| {
            while self.learner.standing.batches < batches {
                let stepped = self.learner.step(plan, loaded, &mut self.stopwatch)?;
                self.after_step(stepped, steps)?;
            }
            Ok(())
        })
    }

    fn after_step(&mut self, stepped: Stepped, steps_in_epoch: usize) -> Result<(), Error> {
        let (mut record, warning) = (stepped.record, stepped.warning);
        record.memory_mb = self.memory.read();
        self.journal.step(&record);
        for warning in warning.into_iter().chain(self.watch.observe(&record)) {
            self.journal.warn(warning);
        }
        let standing = &self.learner.standing;
        if let Some(skip) = stepped.skip {
            if self.skips.len() < MOST_SKIPS_NAMED && !self.skips.contains(&skip) {
                let warning = format!("skipping step {}: {skip}", record.step);
                self.journal.warn(warning);
                self.skips.push(skip.clone());
            }
            // An epoch that is shorter than the limit may fail as a whole.
            let whole_epoch = standing.batches.div_ceil(self.settings.accumulate) == steps_in_epoch
                && standing.skipped_in_a_row >= steps_in_epoch;
            if standing.skipped_in_a_row > self.settings.max_skips || whole_epoch {
                let count = counted(standing.skipped_in_a_row, "step");
                let cause = format!("{count} in a row could not be taken, and in the last {skip}");
                return Err(self.learner.diverged(cause));
            }
        }
        self.progress
            .advance(1, &format!("loss {:.4}", standing.loss.0 / standing.loss.1));

        self.stop_if_asked()?;
        if self.run.ranks.is_first()
            && self.saved.elapsed().as_secs_f64() >= self.settings.checkpoint_seconds
        {
            self.save(false)?;
        }
        self.show_progress(false);
        self.journal.times().save += self.stopwatch.lap();
        Ok(())
    }

    fn validate(&mut self) -> Result<Scores, Error> {
        self.learner.check_weights()?;
        let standing = &self.learner.standing;
        if let (Some(_), Some(best)) = (standing.refit_since, &standing.best) {
            let unscored = |name: &String| (name.clone(), f64::NAN);
            return Ok(best.valid.keys().map(unscored).collect());
        }
        let batches = self.run.ranks.deal(self.task.validation_batches());
        let mut tally = Tally::default();
        self.progress.begin("validating", batches.len());
        for examples in &batches {
            self.stop_if_asked()?;
            if !examples.is_empty() {
                self.task.validate(examples, &mut tally)?;
            }
            self.progress.advance(1, "");
        }
        self.progress.end();
        let scores = self.task.scores(&tally.of_all(self.run.ranks)?);
        self.journal.times().validate += self.stopwatch.lap();
        Ok(scores)
    }

    /// The checkpoint decides what has happened. Resuming cuts back the log that is written
    /// before it, and writes again the model that is written after it.
    fn end_epoch(&mut self, plan: &Plan, valid: Scores) -> Result<(), Error> {
        if self.learner.standing.epochs == 0 {
            let goals = self.task.goals();
            let stop = self.settings.stop(&goals)?.map(|(goal, _)| goal);
            let deciding = goals.first().into_iter().chain(&stop);
            for name in BTreeSet::from_iter(deciding.map(|goal| goal.direction().0)) {
                if valid.get(name).is_some_and(|score| score.is_nan()) {
                    self.journal.warn(format!("the held-out {name} is not a number, so it can neither choose an epoch nor stop the run; hold out more data, or give `run.valid`"));
                }
            }
        }
        let lr = self.learner.learning_rate(plan, plan.batches.len() - 1);
        let standing = &mut self.learner.standing;
        let train_loss = standing.loss.0 / standing.loss.1;
        let best = standing.end_epoch(&valid, &self.task.goals(), self.settings)?;
        let is_saved = best || standing.is_refitted(self.settings);
        let record = EpochRecord {
            epoch: standing.epochs,
            step: standing.step,
            train_loss,
            lr,
            valid,
            best: is_saved,
            ..EpochRecord::default()
        };
        // A short run has this warning at the end, unless some of its steps went unseen.
        if self.is_over()
            && !self.resumed
            && let Some(warning) = self.learner.unreached.verdict()
        {
            self.journal.warn(warning);
        }
        let record = self.journal.epoch(record)?;
        self.learner.carried.clear();
        self.learner.keep(best)?;
        self.owes_model |= is_saved;
        let pause = self.settings.checkpoint_seconds.min(SAVING_PAUSE);
        if record.epoch == 1 || self.is_over() || self.saved.elapsed().as_secs_f64() >= pause {
            self.save(is_saved)?;
        }
        let epochs = self.settings.epochs;
        let is_due = self.shown.is_none_or(|at| at.elapsed().as_secs() >= 1);
        let is_last = [epochs, self.settings.validated_epochs()].contains(&record.epoch);
        if epochs <= MOST_EPOCHS_SHOWN || is_last || is_due {
            self.shown = Some(Instant::now());
            let is_marked = best && self.settings.keep == Keep::Best;
            self.progress.note(&describe(&record, epochs, is_marked));
        }
        if !self.is_over() {
            self.show_progress(true);
        }
        self.journal.times().save += self.stopwatch.lap();
        Ok(())
    }

    /// `is_in_place` says that the parameters are those of the run's model.
    fn save(&mut self, is_in_place: bool) -> Result<(), Error> {
        self.learner.check_weights()?;
        self.journal.sync()?;
        self.run.save(self.learner.snapshot()?)?;
        self.save_model(is_in_place)?;
        self.saved = Instant::now();
        Ok(())
    }

    /// Writes the run's model, unless its file has it already.
    pub(super) fn save_model(&mut self, is_in_place: bool) -> Result<(), Error> {
        if !std::mem::take(&mut self.owes_model) {
            return Ok(());
        }
        let is_refitted = self.learner.standing.is_refitted(self.settings);
        if is_in_place {
            return self.run.save_model(self.task, is_refitted);
        }
        let latest = self.task.parameters().snapshot()?;
        self.learner.load_kept(&latest)?;
        self.run.save_model(self.task, is_refitted)?;
        Ok(self.task.parameters().load(&latest)?)
    }

    fn stop_if_asked(&mut self) -> Result<(), Error> {
        if !self.run.ranks.any(self.progress.should_stop())? {
            return Ok(());
        }
        self.save(false)?;
        Err(Error::Interrupted {
            folder: self.run.path().to_owned(),
            step: self.learner.standing.step,
        })
    }
}
