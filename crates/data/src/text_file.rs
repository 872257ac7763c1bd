//! Whole files as text, held in memory or read many times.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

use crate::formats::{as_csv, converter};
use crate::limits::LARGEST_HELD;
use crate::{Error, Lines, TextError, unpacked};

/// A copy with more bytes than this goes to the disk.
const LONGEST_IN_MEMORY: usize = 4 << 20;

/// The text of a plain or gzipped file, as its [`Lines`], each with an LF.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    let file = File::open(path).map_err(Error::io(path))?;
    check_size(path, file.metadata().map_or(0, |about| about.len()))?;
    let input = unpacked(BufReader::new(file)).map_err(Error::io(path))?;
    joined(path, Lines::new(path, input))
}

/// The same for bytes in memory, which are not gzipped.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    joined(Path::new(""), Lines::new(Path::new(""), bytes)).map_err(|error| match error {
        Error::Text { cause, .. } => cause,
        _ => unreachable!("reading from memory does not fail"),
    })
}

pub(crate) fn check_size(path: &Path, bytes: u64) -> Result<(), Error> {
    match bytes > LARGEST_HELD {
        true => Err(Error::text(path)(TextError::TooLarge)),
        false => Ok(()),
    }
}

fn joined(path: &Path, lines: Lines<impl Read>) -> Result<String, Error> {
    let mut text = String::new();
    for line in lines {
        text.extend([&line?, "\n"]);
        check_size(path, text.len() as u64)?;
    }
    Ok(text)
}

trait Store: Read + Seek + Send + std::fmt::Debug {}

impl<T: Read + Seek + Send + std::fmt::Debug> Store for T {}

/// A position of its own in a shared file.
#[derive(Debug)]
pub(crate) struct Cursor(Arc<Mutex<Box<dyn Store>>>, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut store = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        store.seek(SeekFrom::Start(self.1))?;
        store.read(buffer).inspect(|&count| self.1 += count as u64)
    }
}

/// A file or a pipe as text that can be read many times. A table in another format reads as CSV.
///
/// Anything but a plain text file is copied: to memory while it is short, then to an unnamed
/// temporary file.
#[derive(Debug)]
pub struct TextFile {
    path: PathBuf,
    store: Arc<Mutex<Box<dyn Store>>>,
    pub(crate) bytes: u64,
    is_converted: bool,
}

impl TextFile {
    /// Opens text, gzipped text, or a table in one of the other formats that are read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            if path.is_dir() {
                let cause = "this is a folder; name the files in it, or save its table as one file";
                return Err(io::Error::new(io::ErrorKind::IsADirectory, cause));
            }
            let mut input = BufReader::new(File::open(path)?);
            let is_file = input.get_ref().metadata()?.is_file();
            let head = input.fill_buf()?;
            if let Some(convert) = converter(path, head) {
                let mut copy = SpooledTempFile::new(LONGEST_IN_MEMORY);
                as_csv(path, convert, &mut copy)?;
                return Self::new(path, Box::new(copy), true);
            } else if is_file && !head.starts_with(b"\x1F\x8B") {
                return Self::new(path, Box::new(input.into_inner()), false);
            }
            // Reading will refuse what has a zero byte, and a device may never end.
            let (mut input, mut copy) = (unpacked(input)?, SpooledTempFile::new(LONGEST_IN_MEMORY));
            let head = input.fill_buf()?;
            let is_utf16 = matches!(head, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
            let refused = (head.contains(&0) && !is_utf16).then_some(head.len() as u64);
            io::copy(&mut input.take(refused.unwrap_or(u64::MAX)), &mut copy)?;
            Self::new(path, Box::new(copy), false)
        };
        open().map_err(Error::io(path))
    }

    pub(crate) fn from_text(path: &Path, text: &str) -> Result<Self, Error> {
        let store = Box::new(io::Cursor::new(text.to_owned()));
        Self::new(path, store, false).map_err(Error::io(path))
    }

    fn new(path: &Path, mut store: Box<dyn Store>, is_converted: bool) -> io::Result<Self> {
        Ok(Self {
            path: path.into(),
            bytes: store.seek(SeekFrom::End(0))?,
            store: Arc::new(Mutex::new(store)),
            is_converted,
        })
    }

    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file has a format that only holds tables, such as Parquet.
    pub fn is_table(&self) -> bool {
        self.is_converted
    }

    /// The lines from the start, whatever else is reading the file.
    pub fn lines(&self) -> Lines<impl Read + Send + use<>> {
        self.own_lines()
    }

    /// All the lines, each with an LF.
    pub fn text(&self) -> Result<String, Error> {
        check_size(&self.path, self.bytes)?;
        joined(&self.path, self.lines())
    }

    pub(crate) fn own_lines(&self) -> Lines<Cursor> {
        Lines::new(&self.path, Cursor(Arc::clone(&self.store), 0))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_pipe_of_any_length_can_be_read_twice() {
        for count in [1, LONGEST_IN_MEMORY / 100] {
            let (reader, mut writer) = io::pipe().unwrap();
            let text = format!("café\n{}déjà", format!("{:100}\n", "").repeat(count));
            let writing = std::thread::spawn(move || writer.write_all(text.as_bytes()));
            let file = TextFile::open(format!("/dev/fd/{}", reader.as_raw_fd())).unwrap();
            writing.join().unwrap().unwrap();
            assert_eq!(file.lines().next().unwrap().unwrap(), "café");
            assert_eq!(file.lines().nth(count + 1).unwrap().unwrap(), "déjà");
        }
    }
}
