//! Rows of named cells, from a table or from JSON Lines.

use refrain_data::{Header, Table, TableError, TableReader, TextFile};

use super::Error;
use super::json_lines::{JsonLines, Object, is_json};
use super::lines::filled_lines;

pub(super) fn holds_json(file: &TextFile) -> Result<bool, Error> {
    // JSON below a comment or a code fence is refused as JSON, not as a table.
    let is_note = |text: &str| ["//", "#", "```"].iter().any(|mark| text.starts_with(mark));
    let first = filled_lines(file).find(|line| !matches!(line, Ok((_, text)) if is_note(text)));
    Ok(first.transpose()?.is_some_and(|(_, text)| is_json(&text)))
}

pub(super) enum Rows {
    Table(Box<TableReader>),
    Json(JsonLines),
    /// With the number of rows that have been read.
    Memory(Box<Table>, usize),
}

pub(super) enum Row<'a> {
    Table(refrain_data::Row<'a>),
    Json(Object<'a>),
}

impl Rows {
    /// `expected` holds the names that tell a table's header from notes above it.
    pub fn new(file: &TextFile, expected: &[String]) -> Result<Self, Error> {
        if holds_json(file)? {
            return Ok(Self::Json(JsonLines::new(file)?));
        }
        let expected: Vec<&str> = expected.iter().map(String::as_str).collect();
        match TableReader::new(file, &expected) {
            Err(refrain_data::Error::Table {
                location,
                cause: TableError::DuplicateColumn(name),
            }) if name.parse::<f64>().is_ok() => Err(Error::NoHeader { location }),
            table => Ok(Self::Table(Box::new(table?))),
        }
    }

    /// The rows of a table that begins with two sentences and a number, as STS-B's does.
    pub fn headless(file: &TextFile) -> Option<Self> {
        let open = || TableReader::headless(file, &["sentence1", "sentence2", "label"]).ok();
        let mut trial = open().filter(|_| holds_json(file).is_ok_and(|is_json| !is_json))?;
        let first = trial.next_row().ok()??;
        let is_sentence = |cell: &str| cell.contains(' ') || !cell.is_ascii();
        let fits = (0..2).any(|at| is_sentence(first.cell(at)))
            && first.cell(2).replace(',', ".").parse::<f64>().is_ok();
        Some(Self::Table(Box::new(open().filter(|_| fits)?)))
    }

    pub fn in_memory(table: &Table) -> Self {
        Self::Memory(Box::new(table.clone()), 0)
    }

    pub fn header(&self) -> &Header {
        match self {
            Self::Table(table) => table.header(),
            Self::Json(json) => &json.header,
            Self::Memory(table, _) => table.header(),
        }
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        Ok(match self {
            Self::Table(table) => table.next_row()?.map(Row::Table),
            Self::Json(json) => json.next_object()?.map(Row::Json),
            Self::Memory(table, read) => {
                *read += 1;
                (*read <= table.len()).then(|| Row::Table(table.row(*read - 1)))
            }
        })
    }
}

impl Row<'_> {
    pub fn line(&self) -> usize {
        match self {
            Self::Table(row) => row.line(),
            Self::Json(object) => object.line,
        }
    }

    /// A question. A JSON object without the key is an error, since it may be of another kind.
    pub fn take_text(&mut self, column: usize) -> Result<String, Error> {
        self.take(column, true)
    }

    /// An id or a label, which is empty if a JSON object lacks the key.
    pub fn take_value(&mut self, column: usize) -> Result<String, Error> {
        self.take(column, false)
    }

    fn take(&mut self, column: usize, required: bool) -> Result<String, Error> {
        match self {
            Self::Table(row) => Ok(row.cell(column).to_owned()),
            Self::Json(object) => object.take(column, required),
        }
    }
}
