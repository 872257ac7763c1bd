//! Telling a recording's format from its first bytes, and a recording from other files.

use std::fs::File;
use std::path::Path;

use super::container::Container;
use super::decoder::up_to;

/// The bytes that tell formats apart.
pub(super) const HEAD_BYTES: u64 = 12;
pub(crate) const EXTENSIONS: [&str; 20] = [
    "flac", "wav", "mp3", "wave", "ogg", "oga", "opus", "webm", "mka", "m4a", "mp4", "aac", "aif",
    "aiff", "aifc", "sph", "amr", "au", "caf", "wma",
];

pub(super) enum Format {
    Wav,
    Sphere,
    In(Container),
    Unsupported(&'static str),
}

impl Format {
    /// MP3 has no signature, and is left to [`is_mpeg`].
    pub fn of(head: &[u8]) -> Option<Self> {
        let has = |offset, mark: &[u8]| head.get(offset..offset + mark.len()) == Some(mark);
        let kind = head.get(8..12);
        Some(match head.get(..4)? {
            b"RIFF" if kind == Some(b"AVI ") => Self::Unsupported("AVI"),
            b"RIFF" | b"RF64" | b"BW64" if matches!(kind, None | Some(b"WAVE")) => Self::Wav,
            b"NIST" if has(4, b"_1A") => Self::Sphere,
            b"fLaC" => Self::In(Container::Flac),
            b"OggS" => Self::In(Container::Ogg),
            b"\x1A\x45\xDF\xA3" => Self::In(Container::Matroska),
            b"FORM" if matches!(kind, Some(b"AIFF" | b"AIFC")) => Self::In(Container::Aiff),
            [0xFF, 0xF1 | 0xF9, 0x40..0x80, _] => Self::In(Container::Adts),
            _ if has(4, b"ftyp") => Self::In(Container::Mp4),
            b"RIFX" => Self::Unsupported("big-endian WAV"),
            b"riff" if has(4, b"\x2E\x91") => Self::Unsupported("Wave64"),
            b".snd" => Self::Unsupported("Sun AU"),
            b"caff" if has(4, b"\0") => Self::Unsupported("CAF"),
            b"#!AM" => Self::Unsupported("AMR"),
            b"\x30\x26\xB2\x75" => Self::Unsupported("WMA"),
            b"wvpk" => Self::Unsupported("WavPack"),
            b"ajkg" => Self::Unsupported("Shorten"),
            _ => return None,
        })
    }
}

/// Eleven set bits, any version, and layer II or III.
pub(super) fn is_mpeg(head: &[u8]) -> bool {
    matches!(head, [0xFF, second, ..] if matches!(second & 0xE6, 0xE2 | 0xE4))
}

/// Taggers put ID3 in front of any format. Its size has seven bits to a byte.
pub(super) fn id3_length(head: &[u8]) -> Option<u64> {
    let [2..=4, _, _, size @ ..] = head.strip_prefix(b"ID3")?.get(..7)? else {
        return None;
    };
    let digits = size.iter().map(|&byte| u64::from(byte & 0x7F));
    Some(10 + digits.fold(0, |size, digit| size << 7 | digit))
}

pub(super) fn is_audio(head: &[u8]) -> bool {
    Format::of(head).is_some() || is_mpeg(head) || id3_length(head).is_some()
}

pub(crate) fn has_audio_extension(path: &Path) -> bool {
    let own = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|name| own.eq_ignore_ascii_case(name))
}

/// Whether `path` is meant as a recording and not as a manifest.
///
/// Its extension or its first bytes can say so. Damaged, missing and unsupported recordings
/// count, so that reading them gives an error about audio.
pub fn is_audio_file(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    let head = || up_to(&mut File::open(path)?, HEAD_BYTES);
    // Looking into a pipe would take its bytes from the real reader.
    has_audio_extension(path) || path.is_file() && head().is_ok_and(|head| is_audio(&head))
}
