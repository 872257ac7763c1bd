//! A recurrent stack with dropout on its output, ready for a linear layer.

use candle_core::{Result, Tensor};
use refrain_rnn::{Output, Recurrent, State};
use refrain_tensor::{Packed, Seed, dropout};

/// With a `seed`, dropout applies between the layers.
pub(crate) fn run(
    rnn: &Recurrent,
    input: &Packed,
    state: Option<&State>,
    seed: Option<Seed>,
) -> Result<Output> {
    match seed {
        Some(seed) => rnn.forward_train(input, state, seed.named("rnn")),
        None => rnn.forward(input, state),
    }
}

/// With a `seed`, the stack's dropout on other `rows`, at the place that is named `at`.
pub(crate) fn drop_out(
    rnn: &Recurrent,
    rows: &Tensor,
    seed: Option<Seed>,
    at: &str,
) -> Result<Tensor> {
    match seed {
        Some(seed) => dropout(rows, rnn.config().dropout, seed.named(at)),
        None => Ok(rows.clone()),
    }
}

/// Each step's output from a zero state. In `training`, the stack's dropout also follows its last
/// layer.
pub(crate) fn encode(rnn: &Recurrent, input: &Packed, training: Option<Seed>) -> Result<Packed> {
    let steps = run(rnn, input, None, training)?.steps;
    steps.apply(&|rows: &Tensor| drop_out(rnn, rows, training, "fc1"))
}
