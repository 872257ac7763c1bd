//! Values at every step of a time series, from that step's inputs and those before it.

use candle_core::{Module, Result, Tensor, bail};
use candle_nn::{Init, VarBuilder};
use refrain_rnn::{Cell, FinalState, Output, Recurrent, RecurrentConfig, State};
use refrain_tensor::fused::try_map;
use refrain_tensor::{Conv1d, ConvStack, Linear, Packed, Seed, join};
use serde::{Deserialize, Serialize};

use crate::members::{Members, mean_output};
use crate::stack::{drop_out, run};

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
    /// A GRU over segments of a long look-back, which only forecasts.
    Segrnn,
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
    /// The networks that train side by side, and whose outputs are averaged.
    pub members: usize,
}

impl Default for RegressorConfig {
    fn default() -> Self {
        Self {
            kind: RegressorKind::CnnGru,
            hidden: 64,
            layers: 2,
            dropout: 0.2,
            activations_mb: ConvStack::BUDGET / MEGABYTE,
            members: 1,
        }
    }
}

/// What a [`Regressor`] does beyond a value for each step from the steps up to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegressorOptions {
    /// Whether it reads the later steps too.
    pub bidirectional: bool,
    /// Whether it estimates the size of each error.
    pub has_scales: bool,
}

/// A network's `[rows, outputs]`.
#[derive(Clone, Debug)]
pub struct Estimates {
    /// What it predicts.
    pub values: Tensor,
    /// The logarithm of the size of each one's error. Its gradient reaches no layer that the values depend on.
    pub log_scales: Option<Tensor>,
}

impl Estimates {
    /// Those of an ensemble, from its members'.
    pub fn mean(members: &[Self]) -> Result<Self> {
        let values = Vec::from_iter(members.iter().map(|own| own.values.clone()));
        let scales = Option::<Vec<_>>::from_iter(members.iter().map(|own| own.log_scales.clone()));
        Ok(Self {
            values: mean_output(&values)?,
            log_scales: scales.map(|all| mean_output(&all)).transpose()?,
        })
    }
}

/// A recurrent stack with a linear layer on every step, after convolutions or alone.
///
/// Its parameters are `conv1_1.*`, `conv1_2.*`, `conv1_3.*`, `conv2.*`, `conv3.*`, `fc1.*` and
/// `fc2.*` for the convolutions, `gru.*` or `lstm.*`, `out.*`, and for the scales `scale.*`.
#[derive(Clone, Debug)]
pub struct Regressor(Members<Member>);

#[derive(Clone, Debug)]
struct Member {
    convolutions: Option<ConvStack>,
    rnn: Recurrent,
    head: Linear,
    scale: Option<Linear>,
}

impl Regressor {
    /// What the layer `scale` is multiplied by, if it reads so many values. With it, a narrow layer
    /// learns as fast as a wide one.
    #[doc(hidden)]
    pub fn scale_factor(inputs: usize) -> f64 {
        16.0 / (inputs as f64).sqrt()
    }

    /// A one-way model from steps of `[features, positions]` to `outputs` values.
    pub fn new(
        config: &RegressorConfig,
        step: [usize; 2],
        outputs: usize,
        builder: VarBuilder,
    ) -> Result<Self> {
        Self::with(config, step, outputs, RegressorOptions::default(), builder)
    }

    /// The same with some `options`.
    #[doc(hidden)]
    pub fn with(
        config: &RegressorConfig,
        [features, positions]: [usize; 2],
        outputs: usize,
        options: RegressorOptions,
        builder: VarBuilder,
    ) -> Result<Self> {
        let (cell, name) = match config.kind {
            RegressorKind::Segrnn => bail!("a segrnn model only forecasts"),
            RegressorKind::Lstm => (Cell::Lstm, "lstm"),
            _ => (Cell::Gru, "gru"),
        };
        let member = |builder: VarBuilder| {
            let convolutions = (config.kind == RegressorKind::CnnGru)
                .then(|| convolutions(features, &builder))
                .transpose()?;
            let channels = convolutions.as_ref().map_or(features, ConvStack::outputs);
            let stack = RecurrentConfig::new(channels.saturating_mul(positions), config.hidden)
                .layers(config.layers)
                .bidirectional(options.bidirectional)
                .dropout(config.dropout as f32);
            // An input may bear on the size of the errors alone, and the stack then drops it.
            let scale = || silent(stack.output() + stack.input, outputs, builder.pp("scale"));
            let budget = config.activations_mb.saturating_mul(MEGABYTE);
            Ok(Member {
                convolutions: convolutions.map(|stack| stack.budget(budget)),
                rnn: Recurrent::new(cell, stack, builder.pp(name))?,
                head: Linear::new(stack.output(), outputs, builder.pp("out"))?,
                scale: options.has_scales.then(scale).transpose()?,
            })
        };
        Members::new(config.members, &builder, member).map(Self)
    }

    /// The `[outputs]` of each of a batch's `[features, positions]` steps, and the state to go on
    /// from. Pass a seed for the dropout when training.
    pub fn forward(
        &self,
        steps: &Packed,
        initial: Option<&State>,
        training: Option<Seed>,
    ) -> Result<Output> {
        let (members, last) = self.each(steps, initial, training)?;
        let steps = Packed::new(Estimates::mean(&members)?.values, steps.packing().clone())?;
        Ok(Output::new(steps, last))
    }

    /// The same for each member, as packed rows.
    #[doc(hidden)]
    pub fn each(
        &self,
        steps: &Packed,
        initial: Option<&State>,
        training: Option<Seed>,
    ) -> Result<(Vec<Estimates>, FinalState)> {
        self.0.each_from(initial, training, |member, state, seed| {
            let steps = steps.to_device(member.head.weight().device())?;
            let steps = match &member.convolutions {
                Some(convolutions) => steps.apply(convolutions)?,
                None => steps.apply(&|rows: &Tensor| rows.flatten_from(1))?,
            };
            let output = run(&member.rnn, &steps, state, seed)?;
            let rows = output.steps.rows();
            let scales = member.scale.as_ref().map(|layer| {
                let read = join(rows.dim(0)?, &[&rows.detach(), &steps.rows().detach()])?;
                layer.forward(&read)? * Self::scale_factor(read.dim(1)?)
            });
            let rows = drop_out(&member.rnn, rows, seed, "out")?;
            let (values, log_scales) = (member.head.forward(&rows)?, scales.transpose()?);
            Ok((Estimates { values, log_scales }, output.last))
        })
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

/// A layer that starts by adding nothing.
pub(crate) fn silent(inputs: usize, outputs: usize, builder: VarBuilder) -> Result<Linear> {
    let weight = builder.get_with_hints((outputs, inputs), "weight", Init::Const(0.0))?;
    let bias = builder.get_with_hints(outputs, "bias", Init::Const(0.0))?;
    Linear::from_weights(weight, Some(bias))
}
