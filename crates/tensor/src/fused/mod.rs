//! Putting a kernel on slices behind candle's tensors and autograd.
//!
//! This is for Refrain's own crates, and no release promises it. An operation opens a [`span`], checks [`applies`],
//! [`read`]s its inputs, runs its kernel, and [`record`]s the results with a function for their
//! gradients. Where the kernels do not apply, its twin runs [`in_chunks`].

mod chunks;
mod graph;

pub use crate::backend::{applies, engine, engine_for};
pub use crate::error::{invalid, try_map};
pub use crate::gradients::gradients_of;
pub use crate::linear::uniform;
pub use crate::profile::{Span, span};
pub use crate::values::{Values, read};
pub use chunks::{Chunk, in_chunks};
pub use graph::{record, record_one, record_tensors};

use candle_core::{Result, Shape, Tensor};

/// `tensor`'s shape with its last dimension, which must be `from`, changed to `to`.
pub(crate) fn map_features(what: &str, tensor: &Tensor, from: usize, to: usize) -> Result<Shape> {
    let dims = tensor.dims();
    match dims.split_last() {
        Some((&last, leading)) if last == from => Ok([leading, &[to]].concat().into()),
        _ => Err(invalid(format!(
            "{what} takes {from} features, but its input has shape {dims:?}"
        ))),
    }
}
