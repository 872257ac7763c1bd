//! A recording that is being decoded, and the steps of that which every format takes.

use std::io::{self, Read, Seek};

use crate::AudioError;
use crate::limits::RATES;

/// The bytes that tell formats apart.
pub(super) const HEAD_BYTES: u64 = 12;
/// Far above any real overload, and far below what would take a frame's power out of `f32`.
const LOUDEST: f32 = 256.0;

/// The bytes of a file.
pub(crate) trait Input: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> Input for T {}

pub(super) trait Blocks: Send {
    /// Appends some samples, or returns `false` at the end.
    fn append(&mut self, mono: &mut Vec<f32>) -> Result<bool, AudioError>;
}

/// A recording that is being decoded.
pub(crate) struct Decoder {
    pub(super) blocks: Box<dyn Blocks>,
    pub rate: u32,
    pub full_scale: f32,
    /// The samples that the header promises, or 0 if it does not say.
    pub declared: usize,
    decoded: usize,
}

impl Decoder {
    pub(super) fn new(
        blocks: impl Blocks + 'static,
        rate: u32,
        full_scale: f32,
    ) -> Result<Self, AudioError> {
        check_rate(rate)?;
        Ok(Self {
            blocks: Box::new(blocks),
            rate,
            full_scale,
            declared: 0,
            decoded: 0,
        })
    }

    pub(super) fn declaring(self, samples: u64) -> Self {
        Self {
            declared: usize::try_from(samples).unwrap_or(usize::MAX),
            ..self
        }
    }

    /// Replaces `block` by the next samples, or returns `false` at the end.
    pub fn next_block(&mut self, block: &mut Vec<f32>) -> Result<bool, AudioError> {
        block.clear();
        let more = self.blocks.append(block)?;
        check_samples(block, self.decoded, self.full_scale)?;
        self.decoded += block.len();
        Ok(more)
    }
}

pub(crate) fn check_rate(rate: u32) -> Result<(), AudioError> {
    if RATES.contains(&rate) {
        Ok(())
    } else {
        Err(AudioError::Rate(rate))
    }
}

/// `first` is the position of the first of `samples` in their recording.
pub(crate) fn check_samples(
    samples: &[f32],
    first: usize,
    full_scale: f32,
) -> Result<(), AudioError> {
    let is_sound = |sample: &f32| sample.abs() <= LOUDEST * full_scale;
    match samples.iter().position(|sample| !is_sound(sample)) {
        Some(index) => Err(AudioError::Sample {
            index: first + index,
            value: samples[index],
        }),
        None => Ok(()),
    }
}

pub(super) fn up_to(input: &mut (impl Read + ?Sized), length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Appends the mean of each frame of interleaved samples to `mono`.
pub(super) fn mix_down(interleaved: &[f32], channels: usize, mono: &mut Vec<f32>) {
    if channels <= 1 {
        mono.extend_from_slice(interleaved);
    } else {
        mono.extend(
            interleaved
                .chunks_exact(channels)
                .map(|frame| frame.iter().sum::<f32>() / channels as f32),
        );
    }
}

pub(super) fn damaged(cause: impl ToString) -> AudioError {
    AudioError::Damaged(cause.to_string())
}
