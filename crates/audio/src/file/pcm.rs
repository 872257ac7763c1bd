//! Samples that are stored one after the other, as WAV and SPHERE have them.

use std::io::{Read, Take};

use hound::{Sample, SampleFormat};
use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters};
use symphonia::core::packet::Packet;

use super::codec::Codec;
use super::decoder::{Blocks, Decoder, damaged, up_to};
use crate::AudioError;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    /// What plain WAV has, with the bits that count. hound decodes it.
    Plain(SampleFormat, u16),
    Other(AudioCodecId),
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub coding: Coding,
    pub rate: u32,
    /// Never 0.
    pub channels: usize,
    /// The bytes that one sample of one channel occupies. Never 0.
    pub sample_bytes: usize,
}

struct Samples<R> {
    input: Take<R>,
    layout: Layout,
    length: Option<u64>,
}

impl Layout {
    /// One channel of 16-bit samples.
    pub fn raw(rate: u32) -> Self {
        Self {
            coding: Coding::Plain(SampleFormat::Int, 16),
            rate,
            channels: 1,
            sample_bytes: 2,
        }
    }

    pub fn frame_bytes(&self) -> u64 {
        (self.channels * self.sample_bytes) as u64
    }

    /// The bytes of about 20 ms, which is the longest that a stream's samples wait.
    pub fn block_bytes(&self) -> u64 {
        self.frame_bytes() * u64::from(self.rate / 50).clamp(1, 1024)
    }

    /// Decodes `length` bytes of `input`, or else all.
    pub fn open(
        self,
        input: impl Read + Send + 'static,
        length: Option<u64>,
    ) -> Result<Decoder, AudioError> {
        let samples = Samples {
            input: input.take(length.unwrap_or(u64::MAX)),
            layout: self,
            length,
        };
        let declared = length.unwrap_or(0) / self.frame_bytes();
        Decoder::new(samples, self.rate, self.channels, declared)
    }

    /// Appends the whole frames in `bytes` to `samples`.
    pub fn decode(&self, bytes: &[u8], samples: &mut Vec<f32>) -> Result<(), AudioError> {
        let bytes = &bytes[..bytes.len() - bytes.len() % self.frame_bytes() as usize];
        match self.coding {
            Coding::Plain(format, bits) => {
                let (width, step) = (self.sample_bytes as u16, 0.5f32.powi(i32::from(bits) - 1));
                for mut bytes in bytes.chunks_exact(self.sample_bytes) {
                    let sample = match format {
                        SampleFormat::Float => f32::read(&mut bytes, format, width, bits),
                        SampleFormat::Int => i32::read(&mut bytes, format, width, bits)
                            .map(|sample| sample as f32 * step),
                    };
                    samples.push(sample.map_err(damaged)?);
                }
            }
            Coding::Other(codec) => {
                let mut parameters = AudioCodecParameters::new();
                parameters.for_codec(codec).with_sample_rate(self.rate);
                parameters.with_channels(Channels::Discrete(1));
                let packet = Packet::new(0, Default::default(), Default::default(), bytes);
                Codec::new(&parameters)?.decode(&packet, samples)?;
            }
        }
        Ok(())
    }

    /// Fails if `found` bytes have fewer frames than the `declared` ones.
    pub fn check_length(&self, found: u64, declared: u64) -> Result<(), AudioError> {
        match [found, declared].map(|bytes| bytes / self.frame_bytes()) {
            [found, declared] if found < declared => Err(AudioError::Truncated { found, declared }),
            _ => Ok(()),
        }
    }
}

impl<R: Read + Send> Blocks for Samples<R> {
    fn append(&mut self, interleaved: &mut Vec<f32>) -> Result<bool, AudioError> {
        let bytes = up_to(&mut self.input, self.layout.block_bytes())?;
        if let Some(length) = self.length.filter(|_| bytes.is_empty()) {
            let found = length - self.input.limit();
            self.layout.check_length(found, length)?;
        }
        self.layout.decode(&bytes, interleaved)?;
        Ok(!bytes.is_empty())
    }
}
