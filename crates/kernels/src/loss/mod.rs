//! Losses. Each computes its gradient during the forward pass, while its rows are in cache.

mod cross_entropy;
mod ctc;
mod head;
mod labels;
mod squared;
mod summed;
mod wide;

pub use cross_entropy::cross_entropy;
pub use ctc::{Ctc, check_ctc_targets, ctc, ctc_min_frames};
pub use head::{HeadGradients, linear_cross_entropy};
pub use labels::Labels;
pub use squared::squared_error;
pub use summed::Summed;
