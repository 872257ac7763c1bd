//! WAV samples: PCM and `f32` through hound, and the three codecs that it lacks.

use std::io::Read;

use hound::WavReader;

use super::riff::{self, Format};
use super::{damaged, mix_down};
use crate::{Audio, AudioError};

const PCM: u16 = 1;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
/// Frames decoded at a time. Even the widest frames then fit the 32-bit length that hound takes.
const BLOCK_FRAMES: usize = 1 << 15;
/// From 36 dB above full scale on, a file is taken to be on the scale of 16-bit integers.
const INTEGER_PEAKS: std::ops::RangeInclusive<f32> = 64.0..=65_536.0;

pub(super) fn decode(bytes: &[u8]) -> Result<Audio, AudioError> {
    let (format, data) = riff::split(bytes)?;
    let Format {
        tag,
        channels,
        rate,
        sample_bytes,
        bits,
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
        (0x55, _) => Some("MP3".into()),
        _ => Some(format!("WAV codec {tag:#06x}")),
    };
    if let Some(codec) = unsupported {
        return Err(AudioError::Unsupported(codec));
    }
    // Samples belong in the high bits of their container, but ALSA and hound put 24 bits in the
    // low three of four bytes. Only then is the lowest byte ever set.
    let low_aligned =
        (sample_bytes, bits) == (4, 24) && data.iter().step_by(4).any(|&byte| byte != 0);
    let bits = if low_aligned {
        bits
    } else {
        8 * sample_bytes as u16
    };

    let frame_bytes = channels * sample_bytes;
    let mut mono = Vec::with_capacity(data.len() / frame_bytes);
    let mut samples = Vec::new();
    for block in data.chunks(BLOCK_FRAMES * frame_bytes) {
        samples.clear();
        match (tag, sample_bytes) {
            (A_LAW, _) => samples.extend(block.iter().copied().map(expand_a_law)),
            (MU_LAW, _) => samples.extend(block.iter().copied().map(expand_mu_law)),
            (FLOAT, 8) => {
                samples.extend(
                    block
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&bytes| f64::from_le_bytes(bytes) as f32),
                );
            }
            _ => {
                read_with_hound(Format { bits, ..format }, block, &mut samples).map_err(damaged)?
            }
        }
        mix_down(&samples, channels, &mut mono)?;
    }
    // Scripts often save 16-bit integers as floats without dividing them by their full scale.
    let peak = mono.iter().fold(0.0, |peak, sample| sample.abs().max(peak));
    if INTEGER_PEAKS.contains(&peak) {
        mono.iter_mut().for_each(|sample| *sample /= 32_768.0);
    }
    Audio::checked(mono, rate)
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
