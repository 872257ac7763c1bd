//! Tables that are ready to be read as sites: with rows, and without their rows of units.

use std::collections::HashSet;
use std::path::Path;

use refrain_data::{DecimalMark, Table};

use crate::cells::{category, is_date, mostly};
use crate::error::{Result, ensure};

/// Campbell's loggers write two rows below the header, and others a description too.
const MOST_ROWS: usize = 3;
/// The rows after those that show what a column holds.
const SAMPLE: usize = 50;

/// A table with at least one row. `expected` are columns that tell its header from notes above it.
pub fn read_table(path: &Path, expected: &[&str]) -> Result<Table> {
    let mut table = Table::read(path, expected)?;
    for _ in 0..MOST_ROWS {
        if starts_with_units(&table) {
            table.skip_row();
        }
    }
    check_tables(std::slice::from_ref(&table))?;
    Ok(table)
}

/// Fails unless there are tables, and each has rows and a name of its own.
pub fn check_tables(tables: &[Table]) -> Result<()> {
    ensure!(!tables.is_empty(), "no data was given");
    let mut names = HashSet::new();
    for table in tables {
        let place = table.header_location();
        let (has_rows, is_new) = (!table.is_empty(), names.insert(table.name()));
        ensure!(has_rows, "{place}: there are no rows below this header");
        ensure!(is_new, "{place}: two tables have this name");
    }
    Ok(())
}

/// Such a row has no date above dates, or at least twice has a word above numbers. Its only number is
/// the unit `1`, and that is the rarer sign.
fn starts_with_units(table: &Table) -> bool {
    let Some(first) = table.rows().next() else {
        return false;
    };
    let (mut signs, mut numbers) = (0, 0);
    for column in 0..table.columns().len() {
        let cell = first.cell(column);
        let below = table.rows().skip(1).take(SAMPLE);
        let below = below.filter_map(|row| category(row.cell(column)));
        if is_date(cell) || DecimalMark::reads(cell) && cell != "1" {
            return false;
        } else if cell == "1" {
            numbers += 1;
        } else if mostly(below.clone(), is_date) {
            signs += 2;
        } else if category(cell).is_some() && mostly(below, DecimalMark::reads) {
            signs += 1;
        }
    }
    signs >= 2 && signs > 2 * numbers
}
