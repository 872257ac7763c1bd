//! Splitting text into records.
//!
//! The `csv` crate accepts any quoting without complaint, so one stray quote can swallow the rest
//! of a file. This splitter refuses that, and allows spaces around a quoted cell.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3};

use crate::TableError;
use crate::limits::MOST_COLUMNS;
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
        let last = self.cells.iter().rposition(|cell| !cell.is_empty());
        last.map_or(0, |last| last + 1)
    }
}

/// The records of a text. After a fault, it goes on from the next line.
#[derive(Clone)]
pub(super) struct Records<'a> {
    /// The text that is left, and the line on which it starts.
    pub rest: &'a str,
    pub line: usize,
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
        let end = memchr2(b'\r', b'\n', self.rest.as_bytes()).unwrap_or(self.rest.len());
        let rest = &self.rest[end..];
        let rest = rest.strip_prefix('\r').unwrap_or(rest);
        self.rest = rest.strip_prefix('\n').unwrap_or(rest);
        self.line += 1;
    }

    fn ends_cell(&self, character: char) -> bool {
        character == self.separator || character == '\r' || character == '\n'
    }

    fn skip_padding(&self, text: &'a str) -> &'a str {
        text.trim_start_matches(|first: char| first.is_whitespace() && !self.ends_cell(first))
    }

    fn plain_cell(&mut self) -> &'a str {
        let end = if self.separator.is_ascii() {
            memchr3(self.separator as u8, b'\r', b'\n', self.rest.as_bytes())
        } else {
            self.rest.find(|character| self.ends_cell(character))
        };
        let (cell, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        cell
    }

    /// Takes `inside`, which follows an opening quote, up to the closing one and moves past that.
    pub fn quoted_cell(&mut self, inside: &'a str) -> Result<&'a str, Fault> {
        let close = closing_quote(inside).ok_or((self.line, TableError::UnclosedQuote))?;
        let last_line = self.line + count_line_ends(&inside[..close]);
        let rest = self.skip_padding(&inside[close + 1..]);
        if rest.starts_with(|first| !self.ends_cell(first)) {
            return Err((self.line, TableError::TextAfterQuote(last_line)));
        }
        (self.rest, self.line) = (rest, last_line);
        Ok(&inside[..close])
    }

    fn cell(&mut self) -> Result<Cow<'a, str>, Fault> {
        let opened = self.skip_padding(self.rest).strip_prefix('"');
        let Some(inside) = opened.filter(|_| self.quoting) else {
            return Ok(Cow::Borrowed(self.plain_cell().trim()));
        };
        let cell = self.quoted_cell(inside)?.trim();
        if memchr2(b'"', b'\r', cell.as_bytes()).is_none() {
            return Ok(Cow::Borrowed(cell));
        }
        let unquoted = cell.replace("\"\"", "\"");
        Ok(unquoted.replace("\r\n", "\n").replace('\r', "\n").into())
    }

    fn record(&mut self) -> Result<Record<'a>, Fault> {
        let line = self.line;
        let mut cells = Vec::with_capacity(8);
        cells.push(self.cell()?);
        while let Some(rest) = self.rest.strip_prefix(self.separator) {
            self.rest = rest;
            let cell = self.cell()?;
            // One cell past the limit stands for all the rest.
            match cells.get_mut(MOST_COLUMNS) {
                None => cells.push(cell),
                Some(last) if last.is_empty() => *last = cell,
                Some(_) => (),
            }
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
        offset += memchr(b'"', &text.as_bytes()[offset..])?;
        if !text[offset + 1..].starts_with('"') {
            return Some(offset);
        }
        offset += 2;
    }
}
