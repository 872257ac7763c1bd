//! From the rows of tables to sites.

use std::collections::HashMap;

use refrain_data::{DateOrder, Error, Location, Row, Table, TableError, Times, parse_date};
use refrain_report::Progress;
use refrain_report::words::counted;

use crate::cells::category;
use crate::codes::{is_word_of, report_codes};
use crate::error::{Result, ensure, unfit};
use crate::site::Values;
use crate::time::{CLOCK_DATE, DAY};
use crate::time_columns::{self, TIMES, holds_clocks};
use crate::{Dataset, SITE, Site, Terms, Written};

/// Up to one row in this many may repeat a time, as when clocks go back. More are several sites.
const REPEATS_ONE_IN: usize = 50;

/// The times of all rows of some tables.
#[derive(Default)]
struct Timeline {
    values: Vec<f64>,
    /// Empty if no row has one.
    offsets: Vec<i32>,
    /// For each table, the index of its first row, and whether it has times of day alone.
    tables: Vec<(usize, bool)>,
}

impl Timeline {
    /// The table of a row, and its index in that.
    fn place(&self, row: u32) -> (usize, usize) {
        let is_begun = |&(first, _): &(usize, bool)| first <= row as usize;
        let table = self.tables.partition_point(is_begun) - 1;
        (table, row as usize - self.tables[table].0)
    }

    /// Adds a day to the times of day after each midnight.
    fn run_past_midnight(&mut self, rows: &[u32]) {
        let mut previous = None::<f64>;
        for &row in rows {
            if self.tables[self.place(row).0].1 {
                let time = &mut self.values[row as usize];
                *time += DAY * previous.map_or(0.0, |previous| ((previous - *time) / DAY).round());
                previous = Some(*time);
            }
        }
    }

    /// Puts a site's `rows` in order of time, and adds the pairs that share one to `repeats`.
    fn sort(&mut self, rows: &mut [u32], repeats: &mut Vec<[u32; 2]>) {
        self.run_past_midnight(rows);
        let time = |&row: &u32| self.values[row as usize];
        rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let pairs = rows.windows(2).map(|pair| [pair[0], pair[1]]);
        repeats.extend(pairs.filter(|[one, other]| time(one) == time(other)));
    }

    /// Notes the steps of `site` at which the offset of its `rows` changes.
    fn add_offsets(&self, site: &mut Site, rows: &[u32]) {
        for (step, &row) in rows.iter().enumerate() {
            let offset = self.offsets.get(row as usize).copied();
            if let Some(offset) = offset.filter(|_| offset != site.offset(step)) {
                site.offsets.push((step, offset));
            }
        }
    }
}

/// Whether the dates in the column `time` could be read both ways.
fn is_unsettled(table: &Table, time: &str) -> bool {
    let column = table.column(&[time]);
    match column.and_then(|column| table.times(&[column], None, None)) {
        Err(Error::Table { cause, .. }) => matches!(cause, TableError::AmbiguousDate(_)),
        _ => false,
    }
}

/// Numbers in their order, and then other names in theirs.
fn site_order(name: &str) -> (bool, Option<i64>, &str) {
    (name.parse::<i64>().is_err(), name.parse().ok(), name)
}

impl Dataset {
    /// Those of the layout, or else any with usual names. There are none without a column of times.
    fn time_columns(&self, table: &Table) -> Result<Vec<usize>> {
        let Some(name) = &self.layout.time else {
            return Ok(Vec::new());
        };
        time_columns::named(table, name).or_else(|error| match table.column(&TIMES) {
            Ok(usual) => time_columns::named(table, &table.columns()[usual]),
            Err(_) => time_columns::split(table, self.site_column(table)?).ok_or(error),
        })
    }

    /// A table's times, and whether they are times of day, each still on the first day.
    fn times_of(&self, table: &Table, given: Option<DateOrder>) -> Result<(Times, bool)> {
        let (columns, mut times) = (self.time_columns(table)?, Times::default());
        match columns[..] {
            [] => Ok((times, false)),
            [column] if self.terms.takes_clocks && holds_clocks(table, column) => {
                let seconds = |row: Row| {
                    let (cell, name) = (row.cell(column), &table.columns()[column]);
                    let time = parse_date(&format!("{CLOCK_DATE}{cell}"), DateOrder::Dmy);
                    time.ok_or_else(|| {
                        unfit!(
                            "{}: {cell:?} in column {name:?} is not a time of day such as 23:30:00",
                            row.location()
                        )
                    })
                };
                times.values = table.rows().map(seconds).collect::<Result<_>>()?;
                times.are_dates = true;
                Ok((times, true))
            }
            _ => Ok((table.times(&columns, given, self.layout.dates)?, false)),
        }
    }

