//! From recordings and the corpora that list them to the features that a speech model reads.
//!
//! A [`Listing`] has the [`Utterance`]s of a manifest or a folder. [`Audio`] is one recording, read
//! from a file of any common format and mixed down to mono. An [`Extractor`] resamples it and computes MFCC or
//! log-mel [`Features`] with Kaldi's conventions. [`extract_all`] does so for many utterances in
//! parallel, [`Frames`] for a stream or a long recording, and a [`Cache`] for a training corpus.
//!
//! Extraction gives raw features. Deltas and normalisation are separate steps, because corpus
//! [`Statistics`] are fitted between the two. A [`FeatureConfig`] records the settings of all three.
//!
//! ```
//! use refrain_audio::{Audio, Extractor, FeatureConfig, Normalization, Statistics};
//!
//! let mut config = FeatureConfig::default();
//! (config.deltas, config.normalization) = (2, Normalization::Corpus);
//! let extractor = Extractor::new(&config)?;
//! let tone = (0..44_100).map(|index| 0.5 * (index as f32 * 0.06).sin()).collect();
//!
//! let raw = extractor.extract(&Audio::new(tone, 44_100)?)?;
//! let mut features = raw.with_deltas(config.deltas);
//! let statistics = Statistics::fit([&features])?;
//! features.normalize(config.normalization, Some(&statistics))?;
//! assert_eq!((features.frames(), features.width()), (98, 39));
//! # Ok::<(), refrain_audio::Error>(())
//! ```

mod audio;
mod cache;
mod corpus;
mod cutting;
mod error;
mod eviction;
mod extraction;
mod features;
mod file;
mod folders;
pub mod kaldi;
mod limits;
mod listing;
mod manifest;
mod resample;
mod source;
mod surroundings;
mod survey;
mod utterance;
mod variation;

pub use audio::Audio;
#[doc(hidden)]
pub use cache::Encoder;
pub use cache::{Cache, Cached};
pub use error::{AudioError, Error, ManifestError};
pub use eviction::trim_cache;
pub use extraction::{Frames, extract_all};
pub use features::{
    Extractor, FeatureConfig, FeatureKind, Features, Masking, Normalization, Statistics,
};
pub use file::is_audio_file;
pub use listing::{Listing, Reading, tidy};
pub use refrain_data::Location;
pub use source::Source;
#[doc(hidden)]
pub use surroundings::Surroundings;
pub use survey::{Measured, measure_all};
pub use utterance::{Segment, Subset, Utterance};
pub use variation::Variation;
