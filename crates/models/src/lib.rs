//! Whole models, built from Refrain's layers.
//!
//! A model takes its parameters from a `VarBuilder` and returns logits or values, never probabilities. It
//! knows nothing of files or training loops, and brings its input to the device of its parameters.
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use refrain_models::{Acoustic, AcousticConfig, CellKind};
//! use refrain_tensor::{Packed, Parameters};
//!
//! // A frame classifier: 13 cepstra, a tanh RNN of 32 units, and 8,845 classes.
//! let mut config = AcousticConfig::default();
//! (config.cell, config.hidden, config.layers, config.bidirectional) = (CellKind::Rnn, 32, 1, false);
//! let parameters = Parameters::seeded(1);
//! let model = Acoustic::new(&config, 13, 8845, parameters.builder())?;
//!
//! let frames = Packed::from_sequences(&[Tensor::ones((20, 13), DType::F32, &Device::Cpu)?])?;
//! let labels = Packed::from_sequences(&[Tensor::zeros(20, DType::U32, &Device::Cpu)?])?;
//! let loss = model.frame_loss(&frames, &labels, None)?.value()?;
//! assert!((loss - 8845f32.ln()).abs() < 1.0);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod acoustic;
mod cell_kind;
mod forecaster;
mod members;
mod regressor;
mod siamese;
mod spectral;
mod stack;
mod tagger;

pub use acoustic::{Acoustic, AcousticConfig};
pub use cell_kind::CellKind;
pub use regressor::{Regressor, RegressorConfig, RegressorKind};
pub use siamese::{Siamese, SiameseConfig, SiameseKind};
pub use tagger::{Per, Tagger, TaggerConfig};

// What the other Refrain crates need, and no release promises.
#[doc(hidden)]
pub use {
    forecaster::{ForecastShape, Forecaster, LookBacks},
    members::{MOST_MEMBERS, mean_loss, mean_output},
    regressor::{Estimates, RegressorOptions},
    siamese::SiameseShape,
};
