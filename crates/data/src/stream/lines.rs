//! Decoded lines of a stream, as they arrive.

use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use super::blocks::Blocks;
use crate::Error;
use crate::text::{Census, decode};

/// The lines of a stream, without their ends, in any encoding that
/// [`decode_text`](crate::decode_text) knows.
///
/// A line is given as soon as its end has been read, so this serves a terminal. For the same
/// reason, only the lines so far choose between UTF-8 and Windows-1252;
/// [`TextFile::lines`](crate::TextFile::lines) goes by the whole file. An error is the last item.
///
/// ```
/// let lines = refrain_data::Lines::new("input".as_ref(), &b"tea\r\n\rcaf\xE9"[..]);
/// assert_eq!(lines.collect::<Result<Vec<_>, _>>()?, ["tea", "", "café"]);
/// # Ok::<(), refrain_data::Error>(())
/// ```
#[derive(Debug)]
pub struct Lines<R> {
    blocks: Blocks<R>,
    block: Vec<u8>,
    offset: usize,
    line: usize,
    settled: Option<&'static Encoding>,
    census: Census,
    failed: bool,
}

impl<R: Read> Lines<R> {
    /// `name` stands for the stream in errors. `reader` needs no buffer of its own.
    pub fn new(name: &Path, reader: R) -> Self {
        Self::with_encoding(Blocks::new(name, reader), None)
    }

    pub(super) fn with_encoding(blocks: Blocks<R>, settled: Option<&'static Encoding>) -> Self {
        Self {
            blocks,
            block: Vec::new(),
            offset: 0,
            line: 0,
            settled,
            census: Census::default(),
            failed: false,
        }
    }

    fn next_line(&mut self) -> Result<Option<String>, Error> {
        if self.offset == self.block.len() {
            let Some(block) = self.blocks.next_block(self.line + 1)? else {
                return Ok(None);
            };
            (self.block, self.offset) = (block, 0);
        }
        let rest = &self.block[self.offset..];
        let (length, with_end) = self.blocks.first_line(rest);
        self.offset += with_end;
        self.line += 1;
        let bytes = &rest[..length];
        let known = self.settled.or(self.blocks.encoding);
        let encoding = known.unwrap_or_else(|| self.census.count(bytes));
        let text = decode(bytes, encoding, self.line).map_err(Error::text(&self.blocks.path))?;
        // Joining files leaves their byte-order marks at the starts of lines.
        Ok(Some(text.trim_start_matches('\u{FEFF}').to_owned()))
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<String, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let line = self.next_line();
        self.failed = line.is_err();
        line.transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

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
        let text = "one\r\n\ncafé \u{A0D}😀\r\r\nlast\r";
        let mut forms = Vec::new();
        for text in [text.to_owned(), format!("\u{FEFF}{text}")] {
            forms.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
            forms.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
            forms.push(text.into_bytes());
        }
        for bytes in forms {
            for size in 1..=bytes.len() {
                let lines = Lines::new("input".as_ref(), Trickle(bytes.chunks(size)));
                let lines: Vec<_> = lines.take(5).map(Result::unwrap).collect();
                assert_eq!(lines, ["one", "", "café \u{A0D}😀", "", "last"], "{size}");
            }
        }
    }

    #[test]
    fn a_fault_follows_the_sound_lines_and_ends_them() {
        let read = |reader: &mut dyn Read| -> Vec<String> {
            let lines = Lines::new("input".as_ref(), reader);
            lines
                .map(|line| line.unwrap_or_else(|error| error.to_string()))
                .collect()
        };
        let damaged = read(&mut &b"caf\xC3\xA9\ncaf\xC3\nmore\n"[..]);
        assert!(damaged.len() == 2 && damaged[1].starts_with("input: line 2 is damaged"));
        assert!(read(&mut io::repeat(0))[0].starts_with("input: line 1 holds a zero byte"));
        assert!(read(&mut &b"\x1F\x8B\x08"[..])[0].contains("gzip"));
        assert!(read(&mut io::empty()).is_empty());
    }
}
