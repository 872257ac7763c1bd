//! A recording that is being decoded, and the steps of that which every format takes.

use std::io::{self, Read};

use symphonia::core::io::{MediaSourceStream, SeekBuffered};

use super::Input;
use super::mixing::Mixer;
use crate::AudioError;
use crate::limits::{MOST_CHANNELS, RATES};

/// Far above any real overload, and far below what would take a frame's power out of `f32`.
const LOUDEST: f32 = 256.0;

/// The bytes of a file or a pipe. A read waits for all that it asks for.
pub(super) type Stream = MediaSourceStream<'static>;

pub(super) trait Blocks: Send {
    /// Appends some whole frames, or returns `false` at the end and ever after.
    fn append(&mut self, interleaved: &mut Vec<f32>) -> Result<bool, AudioError>;
}

/// A recording that is being decoded.
pub(crate) struct Decoder {
    blocks: Box<dyn Blocks>,
    mixer: Mixer,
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
        channels: usize,
        declared: u64,
    ) -> Result<Self, AudioError> {
        check_rate(rate)?;
        check_channels(channels)?;
        Ok(Self {
            blocks: Box::new(blocks),
            mixer: Mixer::new(channels, rate),
            rate,
            full_scale: 1.0,
            declared: usize::try_from(declared).unwrap_or(usize::MAX),
            decoded: 0,
        })
    }

    pub(super) fn choosing(mut self, channel: Option<usize>) -> Result<Self, AudioError> {
        let channels = self.mixer.channels;
        if let Some(wanted) = channel.filter(|&wanted| wanted >= channels) {
            return Err(AudioError::Channel { wanted, channels });
        }
        self.mixer.chosen = channel.or(self.mixer.chosen);
        Ok(self)
    }

    /// Replaces `block` by the next samples, or returns `false` at the end.
    pub fn next_block(&mut self, block: &mut Vec<f32>) -> Result<bool, AudioError> {
        block.clear();
        let more = self.blocks.append(&mut self.mixer.pending)?;
        self.mixer.mix(more, block);
        check_samples(block, self.decoded, self.full_scale)?;
        self.decoded += block.len();
        Ok(more || !block.is_empty())
    }
}

pub(super) fn check_channels(channels: usize) -> Result<(), AudioError> {
    match channels {
        1..=MOST_CHANNELS => Ok(()),
        _ => Err(AudioError::Channels(channels)),
    }
}

pub(crate) fn check_rate(rate: u32) -> Result<(), AudioError> {
    match RATES.contains(&rate) {
        true => Ok(()),
        false => Err(AudioError::Rate(rate)),
    }
}

/// `first` is the position of the first of `samples` in their recording, and `scale` its full scale.
pub(crate) fn check_samples(samples: &[f32], first: usize, scale: f32) -> Result<(), AudioError> {
    let is_sound = |sample: &f32| sample.abs() <= LOUDEST * scale;
    let Some(index) = samples.iter().position(|sample| !is_sound(sample)) else {
        return Ok(());
    };
    let (index, value) = (first + index, samples[index]);
    Err(AudioError::Sample { index, value })
}

pub(super) fn up_to(input: &mut (impl Read + ?Sized), length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn buffered(input: Box<dyn Input>) -> Stream {
    Stream::new(input, Default::default())
}

/// The next bytes, which are left to be read again. `length` is at most 32 KiB.
pub(super) fn peek(stream: &mut Stream, length: u64) -> io::Result<Vec<u8>> {
    let bytes = up_to(stream, length)?;
    stream.seek_buffered_rev(bytes.len());
    Ok(bytes)
}

pub(super) fn damaged(cause: impl ToString) -> AudioError {
    AudioError::Damaged(cause.to_string())
}
