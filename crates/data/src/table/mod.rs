//! CSV and TSV files as people save them.

mod layout;
mod numbers;
mod records;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

pub use numbers::DecimalMark;
use records::{Fault, Record, Records};

use crate::{Error, Location, TableError, read_text};

/// A header and rows of text cells, all of one width.
///
/// The separator is a comma, semicolon, tab or pipe, or what a `sep=` line declares. Titles above
/// the header, empty rows and empty columns at the right are dropped, and cells are trimmed. Any
/// other line becomes a row or an error.
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    separator: char,
    header_line: usize,
    columns: Vec<String>,
    /// The first line of each row.
    lines: Vec<usize>,
    /// All cells end to end, row by row.
    cells: String,
    /// Where each cell starts in `cells`, then where the last one ends.
    offsets: Vec<usize>,
}

/// One row of a [`Table`].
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
        let records = layout::from_header(text, expected)
            .ok_or_else(|| Error::Empty { path: path.into() })?;
        let mut table = Self::from_records(path, records.clone());
        if records.separator == '\t' && text.contains('"') {
            table = Self::allow_stray_quotes(path, records, table);
        }
        table.map_err(|(line, cause)| Error::Table {
            location: Location {
                path: path.into(),
                line,
            },
            cause,
        })
    }

    /// Spreadsheets quote their TSV, but most programs write quotes as plain characters. The
    /// plain reading wins when it is a sound table and quoting would fail or join its lines.
    fn allow_stray_quotes(
        path: &Path,
        mut records: Records,
        quoted: Result<Self, Fault>,
    ) -> Result<Self, Fault> {
        records.quoting = false;
        let plain = Self::from_records(path, records);
        let quotes_header = |table: &Self| table.columns.iter().any(|name| name.starts_with('"'));
        match (quoted, plain) {
            (quoted, Ok(plain)) if quotes_header(&plain) => quoted,
            (Ok(quoted), Ok(plain)) if plain.columns.len() > 1 && plain.len() > quoted.len() => {
                Ok(plain)
            }
            (Ok(table), _) | (Err(_), Ok(table)) => Ok(table),
            // The reading that got further is more likely the one that was meant.
            (Err(quoted), Err(plain)) => Err(if plain.0 >= quoted.0 { plain } else { quoted }),
        }
    }

    fn from_records(path: &Path, mut records: Records) -> Result<Self, Fault> {
        let separator = records.separator;
        let header = records.next().expect("the layout starts at a record")?;
        let width = header.span();
        let mut seen = HashSet::new();
        if let Some(name) = header
            .cells
            .iter()
            .find(|name| !name.is_empty() && !seen.insert(*name))
        {
            return Err((header.line, TableError::DuplicateColumn(name.to_string())));
        }
        let mut table = Self {
            path: path.into(),
            separator,
            header_line: header.line,
            columns: header.cells[..width]
                .iter()
                .map(|name| name.to_string())
                .collect(),
            lines: Vec::new(),
            cells: String::new(),
            offsets: vec![0],
        };
        // An extra empty cell in one row may come from an unquoted separator that shifted the
        // others. It is harmless only when the header or most rows have it too.
        let usual = most_common(
            records
                .clone()
                .take(50)
                .flatten()
                .map(|row| row.cells.len()),
        );
        let counts = [width, header.cells.len(), usual.max(width)];
        for record in records {
            let record = record?;
            if record.span() > width || !counts.contains(&record.cells.len()) {
                return Err((record.line, table.ragged(&record)));
            }
            table.lines.push(record.line);
            for cell in &record.cells[..width] {
                table.cells.push_str(cell);
                table.offsets.push(table.cells.len());
            }
        }
        Ok(table)
    }

    fn ragged(&self, record: &Record) -> TableError {
        TableError::Ragged {
            found: record.cells.len(),
            expected: self.columns.len(),
            header_line: self.header_line,
            separator: self.separator,
        }
    }

    /// The column names as written. An unnamed column has an empty one.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The file and line of the header. Nothing above it was read.
    pub fn header_location(&self) -> Location {
        self.location(self.header_line)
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
        for name in names {
            if let Some(exact) = self.columns.iter().position(|column| column == name) {
                return Ok(Some(exact));
            }
            let folded = fold_name(name);
            let mut alike =
                (0..self.columns.len()).filter(|&index| fold_name(&self.columns[index]) == folded);
            match (alike.next(), alike.next()) {
                (Some(column), None) => return Ok(Some(column)),
                (Some(_), Some(_)) => {
                    let cause = TableError::DuplicateColumn(name.to_string());
                    return Err(self.error(self.header_line, cause));
                }
                (None, _) => {}
            }
        }
        Ok(None)
    }

    /// As [`find_column`](Self::find_column), with an error that lists the columns found.
    pub fn column(&self, names: &[&str]) -> Result<usize, Error> {
        self.find_column(names)?.ok_or_else(|| {
            let wanted = names.iter().map(|name| name.to_string()).collect();
            let found = self.columns.clone();
            self.error(
                self.header_line,
                TableError::MissingColumn { wanted, found },
            )
        })
    }

    fn location(&self, line: usize) -> Location {
        Location {
            path: self.path.clone(),
            line,
        }
    }

    fn error(&self, line: usize, cause: TableError) -> Error {
        Error::Table {
            location: self.location(line),
            cause,
        }
    }
}

impl<'a> Row<'a> {
    /// The text in `column`. Panics unless the table has a column with that index.
    pub fn cell(&self, column: usize) -> &'a str {
        let width = self.table.columns.len();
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

fn fold_name(name: &str) -> String {
    name.trim().to_lowercase().replace(
        |character: char| character.is_whitespace() || character == '-',
        "_",
    )
}

/// The most frequent value, the largest in a tie, or 0 if there are none.
fn most_common(values: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0usize) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|&(_, count)| count)
        .map_or(0, |(value, _)| value)
}
