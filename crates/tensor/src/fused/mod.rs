//! Putting a kernel on slices behind candle's tensors and autograd.
//!
//! This is for Refrain's own crates, and no release promises it. An operation opens a [`span`], checks [`applies`],
//! [`read`]s its inputs, runs its kernel, and [`record`]s the results with a function for their
//! gradients. Where the kernels do not apply, its twin runs [`in_chunks`].

mod chunks;
mod graph;
mod values;

pub use crate::profile::{Span, span};
pub use chunks::{Chunk, in_chunks};
pub(crate) use graph::record_tensors;
pub use graph::{record, record_one};
pub(crate) use values::modify;
pub use values::{Values, read};

use candle_core::{DType, Device, Error, Result, Shape, Tensor};
use refrain_kernels::Engine;

use crate::{Backend, Gradient};

/// Whether the kernels can take these tensors: all are `f32`, on the CPU, and the
/// [`Backend`] is not the plain one.
pub fn applies<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> bool {
    Backend::current() != Backend::Plain && tensors.into_iter().all(is_native)
}

fn is_native(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && tensor.device().is_cpu()
}

/// The calling thread's engine.
pub fn engine() -> Result<Engine> {
    Engine::current().map_err(invalid)
}

/// An error that is only its message. candle's own may carry a backtrace in their text.
pub fn invalid(message: impl ToString) -> Error {
    Error::Msg(message.to_string())
}

/// A kernel's results as the gradients of `inputs`, in order. `None` stays zero.
pub fn gradients_of<'a>(
    inputs: impl IntoIterator<Item = &'a Tensor>,
    values: impl IntoIterator<Item = impl Into<Option<Vec<f32>>>>,
) -> Result<Vec<Option<Gradient>>> {
    let dense = |input: &Tensor, values| {
        Tensor::from_vec(values, input.shape(), &Device::Cpu).map(Gradient::Dense)
    };
    let pairs = inputs.into_iter().zip(values);
    pairs
        .map(|(input, values)| values.into().map(|values| dense(input, values)).transpose())
        .collect()
}

/// `tensor`'s shape with its last dimension, which must be `from`, changed to `to`.
pub(crate) fn map_features(what: &str, tensor: &Tensor, from: usize, to: usize) -> Result<Shape> {
    match tensor.dims().split_last() {
        Some((&last, leading)) if last == from => Ok([leading, &[to]].concat().into()),
        _ => Err(invalid(format!(
            "{what} takes {from} features, but its input has shape {:?}",
            tensor.dims()
        ))),
    }
}
