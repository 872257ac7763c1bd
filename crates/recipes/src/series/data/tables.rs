//! From the rows of tables to sites.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use refrain_data::{DateOrder, Error, Row, Table, TableError, Times};
use refrain_report::words::counted;
use refrain_train::Progress;

use super::cells::{category, numbers};
use super::inference::{SITE, TIMES};
use super::site::Values;
use super::{Dataset, Site, Written};

/// Up to one row in this many may repeat a time, as when clocks go back. More are several sites.
const REPEATS_ONE_IN: usize = 50;

/// A table's values, column by column.
struct Columns {
    sites: Vec<String>,
    times: Vec<f64>,
    written: Vec<String>,
    inputs: Vec<Vec<f64>>,
    targets: Vec<Vec<f64>>,
}

/// The column of days, if `time` has nothing but times of day and `date` has the rest.
pub(super) fn day_column(table: &Table, time: &str) -> Option<usize> {
    let clock = table.rows().next()?.cell(table.column(&[time]).ok()?);
    let is_clock = clock.find(':').is_some_and(|colon| colon <= 2);
    table.column(&["date"]).ok().filter(|_| is_clock)
}

/// Numbers in their order, and then other names in theirs.
fn site_order(name: &str) -> (bool, Option<i64>, &str) {
    (name.parse::<i64>().is_err(), name.parse().ok(), name)
}

impl Dataset {
    /// The times of a table as numbers and as written. Without a column, they count the rows.
    fn times_of(
        &self,
        table: &Table,
        given: Option<DateOrder>,
    ) -> Result<(Option<Times>, Vec<String>)> {
        let Some(name) = self.layout.time.as_deref() else {
            return Ok((None, vec![String::new(); table.len()]));
        };
        let usual = table.find_column(&TIMES).ok().flatten();
        let column = table.column(&[name]).or_else(|error| usual.ok_or(error))?;
        let columns: Vec<usize> = day_column(table, &table.columns()[column])
            .into_iter()
            .chain([column])
            .collect();
        let written = |row: Row| {
            columns
                .iter()
                .map(|&column| row.cell(column))
                .collect::<Vec<_>>()
                .join(" ")
        };
        Ok((
            Some(table.times(&columns, given, self.layout.dates)?),
            table.rows().map(written).collect(),
        ))
    }

    /// A table without a column of sites is one site. Among several, it is named after its file.
    fn sites_of(&self, table: &Table, all: &[Table]) -> Result<Vec<String>> {
        let names: Vec<&str> = self
            .layout
            .site
            .as_deref()
            .into_iter()
            .chain([SITE])
            .collect();
        let is_input = |column: &usize| {
            self.layout
                .columns(false)
                .any(|(_, name)| *name == table.columns()[*column])
        };
        let Some(column) = table
            .find_column(&names)?
            .filter(|column| !is_input(column))
        else {
            // Without times, no repeat would show that several sites had been run together.
            if let (Some(site), None) = (&self.layout.site, &self.layout.time) {
                table.column(&[site])?;
            }
            let path = table.header_location().path;
            let namesakes = all
                .iter()
                .filter(|other| other.header_location().path.file_stem() == path.file_stem());
            let name = match namesakes.count() {
                _ if all.len() == 1 && !self.layout.files_are_sites => Default::default(),
                1 => path.file_stem().unwrap_or_default().to_string_lossy(),
                _ => path.to_string_lossy(),
            };
            return Ok(vec![name.into_owned(); table.len()]);
        };
        let site = |row: Row| {
            ensure!(
                !row.cell(column).is_empty(),
                "{}: column {:?} is empty; every row needs its site",
                row.location(),
                table.columns()[column]
            );
            Ok(row.cell(column).to_owned())
        };
        table.rows().map(site).collect()
    }

