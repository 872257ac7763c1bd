//! Writing a model as an ONNX graph. Batches are `[batch, time, values]` with their lengths.

mod graph;
mod layers;
mod proto;
mod value;

pub(crate) use graph::{Axis, Graph, Kind};
pub(crate) use layers::Batch;
pub(crate) use value::{Attribute, Value};
