//! Results as a table, a row at a time.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};
use refrain_data::{Texts, spreadsheet_safe};

use crate::capture::{is_captured, keep};
use crate::output::ClosedPipe;
use crate::parquet_output::ParquetOutput;
use crate::replacement::{Replacement, cannot_write};

/// Extensions that promise a format which is not written.
const OTHERS: [&str; 24] = [
    "xlsx", "xls", "ods", "json", "jsonl", "ndjson", "nc", "h5", "hdf5", "npy", "npz", "feather",
    "arrow", "pkl", "gz", "zip", "zst", "xz", "bz2", "html", "xml", "sqlite", "db", "mat",
];

enum Writer {
    Text(Box<csv::Writer<Box<dyn Write>>>),
    Parquet(Box<ParquetOutput>),
    Memory(Vec<String>, Texts),
}

/// CSV on standard output or in a file, in which a spreadsheet takes every cell as text or a
/// number. A file's name may ask for TSV or Parquet instead. An earlier file is only replaced by
/// [`finish`](Self::finish).
pub struct CsvOutput {
    writer: Writer,
    path: Option<PathBuf>,
    replacement: Replacement,
    /// It waits for the first row, so that a command which fails at once prints nothing.
    header: Option<Vec<String>>,
}

fn failed(path: Option<&Path>, error: impl Into<Error>) -> Error {
    let error = error.into();
    let kind = error.downcast_ref().map(std::io::Error::kind);
    match path {
        Some(path) => error.context(cannot_write(path)),
        None if kind == Some(ErrorKind::BrokenPipe) => ClosedPipe.into(),
        None => error.context("cannot write to standard output"),
    }
}

impl CsvOutput {
    /// Output to `path`, or else to standard output.
    pub fn new(path: Option<&Path>, header: &[impl AsRef<str>]) -> Result<Self> {
        let header = Vec::from_iter(header.iter().map(|name| name.as_ref().to_owned()));
        let extension = path.and_then(Path::extension).unwrap_or_default();
        let extension = extension.to_string_lossy().to_lowercase();
        let text = |sink: Box<dyn Write>| {
            let mut builder = csv::WriterBuilder::new();
            if ["tsv", "tab"].contains(&&*extension) {
                builder.delimiter(b'\t');
            }
            Writer::Text(builder.from_writer(sink).into())
        };
        let create = |path: &Path| {
            ensure!(
                !OTHERS.contains(&&*extension),
                "a table is not written as .{extension}; name the file .csv, .tsv or .parquet"
            );
            let (file, replacement) = Replacement::create(path)?;
            let writer = match &*extension {
                "parquet" | "pq" => Writer::Parquet(ParquetOutput::new(file, &header)?.into()),
                _ => text(Box::new(file)),
            };
            Ok((writer, replacement))
        };
        let (writer, replacement) = match path {
            Some(own) => create(own).map_err(|error| failed(path, error))?,
            None if is_captured() => (
                Writer::Memory(header.clone(), Texts::default()),
                Replacement::default(),
            ),
            None => (text(Box::new(std::io::stdout())), Replacement::default()),
        };
        Ok(Self {
            writer,
            path: path.map(Path::to_owned),
            replacement,
            header: Some(header),
        })
    }

    fn write(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let Writer::Text(writer) = &mut self.writer else {
            return Ok(());
        };
        let cells = cells.into_iter().map(|cell| {
            let is_hidden = |character: char| character.is_control() && character != '\n';
            spreadsheet_safe(&cell.as_ref().replace(is_hidden, " ")).into_owned()
        });
        writer
            .write_record(cells)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => failed(self.path.as_deref(), error),
                other => anyhow::anyhow!("a row does not fit its header: {other:?}"),
            })
    }

    fn start(&mut self) -> Result<()> {
        let header = self.header.take();
        header.map_or(Ok(()), |header| self.write(header))
    }

    /// Adds a row with a cell for each column.
    pub fn row(&mut self, cells: &[&str]) -> Result<()> {
        self.start()?;
        match &mut self.writer {
            Writer::Text(_) => self.write(cells),
            Writer::Parquet(writer) => writer
                .row(cells)
                .map_err(|error| failed(self.path.as_deref(), error)),
            Writer::Memory(_, all) => {
                cells
                    .iter()
                    .for_each(|cell| all.push(&cell.replace('\0', " ")));
                Ok(())
            }
        }
    }

    /// Passes the rows of text so far on to whoever reads them.
    pub fn flush(&mut self) -> Result<()> {
        self.start()?;
        let path = self.path.as_deref();
        match &mut self.writer {
            Writer::Text(writer) => writer.flush().map_err(|error| failed(path, error)),
            _ => Ok(()),
        }
    }

    /// Ends the output.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let path = self.path.as_deref();
        match self.writer {
            Writer::Text(_) => (),
            Writer::Parquet(writer) => writer.finish().map_err(|error| failed(path, error))?,
            Writer::Memory(header, cells) => drop(keep(|own| own.table = Some((header, cells)))),
        }
        self.replacement
            .finish()
            .map_err(|error| failed(path, error))
    }
}
