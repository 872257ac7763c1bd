//! From bytes to lines of text.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult};

use crate::formats::binary_kind;
use crate::limits::LONGEST_LINE;
use crate::{Error, TextError};

/// The most bytes that are decoded at once, and so that the encoding is told from.
const BLOCK: usize = 1 << 20;

/// The lines of a text without their ends, which may be LF, CRLF or a lone CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// The lines of a stream, without their ends.
///
/// A byte-order mark gives the encoding. Without one, chardetng tells it from the first bytes that
/// are not ASCII, and those that came with them. A line is given as soon as its end has been read,
/// so this serves a terminal. An error is the last item.
///
/// ```
/// let lines = refrain_data::Lines::new("input".as_ref(), &b"tea\r\n\rcaf\xE9 noir"[..]);
/// assert_eq!(lines.collect::<Result<Vec<_>, _>>()?, ["tea", "", "café noir"]);
/// # Ok::<(), refrain_data::Error>(())
/// ```
pub struct Lines<R> {
    path: PathBuf,
    input: BufReader<R>,
    decoder: Option<Decoder>,
    /// The latest block, of which the bytes before `given` have been used.
    text: String,
    given: usize,
    line: usize,
    is_lossy: bool,
    /// Whether damage follows `text`.
    is_damaged: bool,
    after_return: bool,
    ended: bool,
}

impl<R> std::fmt::Debug for Lines<R> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Lines").field(&self.path).finish()
    }
}

impl<R: Read> Lines<R> {
    /// `name` stands for the stream in errors. `reader` needs no buffer of its own.
    pub fn new(name: &Path, reader: R) -> Self {
        Self {
            path: name.into(),
            input: BufReader::with_capacity(BLOCK, reader),
            decoder: None,
            text: String::new(),
            given: 0,
            line: 0,
            is_lossy: false,
            is_damaged: false,
            after_return: false,
            ended: false,
        }
    }

    /// Gives U+FFFD for a damaged character, and not an error.
    #[must_use]
    pub fn lossy(mut self) -> Self {
        self.is_lossy = true;
        self
    }

