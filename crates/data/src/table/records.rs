//! From lines to records, by the `csv` crate.
//!
//! That crate accepts any quoting, so one stray quote could swallow the rest of a file, and it takes
//! a quote after a space for a character. So quotes are checked, and lose their padding, on the way in.

use std::collections::{BTreeMap, VecDeque};

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::TableError;
use crate::limits::{LONGEST_CELL, LONGEST_LINE, MOST_COLUMNS};

/// A fault and its line.
pub(super) type Fault = (usize, TableError);

/// As a separator, this stands for any run of white space.
pub(super) const SPACES: char = ' ';

/// A row with at least one cell that is not empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub line: usize,
    pub last_line: usize,
    cells: StringRecord,
}

impl Record {
    /// Each one trimmed.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.cells.iter().map(str::trim)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells without the empty ones at the end.
    pub fn span(&self) -> usize {
        let empty = self.cells().rev().take_while(|cell| cell.is_empty());
        self.width() - empty.count()
    }
}

/// Takes lines, and gives each record once it is whole. After a fault, it starts anew.
#[derive(Debug)]
pub(super) struct Splitter {
    pub separator: char,
    /// When false, a quote is a character like any other.
    quoting: bool,
    reader: Reader<VecDeque<u8>>,
    record: Record,
    /// The line of the quote that is still open, and the bytes before it.
    open: Option<(usize, usize)>,
    separators: usize,
}

impl Splitter {
    pub fn new(separator: char, quoting: bool) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).quoting(quoting);
        Self {
            separator,
            quoting,
            // No text has a zero byte, so that can stand for any separator.
            reader: builder.delimiter(0).from_reader(VecDeque::new()),
            record: Record::default(),
            open: None,
            separators: 0,
        }
    }

    /// Fails if the text may not end here.
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.reader.get_mut().clear();
        let open = self.open.take();
        open.map_or(Ok(()), |(line, _)| Err((line, TableError::UnclosedQuote)))
    }

    /// The record that ends on this line, if any does.
    pub fn push(&mut self, number: usize, line: &str) -> Result<Option<&Record>, Fault> {
        if self.open.is_none() {
            if line.trim().is_empty() {
                return Ok(None);
            }
            (self.record.line, self.separators) = (number, 0);
        }
        self.pass_on(number, line)
            .inspect_err(|_| _ = self.finish())?;
        self.reader.get_mut().push_back(b'\n');
        if self.open.is_some() {
            return Ok(None);
        }
        self.record.last_line = number;
        let read = self.reader.read_record(&mut self.record.cells);
        Ok((read.unwrap_or(false) && self.record.span() > 0).then_some(&self.record))
    }

    fn pass_on(&mut self, number: usize, line: &str) -> Result<(), Fault> {
        let (separator, output) = (self.separator, self.reader.get_mut());
        let ends_cell = |own: char| own == separator || separator == SPACES && own.is_whitespace();
        let is_padding =
            |own: char| own.is_whitespace() && (own != separator || separator == SPACES);
        let mut rest = line.trim_end_matches(|own| separator == SPACES && is_padding(own));
        // NumPy's `savetxt` writes its header as a comment.
        if number == 1 && separator == SPACES {
            rest = rest.trim_start_matches("# ");
        }
        loop {
            if self.open.is_none() {
                rest = rest.trim_start_matches(is_padding);
                if let Some(inside) = rest.strip_prefix('"').filter(|_| self.quoting) {
                    (self.open, rest) = (Some((number, output.len())), inside);
                    output.push_back(b'"');
                }
            }
            let end = match self.open {
                Some(_) => closing_quote(rest).map(|close| close + 1),
                None => rest.find(ends_cell),
            };
            let (first, start) = self.open.unwrap_or((number, output.len()));
            let (cell, after) = rest.split_at(end.unwrap_or(rest.len()));
            output.extend(cell.as_bytes());
            if output.len() - start > LONGEST_CELL || output.len() > 2 * LONGEST_LINE {
                return Err((first, TableError::LongCell));
            } else if end.is_none() {
                return Ok(());
            }
            self.open = None;
            let is_skipped = |own| is_padding(own) && !ends_cell(own);
            let mut after = after.trim_start_matches(is_skipped).chars();
            match after.next() {
                None => return Ok(()),
                Some(next) if ends_cell(next) => output.push_back(0),
                Some(_) => return Err((first, TableError::TextAfterQuote(number))),
            }
            (rest, self.separators) = (after.as_str(), self.separators + 1);
            if self.separators > MOST_COLUMNS {
                return Err((self.record.line, TableError::TooManyColumns));
            }
        }
    }
}

/// The offset of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += text[offset..].find('"')?;
        if !text[offset + 1..].starts_with('"') {
            return Some(offset);
        }
        offset += 2;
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
