//! Results as CSV, a row at a time.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use refrain_data::spreadsheet_safe;

use crate::output::ClosedPipe;

/// CSV on standard output or in a file, in which a spreadsheet takes every cell as text or a
/// number. An earlier file is only replaced by [`finish`](Self::finish).
pub struct CsvOutput {
    writer: csv::Writer<Box<dyn Write>>,
    path: Option<PathBuf>,
    /// Where the rows go until then, and the file that this is to replace.
    partial: Option<[PathBuf; 2]>,
    /// It waits for the first row, so that a command which fails at once prints nothing.
    header: Option<Vec<String>>,
}

fn failed(path: Option<&Path>, error: std::io::Error) -> Error {
    match path {
        Some(path) => Error::new(error).context(format!("{}: cannot write it", path.display())),
        None if error.kind() == ErrorKind::BrokenPipe => ClosedPipe.into(),
        None => Error::new(error).context("cannot write to standard output"),
    }
}

/// A new file beside `path`, or beside what that links to. A pipe or a device is written through.
fn create(path: &Path) -> std::io::Result<(File, Option<[PathBuf; 2]>)> {
    let earlier = path.metadata().ok();
    if path.starts_with("/dev") && path.is_symlink()
        || earlier.as_ref().is_some_and(|earlier| !earlier.is_file())
    {
        return Ok((File::options().append(true).open(path)?, None));
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let partial = target.with_added_extension(format!("{}.partial", std::process::id()));
    let file = File::create_new(&partial)?;
    earlier.map_or(Ok(()), |earlier| {
        file.set_permissions(earlier.permissions())
    })?;
    Ok((file, Some([partial, target])))
}

impl CsvOutput {
    /// Output to `path`, or else to standard output.
    pub fn new(path: Option<&Path>, header: &[&str]) -> Result<Self> {
        let (mut partial, mut sink): (_, Box<dyn Write>) = (None, Box::new(std::io::stdout()));
        if let Some(path) = path {
            let (file, names) = create(path).map_err(|error| failed(Some(path), error))?;
            (partial, sink) = (names, Box::new(file));
        }
        let header = Some(header.iter().map(|&name| name.to_owned()).collect());
        Ok(Self {
            writer: csv::Writer::from_writer(sink),
            path: path.map(Path::to_owned),
            partial,
            header,
        })
    }

    fn write(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let cells = cells.into_iter().map(|cell| {
            let is_hidden = |character: char| character.is_control() && character != '\n';
            spreadsheet_safe(&cell.as_ref().replace(is_hidden, " ")).into_owned()
        });
        self.writer
            .write_record(cells)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => failed(self.path.as_deref(), error),
                other => anyhow::anyhow!("a row does not fit its header: {other:?}"),
            })
    }

    fn start(&mut self) -> Result<()> {
        self.header
            .take()
            .map_or(Ok(()), |header| self.write(header))
    }

    /// Adds a row with a cell for each column.
    pub fn row(&mut self, cells: &[&str]) -> Result<()> {
        self.start()?;
        self.write(cells)
    }

    /// Passes the rows so far on to whoever reads them.
    pub fn flush(&mut self) -> Result<()> {
        self.start()?;
        self.writer
            .flush()
            .map_err(|error| failed(self.path.as_deref(), error))
    }

    /// Ends the output.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let renamed = self
            .partial
            .as_ref()
            .map_or(Ok(()), |[partial, target]| fs::rename(partial, target));
        renamed.map_err(|error| failed(self.path.as_deref(), error))
    }
}

impl Drop for CsvOutput {
    fn drop(&mut self) {
        if let Some([partial, _]) = &self.partial {
            // It is gone already, unless an error is on its way to the user.
            let _ = fs::remove_file(partial);
        }
    }
}
