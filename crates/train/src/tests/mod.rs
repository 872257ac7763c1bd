//! The trainer as a whole, on a small task that can be given faults.

mod faults;
mod resuming;
mod training;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use candle_core::{Device, Module, Tensor};
use refrain_tensor::{Linear, Loss, Parameters, Seed, dropout, mse};

use crate::records::EpochRecord;
use crate::*;

const APPLICATION: &str = "toy";

/// Two linear layers on ten shuffled examples.
struct Toy {
    parameters: Parameters,
    layers: [Linear; 2],
    examples: usize,
    /// Whether it has dropout, and carries its hidden values from batch to batch.
    stateful: bool,
    /// The examples that are NaN.
    poisoned: Vec<usize>,
    /// The validations after which all are.
    sound_epochs: usize,
    /// Scores to give in place of measured ones.
    scripted: Vec<f64>,
    validations: AtomicUsize,
    /// Each forward pass's seed, and whether it got carried state.
    seen: Mutex<Vec<(Seed, bool)>>,
}

impl Toy {
    fn new() -> Self {
        let parameters = Parameters::seeded(1);
        let layer = |name, inputs, outputs| {
            Linear::new(inputs, outputs, parameters.builder().pp(name)).unwrap()
        };
        Self {
            layers: [layer("body", 1, 4), layer("head", 4, 1)],
            parameters,
            examples: 10,
            stateful: true,
            poisoned: Vec::new(),
            sound_epochs: usize::MAX,
            scripted: Vec::new(),
            validations: AtomicUsize::new(0),
            seen: Mutex::default(),
        }
    }

    fn weights(&self) -> Vec<Vec<f32>> {
        let values = |var: &candle_core::Var| var.flatten_all().unwrap().to_vec1().unwrap();
        self.parameters.vars().iter().map(values).collect()
    }

    fn train(&self, settings: &TrainSettings, folder: &Path) -> Result<Outcome, Error> {
        train(self, settings, Run::create(folder, APPLICATION)?, &Quiet)
    }

    fn resume(
        &self,
        settings: &TrainSettings,
        folder: &Path,
        user: &User,
    ) -> Result<Outcome, Error> {
        train(self, settings, Run::resume(folder, APPLICATION)?, user)
    }
}

impl Task for Toy {
    type Batch = Tensor;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, size: usize, seed: Seed) -> Vec<Vec<usize>> {
        refrain_data::length_buckets(&vec![1; self.examples], size, seed)
    }

    fn refit_batches(&self, size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        Some([self.batches(size, seed), self.batches(size, seed.at(1))].concat())
    }

    fn load(&self, examples: &[usize], _: Seed) -> TaskResult<Tensor> {
        let is_sound = |example| {
            !self.poisoned.contains(example) && self.validations.load(SeqCst) < self.sound_epochs
        };
        let values = examples.iter().map(|example| {
            if is_sound(example) {
                *example as f32 / 10.0
            } else {
                f32::NAN
            }
        });
        Ok(Tensor::from_iter(values, &Device::Cpu)?.unsqueeze(1)?)
    }

    fn loss(&self, x: Tensor, step: &mut Step) -> TaskResult<Loss> {
        let (mut hidden, carried) = (self.layers[0].forward(&x)?, step.carried("hidden"));
        assert!(carried.is_none_or(|carried| !carried.track_op()));
        self.seen
            .lock()
            .unwrap()
            .push((step.seed(), carried.is_some()));
        if self.stateful {
            hidden = carried
                .map_or(Ok(hidden.clone()), |carried| hidden + carried)?
                .tanh()?;
            step.carry("hidden", &hidden)?;
            hidden = dropout(&hidden, 0.3, step.seed())?;
        }
        Ok(mse(&self.layers[1].forward(&hidden)?, &x)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        vec![vec![10]]
    }

    fn validate(&self, _: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let x = Tensor::new(&[[1f32]], &Device::Cpu)?;
        let error = mse(&self.layers[1].forward(&self.layers[0].forward(&x)?)?, &x)?.value()?;
        let scripted = self.scripted.get(self.validations.fetch_add(1, SeqCst));
        tally.add("score", scripted.copied().unwrap_or(-f64::from(error)), 1.0);
        tally.add("of nothing", 0.0, 0.0);
        Ok(())
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        vec![Goal::Highest("score")]
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(path, APPLICATION, (), &self.parameters)?)
    }
}

/// Hears the trainer, and stops it when asked for the given time.
#[derive(Default)]
struct User {
    stop_at: usize,
    asked: AtomicUsize,
    warnings: Mutex<Vec<String>>,
    notes: Mutex<Vec<String>>,
}

impl User {
    fn stopping_at(stop_at: usize) -> Self {
        Self {
            stop_at,
            ..Self::default()
        }
    }

    fn warnings(&self) -> String {
        self.warnings.lock().unwrap().join("\n")
    }
}

impl Progress for User {
    fn note(&self, line: &str) {
        self.notes.lock().unwrap().push(line.to_owned());
    }

    fn warn(&self, line: &str) {
        self.warnings.lock().unwrap().push(line.to_owned());
    }

    fn should_stop(&self) -> bool {
        self.asked.fetch_add(1, SeqCst) + 1 == self.stop_at
    }
}

/// Five steps an epoch.
fn settings(epochs: usize) -> TrainSettings {
    TrainSettings {
        epochs,
        batch_size: 2,
        lr: 0.1,
        ..TrainSettings::default()
    }
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}

fn read(folder: &Path, name: &str) -> Vec<u8> {
    std::fs::read(folder.join(name)).unwrap()
}

fn epochs(folder: &Path) -> Vec<EpochRecord> {
    let text = String::from_utf8(read(folder, "metrics.jsonl")).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn steps(folder: &Path) -> Vec<StepRecord> {
    let text = String::from_utf8(read(folder, "steps.csv")).unwrap();
    text.lines()
        .skip(1)
        .map(|line| journal::parse_step(line).unwrap())
        .collect()
}
