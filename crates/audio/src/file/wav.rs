//! WAV samples: PCM and `f32` through hound, and the three codecs that it lacks.

use std::io::{ErrorKind, Read, Seek, SeekFrom, Take};

use hound::WavReader;

use super::decoder::{Blocks, Decoder, Input, damaged, mix_down};
use super::riff::{self, Format, PCM};
use crate::AudioError;

const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
/// The most that is read at a time, which is more than any frame.
const BLOCK_BYTES: usize = 1 << 16;
/// From 36 dB above full scale on, a file is taken to be on the scale of 16-bit integers.
const INTEGER_PEAKS: std::ops::RangeInclusive<f32> = 64.0..=65_536.0;

struct Samples<R> {
    input: Take<R>,
    format: Format,
    length: u64,
    /// What has been read and not decoded: less than a frame, between calls.
    bytes: Vec<u8>,
    interleaved: Vec<f32>,
}

pub(super) fn open(mut input: Box<dyn Input>) -> Result<Decoder, AudioError> {
    let (declared, length) = riff::locate(&mut *input)?;
    let (mut format, start, mut full_scale) = (checked(declared)?, input.stream_position()?, 1.0);
    let (mut ahead, mut mono) = (Samples::new(&mut input, format, length), Vec::new());
    if format.tag == FLOAT {
        // Scripts often save 16-bit integers as floats without dividing them by their full scale.
        let mut peak = 0.0;
        while ahead.append(&mut mono)? {
            peak = mono
                .drain(..)
                .fold(peak, |peak, sample| sample.abs().max(peak));
        }
        if INTEGER_PEAKS.contains(&peak) {
            full_scale = 32_768.0;
        }
    } else if (declared.sample_bytes, declared.bits) == (4, 24) {
        // Samples belong in the high bits of their container, but ALSA puts 24 bits in
        // the low three of four bytes. Only then is the lowest byte ever set.
        while let Some(whole) = ahead.read()? {
            if ahead.bytes.drain(..whole).step_by(4).any(|byte| byte != 0) {
                format.bits = declared.bits;
                break;
            }
        }
    }
    let present = length.min(input.seek(SeekFrom::End(0))?.saturating_sub(start))
        / format.frame_bytes() as u64;
    input.seek(SeekFrom::Start(start))?;
    Ok(
        Decoder::new(Samples::new(input, format, length), format.rate, full_scale)?
            .declaring(present),
    )
}

/// The samples of a stream, each as soon as it arrives.
pub(super) fn live(
    (format, length): (Format, Option<u64>),
    input: impl Read + Send + 'static,
) -> Result<Decoder, AudioError> {
    Decoder::new(
        Samples::new(input, checked(format)?, length.unwrap_or(u64::MAX)),
        format.rate,
        1.0,
    )
}

impl<R: Read> Samples<R> {
    fn new(input: R, format: Format, length: u64) -> Self {
        Self {
            input: input.take(length),
            length,
            format,
            bytes: Vec::new(),
            interleaved: Vec::new(),
        }
    }

    /// Reads once, and says how many of the bytes in hand are whole frames.
    fn read(&mut self) -> Result<Option<usize>, AudioError> {
        let held = self.bytes.len();
        self.bytes.resize(
            held + self.input.limit().min(BLOCK_BYTES as u64) as usize,
            0,
        );
        let count = loop {
            match self.input.read(&mut self.bytes[held..]) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                count => break count?,
            }
        };
        let [found, declared] = [self.length - self.input.limit(), self.length]
            .map(|bytes| bytes / self.format.frame_bytes() as u64);
        if count == 0 && found < declared && self.length != u64::MAX {
            return Err(AudioError::Truncated { found, declared });
        }
        self.bytes.truncate(held + count);
        Ok((count > 0).then(|| self.bytes.len() - self.bytes.len() % self.format.frame_bytes()))
    }
}

