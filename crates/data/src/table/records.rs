//! Splitting text into records.
//!
//! The `csv` crate accepts any quoting without complaint, so one stray quote can swallow the rest
//! of a file. This splitter refuses that, and allows spaces around a quoted cell.

use std::borrow::Cow;

use crate::TableError;
use crate::text::count_line_ends;

/// A fault and its line.
pub(super) type Fault = (usize, TableError);

/// A row with at least one cell that is not empty. Cells are trimmed.
pub(super) struct Record<'a> {
    pub line: usize,
    pub last_line: usize,
    pub cells: Vec<Cow<'a, str>>,
}

impl Record<'_> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells without the empty ones at the end.
    pub fn span(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }
}

/// The records of a text. After a fault, it goes on from the next line.
#[derive(Clone)]
pub(super) struct Records<'a> {
    rest: &'a str,
    line: usize,
    pub separator: char,
    /// When false, a quote is a character like any other.
    pub quoting: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: char) -> Self {
        Self {
            rest: text,
            line: 1,
            separator,
            quoting: true,
        }
    }

    /// Moves past the lines before `line`, whatever quotes they hold.
    pub fn starting_at(mut self, line: usize) -> Self {
        while self.line < line {
            self.finish_line();
        }
        self
    }

    fn finish_line(&mut self) {
        let end = self.rest.find(['\r', '\n']).unwrap_or(self.rest.len());
        let rest = &self.rest[end..];
        let rest = rest.strip_prefix('\r').unwrap_or(rest);
        self.rest = rest.strip_prefix('\n').unwrap_or(rest);
        self.line += 1;
    }

    fn cell(&mut self) -> Result<Cow<'a, str>, Fault> {
        let ends = [self.separator, '\r', '\n'];
        let padding = |character: char| character.is_whitespace() && !ends.contains(&character);
        let opened = self.rest.trim_start_matches(padding).strip_prefix('"');
        let Some(inside) = opened.filter(|_| self.quoting) else {
            let (cell, rest) = self
                .rest
                .split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
            self.rest = rest;
            return Ok(Cow::Borrowed(cell.trim()));
        };
        let close = closing_quote(inside).ok_or((self.line, TableError::UnclosedQuote))?;
        let last_line = self.line + count_line_ends(&inside[..close]);
        let rest = inside[close + 1..].trim_start_matches(padding);
        if !rest.is_empty() && !rest.starts_with(ends) {
            return Err((self.line, TableError::TextAfterQuote(last_line)));
        }
        (self.rest, self.line) = (rest, last_line);
        let cell = inside[..close].trim();
        Ok(if cell.contains(['"', '\r']) {
            Cow::Owned(
                cell.replace("\"\"", "\"")
                    .replace("\r\n", "\n")
                    .replace('\r', "\n"),
            )
        } else {
            Cow::Borrowed(cell)
        })
    }

    fn record(&mut self) -> Result<Record<'a>, Fault> {
        let line = self.line;
        let mut cells = vec![self.cell()?];
        while let Some(rest) = self.rest.strip_prefix(self.separator) {
            self.rest = rest;
            cells.push(self.cell()?);
        }
        Ok(Record {
            line,
            last_line: self.line,
            cells,
        })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            let record = self.record();
            self.finish_line();
            if !record.as_ref().is_ok_and(|record| record.span() == 0) {
                return Some(record);
            }
        }
        None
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
