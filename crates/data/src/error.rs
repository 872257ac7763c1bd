//! What can go wrong in reading and batching. Each message includes its cause.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file, as the user named it.
    pub path: PathBuf,
    /// The line as an editor counts it, from 1.
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, line {}", self.path.display(), self.line)
    }
}

/// Any failure of this crate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A file is not text.
    #[error("{}: {cause}", path.display())]
    Text {
        /// The file.
        path: PathBuf,
        /// What it holds instead.
        cause: TextError,
    },
    /// A table has not even a header.
    #[error("{}: the file is empty; expected a header and rows", path.display())]
    Empty {
        /// The file.
        path: PathBuf,
    },
    /// A line of a table is at fault.
    #[error("{location}: {cause}")]
    Table {
        /// The line.
        location: Location,
        /// The fault.
        cause: TableError,
    },
    /// A sequence is not a whole number of steps.
    #[error("sequence {sequence} has {values} values, which do not divide into steps of {width}")]
    Shape {
        /// Its index in the batch.
        sequence: usize,
        /// How many values it has.
        values: usize,
        /// The number of values in a step.
        width: usize,
    },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io {
            path: path.into(),
            cause,
        }
    }

    pub(crate) fn text(path: &Path) -> impl Fn(TextError) -> Self {
        |cause| Self::Text {
            path: path.into(),
            cause,
        }
    }

    pub(crate) fn table(path: &Path) -> impl Fn((usize, TableError)) -> Self {
        |(line, cause)| Self::Table {
            location: Location {
                path: path.into(),
                line,
            },
            cause,
        }
    }
}

/// Why bytes are not text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// The bytes begin as a known binary format does.
    #[error("expected text, but this is {0}")]
    Binary(&'static str),
    /// There is a zero byte on this line.
    #[error("line {0} holds a zero byte, so the file is damaged or is not text")]
    ZeroByte(usize),
    /// This line fits none of the encodings that are recognised.
    #[error("line {0} is damaged or in an unknown encoding; save the file as UTF-8")]
    Encoding(usize),
}

/// What is wrong with a line of a table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    /// A quoted cell runs to the end of the file.
    #[error("a quote opens here and never closes; close it, or remove it")]
    UnclosedQuote,
    /// A quoted cell goes on after its closing quote, which is on the line given.
    #[error(
        "a quote opens here, and text follows where it closes on line {0}; \
         quote the whole cell, and double each quote inside it"
    )]
    TextAfterQuote(usize),
    /// A row is longer or shorter than the header.
    #[error(
        "the header on line {header_line} has {expected} column(s), but this row has {found}; \
         give every row all its cells, and quote any cell that holds {separator:?}"
    )]
    Ragged {
        /// The number of cells in the row.
        found: usize,
        /// The number of columns.
        expected: usize,
        /// Where the header is.
        header_line: usize,
        /// The separator in use.
        separator: char,
    },
    /// Two columns have this name.
    #[error("two columns are named {0:?}; rename or remove one")]
    DuplicateColumn(String),
    /// No column has any of the names asked for.
    #[error(
        "no column is named {}; the header has {}",
        list(wanted, " or "),
        list(found, ", ")
    )]
    MissingColumn {
        /// The names that would serve.
        wanted: Vec<String>,
        /// The names in the header.
        found: Vec<String>,
    },
    /// A cell of a numeric column is neither a finite number nor a missing value.
    #[error("{value:?} in column {column:?} is not a finite number; correct it, or leave it empty")]
    NotANumber {
        /// The column's name.
        column: String,
        /// The cell.
        value: String,
    },
    /// A number does not use the decimal mark of its column.
    #[error("{value:?} in column {column:?} does not fit the column's decimal mark, {mark:?}")]
    MixedDecimalMarks {
        /// The column's name.
        column: String,
        /// The cell.
        value: String,
        /// The mark that was asked for, or that an earlier cell uses.
        mark: char,
    },
    /// The last row is labelled as a total, and is the sum of the others.
    #[error("this row is the total of those above it; remove it")]
    Totals,
    /// Nothing in the table says whether a mark is for decimals or for thousands.
    #[error(
        "the mark in {value:?} in column {column:?} could set off decimals or thousands; \
         remove thousands marks, or add a zero after the decimals"
    )]
    AmbiguousNumber {
        /// The column's name.
        column: String,
        /// The cell.
        value: String,
    },
}

fn list(names: &[String], separator: &str) -> String {
    const MOST: usize = 40;
    let mut shown: Vec<_> = names
        .iter()
        .take(MOST)
        .map(|name| format!("{name:?}"))
        .collect();
    if names.len() > MOST {
        shown.push(format!("and {} more", names.len() - MOST));
    }
    shown.join(separator)
}
