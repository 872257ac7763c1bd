//! NIST SPHERE: a header of text, and then the samples.

use symphonia::core::codecs::audio::well_known as codecs;

use super::codec::unsupported;
use super::decoder::{Decoder, Stream, check_channels, damaged, peek, up_to};
use super::pcm::{Coding, Layout};
use crate::AudioError;

/// A header is nearly always the least.
const HEADER_BYTES: std::ops::RangeInclusive<u64> = 1024..=1 << 16;

pub(super) fn open(mut stream: Stream) -> Result<Decoder, AudioError> {
    let head = String::from_utf8_lossy(&peek(&mut stream, 16)?).into_owned();
    let size = head.lines().nth(1).and_then(|own| own.trim().parse().ok());
    let size = size.filter(|size| HEADER_BYTES.contains(size));
    let size = size.ok_or_else(|| damaged("its header's size is not from 1 to 64 KiB"))?;
    let header = up_to(&mut stream, size)?;
    if (header.len() as u64) < size {
        return Err(damaged("it ends inside its header"));
    }
    // Each line has a name, a type and a value.
    let header = String::from_utf8_lossy(&header);
    let field = |name: &str| {
        let lines = header.lines().take_while(|line| line.trim() != "end_head");
        let mut lines = lines.map(str::split_whitespace);
        lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.nth(1))?)
    };
    let number = |name: &str| {
        let number = field(name).and_then(|text| text.parse::<f64>().ok());
        let number = number.filter(|number| *number >= 0.0);
        number.ok_or_else(|| damaged(format!("its header has no number for {name}")))
    };
    let coding = field("sample_coding").unwrap_or("pcm");
    let sample_bytes = match coding.ends_with("law") {
        true => 1,
        false => number("sample_n_bytes")? as usize,
    };
    let order = field("sample_byte_format").unwrap_or("unstated");
    let codec = match (coding, sample_bytes, order) {
        ("ulaw" | "mu-law", ..) => codecs::CODEC_ID_PCM_MULAW,
        ("alaw", ..) => codecs::CODEC_ID_PCM_ALAW,
        ("pcm", 1, _) => codecs::CODEC_ID_PCM_S8,
        ("pcm", 2, "01") => codecs::CODEC_ID_PCM_S16LE,
        ("pcm", 2, "10") => codecs::CODEC_ID_PCM_S16BE,
        ("pcm", 3, "01" | "012") => codecs::CODEC_ID_PCM_S24LE,
        ("pcm", 3, "10" | "210") => codecs::CODEC_ID_PCM_S24BE,
        ("pcm", 4, "01" | "0123") => codecs::CODEC_ID_PCM_S32LE,
        ("pcm", 4, "10" | "3210") => codecs::CODEC_ID_PCM_S32BE,
        _ if coding.contains("shorten") => return Err(unsupported("shortened SPHERE")),
        _ => {
            let name = format!("{sample_bytes}-byte SPHERE ({coding:?}, in the order {order:?})");
            return Err(AudioError::Unsupported(name));
        }
    };
    let layout = Layout {
        coding: Coding::Other(codec),
        rate: number("sample_rate")?.round() as u32,
        channels: number("channel_count")? as usize,
        sample_bytes,
    };
    check_channels(layout.channels)?;
    // A writer that cannot seek back leaves the count out, or at 0.
    let frames = field("sample_count").map(|_| number("sample_count"));
    let frames = frames.transpose()?;
    let length = frames.map(|frames| (frames as u64).saturating_mul(layout.frame_bytes()));
    layout.open(stream, length.filter(|&length| length > 0))
}
