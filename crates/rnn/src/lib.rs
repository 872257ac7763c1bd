//! RNN, LSTM and GRU layers for candle, with PyTorch's equations, names and initialisation.
//!
//! The layers take [`Packed`] batches, so padding costs nothing and never reaches a state. On
//! `f32` tensors on the CPU each layer is one fused operation, whatever the length. They load
//! from any `VarBuilder` and train with candle's optimisers as well as Refrain's.
//!
//! A layer starts from a [`State`] and ends in a [`FinalState`]. The two are different types, so
//! state that is carried to the next batch cannot keep its history by accident.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use refrain_rnn::{Lstm, LstmConfig};
//! use refrain_tensor::{Adam, AdamConfig, Packed, Parameters, mse};
//!
//! let parameters = Parameters::seeded(7);
//! let lstm = Lstm::new(LstmConfig::new(4, 8).layers(2), parameters.builder().pp("lstm"))?;
//! let mut adam = Adam::new(&parameters, AdamConfig::default());
//! let constant = |value: f32, width| {
//!     let sequence = |length| Tensor::full(value, (length, width), &Device::Cpu);
//!     Packed::from_sequences(&[sequence(3)?, sequence(5)?])
//! };
//! let (inputs, targets) = (constant(1.0, 4)?, constant(0.5, 8)?);
//!
//! let (mut state, mut losses) = (None, Vec::new());
//! for _ in 0..50 {
//!     let output = lstm.forward(&inputs, state.as_ref())?;
//!     losses.push(adam.step(mse(&output.steps, &targets)?)?);
//!     state = Some(output.last.carry()?);
//! }
//! assert!(losses[49] < losses[0]);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod config;
mod frozen;
mod fused;
mod gpu;
mod named;
mod plain;
mod recurrent;
mod state;
mod weights;

pub use config::{GruConfig, LstmConfig, RecurrentConfig, RnnConfig};
pub use frozen::Frozen;
pub use named::{Gru, Lstm, Rnn};
pub use recurrent::Recurrent;
pub use refrain_kernels::Cell;
#[doc(no_inline)]
pub use refrain_tensor::Packed;
pub use state::{FinalState, Output, State};
