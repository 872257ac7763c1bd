//! From the rows of tables to sites.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use refrain_data::{DateOrder, DecimalMark, Error, Location, Row, Table, TableError, parse_date};
use refrain_report::Progress;
use refrain_report::words::counted;

use crate::cells::{category, is_date, is_text, numbers};
use crate::columns::{TIMES, day_column, holds_clocks};
use crate::error::{Result, ensure, unfit};
use crate::site::Values;
use crate::time::{CLOCK_DATE, DAY};
use crate::{Dataset, Site, Terms, Written};

/// Up to one row in this many may repeat a time, as when clocks go back. More are several sites.
const REPEATS_ONE_IN: usize = 50;

/// A table's times, as numbers and as written.
#[derive(Default)]
struct Times {
    values: Vec<f64>,
    written: Vec<String>,
    are_dates: bool,
    /// Whether they are times of day, each still on the first day.
    are_clocks: bool,
    order: Option<DateOrder>,
}

/// A table's values, column by column.
struct Columns {
    sites: Vec<String>,
    times: Times,
    inputs: Vec<Vec<f64>>,
    targets: Vec<Vec<f64>>,
}

/// A table with at least one row. `expected` are columns that tell its header from notes above it.
pub fn read_table(path: &Path, expected: &[&str]) -> Result<Table> {
    let table = Table::read(path, expected)?;
    check_tables(std::slice::from_ref(&table))?;
    Ok(table)
}

/// Fails unless there are tables, and each has rows and a name of its own.
pub fn check_tables(tables: &[Table]) -> Result<()> {
    ensure!(!tables.is_empty(), "no data was given");
    let mut names = HashSet::new();
    for table in tables {
        let place = table.header_location();
        ensure!(
            !table.is_empty(),
            "{place}: there are no rows below this header"
        );
        ensure!(
            names.insert(table.name()),
            "{place}: two tables have this name"
        );
        refuse_units(table)?;
    }
    Ok(())
}

/// Loggers write a row of units below the header. It has no number or date, and has text above numbers.
fn refuse_units(table: &Table) -> Result<()> {
    let (Some(first), mut columns) = (table.rows().next(), 0..table.columns().len()) else {
        return Ok(());
    };
    let is_value = |cell: &str| DecimalMark::reads(cell) || is_date(cell);
    if columns.clone().any(|column| is_value(first.cell(column))) {
        return Ok(());
    }
    match columns.find(|&column| {
        category(first.cell(column)).is_some() && table.len() > 2 && !is_text(table, column)
    }) {
        Some(column) => Err(unfit!(
            "{}: this looks like a row of units, with {:?} in column {:?}; remove it",
            first.location(),
            first.cell(column),
            table.columns()[column]
        )),
        None => Ok(()),
    }
}

/// Whether the dates in the column `time` could be read both ways.
fn is_unsettled(table: &Table, time: &str) -> bool {
    let column = table.column(&[time]);
    match column.and_then(|column| table.times(&[column], None, None)) {
        Err(Error::Table { cause, .. }) => matches!(cause, TableError::AmbiguousDate { .. }),
        _ => false,
    }
}

/// Adds a day to the times of day after each midnight.
fn run_past_midnight(all: &mut [Columns], rows: &[(usize, usize)]) {
    let mut previous = None;
    for &(file, row) in rows {
        let columns = &mut all[file];
        if columns.times.are_clocks {
            let time = &mut columns.times.values[row];
            *time += DAY * previous.map_or(0.0, |previous: f64| ((previous - *time) / DAY).round());
            previous = Some(*time);
        }
    }
}

/// Numbers in their order, and then other names in theirs.
fn site_order(name: &str) -> (bool, Option<i64>, &str) {
    (name.parse::<i64>().is_err(), name.parse().ok(), name)
}

