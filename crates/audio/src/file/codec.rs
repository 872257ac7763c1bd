//! Packets to samples: Opus through opus-pure, and the other codecs through symphonia.

use std::io::ErrorKind;

use opus_pure::OpusDecoder;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, well_known as codecs};
use symphonia::core::errors::Error;
use symphonia::core::packet::Packet;

use super::decoder::{check_channels, damaged};
use crate::AudioError;

const OPUS_RATE: u32 = 48_000;

pub(super) struct Codec {
    decoder: Kind,
    pub rate: u32,
    pub channels: usize,
    /// The samples at the start that the codec's own header says to drop.
    pub delay: u64,
}

enum Kind {
    Opus(Box<OpusDecoder>),
    Other(Box<dyn AudioDecoder>),
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters) -> Result<Self, AudioError> {
        if parameters.codec == codecs::CODEC_ID_OPUS {
            return Self::opus(parameters.extra_data.as_deref().unwrap_or_default());
        }
        let count = |own: &AudioCodecParameters| own.channels.as_ref().map(|all| all.count());
        count(parameters).map_or(Ok(()), check_channels)?;
        let made =
            symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default());
        let decoder = made.map_err(|cause| match (&cause, parameters.codec) {
            (Error::Unsupported(_), codecs::CODEC_ID_AAC) => unsupported("HE-AAC or surround AAC"),
            (_, codecs::CODEC_ID_MP1 | codecs::CODEC_ID_MP2) => unsupported("MP1 or MP2"),
            (_, codecs::CODEC_ID_AC3 | codecs::CODEC_ID_EAC3) => unsupported("AC-3"),
            _ => explain(cause),
        })?;
        // A codec's header knows better than its container. MP3 has none.
        let own = decoder.last_decoded().spec().clone();
        let (mut rate, mut channels) = (own.rate(), own.channels().count());
        if channels == 0 {
            rate = parameters.sample_rate.unwrap_or(0);
            channels = count(parameters).ok_or_else(|| unsupported("MP3-in-MP4"))?;
        }
        Ok(Self {
            decoder: Kind::Other(decoder),
            rate,
            channels,
            delay: 0,
        })
    }

    /// `head` is that of RFC 7845. MP4 has it big-endian, as version 0.
    fn opus(head: &[u8]) -> Result<Self, AudioError> {
        let head = head.first_chunk::<19>();
        let head = head.ok_or_else(|| damaged("its Opus header is too short"))?;
        if head[9] > 2 || head[18] != 0 {
            return Err(unsupported("multichannel Opus"));
        }
        let word = |offset: usize| match head[8] {
            0 => u16::from_be_bytes([head[offset], head[offset + 1]]),
            _ => u16::from_le_bytes([head[offset], head[offset + 1]]),
        };
        let mut decoder = OpusDecoder::new(OPUS_RATE as i32, head[9].into()).map_err(damaged)?;
        decoder.gain_q8 = word(16).cast_signed().into();
        Ok(Self {
            decoder: Kind::Opus(Box::new(decoder)),
            rate: OPUS_RATE,
            channels: head[9].into(),
            delay: word(10).into(),
        })
    }

    /// Appends a packet's interleaved samples, without the padding that its container marks.
    pub fn decode(&mut self, packet: &Packet, samples: &mut Vec<f32>) -> Result<(), AudioError> {
        let start = samples.len();
        match &mut self.decoder {
            Kind::Opus(decoder) => {
                let frames = opus_pure::packet::samples_48k(&packet.data).map_err(damaged)?;
                samples.resize(start + frames * self.channels, 0.0);
                let decoded = decoder.decode(&packet.data, frames, &mut samples[start..]);
                let trimmed = packet.trim_end.get() as usize;
                let kept = decoded.map_err(damaged)?.saturating_sub(trimmed);
                samples.truncate(start + kept * self.channels);
            }
            Kind::Other(decoder) => {
                let block = decoder.decode(packet).map_err(explain)?;
                if (block.spec().rate(), block.num_planes()) != (self.rate, self.channels) {
                    let cause = "its frames and its header differ in rate or channels";
                    return Err(damaged(cause));
                }
                samples.resize(start + block.samples_interleaved(), 0.0);
                block.copy_to_slice_interleaved(&mut samples[start..]);
            }
        }
        Ok(())
    }
}

pub(super) fn unsupported(name: &str) -> AudioError {
    AudioError::Unsupported(name.into())
}

pub(super) fn is_end_of_file(cause: &Error) -> bool {
    matches!(cause, Error::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof)
}

pub(super) fn explain(cause: Error) -> AudioError {
    match cause {
        Error::Unsupported(what) if what.contains("missing") => damaged(what),
        Error::Unsupported(what) => unsupported(&format!("this kind ({what}) of")),
        _ if is_end_of_file(&cause) => damaged("it is cut short"),
        _ => damaged(cause),
    }
}
