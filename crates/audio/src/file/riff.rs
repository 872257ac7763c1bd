//! Finding the format and the samples among a WAV file's chunks.
//!
//! The libraries' own searches miss pad bytes, RF64 and the lengths that a pipe leaves unset.

use std::io::{Seek, SeekFrom};

use hound::SampleFormat::{Float, Int};
use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_PCM_ALAW, CODEC_ID_PCM_F64LE, CODEC_ID_PCM_MULAW,
};
use symphonia::core::io::ReadBytes;

use super::Input;
use super::codec::unsupported;
use super::decoder::{Stream, check_channels, damaged, peek, up_to};
use super::pcm::{Coding, Layout};
use super::signature::HEAD_BYTES;
use crate::AudioError;

const EXTENSIBLE: u16 = 0xFFFE;
/// A writer that cannot seek back declares a length near 2³¹ or 2³², each program its own.
const STREAMED_LENGTHS: [std::ops::RangeInclusive<u64>; 2] =
    [0x7FFF_0000..=0x8000_0000, 0xFFFF_0000..=0xFFFF_FFFF];

/// The layout of the samples and their bytes, if known. `stream` is left at the first of them.
pub(super) fn read_header(stream: &mut Stream) -> Result<(Layout, Option<u64>), AudioError> {
    up_to(stream, HEAD_BYTES)?;
    let (mut layout, mut long_length, mut data) = (None, 0, None);
    while let Some((name, mut length)) = next_chunk(stream)? {
        match &name {
            b"fmt " if layout.is_none() => {
                layout = Some(read_format(&peek(stream, length.min(40))?)?)
            }
            b"ds64" => long_length = field(&peek(stream, 16)?, 8).map_or(0, u64::from_le_bytes),
            b"data" if data.is_none() => {
                if length == u64::from(u32::MAX) {
                    length = long_length;
                }
                data = Some((stream.pos(), length));
                if !stream.is_seekable() || is_unset(length) && length > 0 {
                    break;
                }
            }
            b"RIFF" if data.is_some() => return Err(AudioError::Joined),
            _ if data.is_some() && !name.iter().all(|own| (b' '..=b'z').contains(own)) => break,
            _ => {}
        }
        let end = stream.byte_len().unwrap_or(u64::MAX);
        if length > end.saturating_sub(stream.pos()) || stream.ignore_bytes(length).is_err() {
            break;
        }
        // An odd length should be followed by a pad byte, but some writers leave it out.
        let names = [b"data", b"fmt ", b"fact", b"LIST"];
        let next = peek(stream, 4)?;
        if length % 2 == 1 && !names.iter().any(|name| next == *name) {
            up_to(stream, 1)?;
        }
        // Whole chunks, such as tags, follow a recording that is empty indeed.
        if stream.pos() >= end
            && let Some(((_, 0), layout)) = data.zip(layout)
        {
            return Ok((layout, Some(0)));
        }
    }
    let layout = layout.ok_or_else(|| damaged("it has no format chunk before its samples"))?;
    let (start, length) = data.ok_or_else(|| damaged("it ends before any data chunk"))?;
    let Some(end) = stream.byte_len() else {
        return Ok((layout, Some(length).filter(|&length| !is_unset(length))));
    };
    let available = end.saturating_sub(stream.seek(SeekFrom::Start(start))?);
    if !is_unset(length) {
        layout.check_length(available, length)?;
    }
    let is_right = (1..=available).contains(&length);
    Ok((layout, Some(if is_right { length } else { available })))
}

fn is_unset(length: u64) -> bool {
    matches!(length, 0 | u64::MAX) || STREAMED_LENGTHS.iter().any(|range| range.contains(&length))
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> Option<[u8; SIZE]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// A chunk's name and its declared length.
fn next_chunk(stream: &mut Stream) -> Result<Option<([u8; 4], u64)>, AudioError> {
    let header = up_to(stream, 8)?;
    let length = field(&header, 4).map(|length| u32::from_le_bytes(length).into());
    Ok(field(&header, 0).zip(length))
}

fn read_format(content: &[u8]) -> Result<Layout, AudioError> {
    let word = |offset| {
        let word = field(content, offset).map(u16::from_le_bytes);
        word.ok_or_else(|| damaged("its format chunk is too short"))
    };
    let (channels, frame_bytes, bits) = (word(2)?, word(12)?, word(14)?);
    check_channels(channels.into())?;
    let width = frame_bytes / channels;
    let tag = match word(0)? {
        EXTENSIBLE => word(24)?,
        tag => tag,
    };
    let coding = match (tag, width) {
        (1 | 3, _) if frame_bytes % channels != 0 || width < bits.div_ceil(8).max(1) => {
            return Err(damaged(format!(
                "it declares {channels} channels of {bits} bits in frames of {frame_bytes} bytes"
            )));
        }
        (1, 4) if bits == 24 => Coding::Plain(Int, bits),
        (1, 1..=4) => Coding::Plain(Int, 8 * width),
        (3, 4) => Coding::Plain(Float, 32),
        (3, 8) => Coding::Other(CODEC_ID_PCM_F64LE),
        (6, 1) => Coding::Other(CODEC_ID_PCM_ALAW),
        (7, 1) => Coding::Other(CODEC_ID_PCM_MULAW),
        (1 | 3 | 6 | 7, _) => return Err(unsupported(&format!("{width}-byte WAV"))),
        (0x02 | 0x11, _) => return Err(unsupported("ADPCM")),
        (0x31, _) => return Err(unsupported("GSM")),
        (0x55, _) => return Err(unsupported("MP3-in-WAV")),
        _ => return Err(unsupported(&format!("WAV codec {tag:#06x}"))),
    };
    Ok(Layout {
        coding,
        rate: u32::from(word(4)?) | u32::from(word(6)?) << 16,
        channels: channels.into(),
        sample_bytes: width.into(),
    })
}
