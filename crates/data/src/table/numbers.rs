//! Numeric columns, whichever decimal mark they use.

use super::{DecimalMark, Row, Table};
use crate::{Error, TableError};

/// How R, pandas, SAS, databases, spreadsheets and people write "no value". Case is ignored.
const MISSING: [&str; 22] = [
    "", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "\\n", "none", "missing", "-", "--",
    "\u{2013}", "\u{2014}", "?", ".", "#n/a", "#div/0!", "#value!", "#num!", "#null!",
];
const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "summe"];

/// Whether a cell is empty, or says `NA`, `NaN`, `null` or such in any case.
pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

impl Table {
    /// One value a row, with `None` where the cell is empty or says `NA`, `NaN`, `null` or such.
    ///
    /// The column's own cells settle its decimal mark. If they are all like `1,234`, which reads
    /// both ways, the rest of the table settles it, and failing that it is an error. In a
    /// comma-separated file, `1.234` has a decimal point unless the table shows otherwise.
    pub fn numbers(&self, column: usize) -> Result<Vec<Option<f64>>, Error> {
        self.numbers_with(column, self.decimal_mark(column)?)
    }

    /// As [`numbers`](Self::numbers), for a decimal mark that the user has named.
    pub fn numbers_with(
        &self,
        column: usize,
        mark: DecimalMark,
    ) -> Result<Vec<Option<f64>>, Error> {
        let values = self.read_values(column, mark, |_| false)?;
        let known = |value: f64| (!value.is_nan()).then_some(value);
        Ok(values.into_iter().map(known).collect())
    }

    /// As [`numbers`](Self::numbers), with NaN where one is missing, or is text that `is_code`.
    pub fn values(&self, column: usize, is_code: impl Fn(&str) -> bool) -> Result<Vec<f64>, Error> {
        self.read_values(column, self.decimal_mark(column)?, is_code)
    }

    fn read_values(
        &self,
        column: usize,
        mark: DecimalMark,
        is_code: impl Fn(&str) -> bool,
    ) -> Result<Vec<f64>, Error> {
        let mut numbers = Vec::with_capacity(self.len());
        for row in self.rows() {
            let cell = row.cell(column);
            let says = |word: &&str| cell.eq_ignore_ascii_case(word);
            let truth = || Some(["false", "true"].iter().position(says)? as f64);
            numbers.push(match mark.parse(cell).or_else(truth) {
                Some(number) => number,
                None if is_missing(cell) || is_code(cell) => f64::NAN,
                None if DecimalMark::reads(cell) => {
                    let mixed = |cell| TableError::MixedDecimalMarks(cell, mark.characters().0);
                    return Err(row.fault(&[column], mixed));
                }
                None => return Err(row.fault(&[column], TableError::NotANumber)),
            });
        }
        self.refuse_totals(&numbers)?;
        Ok(numbers)
    }

    /// A spreadsheet's row of totals would pass for data, and be its greatest outlier.
    fn refuse_totals(&self, numbers: &[f64]) -> Result<(), Error> {
        let (Some(row), [above @ .., last]) = (self.rows().next_back(), numbers) else {
            return Ok(());
        };
        // The cells may have been rounded for display, and their total not.
        let sum: f64 = above.iter().filter(|number| !number.is_nan()).sum();
        if above.len() > 1 && (sum - last).abs() < 0.01 * last.abs() && self.says_total(row) {
            return Err(row.error(TableError::Totals));
        }
        Ok(())
    }

    pub(crate) fn says_total(&self, row: Row) -> bool {
        (0..self.columns().len()).any(|column| {
            let cell = row.cell(column).trim_end_matches(':');
            TOTALS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        })
    }

    fn decimal_mark(&self, column: usize) -> Result<DecimalMark, Error> {
        let cells = |column| self.rows().map(move |row| row.cell(column));
        let shown_in = |column| cells(column).find_map(DecimalMark::shown_by);
        if let Some(mark) = shown_in(column) {
            return Ok(mark);
        }
        let ambiguous = self.rows().filter(|row| {
            let cell = row.cell(column);
            cell.contains(['.', ','])
                && DecimalMark::Point.parse(cell) != DecimalMark::Comma.parse(cell)
        });
        let Some(first) = ambiguous.clone().next() else {
            return Ok(DecimalMark::Point);
        };
        let shown = || (0..self.columns().len()).filter_map(shown_in).collect();
        let elsewhere = self.marks.get_or_init(shown);
        let commas = ambiguous.clone().any(|row| row.cell(column).contains(','));
        match elsewhere[..] {
            [mark, ..] if elsewhere.iter().all(|&other| other == mark) => Ok(mark),
            [] if matches!(self.separator, ',' | ' ') && !commas => Ok(DecimalMark::Point),
            _ => Err(first.fault(&[column], TableError::AmbiguousNumber)),
        }
    }
}
