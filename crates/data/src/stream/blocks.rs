//! Cutting a stream of bytes at line ends, so that each block can be decoded alone.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::limits::LONGEST_LINE;
use crate::text::{HEAD, evident_encoding};
use crate::{Error, TextError};

/// How many bytes are asked for at a time.
pub(crate) const BLOCK: usize = 1 << 16;

/// Blocks of whole lines, without the byte-order mark. None ends between a CR and its LF.
#[derive(Clone, Debug)]
pub(super) struct Blocks<R> {
    pub path: PathBuf,
    /// What the start of the stream showed. It is set once there has been a block.
    pub encoding: Option<&'static Encoding>,
    reader: R,
    pending: Vec<u8>,
    started: bool,
    ended: bool,
    after_return: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(path: &Path, reader: R) -> Self {
        Self {
            path: path.into(),
            encoding: None,
            reader,
            pending: Vec::new(),
            started: false,
            ended: false,
            after_return: false,
        }
    }

    /// Reads no further than the first read that brings a line end. `line` is the number of the next.
    pub fn next_block(&mut self, line: usize) -> Result<Option<Vec<u8>>, Error> {
        if !self.started {
            self.start()?;
        }
        let [feed, carriage_return] = self.line_ends();
        let width = feed.len();
        let mut searched = 0;
        let end = loop {
            if self.after_return && self.pending.len() >= width {
                self.after_return = false;
                if self.pending.starts_with(feed) {
                    self.pending.drain(..width);
                }
            }
            // A zero is an error, and cutting there keeps a binary stream from filling memory.
            let ends = |unit: &[u8]| {
                unit == feed || unit == carriage_return || unit.iter().all(|&byte| byte == 0)
            };
            match self.pending[searched..].chunks_exact(width).rposition(ends) {
                _ if self.ended => break self.pending.len(),
                Some(last) => break searched + (last + 1) * width,
                None if self.pending.len() > LONGEST_LINE => {
                    return Err(Error::text(&self.path)(TextError::LongLine(line)));
                }
                None => searched = self.pending.len() / width * width,
            }
            self.read()?;
        };
        let rest = self.pending.split_off(end);
        let mut block = std::mem::replace(&mut self.pending, rest);
        // Waiting to see whether an LF follows would hold the line back.
        self.after_return = block.len().is_multiple_of(width) && block.ends_with(carriage_return);
        if self.after_return {
            block.extend(feed);
        }
        Ok(Some(block).filter(|block| !block.is_empty()))
    }

    /// The length of the first line of `bytes`, without and with its end.
    pub fn first_line(&self, bytes: &[u8]) -> (usize, usize) {
        let [feed, carriage_return] = self.line_ends();
        let width = feed.len();
        let units = match width {
            1 => memchr::memchr2(b'\n', b'\r', bytes),
            _ => bytes
                .chunks(width)
                .position(|unit| unit == feed || unit == carriage_return),
        };
        let Some(end) = units.map(|units| units * width) else {
            return (bytes.len(), bytes.len());
        };
        let both =
            bytes[end..].starts_with(carriage_return) && bytes[end + width..].starts_with(feed);
        (end, end + width * (1 + usize::from(both)))
    }

    fn line_ends(&self) -> [&'static [u8]; 2] {
        match self.encoding {
            Some(encoding) if encoding == UTF_16LE => [b"\n\0", b"\r\0"],
            Some(encoding) if encoding == UTF_16BE => [b"\0\n", b"\0\r"],
            _ => [b"\n", b"\r"],
        }
    }

    /// Settles what it can of the encoding, by the end of the first line.
    fn start(&mut self) -> Result<(), Error> {
        let has_line = |head: &[u8]| {
            let inside_unit = head.contains(&0) && head.len() % 2 == 1;
            (head.contains(&b'\n') || head.contains(&b'\r')) && !inside_unit
        };
        while !self.ended && self.pending.len() < HEAD && !has_line(&self.pending) {
            self.read()?;
        }
        let evident = evident_encoding(&self.pending).map_err(Error::text(&self.path))?;
        if let Some((encoding, mark)) = evident {
            self.encoding = Some(encoding);
            self.pending.drain(..mark);
        }
        self.started = true;
        Ok(())
    }

    fn read(&mut self) -> Result<(), Error> {
        let mut buffer = vec![0; BLOCK];
        match self.reader.read(&mut buffer) {
            Ok(0) => self.ended = true,
            Ok(count) => self.pending.extend_from_slice(&buffer[..count]),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::io(&self.path)(cause)),
        }
        Ok(())
    }
}
