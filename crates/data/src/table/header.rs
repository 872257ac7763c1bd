//! The names of a table's columns.

use std::collections::{HashMap, HashSet};

use crate::{Error, Location, TableError};

/// Column names, and where they were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    location: Location,
    columns: Vec<String>,
    /// The columns of each folded name.
    alike: HashMap<String, Vec<usize>>,
}

impl Header {
    /// A header for names from another format, such as the keys of a JSON object.
    pub fn new(location: Location, columns: Vec<String>) -> Self {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for (column, name) in columns.iter().enumerate() {
            alike.entry(fold_name(name)).or_default().push(column);
        }
        Self {
            location,
            columns,
            alike,
        }
    }

    pub(super) fn checked(location: Location, names: Vec<String>) -> Result<Self, TableError> {
        if names.len() > crate::limits::MOST_COLUMNS {
            return Err(TableError::TooManyColumns);
        }
        let mut seen = HashSet::new();
        let mut named = names.iter().filter(|name| !name.is_empty());
        if let Some(name) = named.find(|name| !seen.insert(*name)) {
            return Err(TableError::DuplicateColumn(name.clone()));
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
            let Some(alike) = self.alike.get(&fold_name(name)) else {
                continue;
            };
            let exact = alike.iter().find(|&&column| self.columns[column] == *name);
            return match (exact, &alike[..]) {
                (Some(&column), _) | (_, &[column]) => Ok(Some(column)),
                _ => Err(self.error(TableError::DuplicateColumn(name.to_string()))),
            };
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
        let location = self.location.clone();
        Error::Table { location, cause }
    }
}

pub(super) fn fold_name(name: &str) -> String {
    let is_gap = |character: char| character.is_whitespace() || character == '-';
    // NumPy's `savetxt` writes its header as a comment.
    let name = name.trim().trim_start_matches("# ");
    name.to_lowercase().replace(is_gap, "_")
}
