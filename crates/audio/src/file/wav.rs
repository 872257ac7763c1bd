//! WAV, whose header does not always say what scale its samples have.

use std::io::{Cursor, Read, Seek, SeekFrom};

use hound::SampleFormat::{Float, Int};
use symphonia::core::codecs::audio::well_known::CODEC_ID_PCM_F64LE;
use symphonia::core::io::ReadBytes;

use super::decoder::{Decoder, Stream, up_to};
use super::pcm::Coding;
use super::{Input, riff};
use crate::AudioError;

/// From 36 dB above full scale on, a file is taken to be on the scale of 16-bit integers.
const INTEGER_PEAKS: std::ops::RangeInclusive<f32> = 64.0..=65_536.0;
/// The peak of a stream that is overloaded, rather than very quiet on that scale.
const OVERLOAD: f32 = 4.0;
/// The most of a stream that waits for its scale to show.
const MOST_HELD: usize = 16 << 20;

/// Scripts often save 16-bit integers as floats without dividing them by their full scale. And
/// samples belong in the high bits of their container, but ALSA puts 24 bits in the low three of
/// four bytes. A file is searched for either. A stream is held until it has shown one, or has had
/// half a second of small fractions.
pub(super) fn open(mut stream: Stream) -> Result<Decoder, AudioError> {
    let (mut layout, length) = riff::read_header(&mut stream)?;
    let is_loose = layout.coding == Coding::Plain(Int, 24) && layout.sample_bytes == 4;
    let is_float = [Coding::Plain(Float, 32), Coding::Other(CODEC_ID_PCM_F64LE)];
    let (start, is_live) = (stream.pos(), !stream.is_seekable());
    let (mut held, mut peak, mut fractions) = (Vec::new(), 0.0, 0);
    if is_loose {
        layout.coding = Coding::Plain(Int, 32);
    }
    if is_loose || is_float.contains(&layout.coding) {
        let mut ahead = stream.by_ref().take(length.unwrap_or(u64::MAX));
        let enough = layout.channels * layout.rate as usize / 2;
        while !is_live
            || peak < *INTEGER_PEAKS.start() && fractions < enough && held.len() < MOST_HELD
        {
            let (bytes, mut samples) = (up_to(&mut ahead, layout.block_bytes())?, Vec::new());
            layout.decode(&bytes, &mut samples)?;
            peak = samples.iter().fold(peak, |peak, own| own.abs().max(peak));
            if is_live {
                let is_fraction = |own: &&f32| peak <= OVERLOAD && own.fract() != 0.0;
                fractions += samples.iter().filter(is_fraction).count();
                held.extend(&bytes);
            }
            if is_loose && bytes.iter().step_by(4).any(|&lowest| lowest != 0) {
                layout.coding = Coding::Plain(Int, 24);
                break;
            } else if bytes.is_empty() {
                break;
            }
        }
        if !is_live {
            stream.seek(SeekFrom::Start(start))?;
        }
    }
    let mut decoder = layout.open(Cursor::new(held).chain(stream), length)?;
    if INTEGER_PEAKS.contains(&peak) {
        decoder.full_scale = 32_768.0;
    }
    Ok(decoder)
}
