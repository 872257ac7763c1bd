//! Audio files: telling the format from the content, and decoding to mono a block at a time.

mod compressed;
mod decoder;
mod riff;
mod wav;

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use crate::AudioError;
pub(crate) use decoder::{Decoder, Input, check_rate, check_samples};
use decoder::{HEAD_BYTES, up_to};

/// The bytes of a pipe that is read to its end.
const LONGEST_STREAM: u64 = 2 << 30;
/// More than three frames at any bit rate.
const MP3_TRIAL_BYTES: u64 = 8192;
/// Formats worth naming in an error: the offset of each signature, its bytes and the name.
const UNSUPPORTED: [(usize, &[u8], &str); 8] = [
    (0, b"OggS", "Ogg"),
    (4, b"ftyp", "MP4 or M4A"),
    (8, b"AIF", "AIFF"),
    (0, b"RIFX", "big-endian WAV"),
    (0, b"riff\x2E\x91", "Wave64"),
    (0, b".snd", "Sun AU"),
    (0, b"NIST_1A", "NIST SPHERE"),
    (0, b"\x1A\x45\xDF\xA3", "WebM or Matroska"),
];
const EXTENSIONS: [&str; 8] = ["wav", "wave", "flac", "mp3", "ogg", "opus", "m4a", "sph"];

impl Decoder {
    pub fn open(mut input: Box<dyn Input>) -> Result<Self, AudioError> {
        let (mut start, mut head) = (0, up_to(&mut input, HEAD_BYTES)?);
        while let Some(length) = id3_length(&head) {
            start = input.seek(SeekFrom::Start(start + length))?;
            head = up_to(&mut input, HEAD_BYTES)?;
        }
        input.seek(SeekFrom::Start(start))?;
        if riff::recognises(&head) {
            wav::open(input)
        } else if head.starts_with(compressed::FLAC) {
            compressed::open(input, true)
        } else if let Some(format) = unsupported(&head) {
            Err(AudioError::Unsupported(format.into()))
        } else if compressed::is_mp3(&head) || start > 0 {
            compressed::open(input, false)
        } else if head.is_empty() {
            Err(AudioError::Empty)
        } else {
            Err(AudioError::NotAudio)
        }
    }

    /// A stream that cannot be read twice. Without a header, it is 16-bit samples at `rate`.
    pub fn live(
        mut input: impl Read + Send + Sync + 'static,
        rate: u32,
    ) -> Result<Self, AudioError> {
        let mut head = up_to(&mut input, HEAD_BYTES)?;
        if !head.is_empty() && riff::recognises(&head) {
            return wav::live(riff::read_header(&mut input)?, input);
        }
        // Raw samples can look like the start of an MP3 frame, but do not decode as several.
        let is_mp3 = compressed::is_mp3(&head) && {
            head.extend(up_to(&mut input, MP3_TRIAL_BYTES)?);
            compressed::open(Cursor::new(head.clone()), false).is_ok_and(|mut trial| {
                (0..3).all(|_| trial.blocks.append(&mut Vec::new()) == Ok(true))
            })
        };
        let mut input = Cursor::new(head.clone()).chain(input);
        if is_mp3 || head.starts_with(compressed::FLAC) {
            compressed::open(input, !is_mp3)
        } else if id3_length(&head).is_some() || unsupported(&head).is_some() {
            Self::open(held(up_to(&mut input, HEAD_BYTES)?, input)?)
        } else {
            wav::live((riff::Format::raw(rate), None), input)
        }
    }
}

/// Opens a file. A pipe is read to its end, since decoding looks ahead.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Input>, AudioError> {
    let mut file = File::open(path)?;
    Ok(match file.metadata()?.is_file() {
        true => Box::new(file),
        false => held(up_to(&mut file, HEAD_BYTES)?, file)?,
    })
}

/// A stream in memory. If its `head` shows no audio, that is all: a device may never end.
fn held(mut head: Vec<u8>, rest: impl Read) -> Result<Box<dyn Input>, AudioError> {
    if is_audio(&head) && rest.take(LONGEST_STREAM).read_to_end(&mut head)? as u64 == LONGEST_STREAM
    {
        return Err(AudioError::TooLong);
    }
    Ok(Box::new(Cursor::new(head)))
}

fn is_audio(head: &[u8]) -> bool {
    riff::recognises(head)
        || head.starts_with(compressed::FLAC)
        || compressed::is_mp3(head)
        || id3_length(head).is_some()
        || unsupported(head).is_some()
}

pub(crate) fn has_audio_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| {
        EXTENSIONS
            .iter()
            .any(|known| own.eq_ignore_ascii_case(known))
    })
}

/// Whether `path` is meant as a recording and not as a manifest.
///
/// Its extension or its first bytes can say so. Damaged, missing and unsupported recordings
/// count, so that reading them gives an error about audio.
pub fn is_audio_file(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    // Looking into a pipe would take its bytes from the real reader.
    has_audio_extension(path)
        || path.is_file()
            && File::open(path)
                .and_then(|mut file| up_to(&mut file, HEAD_BYTES))
                .is_ok_and(|head| is_audio(&head))
}

fn unsupported(bytes: &[u8]) -> Option<&'static str> {
    let has = |offset, signature| {
        bytes
            .get(offset..)
            .is_some_and(|rest| rest.starts_with(signature))
    };
    UNSUPPORTED
        .iter()
        .find(|(offset, signature, _)| has(*offset, signature))
        .map(|entry| entry.2)
}

/// Taggers put ID3 in front of any format. Its size has seven bits to a byte.
fn id3_length(head: &[u8]) -> Option<u64> {
    let [2..=4, _, _, size @ ..] = head.strip_prefix(b"ID3")?.get(..7)? else {
        return None;
    };
    Some(
        10 + size
            .iter()
            .fold(0, |size, &byte| size << 7 | u64::from(byte & 0x7F)),
    )
}
