//! Writing a model as an ONNX graph. Batches are `[batch, time, values]` with their lengths.

mod graph;
mod layers;
mod operators;
mod proto;

pub use graph::{Attribute, Axis, Graph, Kind, Value};
pub use layers::{Batch, Cell};
