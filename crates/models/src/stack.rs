//! A recurrent stack with dropout on its output, ready for a linear layer.

use candle_core::{Result, Tensor};
use refrain_rnn::Recurrent;
use refrain_tensor::{Packed, Seed, dropout};

/// Each step's output from a zero state. In `training`, the stack's dropout also follows its last
/// layer.
pub(crate) fn encode(rnn: &Recurrent, input: &Packed, training: Option<Seed>) -> Result<Packed> {
    let Some(seed) = training else {
        return Ok(rnn.forward(input, None)?.steps);
    };
    let steps = rnn.forward_train(input, None, seed.named("rnn"))?.steps;
    steps.apply(&|rows: &Tensor| dropout(rows, rnn.config().dropout, seed.named("fc1")))
}
