//! Giving the columns of a table their roles.

use std::collections::HashSet;

use refrain_data::Table;
use refrain_report::Progress;

use crate::cells::{category, holds_dates, is_text};
use crate::error::{Result, ensure, unfit};
use crate::names::fold;
use crate::{Code, Input, TIMES, time_columns};

/// Text with more values than this is notes or names, and is no input.
const MOST_CATEGORIES: usize = 200;
/// More categories than this that all begin as numbers do are measurements with a unit.
const MOST_NUMBERED: usize = 20;

/// The columns of a table that have no role yet.
pub struct Free<'a> {
    table: &'a Table,
    taken: HashSet<usize>,
    is_static: bool,
    missing: &'a [Code],
}

impl<'a> Free<'a> {
    /// The columns of a table of rows in time, or of one whose rows are attributes of sites, but for
    /// those that are `excluded`. The words among `missing` do not make a column one of text.
    pub fn new(
        table: &'a Table,
        is_static: bool,
        excluded: &[String],
        missing: &'a [Code],
    ) -> Self {
        let column = |name: &String| table.column(&[name]).ok();
        Self {
            table,
            taken: excluded.iter().filter_map(column).collect(),
            is_static,
            missing,
        }
    }

    /// The columns of times, with commas between. Without a column of dates, those of a year and
    /// its parts will do if the data `may_be_split`, and they tell the rows of each `site` apart.
    pub fn time(
        &mut self,
        given: Option<&str>,
        site: Option<&str>,
        may_be_split: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        let table = self.table;
        let split = match given {
            Some(given) if table.find_column(&[given])?.is_none() => {
                Some(time_columns::named(table, given)?)
            }
            None if table.find_column(&TIMES)?.is_none() => {
                let is_free = |column: &usize| {
                    !self.taken.contains(column) && may_be_split(&table.columns()[*column])
                };
                let site = site.and_then(|site| table.column(&[site]).ok());
                let has_dates = || self.all().any(|column| holds_dates(table, column));
                let fits =
                    |own: &Vec<usize>| own.iter().all(is_free) && (own.len() > 1 || !has_dates());
                time_columns::split(table, site).filter(fits)
            }
            _ => None,
        };
        if let Some(columns) = split {
            let names = columns.into_iter().map(|column| self.take(column));
            return Ok(Some(names.collect::<Result<Vec<_>>>()?.join(",")));
        }
        let time = self.given_or_usual(given, &TIMES)?;
        if let Some(time) = &time {
            if let [day, _] = time_columns::named(table, time)?[..] {
                self.take(day)?;
            }
        } else if let Some(column) = self.all().find(|&column| holds_dates(table, column)) {
            let (place, name) = (table.header_location(), &table.columns()[column]);
            return Err(unfit!(
                "{place}: column {name:?} holds dates, and none is called time or date; name the times with `columns.time`"
            ));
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
        if let Some(name) = given {
            return self.take(table.column(&[name])?).map(Some);
        }
        let mut found = Vec::new();
        for name in usual {
            found.extend(table.find_column(&[name])?);
        }
        found.retain(|column| !self.taken.contains(column));
        let is_dated = |column: usize| {
            let parts = || time_columns::named(table, &table.columns()[column]);
            holds_dates(table, column) || parts().is_ok_and(|parts| parts.len() > 1)
        };
        let is_worse = |&column: &usize| found.len() > 1 && !is_dated(column);
        let column = found.iter().copied().min_by_key(is_worse);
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
        // Campbell's loggers have two rows of units, and count their rows.
        let first = table.rows().next();
        let has_units = first.is_some_and(|row| row.line() > table.header_location().line + 2);
        if name == "RECORD" && has_units {
            return Ok(Some(format!("column {name:?} counts the rows")));
        } else if !is_text {
            return Ok(None);
        }
        let cells = table.rows().map(|row| row.cell(column));
        let texts: HashSet<_> = cells.filter_map(category).collect();
        let is_numbered = |text: &str| {
            text.trim_start_matches(['-', '+', '<', '>', '$', '€', '£'])
                .starts_with(|first: char| first.is_ascii_digit())
        };
        if texts.len() > MOST_NUMBERED
            && texts.iter().all(|text| is_numbered(text))
            && let Some(row) = table.rows().find(|row| is_numbered(row.cell(column)))
        {
            return Err(unfit!(
                "{}: {:?} in column {name:?} is not a plain number; remove its unit, name the column in `columns.categorical`, or leave it out with `columns.exclude`",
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
        let column_of = |name: &&String| table.column(&[name]);
        let columns: Vec<usize> = match named {
            None => self.all().collect(),
            Some(named) => named.iter().map(column_of).collect::<Result<_>>()?,
        };
        let place = table.header_location();
        for column in columns {
            let name = self.take(column)?;
            let is_coded = coded.iter().any(|coded| fold(coded) == fold(&name));
            let is_categorical = is_coded || is_text(table, column, self.missing);
            let cause = match is_coded {
                true => None,
                false => self.unfit(column, is_categorical)?,
            };
            match cause {
                None => inputs.push(Input {
                    columns: vec![name.clone()],
                    name,
                    is_categorical,
                    is_static: self.is_static,
                }),
                Some(cause) if named.is_some() => return Err(unfit!("{place}: {cause}")),
                Some(cause) => progress.warn(&format!("{place}: {cause}, so it is left out")),
            }
        }
        Ok(inputs)
    }
}

/// Fails unless each column that was called `categorical` has become such an input.
pub fn check_categorical(file: &str, categorical: &[String], inputs: &[Input]) -> Result<()> {
    for coded in categorical {
        let is_it = |input: &Input| input.is_categorical && fold(&input.name) == fold(coded);
        ensure!(
            inputs.iter().any(is_it),
            "{file}: `columns.categorical` names {coded:?}, which is not among the columns of inputs"
        );
    }
    Ok(())
}

/// Fails unless each name that is `excluded` is that of a column in one of `tables`.
pub fn check_excluded(file: &str, excluded: &[String], tables: &[&Table]) -> Result<()> {
    for name in excluded {
        ensure!(
            tables.iter().any(|table| table.column(&[name]).is_ok()),
            "{file}: `columns.exclude` names {name:?}, which is not among the columns"
        );
    }
    Ok(())
}
