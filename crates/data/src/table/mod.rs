//! CSV and TSV files as people save them.

mod decimal_mark;
mod header;
mod layout;
mod memory;
mod numbers;
mod quotes;
mod reader;
mod records;
mod shape;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::OnceLock;

pub use decimal_mark::DecimalMark;
pub use header::Header;
pub use memory::Column;
pub use numbers::is_missing;
use quotes::{Outcome, are_stray};
pub use reader::TableReader;
use records::{Fault, Record, Records};
use shape::Shape;

use crate::{Error, Location, TableError, read_text};

/// A header and rows of text cells, all of one width.
///
/// The separator is a comma, semicolon, tab or pipe, or what a `sep=` line declares. Titles above
/// the header, empty rows and empty columns at the right are dropped, and cells are trimmed. Any
/// other line becomes a row or an error.
#[derive(Clone, Debug)]
pub struct Table {
    header: Header,
    separator: char,
    /// The first line of each row.
    lines: Vec<usize>,
    /// All cells end to end, row by row.
    cells: String,
    /// Where each cell starts in `cells`, then where the last one ends.
    offsets: Vec<usize>,
    /// The decimal marks that columns show, once an ambiguous one has asked.
    marks: OnceLock<Vec<DecimalMark>>,
}

/// One row of a [`Table`] or a [`TableReader`].
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    table: &'a Table,
    index: usize,
}

impl Table {
    /// Reads a file in any encoding that [`read_text`] knows.
    ///
    /// `expected` holds column names that the caller may look for. They tell the header from
    /// notes above it, and none is required. Where none occurs, the header is the first row that
    /// is as full as the rest.
    pub fn read(path: impl AsRef<Path>, expected: &[&str]) -> Result<Self, Error> {
        Self::parse(&path, &read_text(&path)?, expected)
    }

    /// As [`read`](Self::read), for text in memory. `path` only names it in errors.
    pub fn parse(path: impl AsRef<Path>, text: &str, expected: &[&str]) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = text.trim_start_matches('\u{FEFF}');
        let mut records = layout::from_header(text, expected)
            .ok_or_else(|| Error::Empty { path: path.into() })?;
        let mut table = Self::from_records(path, records.clone());
        if records.separator == '\t' && text.contains('"') {
            records.quoting = false;
            let plain = Self::from_records(path, records);
            if are_stray(Self::outcome(&table), Self::outcome(&plain)) {
                table = plain;
            }
        }
        table.map_err(Error::table(path))
    }

    fn outcome(reading: &Result<Self, Fault>) -> Outcome<'_> {
        match reading {
            Ok(table) => Ok((&table.header, table.len())),
            Err((line, _)) => Err(*line),
        }
    }

    fn from_records(path: &Path, mut records: Records) -> Result<Self, Fault> {
        let (mut table, shape) = Self::start(path, &mut records)?;
        for record in records {
            table.push(&shape, record?)?;
        }
        Ok(table)
    }

    /// Takes the header from `records`, and gives a table without rows.
    fn start(path: &Path, records: &mut Records) -> Result<(Self, Shape), Fault> {
        let header = records.next().expect("the layout starts at a record")?;
        let table = Self {
            header: Header::from_record(path, &header)?,
            separator: records.separator,
            lines: Vec::new(),
            cells: String::new(),
            offsets: vec![0],
            marks: OnceLock::new(),
        };
        Ok((table, Shape::new(&header, records.clone())))
    }

    fn push(&mut self, shape: &Shape, record: Record) -> Result<(), Fault> {
        for cell in shape.cells(&record)? {
            self.cells.push_str(cell);
            self.offsets.push(self.cells.len());
        }
        self.lines.push(record.line);
        Ok(())
    }

    fn clear(&mut self) {
        self.lines.clear();
        self.cells.clear();
        self.offsets.truncate(1);
    }

    /// The column names as written. An unnamed column has an empty one.
    pub fn columns(&self) -> &[String] {
        self.header.columns()
    }

    /// The file and line of the header. Nothing above it was read.
    pub fn header_location(&self) -> Location {
        self.header.location().clone()
    }

    /// The number of rows below the header.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether there is only a header.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The rows in file order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.len()).map(|index| Row { table: self, index })
    }

    /// The column of the first of `names` that the header has, if any.
    ///
    /// Case is ignored, and spaces, hyphens and underscores are alike. If that leaves two
    /// columns, the one spelled exactly wins, and it is an error if neither is.
    pub fn find_column(&self, names: &[&str]) -> Result<Option<usize>, Error> {
        self.header.find_column(names)
    }

    /// As [`find_column`](Self::find_column), with an error that lists the columns found.
    pub fn column(&self, names: &[&str]) -> Result<usize, Error> {
        self.header.column(names)
    }

    fn location(&self, line: usize) -> Location {
        let path = self.header.location().path.clone();
        Location { path, line }
    }

    pub(crate) fn error(&self, line: usize, cause: TableError) -> Error {
        let location = self.location(line);
        Error::Table { location, cause }
    }
}

impl<'a> Row<'a> {
    /// The text in `column`. Panics unless the table has a column with that index.
    pub fn cell(&self, column: usize) -> &'a str {
        let width = self.table.columns().len();
        let offsets = &self.table.offsets[self.index * width..][..=width];
        &self.table.cells[offsets[column]..offsets[column + 1]]
    }

    /// The line on which the row starts, counted from 1.
    pub fn line(&self) -> usize {
        self.table.lines[self.index]
    }

    /// The file and line, for an error about this row.
    pub fn location(&self) -> Location {
        self.table.location(self.line())
    }
}
