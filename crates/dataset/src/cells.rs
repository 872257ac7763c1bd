//! A table's columns as numbers or categories.

use std::collections::HashMap;

use refrain_data::{DateOrder, DecimalMark, Table, is_missing, parse_date};

use crate::Code;
use crate::codes::is_word_of;

/// The names of the categories of all columns, in the order in which they were met.
#[derive(Default)]
pub(crate) struct Categories {
    names: Vec<String>,
    codes: HashMap<String, usize>,
}

impl Categories {
    pub fn code(&mut self, name: Option<&str>) -> f64 {
        let Some(name) = name else { return f64::NAN };
        if !self.codes.contains_key(name) {
            self.codes.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
        }
        self.codes[name] as f64
    }

    pub fn name(&self, code: f64) -> Option<&str> {
        (!code.is_nan()).then(|| self.names[code as usize].as_str())
    }
}

/// A cell as a category, unless it is missing. Among fertilisers or crops, "none" is one. A code
/// is the same with or without the `.0` that it gains once its column has a gap.
pub fn category(cell: &str) -> Option<&str> {
    let code = cell.strip_suffix(".0").or_else(|| cell.strip_suffix(",0"));
    let code = code.filter(|code| code.parse::<i64>().is_ok());
    (!is_missing(cell) || cell.eq_ignore_ascii_case("none")).then_some(code.unwrap_or(cell))
}

/// Whether a cell is a date, with either its day or its month first.
pub(crate) fn is_date(cell: &str) -> bool {
    parse_date(cell, DateOrder::Dmy).is_some() || parse_date(cell, DateOrder::Mdy).is_some()
}

/// The cells of a column that are not missing.
pub(crate) fn filled(table: &Table, column: usize) -> impl Iterator<Item = &str> {
    let cells = table.rows().map(move |row| row.cell(column));
    cells.filter(|cell| !is_missing(cell))
}

/// Whether more than half of some `cells` fit.
pub(crate) fn mostly<'a>(cells: impl Iterator<Item = &'a str>, fits: fn(&str) -> bool) -> bool {
    let votes = cells.map(|cell| if fits(cell) { 1 } else { -1 });
    votes.sum::<i64>() > 0
}

/// Whether most of a column's cells are text. In any other, text is a fault.
pub(crate) fn is_text(table: &Table, column: usize, missing: &[Code]) -> bool {
    let cells = filled(table, column).filter(|cell| !is_word_of(missing, cell));
    mostly(cells, |cell| !DecimalMark::reads(cell))
}

/// Whether a column has dates and nothing else.
pub(crate) fn holds_dates(table: &Table, column: usize) -> bool {
    let mut cells = filled(table, column).peekable();
    let is_plain = |cell: &str| cell.len() <= "202106".len() && DecimalMark::reads(cell);
    cells.peek().is_some()
        && cells.all(|cell| !is_plain(cell) && cell.len() > "Jun 1".len() && is_date(cell))
}
