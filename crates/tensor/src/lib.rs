//! Packed sequences, fused operations, losses and optimisers on candle's tensors and autograd.
//!
//! - [`Packed`] is a batch of sequences without padding.
//! - [`Parameters`] is a seeded, ordered store behind a `VarBuilder`.
//! - [`Linear`], [`Embedding`], [`LayerNorm`], [`relu`] and [`dropout`] follow PyTorch's
//!   definitions. [`join`], [`pick_rows`] and [`contrast`] put features side by side.
//! - [`ConvStack`] runs several [`Conv1d`] and their ReLUs within a memory budget.
//! - [`CrossEntropy`], [`ctc`], [`mse`] and [`masked_mse`] return a [`Loss`]: a sum and its weight.
//! - [`Adam`], [`AdamW`] and [`Sgd`] consume a loss, update in place and return a number, so
//!   there is no gradient to zero and no graph to keep alive by accident.
//! - [`Profile`] says how long each layer takes, and [`Backend`] chooses the CPU or a GPU.
//!
//! Each operation runs a fused kernel on `f32` tensors on the CPU. On any other type or device it
//! runs its plain twin, a naive definition in candle's own operations that stands beside it in
//! the source. Both work with candle's `backward` and optimisers.
//!
//! ```
//! use candle_core::{Device, Module, Tensor};
//! use refrain_tensor::{Adam, AdamConfig, Linear, Parameters, mse};
//!
//! let parameters = Parameters::seeded(7);
//! let line = Linear::new(1, 1, parameters.builder().pp("line"))?;
//! let mut adam = Adam::new(&parameters, AdamConfig::default().learning_rate(0.1));
//! let x = Tensor::new(&[[0f32], [1.0], [2.0]], &Device::Cpu)?;
//! let y = x.affine(2.0, 1.0)?;
//! let mut loss = f32::MAX;
//! for _ in 0..200 {
//!     loss = adam.step(mse(&line.forward(&x)?, &y)?)?;
//! }
//! assert!(loss < 1e-4);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod backend;
mod columns;
mod convolution;
mod cosines;
mod dropout;
mod embedding;
mod error;
#[doc(hidden)]
pub mod fused;
mod gather;
mod gradients;
mod layer_norm;
mod linear;
mod loss;
mod max_pool;
mod optimizer;
mod packed;
mod parameters;
mod profile;
mod updates;
mod values;

pub use backend::Backend;
pub use columns::{contrast, join, relu};
pub use convolution::{Conv1d, ConvStack};
pub use dropout::dropout;
pub use embedding::Embedding;
pub use gather::pick_rows;
pub use gradients::{Gradient, Gradients};
pub use layer_norm::LayerNorm;
pub use linear::Linear;
pub use loss::{CrossEntropy, Ctc, Loss, ctc, masked_mse, mse};
pub use max_pool::max_pool;
pub use optimizer::{Adam, AdamConfig, AdamW, Optimizer, Sgd, SgdConfig};
pub use packed::{Packed, Rows};
pub use parameters::Parameters;
pub use profile::{LayerTime, Profile, Span, span};
pub use refrain_kernels::{
    Engine, Isa, Packing, Pooling, Precision, Recycler, Seed, ctc_min_frames,
};
