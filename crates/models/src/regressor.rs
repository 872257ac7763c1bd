//! Values at every step of a time series, from that step's inputs and those before it.

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;
use refrain_rnn::{Cell, Output, Recurrent, RecurrentConfig, State};
use refrain_tensor::fused::try_map;
use refrain_tensor::{Conv1d, ConvStack, Linear, Packed, Seed, dropout};
use serde::{Deserialize, Serialize};

/// Each stage of the CNN: the name, the channels and the width of its convolutions.
const STAGES: [&[(&str, usize, usize)]; 5] = [
    &[("conv1_1", 16, 1), ("conv1_2", 16, 3), ("conv1_3", 16, 5)],
    &[("conv2", 96, 3)],
    &[("conv3", 128, 3)],
    &[("fc1", 64, 1)],
    &[("fc2", 16, 1)],
];
const MEGABYTE: usize = 1_000_000;

/// What a [`Regressor`] is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RegressorKind {
    /// Convolutions along each step's positions, such as soil layers, and then a GRU.
    CnnGru,
    /// A GRU alone.
    Gru,
    /// An LSTM alone.
    Lstm,
}

/// The layers of a [`Regressor`]. The sizes of its input and output come from the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RegressorConfig {
    /// The kind of model.
    pub kind: RegressorKind,
    /// The units of each recurrent layer.
    pub hidden: usize,
    /// The number of recurrent layers.
    pub layers: usize,
    /// The dropout after each recurrent layer, in training.
    pub dropout: f64,
    /// The most megabytes of the convolutions' activations that a training step keeps. Beyond
    /// that it computes them twice, with the same result.
    pub activations_mb: usize,
}

impl Default for RegressorConfig {
    fn default() -> Self {
        Self {
            kind: RegressorKind::CnnGru,
            hidden: 64,
            layers: 2,
            dropout: 0.2,
            activations_mb: ConvStack::BUDGET / MEGABYTE,
        }
    }
}

/// A one-way recurrent stack with a linear layer on every step, after convolutions or alone.
///
/// Its parameters are `conv1_1.*`, `conv1_2.*`, `conv1_3.*`, `conv2.*`, `conv3.*`, `fc1.*` and
/// `fc2.*` for the convolutions, `gru.*` or `lstm.*`, and `out.*`.
#[derive(Clone, Debug)]
pub struct Regressor {
    convolutions: Option<ConvStack>,
    rnn: Recurrent,
    head: Linear,
}

impl Regressor {
    /// A model from steps of `[features, positions]` to `outputs` values.
    pub fn new(
        config: &RegressorConfig,
        [features, positions]: [usize; 2],
        outputs: usize,
        builder: VarBuilder,
    ) -> Result<Self> {
        let convolutions = (config.kind == RegressorKind::CnnGru)
            .then(|| convolutions(features, &builder))
            .transpose()?;
        let channels = convolutions.as_ref().map_or(features, ConvStack::outputs);
        let (cell, name) = match config.kind {
            RegressorKind::Lstm => (Cell::Lstm, "lstm"),
            _ => (Cell::Gru, "gru"),
        };
        let stack = RecurrentConfig::new(channels.saturating_mul(positions), config.hidden)
            .layers(config.layers)
            .dropout(config.dropout as f32);
        Ok(Self {
            convolutions: convolutions
                .map(|stack| stack.budget(config.activations_mb.saturating_mul(MEGABYTE))),
            rnn: Recurrent::new(cell, stack, builder.pp(name))?,
            head: Linear::new(config.hidden, outputs, builder.pp("out"))?,
        })
    }

    /// The `[outputs]` of each of a batch's `[features, positions]` steps, and the state to go on
    /// from. Pass a seed for the dropout when training.
    pub fn forward(
        &self,
        steps: &Packed,
        initial: Option<&State>,
        training: Option<Seed>,
    ) -> Result<Output> {
        let steps = steps.to_device(self.head.weight().device())?;
        let steps = match &self.convolutions {
            Some(convolutions) => steps.apply(convolutions)?,
            None => steps.apply(&|rows: &Tensor| rows.flatten_from(1))?,
        };
        let mut output = match training {
            Some(seed) => self.rnn.forward_train(&steps, initial, seed.named("rnn"))?,
            None => self.rnn.forward(&steps, initial)?,
        };
        if let Some(seed) = training {
            let (share, seed) = (self.rnn.config().dropout, seed.named("out"));
            let drop_out = |rows: &Tensor| dropout(rows, share, seed);
            output.steps = output.steps.apply(&drop_out)?;
        }
        output.steps = output.steps.apply(&self.head)?;
        Ok(output)
    }
}

fn convolutions(mut inputs: usize, builder: &VarBuilder) -> Result<ConvStack> {
    let mut stages = Vec::new();
    for stage in STAGES {
        stages.push(try_map(stage, |&(name, outputs, width)| {
            Conv1d::new(inputs, outputs, width, builder.pp(name))
        })?);
        inputs = stage.iter().map(|&(_, outputs, _)| outputs).sum();
    }
    ConvStack::new(stages)
}
