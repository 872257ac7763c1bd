//! Losses, each a sum and its weight.

mod cross_entropy;
mod ctc;
mod mse;
mod summed;

pub use cross_entropy::CrossEntropy;
pub use ctc::{Ctc, ctc};
pub use mse::{masked_mse, mse};
pub use summed::Loss;
