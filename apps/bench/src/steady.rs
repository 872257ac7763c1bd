//! A long run with carried state on the real trainer: does it end as it began?

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use candle_core::Tensor;
use rand::Rng;
use refrain_rnn::{Frozen, Lstm, LstmConfig, State};
use refrain_tensor::{Loss, Packed, Packing, Parameters, Seed, mse};
use refrain_train::{
    Progress, Run, Step, StepRecord, Tally, Task, TaskResult, TrainSettings, save_model, train,
};
use serde::Serialize;

const APPLICATION: &str = "bench";
/// The shapes of `small-lstm`.
const SEQUENCES: usize = 128;
const LENGTH: usize = 20;
const FEATURES: usize = 16;

/// The line of `--steady --json`. Each pair is of the first tenth of the steps, and of the last.
#[derive(Serialize)]
pub struct Steadiness {
    pub steps: usize,
    pub median_ms: [f64; 2],
    pub p99_ms: [f64; 2],
    /// The median of a step's time over that of the control, which cancels the machine's drift.
    pub median_controls: [f64; 2],
    /// The most resident memory.
    pub memory_mb: [f64; 2],
    pub slowest_ms: f64,
    pub warnings: usize,
}

/// One epoch, so the state is never dropped.
struct Stream {
    steps: usize,
    parameters: Parameters,
    lstm: Lstm,
    inputs: Packed,
    targets: Packed,
}

impl Task for Stream {
    type Batch = ();

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, _: usize, _: Seed) -> Vec<Vec<usize>> {
        vec![vec![0]; self.steps]
    }

    fn load(&self, _: &[usize], _: Seed) -> TaskResult<()> {
        Ok(())
    }

    fn loss(&self, (): (), step: &mut Step) -> TaskResult<Loss> {
        let state = step.carried("h").map(|h| State::new(h, step.carried("c")));
        let state = state.transpose()?;
        let output = self.lstm.forward(&self.inputs, state.as_ref())?;
        step.carry("h", &output.last.h()?)?;
        step.carry("c", &output.last.c()?.ok_or("an LSTM has a cell vector")?)?;
        Ok(mse(&output.steps, &self.targets)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        vec![vec![0]]
    }

    fn validate(&self, _: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let steps = self.lstm.forward(&self.inputs, None)?.steps;
        Ok(tally.add_loss(&mse(&steps, &self.targets)?)?)
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(path, APPLICATION, (), &self.parameters)?)
    }
}

/// Keeps each step's milliseconds and megabytes, in memory that is resident from the start.
///
/// After each step it times a control, the same inputs through a frozen layer, which has no graph
/// and no state. That can only change when the machine does.
struct Recorder<'a> {
    records: Mutex<Vec<[f64; 3]>>,
    control: Frozen,
    inputs: &'a Packed,
    progress: &'a dyn Progress,
}

impl Progress for Recorder<'_> {
    fn warn(&self, line: &str) {
        self.progress.warn(line);
    }

    fn step(&self, record: &StepRecord) {
        let start = Instant::now();
        let output = self.control.forward(self.inputs, None);
        let control = output.map_or(f64::NAN, |_| start.elapsed().as_secs_f64());
        let rounded = |memory| (10.0 * f64::from(memory)).round() / 10.0;
        let memory = record.memory_mb.map_or(f64::NAN, rounded);
        let time = record.times.total();
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        records[record.step as usize - 1] = [1e3 * time, memory, time / control];
    }
}

/// `steps` is at least 10.
pub fn measure(steps: usize, progress: &dyn Progress) -> Result<Steadiness> {
    let (parameters, mut rng) = (Parameters::seeded(0), Seed::new(0).rng());
    let mut random = || {
        let values = (0..SEQUENCES * LENGTH * FEATURES).map(|_| rng.random_range(-1.7..1.7f32));
        let values = Tensor::from_iter(values, &refrain_tensor::Backend::device())?;
        let packing = Packing::new(&[LENGTH; SEQUENCES]);
        Packed::new(values.reshape(((), FEATURES))?, packing)
    };
    let lstm = Lstm::new(LstmConfig::new(FEATURES, FEATURES), parameters.builder())?;
    let task = Stream {
        steps,
        parameters,
        lstm,
        inputs: random()?,
        targets: random()?,
    };
    let (folder, mut settings) = (tempfile::tempdir()?, TrainSettings::default());
    settings.epochs = 1;
    let recorder = Recorder {
        records: Mutex::new(vec![[f64::NAN; 3]; steps]),
        control: task.lstm.freeze()?,
        inputs: &task.inputs,
        progress,
    };
    let run = Run::create(folder.path(), APPLICATION)?;
    let outcome = train(&task, &settings, run, &recorder)?;

    let records = recorder.records.into_inner()?;
    let ends = |measure: usize, quantile: f64| {
        [&records[..steps / 10], &records[steps - steps / 10..]].map(|tenth| {
            let mut values: Vec<f64> = tenth.iter().map(|record| record[measure]).collect();
            values.sort_by(f64::total_cmp);
            values[(quantile * values.len() as f64).ceil() as usize - 1]
        })
    };
    Ok(Steadiness {
        steps,
        median_ms: ends(0, 0.5),
        p99_ms: ends(0, 0.99),
        median_controls: ends(2, 0.5),
        memory_mb: ends(1, 1.0),
        slowest_ms: records.iter().map(|record| record[0]).fold(0.0, f64::max),
        warnings: outcome.warnings.len(),
    })
}