    /// Replaces `text` by the next block.
    fn decode(&mut self) -> Result<(), Error> {
        let (failed, is_first) = (Error::io(&self.path), self.text.capacity() == 0);
        let mut bytes = self.input.fill_buf().map_err(&failed)?.to_vec();
        self.input.consume(bytes.len());
        if let Some(kind) = binary_kind(&bytes).filter(|_| is_first) {
            return Err(Error::text(&self.path)(TextError::Binary(kind)));
        }
        // ASCII reads alike in every encoding, so the choice can wait.
        if self.decoder.is_none() && !bytes.is_ascii() {
            // The detector needs at least the whole line of the first such byte.
            let start = encoding_rs::Encoding::ascii_valid_up_to(&bytes);
            let has_end = |bytes: &[u8]| memchr::memchr2(b'\n', b'\r', &bytes[start..]).is_some();
            if !has_end(&bytes) {
                let mut rest = (&mut self.input).take(BLOCK as u64);
                rest.read_until(b'\n', &mut bytes).map_err(&failed)?;
            }
            let is_last = !has_end(&bytes) && bytes.len() < BLOCK;
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&bytes, is_last);
            self.decoder = Some(detector.guess(None, Utf8Detection::Allow).new_decoder());
        }
        (self.text, self.given) = (String::with_capacity(3 * bytes.len() + 16), 0);
        self.ended = bytes.is_empty();
        let (text, ended) = (&mut self.text, self.ended);
        match &mut self.decoder {
            None => *text += &String::from_utf8_lossy(&bytes),
            Some(decoder) if self.is_lossy => _ = decoder.decode_to_string(&bytes, text, ended),
            Some(decoder) => {
                let (result, _) = decoder.decode_to_string_without_replacement(&bytes, text, ended);
                self.is_damaged = result != DecoderResult::InputEmpty;
            }
        }
        Ok(())
    }

    fn next_line(&mut self) -> Result<Option<String>, Error> {
        let mut line = String::new();
        self.line += 1;
        loop {
            if self.given < self.text.len() && std::mem::take(&mut self.after_return) {
                self.given += usize::from(self.text[self.given..].starts_with('\n'));
            }
            let rest = &self.text[self.given..];
            let end = memchr::memchr3(b'\n', b'\r', 0, rest.as_bytes());
            line += &rest[..end.unwrap_or(rest.len())];
            self.given += end.map_or(rest.len(), |end| end + 1);
            let fault = match end.map(|end| rest.as_bytes()[end]) {
                _ if line.len() > LONGEST_LINE => TextError::LongLine,
                Some(0) => TextError::ZeroByte,
                Some(end) => {
                    self.after_return = end == b'\r';
                    return Ok(Some(line));
                }
                None if self.is_damaged => TextError::Encoding,
                None if self.ended => return Ok(Some(line).filter(|line| !line.is_empty())),
                None => {
                    self.decode()?;
                    continue;
                }
            };
            return Err(Error::text(&self.path)(fault(self.line)));
        }
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<String, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = self.next_line().transpose()?;
        match &mut line {
            // Joining files leaves their byte-order marks at the starts of lines.
            Ok(line) => drop(line.drain(..line.len() - line.trim_start_matches('\u{FEFF}').len())),
            Err(_) => (self.given, self.ended, self.is_damaged) = (self.text.len(), true, false),
        }
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn read(reader: impl Read) -> Vec<String> {
        let lines = Lines::new("input".as_ref(), reader);
        Vec::from_iter(lines.map(|line| line.unwrap_or_else(|error| error.to_string())))
    }

    /// Gives a few bytes a read, and then fails where a terminal would wait.
    struct Trickle<'a>(std::slice::Chunks<'a, u8>);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.next().ok_or(io::ErrorKind::WouldBlock)?.read(buffer)
        }
    }

    #[test]
    fn a_line_comes_without_a_further_read_however_the_bytes_are_cut() {
        // In UTF-16, U+0A0D has the bytes of both line ends.
        let text = "\u{FEFF}one\r\n\ncafé \u{A0D}😀\r\r\nlast\r";
        let little = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let big = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
        for bytes in [&little, &big, text.as_bytes(), &text.as_bytes()[3..]] {
            for size in 1..=24 {
                let lines = read(Trickle(bytes.chunks(size)));
                assert_eq!(lines[..5], ["one", "", "café \u{A0D}😀", "", "last"]);
            }
        }
    }

    #[test]
    fn code_pages_are_read_however_late_they_show() {
        for (label, text) in [
            ("windows-1252", "Zürich,12 °C,3 €"),
            ("windows-1250", "Łódź,średnia temperatura wód"),
            ("windows-1251", "Москва,средняя температура"),
            ("shift_jis", "東京,きょうの気温"),
        ] {
            let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
            for above in [0, BLOCK / 2 - 1, BLOCK] {
                let whole = "a\n".repeat(above) + text;
                assert_eq!(read(&*encoding.encode(&whole).0)[above..], [text]);
            }
        }
    }

    #[test]
    fn a_fault_follows_the_sound_lines_and_ends_them() {
        let damaged = read(&b"\xEF\xBB\xBFcaf\xC3\xA9\ncaf\xC3\nmore\n"[..]);
        assert!(damaged.len() == 2 && damaged[1].starts_with("input: line 2 is damaged"));
        assert!(read(io::repeat(0))[0].starts_with("input: line 1 holds a zero byte"));
        assert!(read(&b"a\0,\0b\0\n\0"[..])[0].contains("UTF-16 without a byte-order mark"));
        assert!(read(&b"PK\x03\x04"[..])[0].contains("zip archive"));
        assert!(read(io::empty()).is_empty());
    }

    #[test]
    fn lines_end_in_three_ways() {
        assert!(lines("a\r\nb\r\rc\n\nd\r").eq(["a", "b", "", "c", "", "d"]));
    }
}
