//! Columns of times, where the whole column settles what one cell leaves open.

use std::borrow::Cow;

use super::header::fold_name;
use super::{DecimalMark, Row, Table};
use crate::dates::{FIRST_YEAR, moment};
use crate::{DateOrder, Error, TableError, parse_date};

/// A series with two-digit years ends in this one at the latest, as in POSIX.
const LAST_YEAR: i16 = 2068;

/// The times of a table's rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Times {
    /// For dates, seconds since 1970, in UTC where a cell has an offset. Otherwise the numbers.
    pub values: Vec<f64>,
    /// The seconds by which each cell is ahead of UTC. It is empty if none has an offset.
    pub offsets: Vec<i32>,
    /// Whether they are dates.
    pub are_dates: bool,
    /// The order in which they were read, if it made a difference.
    pub order: Option<DateOrder>,
}

fn span(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::MIN, f64::max)
        - values.iter().copied().fold(f64::MAX, f64::min)
}

/// Where a series starts that has these two-digit `years`, in the order in which they came: after
/// the longest run of years that it lacks.
fn first_year(years: &[i16]) -> Option<i16> {
    let length = |&first: &i16| years.iter().map(|own| (own - first).rem_euclid(100)).max();
    let first = *years.iter().min_by_key(|first| length(first))?;
    let is_recent = 1900 + first < FIRST_YEAR && 2000 + first + length(&first)? <= LAST_YEAR;
    Some(first + if is_recent { 2000 } else { 1900 })
}

impl<'a> Row<'a> {
    /// The time in `columns` as one text. They are a date and perhaps a time of day, or a year and
    /// then its month and day, its day or its quarter, and perhaps the hour, minute and second.
    pub fn time(&self, columns: &[usize]) -> Cow<'a, str> {
        if let [only] = columns {
            return self.cell(*only).into();
        }
        let cell = |&column: &usize| self.cell(column).trim_end_matches(".0");
        let cells = Vec::from_iter(columns.iter().map(cell));
        let name = fold_name(&self.table.columns()[columns[1]]);
        let is_year = cells[0].len() <= 4;
        let (date, clock) = match cells[..] {
            [year, quarter] if is_year && name.starts_with('q') => {
                let quarter = quarter.trim_start_matches(['Q', 'q']);
                (format!("{year}-Q{quarter}"), &[][..])
            }
            [year, day, ref clock @ ..] if is_year && name.starts_with(['d', 'j']) => {
                (format!("{year}-{day:0>3}"), clock)
            }
            [year, month] if is_year => (format!("{year}-{month:0>2}"), &[][..]),
            [year, month, day, ref clock @ ..] if year.len() == 4 => {
                (format!("{year}-{month:0>2}-{day:0>2}"), clock)
            }
            _ => (cells[0].to_owned(), &cells[1..]),
        };
        let clock = match clock {
            [] => return date.into(),
            // An hour may have a fraction, as flux towers write it.
            [hour] if let Ok(hours) = hour.replace(',', ".").parse::<f64>() => {
                let minutes = (hours * 60.0).round();
                format!("{:02}:{:02}", (minutes / 60.0).floor(), minutes % 60.0)
            }
            _ => Vec::from_iter(clock.iter().map(|part| format!("{part:0>2}"))).join(":"),
        };
        format!("{date} {clock}").into()
    }
}

