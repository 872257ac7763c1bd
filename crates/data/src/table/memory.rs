//! Tables that a program has made.

use super::{Header, Table};
use crate::{Error, Location, TableError};

/// The values of one column, for [`Table::from_columns`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    /// Measurements, with NaN where one is missing.
    Numbers(Vec<f64>),
    /// Counts, codes or ids.
    Integers(Vec<i64>),
    /// Names, labels, or dates such as `2021-06-30 15:00`. An empty one is missing.
    Texts(Vec<String>),
}

impl Column {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Integers(values) => values.len(),
            Self::Texts(values) => values.len(),
        }
    }
}

impl Table {
    /// Its file, or the name that it was given in memory.
    pub fn name(&self) -> String {
        self.header_location().path.display().to_string()
    }

    /// A table of columns in memory, which reads as a file of the same values would. In messages,
    /// `name` stands for the file, and the first row is line 1.
    pub fn from_columns(
        name: &str,
        columns: impl IntoIterator<Item = (impl Into<String>, Column)>,
    ) -> Result<Self, Error> {
        let (names, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let names = Vec::from_iter(names.into_iter().map(|own| own.into().trim().to_owned()));
        let fault = Error::table(name.as_ref());
        let header = Header::checked(Location::new(name, 0), names);
        let mut table = Self::new(header.map_err(|cause| fault((0, cause)))?, ',', true);
        let rows = columns.first().map_or(0, Column::len);
        if let Some(odd) = columns.iter().position(|own| own.len() != rows) {
            let cause = TableError::Uneven {
                column: table.columns()[odd].clone(),
                found: columns[odd].len(),
                expected: rows,
            };
            return Err(fault((0, cause)));
        }
        for row in 0..rows {
            // A number is written with all the digits that it takes to read it back.
            let cells = Vec::from_iter(columns.iter().map(|column| match column {
                Column::Numbers(values) if values[row].is_nan() => String::new(),
                Column::Numbers(values) => values[row].to_string(),
                Column::Integers(values) => values[row].to_string(),
                Column::Texts(values) => values[row].trim().to_owned(),
            }));
            if let Some(odd) = cells.iter().position(|cell| cell.contains('\0')) {
                let cause = TableError::ZeroByte(table.columns()[odd].clone());
                return Err(fault((row + 1, cause)));
            }
            table.push(row + 1, cells.iter());
        }
        Ok(table)
    }
}