impl Dataset {
    /// Without a column of times, they have no values.
    fn times_of(&self, table: &Table, given: Option<DateOrder>) -> Result<Times> {
        let Some(name) = self.layout.time.as_deref() else {
            return Ok(Times {
                written: vec![String::new(); table.len()],
                ..Times::default()
            });
        };
        let usual = table.find_column(&TIMES).ok().flatten();
        let column = table.column(&[name]).or_else(|error| usual.ok_or(error))?;
        let day = day_column(table, &table.columns()[column]);
        let columns: Vec<usize> = day.into_iter().chain([column]).collect();
        let written = |row: Row| match day {
            Some(day) => format!("{} {}", row.cell(day), row.cell(column)),
            None => row.cell(column).to_owned(),
        };
        let written = table.rows().map(written).collect();
        if self.terms.takes_clocks && day.is_none() && holds_clocks(table, column) {
            let seconds = |row: Row| {
                let cell = row.cell(column);
                parse_date(&format!("{CLOCK_DATE}{cell}"), DateOrder::Dmy).ok_or_else(|| {
                    unfit!(
                        "{}: {cell:?} in column {name:?} is not a time of day such as 23:30:00",
                        row.location()
                    )
                })
            };
            let values = table.rows().map(seconds).collect::<Result<_>>()?;
            return Ok(Times {
                values,
                written,
                are_dates: true,
                are_clocks: true,
                order: None,
            });
        }
        let times = table.times(&columns, given, self.layout.dates)?;
        Ok(Times {
            values: times.values,
            written,
            are_dates: times.are_dates,
            are_clocks: false,
            order: times.order,
        })
    }

    /// A table without a column of sites is one site, with this `name`.
    fn sites_of(&self, table: &Table, name: &str) -> Result<Vec<String>> {
        let given = self.layout.site.as_deref();
        let names = Vec::from_iter(given.into_iter().chain(self.terms.usual_column));
        let is_input = |column: usize| {
            let mut inputs = self.layout.columns(false);
            inputs.any(|(_, name)| *name == table.columns()[column])
        };
        let found = table.find_column(&names)?;
        let Some(column) = found.filter(|&column| !is_input(column)) else {
            // Without times, no repeat would show that several sites had been run together.
            if let (Some(site), None) = (&self.layout.site, &self.layout.time) {
                table.column(&[site])?;
            }
            return Ok(vec![name.to_owned(); table.len()]);
        };
        let site = |row: Row| {
            ensure!(
                !row.cell(column).is_empty(),
                "{}: column {:?} is empty; every row needs its {}",
                row.location(),
                table.columns()[column],
                self.terms.noun
            );
            Ok(row.cell(column).to_owned())
        };
        table.rows().map(site).collect()
    }

    fn columns_of(
        &mut self,
        table: &Table,
        name: &str,
        dates: Option<DateOrder>,
        with_targets: bool,
    ) -> Result<Columns> {
        let times = self.times_of(table, dates)?;
        if self.layout.time.is_some() {
            ensure!(
                self.written.is_empty() || self.are_dates == times.are_dates,
                "{}: the times must be dates in all files, or numbers in all",
                table.header_location()
            );
            self.are_dates = times.are_dates;
            self.layout.dates = times.order.or(self.layout.dates);
        }
        let (layout, mut inputs) = (&self.layout, Vec::new());
        for (input, name) in layout.columns(false) {
            let column = table.column(&[name])?;
            let code = |row: Row| self.categories.code(category(row.cell(column)));
            inputs.push(match input.is_categorical {
                true => table.rows().map(code).collect(),
                false => numbers(table, column, &layout.missing)?,
            });
        }
        let target = |name: &String| match with_targets {
            true => numbers(table, table.column(&[name])?, &layout.missing),
            false => Ok(vec![f64::NAN; table.len()]),
        };
        Ok(Columns {
            sites: self.sites_of(table, name)?,
            times,
            inputs,
            targets: layout.targets.iter().map(target).collect::<Result<_>>()?,
        })
    }

    /// What each table is called as a site. Among several, that is its file or its name.
    fn names_of(&self, tables: &[Table]) -> Vec<String> {
        let stem = |table: &Table| match table.header_location() {
            Location { line: 0, .. } => table.name(),
            Location { path, .. } => path.file_stem().unwrap_or_default().display().to_string(),
        };
        let mut namesakes = HashMap::<_, usize>::new();
        for table in tables {
            *namesakes.entry(stem(table)).or_default() += 1;
        }
        let name = |table| match namesakes[&stem(table)] {
            _ if tables.len() == 1 && !self.layout.files_are_sites => String::new(),
            1 => stem(table),
            _ => table.name(),
        };
        tables.iter().map(name).collect()
    }

