//! Audio files: telling the format from the content, and decoding to mono.

mod flac;
mod riff;
mod wav;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::audio::MOST_SAMPLES;
use crate::{Audio, AudioError};

/// Formats worth naming in an error: the offset of each signature, its bytes and the name.
const UNSUPPORTED: [(usize, &[u8], &str); 12] = [
    (0, b"ID3", "MP3"),
    (0, b"\xFF\xFB", "MP3"),
    (0, b"\xFF\xF3", "MP3"),
    (0, b"\xFF\xE3", "MP3"),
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

/// Whether `path` is meant as a recording and not as a manifest.
///
/// Its extension or its first bytes can say so. Damaged, missing and unsupported recordings
/// count, so that reading them gives an error about audio.
pub fn is_audio_file(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    let extension = path.extension().unwrap_or_default();
    if EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
    {
        return true;
    }
    // Looking into a pipe would take its bytes from the real reader.
    let mut head = Vec::new();
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(12).read_to_end(&mut head))
            .is_ok()
        && (riff::recognises(&head) || flac::recognises(&head) || unsupported(&head).is_some())
}

pub(crate) fn read(path: &Path) -> Result<Audio, AudioError> {
    decode(&std::fs::read(path).map_err(|cause| AudioError::Unreadable(cause.to_string()))?)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Audio, AudioError> {
    let content = after_id3_tag(bytes).unwrap_or(bytes);
    if riff::recognises(content) {
        wav::decode(content)
    } else if flac::recognises(content) {
        flac::decode(content)
    } else if let Some(format) = unsupported(bytes) {
        Err(AudioError::Unsupported(format.into()))
    } else if bytes.is_empty() {
        Err(AudioError::Empty)
    } else {
        Err(AudioError::NotAudio)
    }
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
fn after_id3_tag(bytes: &[u8]) -> Option<&[u8]> {
    let size = bytes.strip_prefix(b"ID3")?.get(3..7)?;
    let size = size
        .iter()
        .fold(0, |size, &byte| size << 7 | usize::from(byte & 0x7F));
    bytes.get(10 + size..)
}

/// Appends the mean of each frame of interleaved samples to `mono`.
fn mix_down(interleaved: &[f32], channels: usize, mono: &mut Vec<f32>) -> Result<(), AudioError> {
    let frames = interleaved.chunks_exact(channels);
    if mono.len() + frames.len() > MOST_SAMPLES {
        return Err(AudioError::TooLong);
    }
    if channels == 1 {
        mono.extend_from_slice(interleaved);
    } else {
        mono.extend(frames.map(|frame| frame.iter().sum::<f32>() / channels as f32));
    }
    Ok(())
}

fn damaged(cause: impl ToString) -> AudioError {
    AudioError::Damaged(cause.to_string())
}
