//! One module for each application, joining its data, model, loss and metrics into a task for
//! the trainer. The binaries only parse flags, call a recipe and print its result.
//!
//! ```
//! use refrain_recipes::asr::{self, Corpus, Decoding, Recognizer};
//! use refrain_train::{Overrides, Quiet, Run};
//!
//! let mut overrides = Overrides::default();
//! overrides.set("train", "epochs", Some(1));
//! overrides.set("model", "hidden", Some(8));
//! let scratch = tempfile::tempdir()?;
//! let sample = Corpus::sample();
//! asr::train(&sample, &overrides, Run::create(scratch.path(), asr::APPLICATION)?, &Quiet)?;
//!
//! let recognizer = Recognizer::open(scratch.path())?;
//! let scores = recognizer.transcriber(&Decoding::default(), &Quiet)?.evaluate(&sample.valid, &Quiet)?;
//! assert_eq!(scores.all.count, sample.valid.len());
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod asr;
mod batches;
mod binary;
mod dataset;
mod exchange;
mod holdout;
mod interval;
mod inventory;
mod limits;
mod names;

mod opening;
pub mod pairs;
pub mod series;
mod starting;
pub mod tagger;

pub use exchange::{Format, ImportSettings};
pub use holdout::HoldoutSettings;
