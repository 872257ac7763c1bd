//! What can go wrong in reading and batching. Each message includes its cause.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::limits::{LARGEST_HELD, LONGEST_CELL, LONGEST_LINE, MOST_COLUMNS};

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file, as the user named it.
    pub path: PathBuf,
    /// The line as an editor counts it, from 1. The header of a table in memory has 0.
    pub line: usize,
}

impl Location {
    pub(crate) fn new(path: impl Into<PathBuf>, line: usize) -> Self {
        let path = path.into();
        Self { path, line }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(formatter, "{}", self.path.display()),
            line => write!(formatter, "{}, line {line}", self.path.display()),
        }
    }
}

/// A cell that is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultyCell {
    /// The column's name.
    pub column: String,
    /// The cell.
    pub value: String,
}

impl fmt::Display for FaultyCell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} in column {:?}", self.value, self.column)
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
    /// A file is not an array of numbers.
    #[error("{}: {cause}", path.display())]
    Array {
        /// The file.
        path: PathBuf,
        /// The fault.
        cause: ArrayError,
    },
    /// Values were read, but do not suit their use. The text names the file, the place and the cause.
    #[error("{0}")]
    Unfit(String),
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
        move |(line, cause)| {
            let location = Location::new(path, line);
            Self::Table { location, cause }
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
    #[error(
        "line {0} holds a zero byte, so the file is damaged, is not text, or is UTF-16 without a byte-order mark; save it as UTF-8"
    )]
    ZeroByte(usize),
    /// This line does not fit the encoding of the text.
    #[error(
        "line {0} is damaged, or in another encoding than the lines above it; save the file as UTF-8"
    )]
    Encoding(usize),
    /// This line is longer than any that is read.
    #[error("line {0} is longer than {most} MiB, the most that is read; check the file's line ends", most = LONGEST_LINE >> 20)]
    LongLine(usize),
    /// The file is to be held in memory, and is too large for that.
    #[error("it is over {} GiB, the most that is held in memory; split it into several files", LARGEST_HELD >> 30)]
    TooLarge,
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
    /// A column in memory is longer or shorter than the first.
    #[error("column {column:?} has {found} value(s), but the first column has {expected}")]
    Uneven {
        /// The column's name.
        column: String,
        /// The number of its values.
        found: usize,
        /// That of the first column's.
        expected: usize,
    },
    /// A cell is longer than any that is read.
    #[error("a cell is longer than {} MiB, the most that is read; look for a stray quote", LONGEST_CELL >> 20)]
    LongCell,
    /// The header has more columns than any that is read.
    #[error(
        "there are over {MOST_COLUMNS} columns, the most that are read; give each step or item a row of its own"
    )]
    TooManyColumns,
    /// A text in memory has a zero byte.
    #[error("column {0:?} holds a zero byte; remove it")]
    ZeroByte(String),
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
    #[error("{0} is not a finite number; correct it, or leave it empty")]
    NotANumber(FaultyCell),
    /// A number does not use this decimal mark, which was asked for, or which an earlier cell uses.
    #[error("{0} does not fit the column's decimal mark, {1:?}")]
    MixedDecimalMarks(FaultyCell, char),
    /// A cell of a column of times is not one.
    #[error(
        "{0} is not a time like the others; write dates as 2021-06-30 or 2021-06-30 15:00, or count steps in numbers"
    )]
    NotATime(FaultyCell),
    /// Nothing in a column says whether the day or the month comes first.
    #[error(
        "{0} could have its day or its month first, and no other date settles it; give `columns.dates = dmy` or `columns.dates = mdy`"
    )]
    AmbiguousDate(FaultyCell),
    /// The dates of a column may begin with a year of two digits.
    #[error(
        "{0} seems to begin with its year; write years with four digits, or give `columns.dates` if it does not"
    )]
    ShortYear(FaultyCell),
    /// A date only reads in the other order.
    #[error("{0} has its day and month in another order than the other dates or `columns.dates`")]
    DateOrder(FaultyCell),
    /// The last row is labelled as a total, and is the sum of the others.
    #[error("this row is the total of those above it; remove it")]
    Totals,
    /// Nothing in the table says whether a mark is for decimals or for thousands.
    #[error(
        "the mark in {0} could set off decimals or thousands; \
         remove thousands marks, or add a zero after the decimals"
    )]
    AmbiguousNumber(FaultyCell),
}

/// What is wrong with a `.npy` or `.npz` file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArrayError {
    /// An array of this shape is to be held in memory, and is too large for that.
    #[error("an array of shape {0:?} is over {most} GiB, the most that is held in memory; save it as a .npy in C order", most = LARGEST_HELD >> 30)]
    TooLarge(Vec<usize>),
    /// It does not begin as one.
    #[error("this is not a NumPy array; save one with numpy.save or numpy.savez")]
    NotAnArray,
    /// Its header cannot be read.
    #[error("the array's header is damaged or cut off")]
    Header,
    /// Its values, of this type, are not plain numbers.
    #[error("the array holds {0:?}, not plain numbers; convert it with astype('float32')")]
    NotNumbers(String),
    /// An axis of this shape has no length.
    #[error("the array has shape {0:?}, and so no values")]
    Empty(Vec<usize>),
    /// It is shorter or longer than its shape.
    #[error(
        "an array of shape {shape:?} takes {expected} bytes, but there are {found}; the file is cut off, damaged or holds several"
    )]
    Length {
        /// The shape in the header.
        shape: Vec<usize>,
        /// The bytes of such an array.
        expected: u64,
        /// Those after the header.
        found: u64,
    },
    /// So many values in memory do not fill this shape.
    #[error("{0} values do not make an array of shape {1:?}")]
    Shape(usize, Vec<usize>),
    /// The archive cannot be read, for this reason.
    #[error("the file is damaged or cut off: {0}")]
    Damaged(String),
    /// The archive has none of the arrays asked for.
    #[error(
        "no array is named {}; it has {}",
        list(wanted, " or "),
        list(found, ", ")
    )]
    Missing {
        /// The names that would serve.
        wanted: Vec<String>,
        /// Those in the archive.
        found: Vec<String>,
    },
}

fn list(names: &[String], separator: &str) -> String {
    const MOST: usize = 40;
    let mut shown = Vec::from_iter(names.iter().take(MOST).map(|name| format!("{name:?}")));
    if names.len() > MOST {
        shown.push(format!("and {} more", names.len() - MOST));
    }
    shown.join(separator)
}
