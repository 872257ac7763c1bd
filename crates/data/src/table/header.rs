//! The names of a table's columns.

use std::collections::HashSet;
use std::path::Path;

use super::records::{Fault, Record};
use crate::{Error, Location, TableError};

/// Column names, and where they were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    location: Location,
    columns: Vec<String>,
}

impl Header {
    /// A header for names from another format, such as the keys of a JSON object.
    pub fn new(location: Location, columns: Vec<String>) -> Self {
        Self { location, columns }
    }

    pub(super) fn from_record(path: &Path, record: &Record) -> Result<Self, Fault> {
        let names = record.cells[..record.span()]
            .iter()
            .map(ToString::to_string);
        let location = Location {
            path: path.into(),
            line: record.line,
        };
        Self::checked(location, names.collect())
    }

    pub(super) fn checked(location: Location, names: Vec<String>) -> Result<Self, Fault> {
        if names.len() > crate::limits::MOST_COLUMNS {
            return Err((location.line, TableError::TooManyColumns));
        }
        let mut seen = HashSet::new();
        if let Some(name) = names
            .iter()
            .find(|name| !name.is_empty() && !seen.insert(*name))
        {
            return Err((location.line, TableError::DuplicateColumn(name.clone())));
        }
        Ok(Self::new(location, names))
    }

    /// The column names as written. An unnamed column has an empty one.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The file and line of the names.
    pub fn location(&self) -> &Location {
        &self.location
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
                    return Err(self.error(cause));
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
            self.error(TableError::MissingColumn { wanted, found })
        })
    }

    fn error(&self, cause: TableError) -> Error {
        Error::Table {
            location: self.location.clone(),
            cause,
        }
    }
}

pub(super) fn fold_name(name: &str) -> String {
    name.trim().to_lowercase().replace(
        |character: char| character.is_whitespace() || character == '-',
        "_",
    )
}