    fn timeline(&mut self, tables: &[Table], dates: Option<DateOrder>) -> Result<Timeline> {
        let (mut all, mut rows) = (Timeline::default(), 0);
        for table in tables {
            let (mut times, are_clocks) = self.times_of(table, dates)?;
            if self.layout.time.is_some() {
                ensure!(
                    self.written.len() + rows == 0 || self.are_dates == times.are_dates,
                    "{}: the times must be dates in all files, or numbers in all",
                    table.header_location()
                );
                self.are_dates = times.are_dates;
                self.layout.dates = times.order.or(self.layout.dates);
            }
            all.tables.push((rows, are_clocks));
            if !times.offsets.is_empty() {
                all.offsets.resize(rows, 0);
                all.offsets.append(&mut times.offsets);
            }
            match rows {
                0 => all.values = times.values,
                _ => all.values.append(&mut times.values),
            }
            rows += table.len();
        }
        let is_countable = u32::try_from(rows).is_ok();
        ensure!(is_countable, "{}: there are over 2³² rows", self.name);
        Ok(all)
    }

    /// A table without a column of sites is one site.
    fn site_column(&self, table: &Table) -> Result<Option<usize>> {
        let given = self.layout.site.as_deref();
        let mut usual = self.terms.usual_columns.to_vec();
        if given.is_some() || !self.layout.files_are_sites {
            for (_, input) in self.layout.columns(false) {
                usual.retain(|name| !input.eq_ignore_ascii_case(name));
            }
        }
        match (given, &self.layout.time) {
            // Without times, no repeat would show that several sites had been run together.
            (Some(given), None) => table.column(&[&[given], &usual[..]].concat()).map(Some),
            _ => table.find_column(&[given.as_slice(), &usual].concat()),
        }
    }

    /// Each site in order, with its rows, which are counted through all `tables`.
    fn sites_of(&self, tables: &[Table]) -> Result<Vec<(String, Vec<u32>)>> {
        let (names, mut sites, mut index) = (self.names_of(tables), HashMap::<_, Vec<_>>::new(), 0);
        for (table, name) in tables.iter().zip(&names) {
            let column = self.site_column(table)?;
            let subject = column.and(self.layout.subject.as_ref());
            let subject = subject.map(|name| table.column(&[name])).transpose()?;
            for row in table.rows() {
                for column in subject.into_iter().chain(column) {
                    ensure!(
                        !row.cell(column).is_empty(),
                        "{}: column {:?} is empty; every row needs its {}",
                        row.location(),
                        table.columns()[column],
                        self.terms.noun
                    );
                }
                let site = column.map_or(&**name, |column| row.cell(column));
                let subject = subject.map(|column| row.cell(column));
                let subject = subject.or(self.sites_are_local.then_some(name));
                sites.entry((subject, site)).or_default().push(index);
                index += 1;
            }
        }
        let named = |((subject, site), rows): ((Option<&str>, &str), _)| match subject {
            Some(subject) => (format!("{subject}/{site}"), rows),
            None => (site.to_owned(), rows),
        };
        let mut sites = Vec::from_iter(sites.into_iter().map(named));
        sites.sort_by(|one, other| site_order(&one.0).cmp(&site_order(&other.0)));
        Ok(sites)
    }

