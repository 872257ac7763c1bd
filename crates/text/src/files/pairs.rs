//! Streaming the pairs of a file.

use std::fmt;
use std::path::Path;

use refrain_data::{Readable, TextFile, is_missing};

use super::error::excerpt;
use super::json_lines::locate;
use super::rows::Rows;
use super::{Columns, Error, columns, label};

/// Two questions, as one row of a file has them, without white space at their ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pair {
    /// The cell of the file's id column or, if it has none, the row's number from 0.
    pub id: String,
    /// The first question, which may be empty.
    pub left: String,
    /// The second question, which may be empty.
    pub right: String,
    /// Whether they are duplicates. `None` if the label is missing, or labels are not read.
    pub label: Option<bool>,
    /// A graded score or the name of a class, where the label is [anything](PairReader::open_any).
    pub grade: Option<String>,
    /// The line on which the row starts, counted from 1.
    pub line: usize,
}

/// The pairs of a CSV, TSV or JSON Lines file, in memory that does not grow with the file.
///
/// An error is the last item.
pub struct PairReader {
    rows: Rows,
    texts: [usize; 2],
    id: Option<usize>,
    label: Option<usize>,
    count: usize,
    failed: bool,
    takes_any: bool,
    /// Where labels are taken to be lacking: each other column that has held only noes and yeses, and whether it has held each.
    suspects: Vec<(usize, [bool; 2])>,
    /// Whether `None` is a class, and not a missing label.
    #[doc(hidden)]
    pub keeps_none: bool,
}

impl PairReader {
    /// Opens a file or a pipe, and finds its columns.
    ///
    /// With `labelled`, the file must have a label column. Without it, labels are not read.
    pub fn open(path: &Path, columns: Columns, labelled: bool) -> Result<Self, Error> {
        Self::read(path, columns, labelled)
    }

    /// The same for a file or a table in memory.
    pub fn read(
        data: &(impl Readable + ?Sized),
        columns: Columns,
        labelled: bool,
    ) -> Result<Self, Error> {
        if let Some(table) = data.table() {
            return Self::of(Rows::in_memory(table), columns, labelled);
        }
        let file = TextFile::open(data.path())?;
        let rows = match Rows::headless(&file) {
            Some(rows) => rows,
            None => Rows::new(&file, &columns.expected())?,
        };
        Self::of(rows, columns, labelled)
    }

    /// The same for labels of any kind, which are in each pair's `grade` too.
    ///
    /// If it `may_lack` labels, a file that has only texts and ids is read without them, as is one of
    /// which two columns are given. It then ends in an error if another column reads as labels.
    pub fn open_any(
        data: &(impl Readable + ?Sized),
        columns: Columns,
        may_lack: bool,
    ) -> Result<Self, Error> {
        let plain = Self::read(data, columns, false)?;
        let header = plain.rows.header();
        let is_bare =
            matches!(columns, Columns::Given([_, _])) || columns::has_only(header, plain.texts)?;
        let label = columns.label(header, plain.texts);
        let lacks = may_lack && is_bare && matches!(label, Err(Error::NoLabelColumn { .. }));
        let mut reader = Self::of(plain.rows, columns, !lacks)?;
        reader.takes_any = true;
        let others = 0..reader.rows.header().columns().len();
        let is_free = |own: &usize| lacks && !reader.texts.contains(own) && reader.id != Some(*own);
        reader.suspects = others
            .filter(is_free)
            .map(|own| (own, [false; 2]))
            .collect();
        Ok(reader)
    }

    /// The name of the column of labels, if they are read.
    pub fn label_column(&self) -> Option<&str> {
        Some(&self.rows.header().columns()[self.label?])
    }

    /// The error for a pair of this file whose `grade` says neither yes nor no.
    pub fn refusal(&self, pair: &Pair) -> Error {
        Error::Label {
            location: locate(&self.rows.header().location().path, pair.line),
            column: self.label_column().unwrap_or_default().into(),
            value: excerpt(pair.grade.as_deref().unwrap_or_default()),
        }
    }

    fn of(rows: Rows, columns: Columns, labelled: bool) -> Result<Self, Error> {
        let header = rows.header();
        let texts = columns.texts(header)?;
        let label = labelled.then(|| columns.label(header, texts)).transpose()?;
        let taken: Vec<usize> = texts.into_iter().chain(label).collect();
        let id = columns::id(header, columns::PAIR_ID, &taken)?;
        Ok(Self {
            rows,
            texts,
            id,
            label,
            count: 0,
            failed: false,
            takes_any: false,
            suspects: Vec::new(),
            keeps_none: false,
        })
    }

    fn next_pair(&mut self) -> Result<Option<Pair>, Error> {
        let Some(mut row) = self.rows.next_row()? else {
            let header = self.rows.header();
            let suspect = self.suspects.iter().find(|(_, seen)| *seen == [true; 2]);
            return suspect.map_or(Ok(None), |&(column, _)| {
                Err(Error::UnnamedLabel {
                    location: header.location().clone(),
                    column: header.columns()[column].clone(),
                })
            });
        };
        self.suspects
            .retain_mut(|(column, seen)| match row.take_value(*column) {
                Ok(cell) if is_missing(&cell) => true,
                Ok(cell) => label::parse(&cell)
                    .map(|own| seen[usize::from(own)] = true)
                    .is_some(),
                Err(_) => false,
            });
        let mut pair = Pair {
            id: match self.id {
                Some(column) => row.take_value(column)?,
                None => self.count.to_string(),
            },
            left: row.take_text(self.texts[0])?,
            right: row.take_text(self.texts[1])?,
            label: None,
            grade: None,
            line: row.line(),
        };
        self.count += 1;
        if let Some(column) = self.label {
            let cell = row.take_value(column)?;
            pair.label = label::parse(&cell);
            pair.grade = Some(cell).filter(|cell| {
                !is_missing(cell) || self.keeps_none && cell.eq_ignore_ascii_case("none")
            });
            if !self.takes_any && pair.grade.is_some() {
                pair.label.ok_or_else(|| self.refusal(&pair))?;
                pair.grade = None;
            }
        }
        Ok(Some(pair))
    }
}

impl Iterator for PairReader {
    type Item = Result<Pair, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let pair = self.next_pair();
        self.failed = pair.is_err();
        pair.transpose()
    }
}

impl fmt::Debug for PairReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PairReader")
            .field("header", self.rows.header())
            .field("count", &self.count)
            .finish_non_exhaustive()
    }
}

impl Pair {
    /// A pair that comes from no file.
    pub fn new(id: &str, [left, right]: [&str; 2], label: Option<bool>) -> Self {
        Self {
            id: id.into(),
            left: left.into(),
            right: right.into(),
            label,
            grade: None,
            line: 0,
        }
    }
}
