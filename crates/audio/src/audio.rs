//! A recording in memory.

use std::io::Cursor;
use std::path::Path;

use crate::file::{self, Decoder, Input, check_rate, check_samples};
use crate::limits::MOST_SAMPLES;
use crate::resample::Resampler;
use crate::{AudioError, Error};

/// What errors call audio that came from no file.
pub(crate) const UNNAMED: &str = "audio in memory";

/// Mono samples, all finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    pub(crate) samples: Vec<f32>,
    pub(crate) rate: u32,
    pub(crate) full_scale: f32,
}

impl Audio {
    /// Wraps samples from -1 to 1 taken at `rate` hertz, which must be from 1,000 to 768,000.
    pub fn new(samples: Vec<f32>, rate: u32) -> Result<Self, Error> {
        if samples.len() > MOST_SAMPLES {
            return Err(AudioError::TooLong.named(UNNAMED));
        }
        let checked = check_rate(rate).and_then(|()| check_samples(&samples, 0, 1.0));
        checked.map_err(|cause| cause.named(UNNAMED))?;
        Ok(Self::unchecked(samples, rate, 1.0))
    }

    pub(crate) fn unchecked(samples: Vec<f32>, rate: u32, full_scale: f32) -> Self {
        Self {
            samples,
            rate,
            full_scale,
        }
    }

    /// Reads a WAV, FLAC, MP3, Ogg, WebM, M4A, AIFF or SPHERE file, whatever its extension. Its
    /// channels are averaged, unless they cancel: then the first is taken.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let audio = file::open(path).and_then(Self::of);
        audio.map_err(|cause| cause.named(path.display()))
    }

    /// As [`read`](Self::read), for a file's bytes. `name` stands for the file in errors.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        Self::of(Box::new(Cursor::new(bytes.to_vec()))).map_err(|cause| cause.named(name))
    }

    fn of(input: Box<dyn Input>) -> Result<Self, AudioError> {
        let (mut decoder, mut block) = (Decoder::open(input, None)?, Vec::new());
        if decoder.declared > MOST_SAMPLES {
            return Err(AudioError::TooLong);
        }
        let mut audio = Self::empty(&decoder);
        while decoder.next_block(&mut block)? {
            audio.extend(&block)?;
        }
        Ok(audio)
    }

    pub(crate) fn empty(decoder: &Decoder) -> Self {
        Self::unchecked(Vec::new(), decoder.rate, decoder.full_scale)
    }

    pub(crate) fn extend(&mut self, samples: &[f32]) -> Result<(), AudioError> {
        if self.samples.len() + samples.len() > MOST_SAMPLES {
            return Err(AudioError::TooLong);
        }
        self.samples.extend_from_slice(samples);
        Ok(())
    }

    /// The samples.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// The value of a sample at full scale: 1, or 32,768 in a file of floats on the scale of
    /// 16-bit integers.
    pub fn full_scale(&self) -> f32 {
        self.full_scale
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
        self.at(rate).map_err(|cause| cause.named(UNNAMED))
    }

    pub(crate) fn at(&self, rate: u32) -> Result<Self, AudioError> {
        check_rate(rate)?;
        if self.seconds() * f64::from(rate) > MOST_SAMPLES as f64 {
            return Err(AudioError::TooLong);
        }
        let (mut resampler, mut samples) = (Resampler::new(self.rate, rate)?, Vec::new());
        resampler.push(&self.samples, &mut samples)?;
        resampler.finish(&mut samples)?;
        Ok(Self::unchecked(samples, rate, self.full_scale))
    }
}
