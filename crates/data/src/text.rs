//! Text files in the encodings that editors and spreadsheets write.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::limits::{LARGEST_HELD, LONGEST_LINE};
use crate::{Error, TextError};

const AUDIO: &str = "an audio file";
const SIGNATURES: [(&[u8], &str); 12] = [
    (
        b"PK\x03\x04",
        "a spreadsheet or a zip archive; save it as CSV, or unpack it",
    ),
    (
        b"\xD0\xCF\x11\xE0",
        "an Excel or Office file; save it as CSV",
    ),
    (b"\x1F\x8B", "a gzip archive; unpack it first"),
    (b"\x28\xB5\x2F\xFD", "a Zstandard archive; unpack it first"),
    (b"\xFD7zXZ", "an xz archive; unpack it first"),
    (b"PAR1\x15", "a Parquet file; save it as CSV"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"%PDF-", "a PDF document"),
    (b"fLaC", AUDIO),
    (b"OggS\0", AUDIO),
    (b"ID3\x03", AUDIO),
    (b"ID3\x04", AUDIO),
];

/// How many bytes at the start of a text show whether it is UTF-16.
pub(crate) const HEAD: usize = 4096;

/// Western words do not have this many accented letters in a row, but nearly every word does in
/// a Cyrillic, Greek or East Asian code page.
const FOREIGN_RUN: usize = 4;

/// Reads a file and decodes it as [`decode_text`] does.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    let mut file = File::open(path).map_err(Error::io(path))?;
    let (mut bytes, mut line_start) = (read_head(path, &mut file)?, 0);
    let size = file.metadata().map_or(0, |about| about.len());
    while size.max(bytes.len() as u64) <= LARGEST_HELD {
        let start = bytes.len();
        let count = (&mut file).take(1 << 20).read_to_end(&mut bytes);
        if count.map_err(Error::io(path))? == 0 {
            return decode_text(&bytes).map_err(Error::text(path));
        }
        line_start =
            memchr::memrchr2(b'\n', b'\r', &bytes[start..]).map_or(line_start, |end| start + end);
        if bytes.len() - line_start > LONGEST_LINE {
            let line = 1 + memchr::memchr_iter(b'\n', &bytes).count();
            return Err(Error::text(path)(TextError::LongLine(line)));
        }
    }
    Err(Error::text(path)(TextError::TooLarge))
}

/// The start of a file, unless it shows that the file is not text: a device may never end.
pub(crate) fn read_head(path: &Path, file: &mut File) -> Result<Vec<u8>, Error> {
    let mut head = Vec::new();
    file.take(HEAD as u64)
        .read_to_end(&mut head)
        .map_err(Error::io(path))?;
    match decode_text(&head) {
        Err(cause @ (TextError::Binary(_) | TextError::ZeroByte(_))) => {
            Err(Error::text(path)(cause))
        }
        _ => Ok(head),
    }
}

/// Decodes UTF-8, UTF-16 or Windows-1252, and drops any byte-order mark. Line ends are kept.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    let (encoding, mark) =
        evident_encoding(bytes)?.unwrap_or_else(|| (Census::default().count(bytes), 0));
    decode(&bytes[mark..], encoding, 1).map(Cow::into_owned)
}

/// The encoding that the start of a text shows, and the length of its byte-order mark.
///
/// `None` leaves UTF-8 and Windows-1252, which only a [`Census`] tells apart.
pub(crate) fn evident_encoding(
    head: &[u8],
) -> Result<Option<(&'static Encoding, usize)>, TextError> {
    if let Some((_, kind)) = SIGNATURES.iter().find(|(start, _)| head.starts_with(start)) {
        return Err(TextError::Binary(kind));
    }
    if head.get(8..12) == Some(b"WAVE") && head.contains(&0) {
        return Err(TextError::Binary(AUDIO));
    }
    Ok(Encoding::for_bom(head).or_else(|| Some((unmarked_utf16(head)?, 0))))
}

