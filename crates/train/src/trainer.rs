//! The training loop.

use std::collections::BTreeMap;
use std::time::Instant;

use refrain_tensor::{AdamConfig, AdamW, Optimiser, Seed};
use serde::Serialize;

use crate::{Error, Goal, Progress, RunFolder, Scores, Step, Tally, Task, TrainSettings};

/// The batches that are loaded ahead.
const PREFETCH: usize = 4;

/// How an epoch went: one line of `metrics.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EpochRecord {
    /// Its number, from 1.
    pub epoch: usize,
    /// The steps of the run so far.
    pub step: u64,
    /// The mean training loss.
    pub train_loss: f64,
    /// The learning rate of its last step.
    pub lr: f64,
    /// The validation scores after it.
    pub valid: Scores,
    /// Whether its model was the best so far, and was saved.
    pub best: bool,
    /// Its wall time, validation included.
    pub seconds: f64,
}

/// Trains `task`, and returns the record of the epoch whose model is in the run folder.
///
/// The same settings, thread count and machine give the same model, byte for byte.
pub fn train(
    task: &impl Task,
    settings: &TrainSettings,
    run: &RunFolder,
    progress: &dyn Progress,
) -> Result<EpochRecord, Error> {
    run_epochs(task, settings, run, progress).inspect_err(|_| run.abandon())
}

fn run_epochs(
    task: &impl Task,
    settings: &TrainSettings,
    run: &RunFolder,
    progress: &dyn Progress,
) -> Result<EpochRecord, Error> {
    settings.validate()?;
    let mut config = AdamConfig::default().weight_decay(settings.weight_decay);
    if settings.clip > 0.0 {
        config = config.clip(settings.clip);
    }
    let optimiser = AdamW::new(task.parameters(), config).into();
    let mut trainer = Trainer {
        task,
        settings,
        progress,
        optimiser,
        steps: 0,
    };

    let mut best: Option<(Vec<f64>, EpochRecord)> = None;
    for epoch in 1..=settings.epochs {
        let start = Instant::now();
        let train_loss = trainer.epoch(epoch)?;
        let valid = trainer.validate()?;
        progress.end();
        let badness = badness(task.goals(), &valid)?;
        let record = EpochRecord {
            epoch,
            step: trainer.steps,
            train_loss,
            lr: trainer.optimiser.learning_rate(),
            valid,
            best: best.as_ref().is_none_or(|(least, _)| badness < *least),
            seconds: start.elapsed().as_secs_f64(),
        };
        if record.best {
            task.save(&RunFolder::model_of(run.path()))?;
            best = Some((badness, record.clone()));
        }
        run.log(&record)?;
        progress.note(&describe(&record, settings.epochs));
    }
    best.map(|(_, record)| record)
        .ok_or_else(|| Error::Contract("no epoch was run".into()))
}

struct Trainer<'a, T> {
    task: &'a T,
    settings: &'a TrainSettings,
    progress: &'a dyn Progress,
    optimiser: Optimiser,
    steps: u64,
}

impl<T: Task> Trainer<'_, T> {
    /// Returns the mean loss. Every seed, and the learning rate, follows from the position.
    fn epoch(&mut self, epoch: usize) -> Result<f64, Error> {
        let (task, epochs) = (self.task, self.settings.epochs);
        let seed = |purpose| {
            Seed::new(self.settings.seed)
                .named(purpose)
                .at(epoch as u64)
        };
        let (order_seed, load_seed, step_seed) = (seed("order"), seed("load"), seed("step"));
        let batches = task.batches(self.settings.batch_size, order_seed);
        if batches.is_empty() {
            return Err(Error::Contract("there is nothing to train on".into()));
        }
        self.progress
            .begin(&format!("epoch {epoch}/{epochs}"), batches.len());

        let (mut carried, mut tally) = (BTreeMap::new(), Tally::default());
        let mean = |tally: &Tally| tally.means()[Tally::LOSS];
        refrain_data::prefetch(
            PREFETCH,
            batches
                .iter()
                .map(|examples| task.load(examples, load_seed)),
            |loaded| {
                for (index, batch) in loaded.enumerate() {
                    let mut step = Step {
                        seed: step_seed.at(index as u64),
                        carried: &mut carried,
                    };
                    let gradients = task.loss(batch?, &mut step)?.backward()?;
                    let done = ((epoch - 1) as f64 + (index as f64 + 0.5) / batches.len() as f64)
                        / epochs as f64;
                    self.optimiser
                        .set_learning_rate(self.settings.learning_rate(done));
                    if !self.optimiser.update_if_finite(&gradients)? {
                        return Err(Error::Diverged {
                            epoch,
                            step: index + 1,
                        });
                    }
                    self.steps += 1;
                    tally.add(Tally::LOSS, gradients.sum(), gradients.weight());
                    self.progress
                        .advance(1, &format!("loss {:.4}", mean(&tally)));
                }
                Ok(mean(&tally))
            },
        )
    }

    fn validate(&self) -> Result<Scores, Error> {
        let (batches, mut tally) = (self.task.validation_batches(), Tally::default());
        self.progress.begin("validating", batches.len());
        for examples in &batches {
            self.task.validate(examples, &mut tally)?;
            self.progress.advance(1, "");
        }
        Ok(self.task.scores(&tally))
    }
}

/// The scores of the goals, turned so that lower is better and NaN is worst.
fn badness(goals: &[Goal], scores: &Scores) -> Result<Vec<f64>, Error> {
    let one = |goal: &Goal| {
        let (name, sign) = match *goal {
            Goal::Lowest(name) => (name, 1.0),
            Goal::Highest(name) => (name, -1.0),
        };
        let score = scores
            .get(name)
            .ok_or_else(|| Error::Contract(format!("validation gave no score called {name}")))?;
        Ok(if score.is_nan() {
            f64::INFINITY
        } else {
            sign * score
        })
    };
    goals.iter().map(one).collect()
}

fn describe(record: &EpochRecord, epochs: usize) -> String {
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
