//! Refrain's files: a model, with all that prediction needs, a run's checkpoint, and a search
//! index. Each is one safetensors file. [`read_weights`] also reads what PyTorch has saved,
//! and the applications write ONNX through this crate.
//!
//! The metadata has one key, `refrain`. Its value is JSON with the `format` version, the
//! `application`, a `digest` of the whole, and the contents under `model`, `checkpoint` or `index`. It holds no times,
//! so the same model is always the same bytes.
//!
//! ```
//! use refrain_store::{Array, ModelFile};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("model.safetensors");
//! let weights = [("bias".to_owned(), Array { shape: vec![2], values: vec![0.5, -1.0] })].into();
//! let model = ModelFile { description: vec!["no".to_owned(), "yes".to_owned()], weights };
//! model.write(&path, "example")?;
//! assert_eq!(ModelFile::read(&path, "example")?, model);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod envelope;
mod error;
mod kind;
mod model_file;
#[doc(hidden)]
pub mod onnx;
mod reading;
mod tensor_file;
mod weights;

pub use atomic::write_atomically;
pub use error::{Cause, Error};
pub use kind::Kind;
pub use model_file::{Array, ModelFile};
pub use weights::read_weights;

// What the other Refrain crates need, and no release promises.
#[doc(hidden)]
pub use {model_file::Frozen, tensor_file::TensorFile};