impl Table {
    /// The dates in one `order`, which they note if any could tell. Or else the first row that has none.
    fn dates(&self, columns: &[usize], order: DateOrder) -> Result<Times, Row<'_>> {
        let mut first = FIRST_YEAR;
        loop {
            let (mut times, mut years, mut is_ordered) = (Times::default(), Vec::new(), false);
            times.values.reserve(self.len());
            for row in self.rows() {
                let own = moment(&row.time(columns), order, first).ok_or(row)?;
                if own.offset.is_some() || !times.offsets.is_empty() {
                    times.offsets.resize(times.values.len(), 0);
                    times.offsets.push(own.offset.unwrap_or(0));
                }
                times.values.push(own.seconds);
                years.extend(own.short_year.filter(|year| !years.contains(year)));
                is_ordered |= own.is_ordered;
            }
            (times.are_dates, times.order) = (true, is_ordered.then_some(order));
            match first_year(&years) {
                Some(own) if own != first => first = own,
                _ => return Ok(times),
            }
        }
    }

    /// Whether the dates span far less than `least` with a short year first, as in 21-06-30. The
    /// other readings would scatter such days over decades.
    fn is_year_first(&self, columns: &[usize], least: f64) -> bool {
        let read = |row: Row| parse_date(&format!("20{}", row.time(columns)), DateOrder::Dmy);
        let first = self.row(0).time(columns);
        first.get(2..3).is_some_and(|mark| "-/.".contains(mark))
            && Option::<Vec<_>>::from_iter(self.rows().map(read))
                .is_some_and(|times| 2.0 * span(&times) < least)
    }

    /// Times that are dates in neither order, as `row` shows. They must be plain numbers.
    fn plain_times(&self, columns: &[usize], row: Row) -> Result<Times, Error> {
        let is_date = |row: &Row| {
            let reads = |order| parse_date(&row.time(columns), order).is_some();
            reads(DateOrder::Dmy) || reads(DateOrder::Mdy)
        };
        let dated = self.rows().filter(is_date).count();
        if dated == self.len() {
            return Err(row.fault(columns, TableError::DateOrder));
        }
        let is_number = |row: &Row| DecimalMark::reads(&row.time(columns));
        // Some counts look like dates without separators, but few do.
        let unreadable = match 2 * dated > self.len() || !is_number(&self.row(0)) {
            true => Some(row),
            false => self.rows().find(|row| !is_number(row)),
        };
        match unreadable {
            Some(row) if self.says_total(row) => Err(row.error(TableError::Totals)),
            Some(row) => Err(row.fault(columns, TableError::NotATime)),
            None => Ok(Times {
                values: self.values(columns[0], |_| false)?,
                ..Times::default()
            }),
        }
    }

    /// A column of dates or of plain numbers, without missing cells. Several `columns` are read as
    /// one, as by [`Row::time`]. Panics unless there is at least one.
    ///
    /// The day and the month come in the `given` order. Without one, the column's own cells
    /// settle it, and failing that the `preferred` one does, or it is an error.
    pub fn times(
        &self,
        columns: &[usize],
        given: Option<DateOrder>,
        preferred: Option<DateOrder>,
    ) -> Result<Times, Error> {
        assert!(!columns.is_empty());
        let day_first = match self.dates(columns, DateOrder::Dmy) {
            Ok(times) if times.order.is_none() => return Ok(times),
            other => other,
        };
        let month_first = self.dates(columns, DateOrder::Mdy);
        let readings = [&day_first, &month_first].into_iter().flatten();
        let least = readings.map(|times| span(&times.values)).reduce(f64::min);
        if given.is_none() && least.is_some_and(|least| self.is_year_first(columns, least)) {
            return Err(self.row(0).fault(columns, TableError::ShortYear));
        }
        match (day_first, month_first, given) {
            (Ok(one), Ok(other), _) => {
                let differing = (0..self.len()).find(|&row| one.values[row] != other.values[row]);
                match (differing, given.or(preferred)) {
                    (None, _) => Ok(Times { order: None, ..one }),
                    (_, Some(DateOrder::Dmy)) => Ok(one),
                    (_, Some(DateOrder::Mdy)) => Ok(other),
                    (Some(row), _) => Err(self.row(row).fault(columns, TableError::AmbiguousDate)),
                }
            }
            (Ok(times), _, None | Some(DateOrder::Dmy)) => Ok(times),
            (_, Ok(times), None | Some(DateOrder::Mdy)) => Ok(times),
            (Err(row), Ok(_), _) | (Ok(_), Err(row), _) => {
                Err(row.fault(columns, TableError::DateOrder))
            }
            // The reading that gets further is the likelier one.
            (Err(one), Err(other), _) => {
                self.plain_times(columns, std::cmp::max_by_key(one, other, Row::line))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(cells: &[&str], given: Option<DateOrder>) -> Result<Times, String> {
        let rows: String = cells.iter().map(|cell| format!("{cell};1\n")).collect();
        let table = Table::parse("t.csv", &format!("time;x\n{rows}"), &["time"]).unwrap();
        table
            .times(&[0], given, None)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn one_moment_reads_the_same_however_it_is_written() {
        for text in [
            "2021-06-13 15:30",
            "2021/6/13 15:30:00.000",
            "2021-06-13T15:30:00Z",
            "2021-06-13T17:30+02:00",
            "2021-06-13 10:00:00 -0530",
            "2021-06-13 15:30 UTC",
            "13.06.2021 15:30",
            "6/13/21 3:30 PM",
            "13-Jun-21 15:30",
            "June 13, 2021 3:30:00 pm",
            "202106131530",
        ] {
            assert_eq!(
                times(&[text], None).map(|times| times.values),
                Ok(vec![1_623_598_200.0]),
                "{text}"
            );
        }
        for text in [
            "1970-02",
            "Feb 1970",
            "02/1970",
            "19700201",
            "1970-01-31 24:00",
            "1970-032",
            "1970032",
            "1970-W05-7",
            "1 Feb 70 12:00 AM",
        ] {
            assert_eq!(
                times(&[text], None).map(|times| times.values),
                Ok(vec![31.0 * 86_400.0]),
                "{text}"
            );
        }
        for text in [
            "2021-02-30",
            "2021-06-13 25:00",
            "2021-06-13 10:00 +9999",
            "2021Q5",
            "2021-366",
            "é:é",
            "NA",
            "12:30",
        ] {
            assert!(
                times(&["2021-01-01", text], None)
                    .unwrap_err()
                    .starts_with("t.csv, line 3: "),
                "{text}"
            );
        }
    }

    #[test]
    fn the_whole_column_settles_the_order() {
        let order = |cells, given| {
            times(cells, given).map(|times| (times.order, times.values[0] / 86_400.0))
        };
        assert_eq!(
            order(&["1/2/1970", "13/2/1970"], None),
            Ok((Some(DateOrder::Dmy), 31.0))
        );
        assert_eq!(
            order(&["1/2/1970", "1/13/1970"], None),
            Ok((Some(DateOrder::Mdy), 1.0))
        );
        assert_eq!(
            order(&["1/2/1970"], Some(DateOrder::Mdy)),
            Ok((Some(DateOrder::Mdy), 1.0))
        );
        let message = order(&["1/1/1970", "1/2/1970"], None).unwrap_err();
        assert!(
            message.contains("line 3") && message.contains("columns.dates"),
            "{message}"
        );
        assert!(
            order(&["21-06-29", "21-06-30"], None)
                .unwrap_err()
                .contains("four digits")
        );
        assert_eq!(
            order(&["13-01-70", "14-01-70"], None),
            Ok((Some(DateOrder::Dmy), 12.0))
        );
        assert!(
            order(&["13/2/1970", "2/13/1970"], None)
                .unwrap_err()
                .contains("line 3")
        );
        assert!(
            order(&["13/2/1970"], Some(DateOrder::Mdy))
                .unwrap_err()
                .contains("line 2")
        );
    }

    #[test]
    fn two_digit_years_keep_a_series_in_order() {
        for (first, last) in [
            (1960, 1975),
            (1931, 2020),
            (1995, 2005),
            (2030, 2050),
            (1921, 2020),
        ] {
            let [short, full] = [100, 10_000].map(|modulus| {
                let cells = Vec::from_iter(
                    (first..=last).map(|year| format!("13/01/{:02}", year % modulus)),
                );
                times(
                    &Vec::from_iter(cells.iter().map(String::as_str)),
                    Some(DateOrder::Dmy),
                )
            });
            assert_eq!(short, full, "{first}");
        }
    }

    #[test]
    fn quarters_and_split_columns_are_dates() {
        for (text, expected) in [
            ("t\n2021Q3", "2021-07-01"),
            ("t\nQ3-2021", "2021-07-01"),
            ("year,quarter\n2021,3", "2021-07-01"),
            ("year,month\n2021,Jul", "2021-07-01"),
            (
                "year,month,day,hour,minute\n2021,7,1,3,5",
                "2021-07-01 03:05",
            ),
            ("Year,DoY,Hour\n2021,32,0.5", "2021-02-01 00:30"),
            ("date,hour\n2021-07-01,24", "2021-07-02"),
        ] {
            let table = Table::parse("t.csv", text, &["t"]).unwrap();
            let columns = Vec::from_iter(0..table.columns().len());
            let times = table.times(&columns, None, None).unwrap();
            assert_eq!(
                Some(times.values[0]),
                parse_date(expected, DateOrder::Dmy),
                "{text}"
            );
        }
    }

    #[test]
    fn plain_numbers_stay_numbers() {
        for (cells, values) in [
            (["2020.5", "2020.10"], [2020.5, 2020.1]),
            (["1600000000", "1601010101"], [1.6e9, 1_601_010_101.0]),
            (["-1", "0,5"], [-1.0, 0.5]),
        ] {
            assert_eq!(
                times(&cells, None).map(|times| (times.are_dates, times.values)),
                Ok((false, values.to_vec()))
            );
        }
    }
}
