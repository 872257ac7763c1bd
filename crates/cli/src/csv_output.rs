//! Results as CSV, a row at a time.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use refrain_data::spreadsheet_safe;

use crate::output::ClosedPipe;
use crate::replacement::Replacement;

/// CSV on standard output or in a file, in which a spreadsheet takes every cell as text or a
/// number. An earlier file is only replaced by [`finish`](Self::finish).
pub struct CsvOutput {
    writer: csv::Writer<Box<dyn Write>>,
    path: Option<PathBuf>,
    replacement: Replacement,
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

impl CsvOutput {
    /// Output to `path`, or else to standard output.
    pub fn new(path: Option<&Path>, header: &[impl AsRef<str>]) -> Result<Self> {
        let (mut replacement, mut sink): (_, Box<dyn Write>) =
            (Replacement::default(), Box::new(std::io::stdout()));
        if let Some(path) = path {
            let (file, created) =
                Replacement::create(path).map_err(|error| failed(Some(path), error))?;
            (replacement, sink) = (created, Box::new(file));
        }
        let header = Some(header.iter().map(|name| name.as_ref().to_owned()).collect());
        Ok(Self {
            writer: csv::Writer::from_writer(sink),
            path: path.map(Path::to_owned),
            replacement,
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
        self.replacement
            .finish()
            .map_err(|error| failed(self.path.as_deref(), error))
    }
}
