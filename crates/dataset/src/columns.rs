//! Giving the columns of a table their roles.

use std::collections::HashSet;

use refrain_data::{DateOrder, Table, is_missing, parse_date};
use refrain_report::Progress;

use crate::Input;
use crate::cells::{category, is_text};
use crate::error::{Result, ensure, unfit};
use crate::names::fold;

/// The usual names of a column of times.
pub const TIMES: [&str; 6] = [
    "time",
    "datetime",
    "date_time",
    "timestamp",
    "timestamp_start",
    "date",
];
/// Text with more values than this is notes or names, and is no input.
const MOST_CATEGORIES: usize = 200;
/// More categories than this that all begin as numbers do are measurements with a unit.
const MOST_NUMBERED: usize = 20;

fn holds_dates(table: &Table, column: usize) -> bool {
    let mut cells = table
        .rows()
        .map(|row| row.cell(column))
        .filter(|cell| !is_missing(cell))
        .peekable();
    cells.peek().is_some()
        && cells.all(|cell| {
            cell.len() > "202106".len()
                && [DateOrder::Dmy, DateOrder::Mdy]
                    .into_iter()
                    .any(|order| parse_date(cell, order).is_some())
        })
}

/// The columns of a table that have no role yet.
pub struct Free<'a> {
    table: &'a Table,
    taken: HashSet<usize>,
    is_static: bool,
}

impl<'a> Free<'a> {
    /// All columns of a table of rows in time, or of one whose rows are attributes of sites.
    pub fn new(table: &'a Table, is_static: bool) -> Self {
        Self {
            table,
            taken: HashSet::new(),
            is_static,
        }
    }

    /// The column of times, which takes that of days with it.
    pub fn time(&mut self, given: Option<&str>) -> Result<Option<String>> {
        let (table, time) = (self.table, self.given_or_usual(given, &TIMES)?);
        match &time {
            Some(time) => drop(
                day_column(table, time)
                    .map(|column| self.take(column))
                    .transpose()?,
            ),
            None => {
                if let Some(column) = self.all().find(|&column| holds_dates(table, column)) {
                    return Err(unfit!(
                        "{}: column {:?} holds dates, and none is called time or date; name the times with `columns.time`",
                        table.header_location(),
                        table.columns()[column]
                    ));
                }
            }
        }
        Ok(time)
    }

    /// Gives a column its role, and returns its name.
    pub fn take(&mut self, column: usize) -> Result<String> {
        let name = &self.table.columns()[column];
        ensure!(
            self.taken.insert(column),
            "{}: column {name:?} is named twice, and can have only one role",
            self.table.header_location()
        );
        Ok(name.clone())
    }

    /// Those that are left.
    pub fn all(&self) -> impl Iterator<Item = usize> {
        (0..self.table.columns().len()).filter(|column| !self.taken.contains(column))
    }

    /// The `given` column, or else one with a usual name. Dates come before plain numbers.
    pub fn given_or_usual(
        &mut self,
        given: Option<&str>,
        usual: &[&str],
    ) -> Result<Option<String>> {
        let table = self.table;
        let column = match given {
            Some(name) => Some(table.column(&[name])?),
            None => {
                let found = usual
                    .iter()
                    .map(|name| table.find_column(&[name]))
                    .collect::<Result<Vec<_>, _>>()?;
                let is_dated = |column: usize| {
                    holds_dates(table, column)
                        || day_column(table, &table.columns()[column]).is_some()
                };
                found
                    .into_iter()
                    .flatten()
                    .filter(|column| !self.taken.contains(column))
                    .min_by_key(|&column| !is_dated(column))
            }
        };
        column.map(|column| self.take(column)).transpose()
    }

    /// Why a column that the user has not called categorical is no input.
    fn unfit(&self, column: usize, is_text: bool) -> Result<Option<String>> {
        let (table, name) = (self.table, &self.table.columns()[column]);
        if name.is_empty() || name.starts_with("Unnamed: ") {
            return Ok(Some(format!("column {} has no name", column + 1)));
        } else if holds_dates(table, column) {
            return Ok(Some(format!("column {name:?} holds dates")));
        }
        let texts: HashSet<_> = table
            .rows()
            .filter(|_| is_text)
            .filter_map(|row| category(row.cell(column)))
            .collect();
        let is_numbered = |text: &str| {
            text.trim_start_matches(['-', '+', '<', '>', '$', '€', '£'])
                .starts_with(|first: char| first.is_ascii_digit())
        };
        if let Some(row) = table
            .rows()
            .find(|row| is_numbered(row.cell(column)))
            .filter(|_| texts.len() > MOST_NUMBERED && texts.iter().all(|text| is_numbered(text)))
        {
            return Err(unfit!(
                "{}: {:?} in column {name:?} is not a plain number; remove its unit, name the column in `columns.categorical`, or list the other columns in `columns.inputs`",
                row.location(),
                row.cell(column)
            ));
        }
        Ok((texts.len() > MOST_CATEGORIES).then(|| format!("column {name:?} has {} different texts, and is only a category if `columns.categorical` names it", texts.len())))
    }

    /// The `named` columns, or else all that are free and fit to be inputs.
    pub fn plain(
        &mut self,
        named: Option<&[&String]>,
        coded: &[String],
        progress: &dyn Progress,
    ) -> Result<Vec<Input>> {
        let (table, mut inputs) = (self.table, Vec::new());
        let columns: Vec<usize> = match named {
            None => self.all().collect(),
            Some(named) => named
                .iter()
                .map(|name| table.column(&[name]))
                .collect::<Result<_, _>>()?,
        };
        for column in columns {
            let name = self.take(column)?;
            let is_coded = coded.iter().any(|coded| fold(coded) == fold(&name));
            let is_categorical = is_coded || is_text(table, column);
            match if is_coded {
                None
            } else {
                self.unfit(column, is_categorical)?
            } {
                None => inputs.push(Input {
                    columns: vec![name.clone()],
                    name,
                    is_categorical,
                    is_static: self.is_static,
                }),
                Some(cause) if named.is_some() => {
                    return Err(unfit!("{}: {cause}", table.header_location()));
                }
                Some(cause) => progress.warn(&format!(
                    "{}: {cause}, so it is left out",
                    table.header_location()
                )),
            }
        }
        Ok(inputs)
    }
}

/// Fails unless each column that was called `categorical` has become such an input.
pub fn check_categorical(file: &str, categorical: &[String], inputs: &[Input]) -> Result<()> {
    for coded in categorical {
        ensure!(
            inputs
                .iter()
                .any(|input| input.is_categorical && fold(&input.name) == fold(coded)),
            "{file}: `columns.categorical` names {coded:?}, which is not among the columns of inputs"
        );
    }
    Ok(())
}

pub(crate) fn holds_clocks(table: &Table, column: usize) -> bool {
    let colon = table
        .rows()
        .next()
        .and_then(|row| row.cell(column).find(':'));
    colon.is_some_and(|colon| colon <= 2)
}

/// The column of days, if `time` has nothing but times of day and `date` has the rest.
pub(crate) fn day_column(table: &Table, time: &str) -> Option<usize> {
    let is_clock = holds_clocks(table, table.column(&[time]).ok()?);
    table.column(&["date"]).ok().filter(|_| is_clock)
}