impl<R: Read + Send> Blocks for Samples<R> {
    fn append(&mut self, mono: &mut Vec<f32>) -> Result<bool, AudioError> {
        let Some(whole) = self.read()? else {
            return Ok(false);
        };
        let (block, samples) = (&self.bytes[..whole], &mut self.interleaved);
        samples.clear();
        match (self.format.tag, self.format.sample_bytes) {
            (A_LAW, _) => samples.extend(block.iter().copied().map(expand_a_law)),
            (MU_LAW, _) => samples.extend(block.iter().copied().map(expand_mu_law)),
            (FLOAT, 8) => samples.extend(
                block
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| f64::from_le_bytes(bytes) as f32),
            ),
            _ => read_with_hound(self.format, block, samples).map_err(damaged)?,
        }
        mix_down(samples, self.format.channels, mono);
        self.bytes.drain(..whole);
        Ok(true)
    }
}

/// A format that can be decoded, with every bit of its containers counted.
fn checked(format: Format) -> Result<Format, AudioError> {
    let Format {
        tag,
        sample_bytes,
        bits,
        ..
    } = format;
    let unsupported = match (tag, sample_bytes) {
        (PCM | FLOAT, _) if usize::from(bits) > 8 * sample_bytes => {
            return Err(damaged(format!(
                "it declares {bits} bits in {sample_bytes}-byte samples"
            )));
        }
        (PCM, 1..=4) | (FLOAT, 4 | 8) | (A_LAW | MU_LAW, 1) => None,
        (PCM | FLOAT | A_LAW | MU_LAW, _) => Some(format!("{}-bit WAV", 8 * sample_bytes)),
        (0x02 | 0x11, _) => Some("ADPCM".into()),
        (0x31, _) => Some("GSM".into()),
        (0x55, _) => Some("MP3-in-WAV".into()),
        _ => Some(format!("WAV codec {tag:#06x}")),
    };
    match unsupported {
        Some(codec) => Err(AudioError::Unsupported(codec)),
        None => Ok(Format {
            bits: 8 * sample_bytes as u16,
            ..format
        }),
    }
}

/// Gives hound the samples as one channel, behind the plainest header that describes them.
fn read_with_hound(format: Format, data: &[u8], samples: &mut Vec<f32>) -> hound::Result<()> {
    let sample_bytes = format.sample_bytes as u16;
    let header = [
        &b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0"[..],
        &format.tag.to_le_bytes(),
        // One channel at 1 Hz, so that the bytes per second are the bytes per sample.
        &[1, 0, 1, 0, 0, 0],
        &u32::from(sample_bytes).to_le_bytes(),
        &sample_bytes.to_le_bytes(),
        &format.bits.to_le_bytes(),
        b"data",
        &(data.len() as u32).to_le_bytes(),
    ]
    .concat();
    let mut reader = WavReader::new(header.as_slice().chain(data))?;
    if format.tag == FLOAT {
        for sample in reader.samples::<f32>() {
            samples.push(sample?);
        }
    } else {
        let step = 1.0 / (1u32 << (format.bits - 1)) as f32;
        for sample in reader.samples::<i32>() {
            samples.push(sample? as f32 * step);
        }
    }
    Ok(())
}

/// ITU-T G.711: a sign, three bits of exponent and four of mantissa, all inverted.
fn expand_mu_law(byte: u8) -> f32 {
    const BIAS: i32 = 0x84;
    let code = i32::from(!byte);
    let magnitude = ((((code & 0xF) << 3) + BIAS) << (code >> 4 & 7)) - BIAS;
    (if code & 0x80 == 0 {
        magnitude
    } else {
        -magnitude
    }) as f32
        / 32_768.0
}

/// ITU-T G.711: the same fields with every other bit inverted, and a linear first segment.
fn expand_a_law(byte: u8) -> f32 {
    let code = i32::from(byte ^ 0x55);
    let mantissa = ((code & 0xF) << 4) + 8;
    let magnitude = match code >> 4 & 7 {
        0 => mantissa,
        exponent => (mantissa + 0x100) << (exponent - 1),
    };
    (if code & 0x80 == 0 {
        -magnitude
    } else {
        magnitude
    }) as f32
        / 32_768.0
}
