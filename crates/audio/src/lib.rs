//! From recordings and their manifests to the features that a speech model reads.
//!
//! [`read_manifest`] lists [`Utterance`]s. [`Audio`] is one recording, read from WAV or FLAC and
//! mixed down to mono. An [`Extractor`] resamples it and computes MFCC or log-mel [`Features`]
//! with Kaldi's conventions; [`extract_all`] does so for a whole manifest in parallel.
//!
//! Extraction gives raw features. Deltas and normalisation are separate steps, because corpus
//! [`Statistics`] are fitted between the two. A [`FeatureConfig`] records the settings of all three.
//!
//! ```
//! use refrain_audio::{Audio, Extractor, FeatureConfig, Normalization, Statistics};
//!
//! let config = FeatureConfig {
//!     deltas: 2,
//!     normalization: Normalization::Corpus,
//!     ..FeatureConfig::default()
//! };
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
mod corpus;
mod error;
mod features;
mod file;
mod manifest;
mod resample;
mod utterance;

pub use audio::Audio;
pub use corpus::extract_all;
pub use error::{AudioError, Error, ManifestError};
pub use features::{
    Extractor, FeatureConfig, FeatureKind, Features, Masking, Normalization, Statistics,
};
pub use file::is_audio_file;
pub use manifest::{read_manifest, read_utterances};
pub use refrain_data::Location;
pub use utterance::{Segment, Source, Utterance};
