//! Audio files: telling the format from the content, and decoding to mono a block at a time.

mod codec;
mod container;
mod decoder;
mod edit_list;
mod flac;
mod mixing;
mod pcm;
mod riff;
mod signature;
mod sphere;
mod wav;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

pub(crate) use symphonia::core::io::MediaSource as Input;
use symphonia::core::io::{ReadBytes, ReadOnlySource, SeekBuffered};

use crate::AudioError;
use container::Container;
pub(crate) use decoder::{Decoder, check_rate, check_samples};
use decoder::{Stream, buffered, damaged, peek, up_to};
pub use signature::is_audio_file;
pub(crate) use signature::{EXTENSIONS, has_audio_extension};
use signature::{Format, HEAD_BYTES, id3_length, is_audio, is_mpeg};

/// The bytes of a pipe that is read to its end.
const LONGEST_STREAM: u64 = 2 << 30;
/// The padding that may come before the first frame of an MP3.
const MOST_ZEROS: u64 = 1 << 20;

impl Decoder {
    /// A file's `channel`, or else the mix of all.
    pub fn open(input: Box<dyn Input>, channel: Option<usize>) -> Result<Self, AudioError> {
        Self::of(buffered(input), None)?.choosing(channel)
    }

    /// A stream that cannot be read twice. Without a header, it is 16-bit samples at `rate`.
    pub fn live(input: impl Read + Send + Sync + 'static, rate: u32) -> Result<Self, AudioError> {
        Self::of(buffered(Box::new(ReadOnlySource::new(input))), Some(rate))
    }

    fn of(mut stream: Stream, raw_rate: Option<u32>) -> Result<Self, AudioError> {
        let mut head = peek(&mut stream, HEAD_BYTES)?;
        while let Some(length) = id3_length(&head) {
            let skipped = stream.ignore_bytes(length);
            skipped.map_err(|_| damaged("it ends inside its tag"))?;
            head = peek(&mut stream, HEAD_BYTES)?;
        }
        match Format::of(&head) {
            Some(Format::Wav) => wav::open(stream),
            Some(Format::Sphere) => sphere::open(stream),
            // Its index may come last.
            Some(Format::In(Container::Mp4)) if !stream.is_seekable() => {
                container::open(buffered(held(stream)?), Container::Mp4)
            }
            Some(Format::In(container)) => container::open(stream, container),
            Some(Format::Unsupported(name)) => Err(AudioError::Unsupported(name.into())),
            // Raw samples can look like the start of an MP3 frame.
            None if stream.pos() > 0 || raw_rate.is_none() && is_mpeg(&head) => {
                container::open(stream, Container::Mpeg)
            }
            None => {
                let bytes = std::iter::from_fn(|| stream.read_byte().ok());
                let first = (0..MOST_ZEROS).zip(bytes).find(|&(_, byte)| byte != 0);
                stream.seek_buffered_rev(first.is_some().into());
                let zeros = io::repeat(0).take(stream.pos());
                match raw_rate {
                    _ if container::has_mp3_frames(&mut stream)? => {
                        container::open(stream, Container::Mpeg)
                    }
                    Some(rate) => pcm::Layout::raw(rate).open(zeros.chain(stream), None),
                    None if head.is_empty() => Err(AudioError::Empty),
                    None => Err(AudioError::NotAudio),
                }
            }
        }
    }
}

/// Opens a file. A pipe is read to its end, since decoding looks ahead.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Input>, AudioError> {
    let file = File::open(path)?;
    match file.metadata()?.is_file() {
        true => Ok(Box::new(file)),
        false => held(file),
    }
}

/// A stream in memory. If its first bytes show no audio, that is all: a device may never end.
fn held(mut input: impl Read) -> Result<Box<dyn Input>, AudioError> {
    let mut bytes = up_to(&mut input, HEAD_BYTES)?;
    let mut rest = input.take(LONGEST_STREAM);
    if is_audio(&bytes) && rest.read_to_end(&mut bytes)? as u64 == LONGEST_STREAM {
        return Err(AudioError::TooLong);
    }
    Ok(Box::new(Cursor::new(bytes)))
}
