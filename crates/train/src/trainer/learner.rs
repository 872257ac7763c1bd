//! One step, and the state that steps change.

use std::iter::repeat;

use candle_core::{Device, Tensor, Var};
use refrain_tensor::{AdamConfig, AdamW, Gradients, Optimizer, Profile, Seed};

use super::clock::Stopwatch;
use super::faults::{culprits, finite_part, not_finite};
use crate::diagnosis::Unreached;
use crate::run::{Snapshot, Tensors};
use crate::run_state::RunState;
use crate::{Error, Ranks, Run, Step, StepRecord, Task, TaskResult, Times, TrainSettings};

/// The batches of an epoch. They and every seed follow from the position alone.
pub(super) struct Plan {
    pub batches: Vec<Vec<usize>>,
    pub load_seed: Seed,
    step_seed: Seed,
    ranks: Ranks,
}

impl Plan {
    pub fn new(task: &impl Task, settings: &TrainSettings, epoch: usize, is_refit: bool) -> Self {
        let seed = |purpose| Seed::new(settings.seed).named(purpose).at(epoch as u64);
        let (size, order) = (settings.batch_size, seed("order"));
        let all = is_refit.then(|| task.refit_batches(size, order)).flatten();
        Self {
            batches: all.unwrap_or_else(|| task.batches(size, order)),
            load_seed: seed("load"),
            step_seed: seed("step"),
            ranks: Ranks::current(),
        }
    }

    /// The places in a batch that each rank takes.
    fn slices(&self, task: &impl Task, batch: usize) -> Vec<Vec<usize>> {
        let examples = &self.batches[batch];
        let sizes = examples.iter().map(|&example| task.size(example));
        match self.ranks.count() {
            1 => vec![Vec::from_iter(0..examples.len())],
            _ => self.ranks.slices(sizes),
        }
    }

    /// This rank's slice of a batch, unless that is empty.
    pub fn load<T: Task>(&self, task: &T, batch: usize) -> Option<TaskResult<T::Batch>> {
        let places = &self.slices(task, batch)[self.ranks.rank()];
        let examples = Vec::from_iter(places.iter().map(|&place| self.batches[batch][place]));
        (!examples.is_empty()).then(|| task.load(&examples, self.load_seed))
    }

    /// Ranks must not drop the same units of their slices.
    fn dropout_seed(&self, batch: usize) -> Seed {
        let seed = self.step_seed.at(batch as u64);
        match self.ranks.rank() {
            0 => seed,
            rank => seed.named("rank").at(rank as u64),
        }
    }
}

/// How a step went.
pub(super) struct Stepped {
    pub record: StepRecord,
    /// Why it was skipped, if it was.
    pub skip: Option<String>,
    pub warning: Option<String>,
}

pub(super) struct Learner<'a, T> {
    task: &'a T,
    settings: &'a TrainSettings,
    optimizer: Optimizer,
    pub standing: RunState,
    pub carried: Tensors,
    best: Tensors,
    /// The running mean of the trainable weights at the ends of epochs.
    average: Tensors,
    /// The weights that training goes on from, while their mean stands in for them.
    set_aside: Option<Tensors>,
    pub unreached: Unreached,
    /// With the forward and backward seconds of the steps that it saw.
    pub profile: Option<(Profile, [f64; 2])>,
}

impl<'a, T: Task> Learner<'a, T> {
    pub fn new(task: &'a T, settings: &'a TrainSettings, profile: bool) -> Self {
        let mut config = AdamConfig::default().weight_decay(settings.weight_decay);
        if settings.clip > 0.0 {
            config = config.clip(settings.clip);
        }
        Self {
            task,
            settings,
            optimizer: AdamW::new(task.parameters(), config).into(),
            standing: RunState::default(),
            carried: Tensors::new(),
            best: Tensors::new(),
            average: Tensors::new(),
            set_aside: None,
            unreached: Unreached::new(task.parameters()),
            profile: profile.then(|| (Profile::new(task.parameters()), [0.0; 2])),
        }
    }