/// Decodes whole lines, of which the first has the number `line`.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
    line: usize,
) -> Result<Cow<'a, str>, TextError> {
    let (text, malformed) = encoding.decode_without_bom_handling(bytes);
    let line_of = |offset: usize| line + count_line_ends(&text[..offset]);
    if let Some(offset) = memchr::memchr(0, text.as_bytes()) {
        return Err(TextError::ZeroByte(line_of(offset)));
    }
    let fault = if malformed {
        text.find(char::REPLACEMENT_CHARACTER)
    } else if encoding == WINDOWS_1252 {
        find_foreign_run(&text)
    } else {
        None
    };
    match fault {
        Some(offset) => Err(TextError::Encoding(line_of(offset))),
        None => Ok(text),
    }
}

/// The lines of a text without their ends, which may be LF, CRLF or a lone CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

pub(crate) fn count_line_ends(text: &str) -> usize {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'\r', b'\n', bytes)
        .filter(|&offset| !bytes[offset..].starts_with(b"\r\n"))
        .count()
}

fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    // In UTF-16, the separators and line ends of any script have a zero on the same side.
    let head = &bytes[..bytes.len().min(HEAD)];
    let [even, odd] = [0, 1].map(|side| {
        let bytes = head.iter().skip(side).step_by(2);
        bytes.filter(|&&byte| byte == 0).count()
    });
    let enough = (head.len() / 64).max(2);
    if odd >= enough && odd > 4 * even {
        return Some(UTF_16LE);
    }
    (even >= enough && even > 4 * odd).then_some(UTF_16BE)
}

/// How many sequences of bytes outside ASCII are valid UTF-8, and how many are not.
#[derive(Debug, Default)]
pub(crate) struct Census {
    valid: usize,
    invalid: usize,
}

impl Census {
    /// Adds whole lines, and gives the likelier encoding of all that it has counted.
    pub fn count(&mut self, bytes: &[u8]) -> &'static Encoding {
        for chunk in bytes[Encoding::ascii_valid_up_to(bytes)..].utf8_chunks() {
            self.valid += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
            self.invalid += usize::from(!chunk.invalid().is_empty());
        }
        // Windows-1252 is seldom valid UTF-8 by chance, so a mostly valid file is damaged UTF-8.
        if self.valid >= self.invalid {
            UTF_8
        } else {
            WINDOWS_1252
        }
    }
}

fn find_foreign_run(text: &str) -> Option<usize> {
    let mut letters = 0;
    text.find(|character: char| {
        letters = match character {
            _ if character.is_ascii() => 0,
            _ => letters + usize::from(character.is_alphabetic()),
        };
        letters >= FOREIGN_RUN
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "name,price\r\ncafé,3 €\r\n";
        for marked in [text.to_owned(), format!("\u{FEFF}{text}")] {
            let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [marked.as_bytes(), &little, &big] {
                assert_eq!(decode_text(bytes).unwrap(), text);
            }
        }
        assert_eq!(
            decode_text(b"name,price\r\ncaf\xE9,3 \x80\r\n").unwrap(),
            text
        );
    }

    #[test]
    fn damaged_and_foreign_text_is_refused_with_its_line() {
        assert_eq!(
            decode_text(b"caf\xC3\xA9\r\ncaf\xC3"),
            Err(TextError::Encoding(2))
        );
        assert_eq!(
            decode_text(b"word\n\n\xEF\xF0\xE8\xE2\xE5\xF2"),
            Err(TextError::Encoding(3))
        );
        assert_eq!(decode_text(b"a,b\rc\0,d"), Err(TextError::ZeroByte(2)));
    }

    #[test]
    fn binary_files_are_named_for_what_they_are() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data.csv");
        let files: [(&[u8], _); 3] = [
            (b"PK\x03\x04", "spreadsheet"),
            (b"\x1F\x8B\x08", "gzip"),
            (b"RIFF\0\0\0\0WAVE", "audio"),
        ];
        for (bytes, kind) in files {
            std::fs::write(&path, bytes).unwrap();
            let message = read_text(&path).unwrap_err().to_string();
            assert!(
                message.contains("data.csv") && message.contains(kind),
                "{message}"
            );
        }
    }

    #[test]
    fn lines_end_in_three_ways() {
        assert_eq!(
            lines("a\r\nb\r\rc\n\nd\r").collect::<Vec<_>>(),
            ["a", "b", "", "c", "", "d"]
        );
    }
}
