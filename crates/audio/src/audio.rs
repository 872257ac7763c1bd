//! A recording in memory.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::{AudioError, Error, file, resample};

pub(crate) const RATES: RangeInclusive<u32> = 1_000..=768_000;
/// 2 GiB of samples, which is nine hours at 16 kHz.
pub(crate) const MOST_SAMPLES: usize = 1 << 29;
/// Far above any real overload, and far below what would take a frame's power out of `f32`.
const LOUDEST: f32 = 256.0;
/// What errors call audio that came from no file.
pub(crate) const UNNAMED: &str = "audio in memory";

/// Mono samples, all finite, with full scale at ±1.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    samples: Vec<f32>,
    rate: u32,
}

impl Audio {
    /// Wraps samples taken at `rate` hertz, which must be from 1,000 to 768,000.
    pub fn new(samples: Vec<f32>, rate: u32) -> Result<Self, Error> {
        Self::checked(samples, rate).map_err(|cause| cause.named(UNNAMED))
    }

    /// Reads a WAV or FLAC file, whatever its extension, and averages its channels.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::read(path).map_err(|cause| cause.named(path.display()))
    }

    /// As [`read`](Self::read), for a file's bytes. `name` stands for the file in errors.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        file::decode(bytes).map_err(|cause| cause.named(name))
    }

    /// The samples.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// The sample rate in hertz.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The duration in seconds.
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(self.rate)
    }

    /// The same sound at another rate, with no delay. A fractional length is rounded up.
    pub fn resampled(&self, rate: u32) -> Result<Self, Error> {
        let samples = self
            .samples_at(rate)
            .map_err(|cause| cause.named(UNNAMED))?;
        Ok(Self {
            samples: samples.into_owned(),
            rate,
        })
    }

    pub(crate) fn checked(samples: Vec<f32>, rate: u32) -> Result<Self, AudioError> {
        if !RATES.contains(&rate) {
            return Err(AudioError::Rate(rate));
        }
        match samples
            .iter()
            .position(|sample| !(-LOUDEST..=LOUDEST).contains(sample))
        {
            Some(index) => Err(AudioError::Sample {
                index,
                value: samples[index],
            }),
            None => Ok(Self { samples, rate }),
        }
    }

    pub(crate) fn samples_at(&self, rate: u32) -> Result<Cow<'_, [f32]>, AudioError> {
        if rate == self.rate {
            Ok(Cow::Borrowed(&self.samples))
        } else if RATES.contains(&rate) {
            resample::resample(&self.samples, self.rate, rate).map(Cow::Owned)
        } else {
            Err(AudioError::Rate(rate))
        }
    }
}
