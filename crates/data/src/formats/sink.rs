//! Where a converted table goes, within the limit on its size.

use std::io::{self, Write};

use crate::limits::check_growth;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Sink<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    packed: u64,
    written: u64,
}

impl<'a> Sink<'a> {
    /// For a file of `packed` bytes.
    pub fn new(output: &'a mut dyn Write, packed: u64) -> Self {
        let writer = csv::WriterBuilder::new().flexible(true).from_writer(output);
        Self {
            writer,
            packed,
            written: 0,
        }
    }

    /// Fails if the file should not unpack to so many `bytes`.
    pub fn expect(&self, bytes: u64) -> io::Result<()> {
        check_growth(self.packed, bytes)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Outcome {
        for cell in cells {
            self.written += cell.as_ref().len() as u64 + 1;
            self.expect(self.written)?;
            self.writer.write_field(cell.as_ref())?;
        }
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
