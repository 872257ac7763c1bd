//! Frozen encoders that others have trained, run on Refrain's kernels.
//!
//! An encoder is fetched from the Hugging Face Hub or read from a folder. It is then part of a
//! model's description, and its weights go into the model file.
//!
//! This crate serves Refrain's own crates, and no release promises its types. A program names an
//! encoder in an application's settings, as `pretrained.encoder`.
//!
//! ```no_run
//! let whisper = refrain_pretrained::Whisper::fetch("openai/whisper-tiny")?;
//! let frames = whisper.encode(&[0.0; 16_000])?;
//! assert_eq!(frames.len(), 50 * whisper.width());
//! # Ok::<(), refrain_pretrained::Error>(())
//! ```

mod bert;
mod error;
mod hub;
mod spectrum;
mod transformer;
mod whisper;

pub use error::Error;
#[doc(hidden)]
pub use {bert::Bert, transformer::Transformer, whisper::Whisper};
