//! Finding the format and the samples among a WAV file's chunks.
//!
//! hound's own search misses pad bytes, RF64 and the lengths that a pipe leaves unset.

use std::io::{self, Read, SeekFrom};

use super::decoder::{HEAD_BYTES, Input, damaged, up_to};
use crate::AudioError;

pub(super) const PCM: u16 = 1;
/// No more of a chunk of metadata is read.
const MOST_METADATA: u64 = 1 << 16;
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
    /// How many of its bits are used. An extensible header counts all, as its own are the high ones.
    pub bits: u16,
}

impl Format {
    /// One channel of 16-bit samples.
    pub fn raw(rate: u32) -> Self {
        Self {
            tag: PCM,
            channels: 1,
            rate,
            sample_bytes: 2,
            bits: 16,
        }
    }

    pub fn frame_bytes(&self) -> usize {
        self.channels * self.sample_bytes
    }
}

pub(super) fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes.get(..4), Some(b"RIFF" | b"RF64" | b"BW64"))
        && bytes.get(8..12).is_none_or(|form| form == b"WAVE")
}

/// The format and the bytes of samples in a file, which is left at the first of them.
pub(super) fn locate(input: &mut dyn Input) -> Result<(Format, u64), AudioError> {
    let mut position = input.stream_position()? + HEAD_BYTES;
    let end = input.seek(SeekFrom::End(0))?;
    let mut bytes_at = |position| {
        input
            .seek(SeekFrom::Start(position))
            .and_then(|_| up_to(input, 64))
    };
    let (mut format, mut data, mut long_length) = (None, None, None);
    let (format, (declared, start)) = loop {
        if let Some(found) = format.zip(data) {
            break found;
        }
        let bytes = bytes_at(position)?;
        let (name, length, body) = chunk(&bytes).ok_or_else(|| ends_early(format))?;
        let content = &body[..body.len().min(length as usize)];
        position += 8;
        match &name {
            b"fmt " => format = Some(read_format(content)?),
            b"ds64" => long_length = field(content, 8).map(u64::from_le_bytes),
            b"data" if length == u32::MAX => data = Some((long_length.unwrap_or(0), position)),
            b"data" => data = Some((length.into(), position)),
            _ => {}
        }
        position += u64::from(length);
        position += u64::from(is_padded(&bytes_at(position)?, length));
    };

    let (frame_bytes, available) = (format.frame_bytes() as u64, end - start);
    input.seek(SeekFrom::Start(start))?;
    let length = match declared {
        0 if only_chunks(&up_to(input, MOST_METADATA)?) => 0,
        1.. if declared <= available => declared,
        _ if is_unset(declared) => available,
        _ => {
            let [found, declared] = [available, declared].map(|bytes| bytes / frame_bytes);
            if found < declared {
                return Err(AudioError::Truncated { found, declared });
            }
            available
        }
    };
    input.seek(SeekFrom::Start(start))?;
    Ok((format, length))
}

/// Reads a stream from its first chunk up to its samples. Their length may not be known.
pub(super) fn read_header(input: &mut impl Read) -> Result<(Format, Option<u64>), AudioError> {
    let (mut format, mut previous) = (None, 0);
    loop {
        let mut header = up_to(input, 8)?;
        if !header.is_empty() && is_padded(&header, previous) {
            header = [&header[1..], &up_to(input, 1)?].concat();
        }
        let (name, length, _) = chunk(&header).ok_or_else(|| ends_early(format))?;
        let mut content = input.take(length.into());
        match &name {
            b"data" => {
                let length = Some(length.into()).filter(|&length| !is_unset(length));
                return Ok((
                    format.ok_or_else(|| damaged("its samples come before their format"))?,
                    length,
                ));
            }
            b"fmt " => format = Some(read_format(&up_to(&mut content, MOST_METADATA)?)?),
            _ => {}
        }
        io::copy(&mut content, &mut io::sink())?;
        previous = length;
    }
}

fn is_unset(length: u64) -> bool {
    matches!(length, 0 | u64::MAX) || STREAMED_LENGTHS.iter().any(|range| range.contains(&length))
}

fn ends_early(format: Option<Format>) -> AudioError {
    let missing = if format.is_none() { "format" } else { "data" };
    damaged(format!("it ends before any {missing} chunk"))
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
fn is_padded(after: &[u8], length: u32) -> bool {
    let names = [b"data", b"fmt ", b"fact", b"LIST"];
    !length.is_multiple_of(2) && !names.iter().any(|name| after.starts_with(*name))
}

/// Whether `bytes` are whole chunks, such as the tags after an empty recording, and not samples.
fn only_chunks(mut bytes: &[u8]) -> bool {
    while let Some((name, length, body)) = chunk(bytes) {
        let named = name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b' ');
        match body.get(length as usize..) {
            Some(after) if named => {
                bytes = after
                    .get(is_padded(after, length).into()..)
                    .unwrap_or_default()
            }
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
    let tag = match word(0)? {
        EXTENSIBLE => word(24)?,
        tag => tag,
    };
    let rate = field(content, 4)
        .map(u32::from_le_bytes)
        .ok_or_else(short)?;
    Ok(Format {
        tag,
        channels,
        rate,
        sample_bytes: frame_bytes / channels,
        bits: word(14)?,
    })
}
