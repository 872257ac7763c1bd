//! How many cells a row may have.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::records::{Fault, Record, Records};
use crate::TableError;
use crate::limits::LONGEST_CELL;

/// How many rows decide the usual number of cells.
pub(super) const WIDTH_SAMPLE: usize = 50;

/// The rule that a header sets for the rows below it.
#[derive(Debug)]
pub(super) struct Shape {
    width: usize,
    counts: [usize; 3],
    header_line: usize,
    separator: char,
}

impl Shape {
    pub fn new(header: &Record, rows: Records) -> Self {
        let (width, separator) = (header.span(), rows.separator);
        // An extra empty cell in one row may come from an unquoted separator that shifted the
        // others. It is harmless only when the header or most rows have it too.
        let usual = most_common(rows.take(WIDTH_SAMPLE).flatten().map(|row| row.cells.len()));
        Self {
            width,
            counts: [width, header.cells.len(), usual.max(width)],
            header_line: header.line,
            separator,
        }
    }

    /// One cell for each column.
    pub fn cells<'a>(&self, row: &'a Record) -> Result<&'a [Cow<'a, str>], Fault> {
        if row.cells.iter().any(|cell| cell.len() > LONGEST_CELL) {
            return Err((row.line, TableError::LongCell));
        }
        if row.span() <= self.width && self.counts.contains(&row.cells.len()) {
            return Ok(&row.cells[..self.width]);
        }
        let cause = TableError::Ragged {
            found: row.cells.len(),
            expected: self.width,
            header_line: self.header_line,
            separator: self.separator,
        };
        Err((row.line, cause))
    }
}

/// The most frequent value, the largest in a tie, or 0 if there are none.
pub(super) fn most_common(values: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0usize) += 1;
    }
    let most = counts.into_iter().max_by_key(|&(_, count)| count);
    most.map_or(0, |(value, _)| value)
}
