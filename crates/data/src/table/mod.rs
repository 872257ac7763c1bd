//! Tables as people save them.

mod decimal_mark;
mod header;
mod layout;
mod memory;
mod numbers;
mod reader;
mod records;
#[cfg(test)]
mod tests;
mod texts;
mod times;

use std::sync::OnceLock;

pub use decimal_mark::DecimalMark;
pub use header::Header;
pub use memory::Column;
pub use numbers::is_missing;
pub use reader::TableReader;
pub use texts::Texts;
pub use times::Times;

use crate::{Error, FaultyCell, Location, TableError};

/// A header and rows of text cells, all of one width.
///
/// The separator is a comma, semicolon, tab or pipe, white space between numbers, or what a `sep=`
/// line declares. Titles above the header, empty rows and empty columns at the right are dropped,
/// and cells are trimmed. Any other line becomes a row or an error.
#[derive(Clone, Debug)]
pub struct Table {
    header: Header,
    separator: char,
    /// Row by row.
    cells: Texts,
    rows: std::ops::Range<usize>,
    /// The index and the first line of each row that does not start a line below the one before.
    lines: Vec<(usize, usize)>,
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
    /// One without rows. A program writes its numbers `with_points`.
    fn new(header: Header, separator: char, with_points: bool) -> Self {
        Self {
            header,
            separator,
            cells: Texts::default(),
            rows: 0..0,
            lines: Vec::new(),
            marks: match with_points {
                true => vec![DecimalMark::Point].into(),
                false => OnceLock::new(),
            },
        }
    }

    fn push(&mut self, line: usize, cells: impl Iterator<Item = impl AsRef<str>>) {
        cells.for_each(|cell| self.cells.push(cell.as_ref()));
        let (index, latest) = (self.rows.end, self.lines.last());
        if latest.is_none_or(|(first, start)| start + index - first != line) {
            self.lines.push((index, line));
        }
        self.rows.end += 1;
    }

    fn clear(&mut self) {
        self.lines.clear();
        self.cells.clear();
        self.rows = 0..0;
    }

    /// Leaves out the first row, if there is one.
    #[doc(hidden)]
    pub fn skip_row(&mut self) {
        self.rows.next();
    }

    /// The column names as written. An unnamed column has an empty one.
    pub fn columns(&self) -> &[String] {
        self.header.columns()
    }

    /// The column names, and where they stand.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The file and line of the header. Nothing above it was read.
    pub fn header_location(&self) -> Location {
        self.header.location().clone()
    }

    /// The number of rows below the header.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there is only a header.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows in file order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator + Clone {
        self.rows.clone().map(|index| Row { table: self, index })
    }

    /// The row with this index. Panics unless there is one.
    pub fn row(&self, index: usize) -> Row<'_> {
        assert!(index < self.len());
        let index = self.rows.start + index;
        Row { table: self, index }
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
}

impl<'a> Row<'a> {
    /// The text in `column`. Panics unless the table has a column with that index.
    pub fn cell(&self, column: usize) -> &'a str {
        let width = self.table.columns().len();
        assert!(column < width);
        self.table.cells.get(self.index * width + column)
    }

    /// The line on which the row starts, counted from 1.
    pub fn line(&self) -> usize {
        let lines = &self.table.lines;
        let (first, start) = lines[lines.partition_point(|&(first, _)| first <= self.index) - 1];
        start + self.index - first
    }

    /// The file and line, for an error about this row.
    pub fn location(&self) -> Location {
        Location::new(&self.table.header.location().path, self.line())
    }

    fn error(self, cause: TableError) -> Error {
        let location = self.location();
        Error::Table { location, cause }
    }

    /// An error about what it has in `columns`, which count as one cell.
    fn fault(self, columns: &[usize], cause: impl FnOnce(FaultyCell) -> TableError) -> Error {
        let names = Vec::from_iter(columns.iter().map(|&own| &*self.table.columns()[own]));
        let cells = Vec::from_iter(columns.iter().map(|&own| self.cell(own)));
        let (column, value) = (names.join(","), cells.join(","));
        self.error(cause(FaultyCell { column, value }))
    }
}
