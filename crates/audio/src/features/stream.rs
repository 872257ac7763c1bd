//! Features of audio that comes in blocks.

use super::{Extractor, Features};
use crate::AudioError;
use crate::resample::Resampler;

/// Its frames do not depend on how the audio is divided.
pub(crate) struct FeatureStream<'a> {
    extractor: &'a Extractor,
    resampler: Option<Resampler>,
    full_scale: f32,
    /// The samples that a frame may still need, after `used` that none does.
    samples: Vec<f32>,
    used: usize,
    frames: u64,
}

impl<'a> FeatureStream<'a> {
    pub fn new(extractor: &'a Extractor, rate: u32, full_scale: f32) -> Result<Self, AudioError> {
        let resampler = Some(Resampler::new(rate, extractor.config().sample_rate)?);
        Ok(Self {
            extractor,
            resampler,
            full_scale,
            samples: Vec::new(),
            used: 0,
            frames: 0,
        })
    }

    /// The frames that `block` completes.
    pub fn push(&mut self, block: &[f32]) -> Result<Features, AudioError> {
        self.resampler
            .as_mut()
            .map_or(Ok(()), |resampler| resampler.push(block, &mut self.samples))?;
        Ok(self.take())
    }

    /// The last frames.
    pub fn finish(mut self) -> Result<Features, AudioError> {
        self.resampler
            .take()
            .map_or(Ok(()), |resampler| resampler.finish(&mut self.samples))?;
        Ok(self.take())
    }

    fn take(&mut self) -> Features {
        self.used -= self
            .samples
            .drain(..self.used.min(self.samples.len()))
            .len();
        let features = self
            .extractor
            .frames(&self.samples, self.full_scale, self.frames);
        self.frames += features.frames() as u64;
        self.used += features.frames() * self.extractor.config().shift();
        features
    }
}
