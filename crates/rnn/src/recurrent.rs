//! A stack of recurrent layers of any cell.

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;
use refrain_kernels::{Cell, Layer};
use refrain_tensor::fused::{applies, invalid, span};
use refrain_tensor::{Packed, Packing, Seed, dropout};

use crate::state::Vectors;
use crate::weights::LayerWeights;
use crate::{FinalState, Output, RecurrentConfig, State, fused, gpu};

/// A stack of recurrent layers whose cell is chosen at run time.
/// [`Rnn`](crate::Rnn), [`Lstm`](crate::Lstm) and [`Gru`](crate::Gru) dereference to it.
///
/// Every call reads the weights as they are then. An initial state of `None` is zeros. If
/// neither weights, input nor state need a gradient, no graph is recorded and no activations are
/// saved; [`freeze`](Self::freeze) gives such a stack.
#[derive(Clone, Debug)]
pub struct Recurrent {
    cell: Cell,
    config: RecurrentConfig,
    pub(crate) layers: Vec<LayerWeights>,
}

/// How one call differs from another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode<'a> {
    /// The seed of the dropout, in training.
    pub dropout: Option<Seed>,
    /// The layers' weights if they are packed already, or else nothing.
    pub packed: &'a [Layer],
}

impl Mode<'_> {
    fn with_dropout(dropout: Option<Seed>) -> Self {
        let packed = &[];
        Self { dropout, packed }
    }
}

impl Recurrent {
    /// A stack whose parameters have PyTorch's names: `weight_ih_l0`, `bias_hh_l1_reverse` and
    /// so on. New ones are uniform within `±1/√hidden`.
    pub fn new(cell: Cell, config: RecurrentConfig, builder: VarBuilder) -> Result<Self> {
        config.check()?;
        let layers =
            (0..config.layers).map(|layer| LayerWeights::new(cell, &config, layer, &builder));
        Ok(Self {
            cell,
            config,
            layers: layers.collect::<Result<_>>()?,
        })
    }

    /// The kind of cell.
    pub fn cell(&self) -> Cell {
        self.cell
    }

    /// The sizes and options.
    pub fn config(&self) -> &RecurrentConfig {
        &self.config
    }

    /// Runs a batch whose rows are `[input]`, without dropout.
    pub fn forward(&self, input: &Packed, initial: Option<&State>) -> Result<Output> {
        self.run(input, initial, Mode::default())
    }

    /// Runs a batch with dropout between the layers. Give each training step a seed of its own.
    pub fn forward_train(
        &self,
        input: &Packed,
        initial: Option<&State>,
        seed: Seed,
    ) -> Result<Output> {
        self.run(input, initial, Mode::with_dropout(Some(seed)))
    }

    /// Runs `[sequences, steps, input]` and returns as many steps, with zeros past each length.
    /// The padding is never read. With a seed, dropout applies.
    pub fn forward_padded(
        &self,
        input: &Tensor,
        lengths: &[usize],
        initial: Option<&State>,
        dropout: Option<Seed>,
    ) -> Result<Output<Tensor>> {
        let packed = Packed::from_padded(input, lengths)?;
        let Output { steps, last } = self.run(&packed, initial, Mode::with_dropout(dropout))?;
        let steps = steps.to_padded_steps(input.dim(1)?, 0.0)?;
        Ok(Output { steps, last })
    }

    /// Runs one step, `[sequences, input]` to `[sequences, hidden]`, of a unidirectional stack.
    /// For streaming, [`Frozen::step`](crate::Frozen::step) is faster.
    pub fn step(&self, input: &Tensor, state: Option<&State>) -> Result<Output<Tensor>> {
        self.run_step(input, state, Mode::default())
    }

    pub(crate) fn run_step(
        &self,
        input: &Tensor,
        state: Option<&State>,
        mode: Mode,
    ) -> Result<Output<Tensor>> {
        if self.config.bidirectional {
            return Err(invalid(
                "a bidirectional layer needs whole sequences, and cannot go a step at a time",
            ));
        }
        let packed = Packed::new(input.clone(), Packing::new(&vec![1; input.dim(0)?]))?;
        let Output { steps, last } = self.run(&packed, state, mode)?;
        let steps = steps.rows().clone();
        Ok(Output { steps, last })
    }

    pub(crate) fn run(
        &self,
        input: &Packed,
        initial: Option<&State>,
        mode: Mode,
    ) -> Result<Output> {
        self.check(input, initial)?;
        let directions = self.config.directions();
        let (mut steps, mut layers) = (input.clone(), Vec::new());
        for (index, weights) in self.layers.iter().enumerate() {
            if let Some(seed) = mode.dropout.filter(|_| index > 0) {
                let seed = seed.at(index as u64);
                steps = steps.apply(&|rows: &Tensor| dropout(rows, self.config.dropout, seed))?;
            }
            let own = |all: &Tensor| all.narrow(0, index * directions, directions);
            let initial = initial.map(|state| state.0.map(own)).transpose()?;
            let mut operands = Vec::from_iter(weights.tensors().chain([steps.rows()]));
            operands.extend(initial.iter().flat_map(Vectors::all));
            let _span = span("recurrent", &operands);
            let (rows, last) = match applies(operands) {
                true => fused::forward(weights, mode.packed.get(index), &steps, initial.as_ref())?,
                false => gpu::forward(weights, &steps, initial.as_ref())?,
            };
            steps = Packed::new(rows, input.packing().clone())?;
            layers.push(last);
        }
        let last = FinalState { layers };
        Ok(Output { steps, last })
    }

    fn check(&self, input: &Packed, initial: Option<&State>) -> Result<()> {
        let (config, features, dims) = (&self.config, self.config.input, input.rows().dims());
        if dims[1..] != [features] {
            return Err(invalid(format!(
                "the layer takes rows of {features} features, but the batch has shape {dims:?}"
            )));
        }
        let Some(initial) = initial else {
            return Ok(());
        };
        let vectors = config.layers * config.directions();
        let expected = [vectors, input.packing().sequences(), config.hidden];
        if initial.h().dims() != expected {
            return Err(invalid(format!(
                "the initial state has shape {:?}, but [layers × directions, sequences, hidden] is {expected:?}",
                initial.h().dims()
            )));
        }
        match (self.cell.has_memory(), initial.c()) {
            (true, None) => Err(invalid(
                "an LSTM's initial state needs a cell vector c beside h",
            )),
            (false, Some(_)) => Err(invalid("only an LSTM's initial state has a cell vector c")),
            _ => Ok(()),
        }
    }
}