    fn columns_of(
        &mut self,
        table: &Table,
        all: &[Table],
        dates: Option<DateOrder>,
        with_targets: bool,
    ) -> Result<Columns> {
        let (times, written) = self.times_of(table, dates)?;
        if let Some(times) = &times {
            ensure!(
                self.written.is_empty() || self.are_dates == times.are_dates,
                "{}: the times must be dates in all files, or numbers in all",
                table.header_location()
            );
            (self.are_dates, self.layout.dates) =
                (times.are_dates, times.order.or(self.layout.dates));
        }
        let (layout, mut inputs) = (&self.layout, Vec::new());
        for (input, name) in layout.columns(false) {
            let column = table.column(&[name])?;
            inputs.push(match input.is_categorical {
                true => table
                    .rows()
                    .map(|row| self.categories.code(category(row.cell(column))))
                    .collect(),
                false => numbers(table, column, &layout.missing)?,
            });
        }
        let target = |name: &String| match with_targets {
            true => numbers(table, table.column(&[name])?, &layout.missing),
            false => Ok(vec![f64::NAN; table.len()]),
        };
        Ok(Columns {
            sites: self.sites_of(table, all)?,
            times: times.map_or_else(Vec::new, |times| times.values),
            written,
            inputs,
            targets: layout.targets.iter().map(target).collect::<Result<_>>()?,
        })
    }

    pub(super) fn add_tables(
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
                .find_map(|table| self.times_of(table, dates).ok()?.0?.order);
            self.layout.dates = settled.or(self.layout.dates);
        }
        if let (None, Some(order), Some(time)) = (dates, self.layout.dates, &self.layout.time) {
            let is_unsettled = |table: &&Table| {
                table
                    .column(&[time])
                    .and_then(|column| table.times(&[column], None, None))
                    .is_err_and(|error| {
                        matches!(
                            error,
                            Error::Table {
                                cause: TableError::AmbiguousDate { .. },
                                ..
                            }
                        )
                    })
            };
            for table in tables.iter().filter(is_unsettled) {
                let first = if order == DateOrder::Dmy {
                    "day"
                } else {
                    "month"
                };
                progress.note(&format!("{}: its dates could be read both ways, so the {first} comes first as in the other data; --dates changes that", table.header_location().path.display()));
            }
        }
        let (mut all, mut firsts) = (Vec::new(), Vec::new());
        for table in tables {
            let mut columns = self.columns_of(table, tables, dates, with_targets)?;
            firsts.push(self.written.len());
            self.written
                .extend(columns.written.drain(..).map(|time| Written {
                    site: 0,
                    step: 0,
                    time,
                }));
            all.push(columns);
        }
        let mut by_site: BTreeMap<_, Vec<(usize, usize)>> = BTreeMap::new();
        for (file, columns) in all.iter().enumerate() {
            for (row, site) in columns.sites.iter().enumerate() {
                by_site
                    .entry(site_order(site))
                    .or_default()
                    .push((file, row));
            }
        }

        let (mut repeats, has_times) = (Vec::new(), self.layout.time.is_some());
        for ((_, _, name), mut rows) in by_site {
            let time = |&(file, row): &(usize, usize)| all[file].times[row];
            if has_times {
                rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
                repeats.extend(
                    rows.windows(2)
                        .filter(|pair| time(&pair[0]) == time(&pair[1]))
                        .map(|pair| [pair[0], pair[1]]),
                );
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
            let times = rows
                .iter()
                .enumerate()
                .map(|(step, row)| if has_times { time(row) } else { step as f64 });
            self.sites.push(Site::new(
                name.to_owned(),
                times.collect(),
                Values::Rows(gather(|columns| &columns.inputs)),
                gather(|columns| &columns.targets),
            ));
        }

        if let Some(pair) = repeats.first() {
            let [first, second] = pair.map(|(file, row)| {
                tables[file]
                    .rows()
                    .nth(row)
                    .expect("the row was read")
                    .location()
            });
            let fault = format!(
                "{second}: this row has the site and the time of {first}; {} in all",
                counted(repeats.len(), "repeat")
            );
            if repeats.len() * REPEATS_ONE_IN > tables.iter().map(Table::len).sum() {
                bail!(
                    "{fault}. Name each series in the column {:?} or that of --site, give the times their hours, or remove the repeats",
                    self.layout.site.as_deref().unwrap_or(SITE)
                );
            }
            progress.warn(&format!("{fault}, which stay in the order of the file"));
        }
        if !has_times {
            progress.note(&format!(
                "{}: without a column of times, the rows are taken in their order",
                self.name
            ));
        }
        Ok(())
    }
}
