//! Finding the format and the samples among a WAV file's chunks.
//!
//! hound's own search misses pad bytes, RF64 and the lengths that a pipe leaves unset.

use super::damaged;
use crate::AudioError;

const EXTENSIBLE: u16 = 0xFFFE;
/// A writer that cannot seek back declares a length near 2³¹ or 2³², each program its own.
const STREAMED_LENGTHS: [std::ops::RangeInclusive<u64>; 2] =
    [0x7FFF_0000..=0x8000_0000, 0xFFFF_0000..=0xFFFF_FFFF];

/// The fields of a `fmt ` chunk that decoding needs.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The codec, taken from the sub-format if the header is extensible.
    pub tag: u16,
    /// Never 0.
    pub channels: usize,
    pub rate: u32,
    /// The bytes that one sample of one channel occupies. Never 0.
    pub sample_bytes: usize,
    /// How many of its bits are significant.
    pub bits: u16,
}

pub(super) fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes.get(..4), Some(b"RIFF" | b"RF64" | b"BW64"))
        && bytes.get(8..12).is_none_or(|form| form == b"WAVE")
}

/// The format, and the sample bytes cut to whole frames.
pub(super) fn split(bytes: &[u8]) -> Result<(Format, &[u8]), AudioError> {
    let (mut format, mut data, mut long_length) = (None, None, None);
    let mut rest = bytes.get(12..).unwrap_or_default();
    let (format, (declared, body)) = loop {
        if let Some(found) = format.zip(data) {
            break found;
        }
        let Some((name, length, body)) = chunk(rest) else {
            let missing = if format.is_none() { "format" } else { "data" };
            return Err(damaged(format!("it ends before any {missing} chunk")));
        };
        let (content, after) = body.split_at(body.len().min(length as usize));
        match &name {
            b"fmt " => format = Some(read_format(content)?),
            b"ds64" => long_length = field(content, 8).map(u64::from_le_bytes),
            b"data" if length == u32::MAX => data = Some((long_length.unwrap_or(0), body)),
            b"data" => data = Some((length.into(), body)),
            _ => {}
        }
        rest = after_padding(after, length);
    };

    let frame_bytes = format.channels * format.sample_bytes;
    let available = body.len() as u64;
    let unset = declared == u64::MAX
        || STREAMED_LENGTHS
            .iter()
            .any(|range| range.contains(&declared));
    let length = match declared {
        0 if only_chunks(body) => 0,
        0 => body.len(),
        _ if declared <= available => declared as usize,
        _ if unset => body.len(),
        _ => {
            let [found, declared] = [available, declared].map(|bytes| bytes / frame_bytes as u64);
            if found < declared {
                return Err(AudioError::Truncated { found, declared });
            }
            body.len()
        }
    };
    Ok((format, &body[..length - length % frame_bytes]))
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<[u8; SIZE]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// A chunk's name, its declared length, and all that follows its header.
fn chunk(bytes: &[u8]) -> Option<([u8; 4], u32, &[u8])> {
    Some((
        field(bytes, 0)?,
        u32::from_le_bytes(field(bytes, 4)?),
        &bytes[8..],
    ))
}

/// An odd length should be followed by a pad byte, but some writers leave it out.
fn after_padding(bytes: &[u8], length: u32) -> &[u8] {
    let unpadded = [b"data", b"fmt ", b"fact", b"LIST"]
        .iter()
        .any(|name| bytes.starts_with(*name));
    if length.is_multiple_of(2) || unpadded {
        bytes
    } else {
        bytes.get(1..).unwrap_or_default()
    }
}

/// Whether `bytes` are whole chunks, such as the tags after an empty recording, and not samples.
fn only_chunks(mut bytes: &[u8]) -> bool {
    while let Some((name, length, body)) = chunk(bytes) {
        let named = name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b' ');
        match body.get(length as usize..) {
            Some(after) if named => bytes = after_padding(after, length),
            _ => return false,
        }
    }
    bytes.is_empty()
}

fn read_format(content: &[u8]) -> Result<Format, AudioError> {
    let short = || damaged("its format chunk is too short");
    let word = |offset| {
        field(content, offset)
            .map(u16::from_le_bytes)
            .ok_or_else(short)
    };
    let (channels, frame_bytes) = (usize::from(word(2)?), usize::from(word(12)?));
    if channels == 0 || frame_bytes == 0 || !frame_bytes.is_multiple_of(channels) {
        return Err(damaged(format!(
            "it declares {channels} channels in frames of {frame_bytes} bytes"
        )));
    }
    let (tag, bits) = match word(0)? {
        EXTENSIBLE if word(18)? == 0 => (word(24)?, word(14)?),
        EXTENSIBLE => (word(24)?, word(18)?),
        tag => (tag, word(14)?),
    };
    let rate = field(content, 4)
        .map(u32::from_le_bytes)
        .ok_or_else(short)?;
    Ok(Format {
        tag,
        channels,
        rate,
        sample_bytes: frame_bytes / channels,
        bits,
    })
}
