//! A text file that can be read many times without being held in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs::{Encoding, UTF_8};
use tempfile::SpooledTempFile;

use super::Lines;
use super::blocks::Blocks;
use crate::text::{Census, count_line_ends, decode, read_head};
use crate::{Error, TextError};

/// A pipe with more bytes than this is copied to disk.
const LONGEST_IN_MEMORY: usize = 4 << 20;

/// A file or pipe whose encoding is settled, as [`read_text`](crate::read_text) would settle it.
///
/// Opening reads it through, since its last byte can decide the encoding. A pipe can be read only
/// once, so it is copied: to memory while it is short, then to an unnamed temporary file.
#[derive(Debug)]
pub struct TextFile {
    path: PathBuf,
    start: Cursor,
    encoding: &'static Encoding,
    has_quotes: bool,
}

impl TextFile {
    /// Opens `path`, and checks that all of it is text.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let source = File::open(path).map_err(Error::io(path))?;
        let store = if source.metadata().map_err(Error::io(path))?.is_file() {
            Store::File(source)
        } else {
            Store::Copy(copy(path, source)?)
        };
        let mut file = Self {
            path: path.into(),
            start: Cursor {
                store: Arc::new(Mutex::new(store)),
                position: 0,
            },
            encoding: UTF_8,
            has_quotes: false,
        };
        let mut fault = file.survey()?;
        if fault.is_some() {
            let (mut blocks, mut census) = (file.blocks(), Census::default());
            while let Some(block) = blocks.next_block(1)? {
                file.encoding = census.count(&block);
            }
            fault = file.survey()?;
        }
        fault.map_or(Ok(file), |cause| Err(Error::text(path)(cause)))
    }

    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The lines from the start, whatever else is reading the file.
    pub fn lines(&self) -> Lines<impl Read + Send + use<>> {
        Lines::with_encoding(self.blocks(), Some(self.encoding))
    }

    pub(crate) fn texts(&self) -> Texts {
        Texts {
            blocks: self.blocks(),
            encoding: self.encoding,
            line: 1,
        }
    }

    pub(crate) fn has_quotes(&self) -> bool {
        self.has_quotes
    }

    fn blocks(&self) -> Blocks<Cursor> {
        Blocks::new(&self.path, self.start.clone())
    }

    /// Looks for quotes, and gives the first line that does not fit the encoding.
    fn survey(&mut self) -> Result<Option<TextError>, Error> {
        let mut first = None;
        for text in self.texts() {
            match text {
                Ok(text) => self.has_quotes |= text.contains('"'),
                // A zero byte further on is the better diagnosis.
                Err(Error::Text {
                    cause: cause @ TextError::Encoding(_),
                    ..
                }) => {
                    first.get_or_insert(cause);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(first)
    }
}

fn copy(path: &Path, mut pipe: File) -> Result<SpooledTempFile, Error> {
    let head = read_head(path, &mut pipe)?;
    let mut copy = SpooledTempFile::new(LONGEST_IN_MEMORY);
    let copied = copy
        .write_all(&head)
        .and_then(|()| io::copy(&mut pipe, &mut copy));
    copied.map_err(|cause| {
        let folder = std::env::temp_dir();
        let message = format!("cannot copy the pipe to {}: {cause}", folder.display());
        Error::io(path)(io::Error::new(cause.kind(), message))
    })?;
    Ok(copy)
}

/// Decoded blocks of whole lines. A clone reads ahead without moving the original.
#[derive(Clone, Debug)]
pub(crate) struct Texts {
    blocks: Blocks<Cursor>,
    encoding: &'static Encoding,
    line: usize,
}

impl Texts {
    /// Appends blocks until `text` is more than twice as long, and says whether there were any.
    pub fn double(&mut self, text: &mut String) -> Result<bool, Error> {
        let length = text.len();
        while text.len() <= 2 * length
            && let Some(block) = self.next()
        {
            text.push_str(&block?);
        }
        Ok(text.len() > length)
    }
}

impl Iterator for Texts {
    type Item = Result<String, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.blocks.next_block(self.line).transpose()?;
        Some(block.and_then(|block| {
            let encoding = self.blocks.encoding.unwrap_or(self.encoding);
            let text = decode(&block, encoding, self.line);
            self.line += match &text {
                Ok(text) => count_line_ends(text),
                Err(_) => count_line_ends(&encoding.decode_without_bom_handling(&block).0),
            };
            Ok(text.map_err(Error::text(&self.blocks.path))?.into_owned())
        }))
    }
}

#[derive(Debug)]
enum Store {
    File(File),
    Copy(SpooledTempFile),
}

/// A position of its own in a shared file.
#[derive(Clone, Debug)]
struct Cursor {
    store: Arc<Mutex<Store>>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = SeekFrom::Start(self.position);
        let count = match &mut *self.store.lock().unwrap_or_else(PoisonError::into_inner) {
            Store::File(file) => file.seek(position).and_then(|_| file.read(buffer)),
            Store::Copy(copy) => copy.seek(position).and_then(|_| copy.read(buffer)),
        }?;
        self.position += count as u64;
        Ok(count)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_pipe_of_any_length_can_be_read_twice() {
        for count in [1, LONGEST_IN_MEMORY / 100] {
            let (reader, mut writer) = io::pipe().unwrap();
            // Alone, the first line would pass for UTF-8.
            let middle = format!("{:100}\n", "").repeat(count);
            let bytes = [b"CAF\xC9\x92\n", middle.as_bytes(), b"d\xE9j\xE0"].concat();
            let writing = std::thread::spawn(move || writer.write_all(&bytes));
            let file = TextFile::open(format!("/dev/fd/{}", reader.as_raw_fd())).unwrap();
            writing.join().unwrap().unwrap();
            assert_eq!(file.lines().next().unwrap().unwrap(), "CAFÉ’");
            assert_eq!(file.lines().nth(count + 1).unwrap().unwrap(), "déjà");
        }
    }
}
