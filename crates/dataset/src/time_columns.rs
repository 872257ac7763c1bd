//! The columns that give a table's times.

use std::collections::HashSet;

use refrain_data::{DateOrder, Table, parse_date};

use crate::error::Result;

/// The usual names of a column of times.
pub const TIMES: [&str; 7] = [
    "time",
    "datetime",
    "date_time",
    "timestamp",
    "timestamp_start",
    "date",
    "ds",
];
const YEARS: &[&str] = &["year", "yr", "yyyy"];
const MONTHS: &[&str] = &["month", "mnth", "mon", "mo", "mm"];
const DAYS: &[&str] = &["day", "dy", "dd"];
const ORDINALS: &[&str] = &["doy", "day_of_year", "jday", "julian_day", "day"];
const QUARTERS: &[&str] = &["quarter", "qtr"];
const CLOCK: [&[&str]; 3] = [&["hour", "hr", "hh"], &["minute"], &["second"]];
/// The rows that show whether split columns are the times.
const SAMPLE: usize = 10_000;

pub(crate) fn holds_clocks(table: &Table, column: usize) -> bool {
    let first = table.rows().next();
    let colon = first.and_then(|row| row.cell(column).find(':'));
    colon.is_some_and(|colon| colon <= 2)
}

/// The columns that `name` stands for: one, that of days before one of times of day, or several
/// with commas between.
pub(crate) fn named(table: &Table, name: &str) -> Result<Vec<usize>> {
    if name.contains(',') && table.find_column(&[name])?.is_none() {
        return name.split(',').map(|name| table.column(&[name])).collect();
    }
    let column = table.column(&[name])?;
    let day = table.column(&["date"]).ok();
    let day = day.filter(|_| holds_clocks(table, column));
    Ok(day.into_iter().chain([column]).collect())
}

/// The columns of a year and its parts, if they tell nearly all the rows of each `site` apart.
/// A year alone must tell all of them apart.
pub(crate) fn split(table: &Table, site: Option<usize>) -> Option<Vec<usize>> {
    let find = |names| table.find_column(names).ok().flatten();
    let mut columns = vec![find(YEARS)?];
    let month = find(MONTHS);
    let day = find(if month.is_some() { DAYS } else { ORDINALS });
    let period = month.or_else(|| find(QUARTERS).filter(|_| day.is_none()));
    columns.extend(period.into_iter().chain(day));
    columns.extend(CLOCK.into_iter().map_while(find).filter(|_| day.is_some()));
    let mut seen = HashSet::new();
    for row in table.rows().take(SAMPLE) {
        let time = match row.time(&columns) {
            year if columns.len() == 1 => year.parse().ok()?,
            date => parse_date(&date, DateOrder::Dmy)?,
        };
        seen.insert((site.map(|site| row.cell(site)), time.to_bits()));
    }
    let (rows, is_lone) = (table.len().min(SAMPLE), columns.len() == 1);
    (seen.len() == rows || !is_lone && 10 * seen.len() > 9 * rows).then_some(columns)
}
