//! A model of your own on Refrain's trainer, with the flags of the applications.
//!
//! A GRU with a skip connection predicts the next value of synthetic waves. The waves are long
//! and of unequal length, so it trains in windows and carries its state from one to the next.
//!
//! `cargo run --release --example own_model -- --epochs 10 --profile`

use std::ops::Range;
use std::path::Path;
use std::process::ExitCode;

use candle_core::{Device, Module, Result, Tensor};
use clap::Parser;
use refrain_cli::{HardwareFlags, TrainFlags};
use refrain_data::Windows;
use refrain_rnn::{FinalState, Gru, GruConfig, State};
use refrain_tensor::{Linear, Loss, Packed, Parameters, Recycler, Seed, mse};
use refrain_train::{
    Inventory, RunSettings, Step, Tally, Task, TaskResult, TrainSettings, save_model, train,
};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

const APPLICATION: &str = "waves";
/// The waves to train on. The next eight are held out.
const WAVES: usize = 48;
const WINDOW: usize = 50;

/// The sections of `config.toml`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    run: RunSettings,
    train: TrainSettings,
    model: Sizes,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sizes {
    hidden: usize,
    layers: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            hidden: 24,
            layers: 2,
        }
    }
}

fn length(wave: usize) -> usize {
    300 + wave * 37 % 200
}

/// Some steps of some waves, and the values that follow them.
fn inputs_and_targets(parts: &[(usize, Range<usize>)]) -> Result<[Packed; 2]> {
    let pack = |ahead: usize| {
        let values = parts.iter().map(|(wave, steps)| {
            let speed = 0.2 + 0.05 * (wave * 7 % 10) as f32;
            let values = steps
                .clone()
                .map(|step| (speed * (step + ahead + wave) as f32).sin());
            Tensor::from_iter(values, &Device::Cpu)?.unsqueeze(1)
        });
        Packed::from_sequences(&values.collect::<Result<Vec<_>>>()?)
    };
    Ok([pack(0)?, pack(1)?])
}

struct Forecaster {
    sizes: Sizes,
    parameters: Parameters,
    gru: Gru,
    head: Linear,
    windows: Windows,
}

impl Forecaster {
    fn new(sizes: Sizes, seed: u64) -> Result<Self> {
        let parameters = Parameters::seeded(seed);
        let config = GruConfig::new(1, sizes.hidden)
            .layers(sizes.layers)
            .dropout(0.1);
        Ok(Self {
            gru: Gru::new(config, parameters.builder().pp("gru"))?,
            head: Linear::new(sizes.hidden, 1, parameters.builder().pp("head"))?,
            windows: Windows::new((0..WAVES).map(length).collect(), WINDOW),
            sizes,
            parameters,
        })
    }

    fn error(
        &self,
        [inputs, targets]: &[Packed; 2],
        state: Option<&State>,
        dropout: Option<Seed>,
    ) -> Result<(Loss, FinalState)> {
        let output = match dropout {
            Some(seed) => self.gru.forward_train(inputs, state, seed)?,
            None => self.gru.forward(inputs, state)?,
        };
        let predictions = (self.head.forward(output.steps.rows())? + inputs.rows())?;
        Ok((mse(&predictions, targets.rows())?, output.last))
    }
}

impl Task for Forecaster {
    /// Whether the windows are their waves' first, and their values.
    type Batch = (bool, [Packed; 2]);

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.windows.batches(batch_size, seed)
    }

    fn size(&self, example: usize) -> usize {
        self.windows.get(example).steps.len()
    }

    fn item(&self) -> &str {
        "value"
    }

    fn load(&self, examples: &[usize], _: Seed) -> TaskResult<Self::Batch> {
        let windows = examples.iter().map(|&example| self.windows.get(example));
        let parts: Vec<_> = windows
            .map(|window| (window.sequence, window.steps))
            .collect();
        Ok((
            self.windows.get(examples[0]).is_first,
            inputs_and_targets(&parts)?,
        ))
    }

    fn loss(&self, (is_first, values): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let carried = step.carried("h").filter(|_| !is_first);
        let state = carried.map(|h| State::new(h, None)).transpose()?;
        let (loss, last) = self.error(&values, state.as_ref(), Some(step.seed()))?;
        step.carry("h", &last.h()?)?;
        Ok(loss)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        vec![(WAVES..WAVES + 8).collect()]
    }

    fn validate(&self, waves: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let whole: Vec<_> = waves.iter().map(|&wave| (wave, 0..length(wave))).collect();
        Ok(tally.add_loss(&self.error(&inputs_and_targets(&whole)?, None, None)?.0)?)
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(path, APPLICATION, self.sizes, &self.parameters)?)
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    train: TrainFlags,
    #[command(flatten)]
    hardware: HardwareFlags,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let hardware = flags
        .hardware
        .for_training::<Settings>(Some(&flags.train), APPLICATION);
    refrain_cli::run(hardware, |progress| {
        let (mut run, overrides) = flags.train.open::<Settings>(APPLICATION, |_| ())?;
        let mut defaults = Settings::default();
        defaults.train.lr = 0.02;
        let settings = overrides.apply(&defaults)?;
        let RunSettings { data, valid, .. } = &settings.run;
        anyhow::ensure!(
            data.is_empty() && valid.is_none(),
            "this example makes its own data"
        );
        let init = run.initial_model(&overrides)?;
        run.declare(&settings, &Inventory::default())?;

        let task = Forecaster::new(settings.model, settings.train.seed)?;
        if let Some(model) = init {
            let (_, weights) = refrain_train::load_model::<Sizes>(&model, APPLICATION)?;
            task.parameters.load(&weights.into_iter().collect())?;
        }
        let best = train(&task, &settings.train, run, progress)?.best;
        refrain_cli::print(&format!("held-out error {:.6}", best.valid[Tally::LOSS]))
    })
}