    /// Adds the sites in `tables`. `dates` is the order that the user gave, if any.
    pub fn add_tables(
        &mut self,
        tables: &[Table],
        dates: Option<DateOrder>,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        // A file whose dates settle their order does so for the others too.
        if tables.len() > 1 {
            let settled = tables
                .iter()
                .find_map(|table| self.times_of(table, dates).ok()?.order);
            self.layout.dates = settled.or(self.layout.dates);
        }
        if let (None, Some(order), Some(time)) = (dates, self.layout.dates, &self.layout.time) {
            let first = match order {
                DateOrder::Dmy => "day",
                _ => "month",
            };
            for table in tables.iter().filter(|table| is_unsettled(table, time)) {
                progress.note(&format!("{}: its dates could be read both ways, so the {first} comes first as in the other data; `columns.dates` changes that", table.name()));
            }
        }
        let (mut all, mut firsts, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for (table, name) in tables.iter().zip(self.names_of(tables)) {
            let mut columns = self.columns_of(table, &name, dates, with_targets)?;
            firsts.push(self.written.len());
            let unplaced = |time| Written {
                site: 0,
                step: 0,
                time,
            };
            let times = columns.times.written.drain(..);
            self.written.extend(times.map(unplaced));
            names.push(std::mem::take(&mut columns.sites));
            all.push(columns);
        }
        let mut by_site: BTreeMap<_, Vec<(usize, usize)>> = BTreeMap::new();
        for (file, names) in names.iter().enumerate() {
            for (row, site) in names.iter().enumerate() {
                let rows = by_site.entry(site_order(site)).or_default();
                rows.push((file, row));
            }
        }

        let (mut repeats, has_times) = (Vec::new(), self.layout.time.is_some());
        for ((_, _, name), mut rows) in by_site {
            run_past_midnight(&mut all, &rows);
            let time = |&(file, row): &(usize, usize)| all[file].times.values[row];
            if has_times {
                rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
                let pairs = rows.windows(2).map(|pair| [pair[0], pair[1]]);
                repeats.extend(pairs.filter(|[one, other]| time(one) == time(other)));
            }
            for (step, &(file, row)) in rows.iter().enumerate() {
                let written = &mut self.written[firsts[file] + row];
                (written.site, written.step) = (self.sites.len(), step);
                if !has_times {
                    written.time = step.to_string();
                }
            }
            let gather = |part: fn(&Columns) -> &Vec<Vec<f64>>| {
                rows.iter()
                    .flat_map(|&(file, row)| part(&all[file]).iter().map(move |column| column[row]))
                    .collect()
            };
            let times = match has_times {
                true => rows.iter().map(time).collect(),
                false => (0..rows.len()).map(|step| step as f64).collect(),
            };
            let inputs = Values::Rows(gather(|columns| &columns.inputs));
            let targets = gather(|columns| &columns.targets);
            let site = Site::new(self.terms.noun, name.to_owned(), times, inputs, targets);
            self.sites.push(site);
        }

        if let Some(pair) = repeats.first() {
            let [first, second] = pair.map(|(file, row)| {
                let row = tables[file].rows().nth(row);
                row.expect("the row was read").location()
            });
            let Terms { noun, setting, .. } = self.terms;
            let fault = format!(
                "{second}: this row has the {noun} and the time of {first}; {} in all",
                counted(repeats.len(), "repeat")
            );
            if repeats.len() * REPEATS_ONE_IN > tables.iter().map(Table::len).sum() {
                return Err(unfit!(
                    "{fault}. Name each {noun} in a column for {setting}, give the times in full, or remove the repeats"
                ));
            }
            progress.warn(&format!("{fault}, which stay in the order of the file"));
        }
        if !has_times {
            progress.note(&format!(
                "{}: without a column of times, the rows are taken in their order; training takes one from `columns.time`",
                self.name
            ));
        }
        Ok(())
    }
}