    /// Views of the state, to be written before the next step.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot {
            standing: self.standing.clone(),
            weights: self.set_aside.clone().unwrap_or_else(|| self.weights()),
            average: self.average.clone(),
            best: self.best.clone(),
            optimizer: self.optimizer.state()?,
            carried: self.carried.clone(),
        })
    }

    fn weights(&self) -> Tensors {
        let detached = |(name, var): (String, Var)| (name, var.as_tensor().detach());
        let named = self.task.parameters().named();
        named.into_iter().map(detached).collect()
    }

    /// Takes up a saved state. The model file is written again on the way, since a run may have
    /// been killed between its checkpoint and its model.
    pub fn restore(&mut self, saved: Snapshot, run: &Run) -> Result<(), Error> {
        let parameters = self.task.parameters();
        let loaded = parameters.load(&saved.weights);
        loaded.map_err(|error| run.changed(vec![error.to_string()]))?;
        let loaded = self.optimizer.load_state(&saved.optimizer);
        loaded.map_err(|error| run.damaged(error))?;
        let vars = parameters.vars();
        let device = vars.first().map_or(Device::Cpu, |var| var.device().clone());
        for (name, tensor) in saved.carried {
            self.carried.insert(name, tensor.to_device(&device)?);
        }
        (self.standing, self.best, self.average) = (saved.standing, saved.best, saved.average);
        let fits = |(name, mean): (&String, &Tensor)| {
            saved.weights.get(name).map(Tensor::dims) == Some(mean.dims())
        };
        if !self.average.iter().all(fits) {
            return Err(run.damaged("its averaged weights do not fit the model"));
        }
        if self.standing.best.is_some() {
            self.load_kept(&saved.weights)
                .map_err(|error| run.damaged(error))?;
            run.check_model(&self.weights())?;
            // A refit that was extended keeps the model of its earlier end until it has a new one.
            let is_refitted = self.standing.is_refitted(self.settings);
            if self.standing.refit_since.is_none() || is_refitted || !run.has_model() {
                run.save_model(self.task, is_refitted)?;
            }
            parameters.load(&saved.weights)?;
        }
        Ok(())
    }

    /// At the end of an epoch's steps, puts the mean over the last epochs in the weights' place.
    pub fn average_weights(&mut self) -> Result<(), Error> {
        if self.settings.average < 2 {
            return Ok(());
        }
        let own = self.task.parameters().snapshot()?;
        let epochs = self.standing.epochs + 1 - self.standing.refit_since.unwrap_or(0);
        // A refit is short, and a mean as long as the run's would reach back to its high rates.
        let (average, refit) = (self.settings.average, self.settings.refit);
        let span = match self.standing.refit_since {
            Some(_) => (average as f64 * refit).ceil().max(1.0) as usize,
            None => average,
        };
        let (mut means, share) = (own.clone(), 1.0 / epochs.min(span) as f64);
        for (name, earlier) in &self.average {
            let earlier = earlier.to_device(own[name].device())?;
            let mean = (((&own[name] - &earlier)? * share)? + earlier)?;
            means.insert(name.clone(), mean);
        }
        self.set_aside = Some(own);
        Ok(self.task.parameters().load(&means)?)
    }

    /// Keeps the weights that were just validated, as the mean so far and as the best.
    pub fn keep(&mut self, is_best: bool) -> Result<(), Error> {
        if !is_best && self.set_aside.is_none() {
            return Ok(());
        }
        let mut copies = Tensors::new();
        for (name, var) in self.task.parameters().trainable() {
            copies.insert(name, var.as_tensor().detach().force_contiguous()?);
        }
        if self.set_aside.is_some() {
            self.average.clone_from(&copies);
        }
        if is_best {
            self.best = copies;
        }
        Ok(())
    }

    /// Undoes [`average_weights`](Self::average_weights).
    pub fn take_back_weights(&mut self) -> candle_core::Result<()> {
        let own = self.set_aside.take();
        own.map_or(Ok(()), |own| self.task.parameters().load(&own))
    }

    /// Loads the validated weights that were kept.
    pub fn load_best(&self) -> candle_core::Result<()> {
        self.load_over(self.weights(), &self.best)
    }

    /// Loads those of the run's model, given the `latest` that training has reached.
    pub fn load_kept(&self, latest: &Tensors) -> candle_core::Result<()> {
        match self.standing.is_refitted(self.settings) {
            true => self.load_over(latest.clone(), &self.average),
            false => self.load_over(latest.clone(), &self.best),
        }
    }

    fn load_over(&self, mut weights: Tensors, changed: &Tensors) -> candle_core::Result<()> {
        weights.extend(changed.clone());
        self.task.parameters().load(&weights)
    }

    /// Fails if an update has overflowed, so that such weights are never saved.
    pub fn check_weights(&self) -> Result<(), Error> {
        for (name, var) in self.task.parameters().trainable() {
            if not_finite(&var.as_tensor().detach())? {
                return Err(self.diverged(format!("{name} is not finite")));
            }
        }
        Ok(())
    }

    pub fn diverged(&self, cause: String) -> Error {
        let step = self.standing.step;
        let kept = self.standing.best.as_ref().map(|best| best.epoch);
        Error::Diverged { step, cause, kept }
    }

    /// The rate of the step that takes the batches from `first` on: that at its middle.
    pub fn learning_rate(&self, plan: &Plan, first: usize) -> f64 {
        let steps = plan.batches.len().div_ceil(self.settings.accumulate);
        let done = ((first / self.settings.accumulate) as f64 + 0.5) / steps as f64;
        let (epochs, plateaus) = (self.standing.epochs as f64 + done, self.standing.plateaus);
        match self.standing.refit_since {
            Some(since) => self.settings.refit_rate(epochs, since, plateaus),
            None => self.settings.learning_rate(epochs, plateaus),
        }
    }

    /// Takes the next step of `plan`, whose batches come from `loaded`.
    pub fn step(
        &mut self,
        plan: &Plan,
        loaded: &mut dyn Iterator<Item = Option<TaskResult<T::Batch>>>,
        stopwatch: &mut Stopwatch,
    ) -> Result<Stepped, Error> {
        let (task, first, ranks) = (self.task, self.standing.batches, plan.ranks);
        let (batches, accumulate) = (plan.batches.len(), self.settings.accumulate);
        let indices = first..first.saturating_add(accumulate).min(batches);
        let (mut total, mut times) = (Gradients::default(), Times::default());
        for (index, batch) in indices.clone().zip(loaded) {
            times.load += stopwatch.lap();
            let passes = |carried: &mut Tensors| {
                let Some(batch) = batch else { return Ok(()) };
                let seed = plan.dropout_seed(index);
                let mut step = Step { seed, carried };
                let passes = || -> Result<(), Error> {
                    let loss = task.loss(batch?, &mut step)?;
                    times.forward += stopwatch.lap();
                    total.add(loss.backward()?)?;
                    times.backward += stopwatch.lap();
                    Ok(())
                };
                match &mut self.profile {
                    Some((profile, _)) => profile.record(passes),
                    None => passes(),
                }
            };
            let slices = plan.slices(task, index);
            ranks.with_carried(&mut self.carried, &slices, task.parameters(), passes)?;
            if ranks.count() > 1 {
                times.communicate += stopwatch.lap();
            }
        }
        if ranks.count() > 1 {
            total = ranks.add_gradients(total, task.parameters())?;
            times.communicate += stopwatch.lap();
        }
        let lr = self.learning_rate(plan, first);
        self.optimizer.set_learning_rate(lr);
        let norm = self.optimizer.update_if_finite(&total)?;
        times.update = stopwatch.lap();
        if let Some((_, [forward, backward])) = &mut self.profile {
            (*forward, *backward) = (*forward + times.forward, *backward + times.backward);
        }

        let standing = &mut self.standing;
        (standing.step, standing.batches) = (standing.step + 1, indices.end);
        let examples = indices.flat_map(|index| repeat(index).zip(&plan.batches[index]));
        let (mut skip, mut warning) = (None, None);
        if norm.is_some() {
            standing.skipped_in_a_row = 0;
            standing.loss.0 += total.sum();
            standing.loss.1 += total.weight();
            let steps = batches.div_ceil(accumulate);
            warning = self.unreached.observe(&total, steps)?;
        } else {
            standing.skipped_in_a_row += 1;
            for tensor in self.carried.values_mut() {
                *tensor = finite_part(tensor)?;
            }
            // Only the first rank tells the user whom to blame.
            let suspects = examples.clone().filter(|_| ranks.is_first());
            let seeded = suspects.map(|(index, &example)| (example, plan.dropout_seed(index)));
            let optimizer = &self.optimizer;
            skip = Some(culprits(task, optimizer, &total, plan.load_seed, seeded));
        }
        let mut record = StepRecord::default();
        record.step = standing.step;
        record.epoch = standing.epochs + 1;
        record.loss = total.loss();
        record.gradient_norm = norm.map(|norm| norm as f32);
        record.lr = lr as f32;
        record.items = examples.map(|(_, &example)| task.size(example)).sum();
        record.times = times;
        Ok(Stepped {
            record,
            skip,
            warning,
        })
    }
}