    /// The inputs or the targets of each of the `sites`, row by row. Each of `columns` is a name,
    /// and whether it has categories.
    fn gather(
        &mut self,
        tables: &[Table],
        sites: &[(String, Vec<u32>)],
        columns: &[(String, bool)],
        codes: &mut Vec<String>,
    ) -> Result<Vec<Vec<f64>>> {
        let (width, layout) = (columns.len(), &self.layout);
        let unknown = |(_, rows): &(_, Vec<u32>)| vec![f64::NAN; rows.len() * width];
        let mut all = Vec::from_iter(sites.iter().map(unknown));
        let of_files = layout.files_are_sites.then_some(SITE);
        let site_column = layout.site.as_deref().or(of_files);
        for (place, (name, is_categorical)) in columns.iter().enumerate() {
            let is_site = site_column == Some(name) && !self.terms.usual_columns.is_empty();
            let mut values = Vec::new();
            if !is_categorical {
                values = layout.numbers(tables, name, codes)?;
            }
            for table in tables.iter().filter(|_| *is_categorical && !is_site) {
                let column = table.column(&[name])?;
                let names = table.rows().map(|row| category(row.cell(column)));
                let names = names.map(|own| own.filter(|own| !is_word_of(&layout.missing, own)));
                values.extend(names.map(|name| self.categories.code(name)));
            }
            for (own, (site, rows)) in all.iter_mut().zip(sites) {
                let site = (*is_categorical && is_site).then(|| self.categories.code(Some(site)));
                for (value, &row) in own[place..].iter_mut().step_by(width).zip(rows) {
                    *value = site.unwrap_or_else(|| values[row as usize]);
                }
            }
        }
        Ok(all)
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

    /// A file whose dates settle their order does so for the others too.
    fn settle_dates(
        &mut self,
        tables: &[Table],
        dates: Option<DateOrder>,
        progress: &dyn Progress,
    ) {
        if tables.len() > 1 {
            let order_of = |table| self.times_of(table, dates).ok()?.0.order;
            self.layout.dates = tables.iter().find_map(order_of).or(self.layout.dates);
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
    }

    /// Keeps the times of the rows from `first` on as they were written, if they are wanted.
    fn keep_times(&mut self, tables: &[Table], first: usize) -> Result<()> {
        if let Some(mut texts) = self.written_times.take() {
            let mut written = self.written[first..].iter();
            for table in tables {
                let columns = self.time_columns(table)?;
                for (row, Written(_, step)) in table.rows().zip(&mut written) {
                    match self.layout.time {
                        Some(_) => texts.push(&row.time(&columns)),
                        None => texts.push(&step.to_string()),
                    }
                }
            }
            self.written_times = Some(texts);
        }
        Ok(())
    }

    /// Warns of a few `repeats` among `count` rows, and refuses more. `pair` is the first of them.
    fn check_repeats(
        &self,
        pair: [Row; 2],
        repeats: usize,
        count: usize,
        progress: &dyn Progress,
    ) -> Result<()> {
        let [first, second] = pair.map(|row| row.location());
        let (Terms { noun, setting, .. }, all) = (self.terms, counted(repeats, "repeat"));
        let fault =
            format!("{second}: this row has the {noun} and the time of {first}; {all} in all");
        ensure!(
            repeats * REPEATS_ONE_IN <= count,
            "{fault}. Name each {noun} in a column for {setting}, give the times in full, or remove the repeats"
        );
        progress.warn(&format!("{fault}, which stay in the order of the file"));
        Ok(())
    }

    /// Adds the sites in `tables`. `dates` is the order that the user gave, if any.
    pub fn add_tables(
        &mut self,
        tables: &[Table],
        dates: Option<DateOrder>,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        self.settle_dates(tables, dates, progress);
        let mut timeline = self.timeline(tables, dates)?;
        let (mut sites, first) = (self.sites_of(tables)?, self.written.len());
        let count: usize = tables.iter().map(Table::len).sum();
        self.written.resize(first + count, Written::default());
        let (mut repeats, has_times) = (Vec::new(), self.layout.time.is_some());
        for (index, (_, rows)) in (self.sites.len() as u32..).zip(&mut sites) {
            if has_times {
                timeline.sort(rows, &mut repeats);
            }
            for (step, &row) in (0..).zip(&*rows) {
                self.written[first + row as usize] = Written(index, step);
            }
        }
        self.keep_times(tables, first)?;

        let (inputs, mut codes) = (self.layout.columns(false), Vec::new());
        let inputs = Vec::from_iter(inputs.map(|(own, name)| (name.clone(), own.is_categorical)));
        let targets = self.layout.targets.iter().filter(|_| with_targets);
        let targets = Vec::from_iter(targets.map(|name| (name.clone(), false)));
        let inputs = self.gather(tables, &sites, &inputs, &mut codes)?;
        let targets = self.gather(tables, &sites, &targets, &mut codes)?;
        report_codes(&tables[0].name(), &codes, progress);
        for (((name, rows), inputs), mut targets) in sites.into_iter().zip(inputs).zip(targets) {
            targets.resize(rows.len() * self.layout.targets.len(), f64::NAN);
            let time = |&row: &u32| timeline.values[row as usize];
            let times = match has_times {
                true => rows.iter().map(time).collect(),
                false => (0..rows.len()).map(|step| step as f64).collect(),
            };
            let mut site = Site::new(self.terms.noun, name, times, Values::Rows(inputs), targets);
            timeline.add_offsets(&mut site, &rows);
            self.sites.push(site);
        }

        if let Some(pair) = repeats.first() {
            let places = pair.map(|row| timeline.place(row));
            let pair = places.map(|(table, row)| tables[table].row(row));
            self.check_repeats(pair, repeats.len(), count, progress)?;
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
