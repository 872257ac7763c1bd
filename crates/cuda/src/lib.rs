//! Refrain's GPU kernels: a recurrent layer's whole time loop, and an optimiser's step.
//!
//! This is for Refrain's own crates, and no release promises it. It builds without CUDA. At run
//! time it loads NVIDIA's driver, and NVRTC compiles each kernel when it is first needed. The
//! kernels work on the memory and the stream of a host framework, which also does the products
//! with the inputs and for the weights' gradients.

mod compiler;
mod gpu;
mod library;
mod plan;
mod recurrent;
#[cfg(feature = "candle")]
pub mod tensors;
#[cfg(feature = "candle")]
mod update;

pub use gpu::Gpu;
pub use library::is_on_host;
pub use plan::{Holding, Plan};
pub use recurrent::{Arrays, table};
#[cfg(feature = "candle")]
pub use update::Step;
