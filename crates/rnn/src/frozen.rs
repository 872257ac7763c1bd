//! A snapshot of a stack for inference and streaming.

use std::fmt;

use candle_core::{Result, Tensor};
use refrain_kernels::Layer;
use refrain_tensor::Packed;
use refrain_tensor::fused::{applies, engine, try_map};

use crate::recurrent::Mode;
use crate::{Output, Recurrent, State, fused};

/// A stack's weights as they were at [`Recurrent::freeze`], packed for the kernels.
///
/// It records no graph and saves no activations, whatever its input. So its state has no history
/// to lose, and [`step`](Self::step) advances one in place.
pub struct Frozen {
    stack: Recurrent,
    packed: Vec<Layer>,
}

impl Recurrent {
    /// A detached copy of the current weights, packed once for any number of calls.
    pub fn freeze(&self) -> Result<Frozen> {
        let mut stack = self.clone();
        for layer in &mut stack.layers {
            *layer = layer.snapshot()?;
        }
        let engine = engine()?;
        let layers = stack.layers.iter();
        let fusable = layers.take_while(|layer| applies(layer.tensors()));
        let packed = try_map(fusable, |layer| fused::pack(&engine, layer))?;
        Ok(Frozen { stack, packed })
    }
}

impl Frozen {
    /// Runs a batch whose rows are `[input]`.
    pub fn forward(&self, input: &Packed, initial: Option<&State>) -> Result<Output> {
        let input = input.apply(&|rows: &Tensor| Ok(rows.detach()))?;
        let initial = detached(initial)?;
        self.stack.run(&input, initial.as_ref(), self.mode())
    }

    /// Runs one step, `[sequences, input]` to `[sequences, hidden]`, of a unidirectional stack,
    /// and replaces `state` by the next. A stream starts from `None`.
    pub fn step(&self, input: &Tensor, state: &mut Option<State>) -> Result<Tensor> {
        let (input, initial) = (input.detach(), detached(state.as_ref())?);
        let output = self.stack.run_step(&input, initial.as_ref(), self.mode())?;
        *state = Some(output.last.carry()?);
        Ok(output.steps)
    }

    fn mode(&self) -> Mode<'_> {
        Mode {
            dropout: None,
            packed: &self.packed,
        }
    }
}

fn detached(state: Option<&State>) -> Result<Option<State>> {
    let detach = |state: &State| state.0.map(|vector| Ok(vector.detach())).map(State);
    state.map(detach).transpose()
}

impl fmt::Debug for Frozen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("Frozen");
        let (cell, config) = (self.stack.cell(), self.stack.config());
        tuple.field(&cell).field(config).finish()
    }
}
