//! Columns of dates and times, as people write them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{DecimalMark, Error, Row, Table, TableError};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// As in POSIX, two-digit years from this one on are in the twentieth century.
const FIRST_SHORT_YEAR: i16 = 69;
/// Digits alone are only a date in these years. Others are counts of steps or seconds.
const COMPACT_YEARS: std::ops::Range<&str> = "1700".."2200";

/// What comes first in a date such as `03/04/2021`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
}

/// The times of a table's rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Times {
    /// For dates, seconds since 1970, in UTC where a cell has an offset. Otherwise the numbers.
    pub values: Vec<f64>,
    /// Whether they are dates.
    pub are_dates: bool,
    /// The order in which they were read, if it made a difference.
    pub order: Option<DateOrder>,
}

/// The seconds since 1970 of a date with an optional time of day and offset: `2021-06-12`,
/// `2021-06`, `12.6.2021 15:30`, `6/12/21 3:30 PM`, `12 Jun 2021`, `2021-06-12T15:30:00+02:00`
/// or `202106121530`.
pub fn parse_date(text: &str, order: DateOrder) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    if matches!(text.len(), 6 | 8 | 10 | 12 | 14)
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && COMPACT_YEARS.contains(&&text[..4])
    {
        let text = format!("{:0<14}", if text.len() == 6 { text + "01" } else { text });
        let [month, day, hour, minute, second] = [4, 6, 8, 10, 12].map(|at| &text[at..at + 2]);
        let spelled = format!("{}-{month}-{day} {hour}:{minute}:{second}", &text[..4]);
        return parse_date(&spelled, order);
    }
    let (date, seconds) = match text.find(':') {
        Some(colon) => {
            let date = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit());
            let is_iso = |rest: &&str| rest.ends_with(|character: char| character.is_ascii_digit());
            let seconds = time_of_day(&text[date.len()..])?;
            let day = date.strip_suffix('t').filter(is_iso).unwrap_or(date);
            (day, seconds)
        }
        None => (&*text, 0.0),
    };
    let midnight = TimeZone::UTC.to_timestamp(day_of(date, order)?).ok()?;
    Some(midnight.as_second() as f64 + seconds)
}

fn digits<T: std::str::FromStr>(text: &str) -> Option<T> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
    is_plain.then(|| text.parse().ok())?
}

fn day_of(text: &str, order: DateOrder) -> Option<DateTime> {
    let parts = text.split(['-', '/', '.', ',', ' ']);
    let parts: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
    let named = |part: &str| {
        let is_meant = |month: &&str| part.len() >= 3 && month.starts_with(part);
        MONTHS.iter().position(is_meant)
    };
    let [year, month, day] = match parts[..] {
        [year, month, day] if year.len() == 4 && named(year).is_none() => [year, month, day],
        [year, month] if year.len() == 4 && named(year).is_none() && !text.contains(['.', ',']) => {
            [year, month, "1"]
        }
        [month, year] if named(month).is_some() || year.len() == 4 && text.contains(['/', '-']) => {
            [year, month, "1"]
        }
        [first, second, year]
            if named(first).is_some() || named(second).is_none() && order == DateOrder::Mdy =>
        {
            [year, first, second]
        }
        [day, month, year] => [year, month, day],
        _ => return None,
    };
    let year = match (year.len(), digits::<i16>(year)?) {
        (4, year) => year,
        (2, year @ FIRST_SHORT_YEAR..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    let month = named(month).map_or_else(|| digits(month), |index| Some(index as i8 + 1))?;
    DateTime::new(year, month, digits(day)?, 0, 0, 0, 0).ok()
}

/// The seconds from midnight in UTC.
fn time_of_day(text: &str) -> Option<f64> {
    let is_clock = |character: char| character.is_ascii_digit() || ":.,".contains(character);
    let rest = text.trim_start_matches(is_clock);
    let clock = &text[..text.len() - rest.len()];
    let (hour, minute, second): (u8, u8, f64) = match clock.split(':').collect::<Vec<_>>()[..] {
        [hour, minute] => (digits(hour)?, digits(minute)?, 0.0),
        [hour, minute, second] => {
            let second = second.replace(',', ".").parse().ok()?;
            (digits(hour)?, digits(minute)?, second)
        }
        _ => return None,
    };
    let rest = rest.trim_start();
    let (hour, zone) = match (rest.strip_prefix("am"), rest.strip_prefix("pm")) {
        (Some(zone), _) if hour <= 12 => (hour % 12, zone),
        (_, Some(zone)) if hour <= 12 => (hour % 12 + 12, zone),
        _ => (hour, rest),
    };
    let zone = zone.trim_start();
    let names = ["z", "utc", "gmt"];
    let after_name = names.iter().find_map(|name| zone.strip_prefix(name));
    let offset = match after_name.unwrap_or(zone) {
        "" => 0.0,
        offset => {
            let sign = if offset.starts_with('-') { -60.0 } else { 60.0 };
            let size = offset.strip_prefix(['+', '-'])?.replace(':', "");
            let clock: u16 = digits(&size)?;
            match size.len() {
                ..=2 => sign * f64::from(60 * clock),
                _ => sign * f64::from(60 * (clock / 100) + clock % 100),
            }
        }
    };
    let seconds = 3600.0 * f64::from(hour) + 60.0 * f64::from(minute) + second;
    // Loggers write the end of a day as 24:00.
    (minute < 60 && second < 61.0 && seconds <= 86_400.0).then_some(seconds - offset)
}

fn span(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::MIN, f64::max)
        - values.iter().copied().fold(f64::MAX, f64::min)
}

impl Table {
    /// A column of dates or of plain numbers, without missing cells. Several `columns`, such as
    /// a day and a time of day, are read as one. Panics unless there is at least one.
    ///
    /// The day and the month come in the `given` order. Without one, the column's own cells
    /// settle it, and failing that the `preferred` one does, or it is an error.
    pub fn times(
        &self,
        columns: &[usize],
        given: Option<DateOrder>,
        preferred: Option<DateOrder>,
    ) -> Result<Times, Error> {
        let cell =
            |row: Row| Vec::from_iter(columns.iter().map(|&column| row.cell(column))).join(" ");
        let column = columns[0];
        let fault = |row: Row, cause: fn(String, String) -> TableError| {
            self.error(row.line(), cause(self.columns()[column].clone(), cell(row)))
        };
        let misordered = |row| fault(row, |column, value| TableError::DateOrder { column, value });
        let unreadable = |row| match self.says_total(row) {
            true => fault(row, |_, _| TableError::Totals),
            false => fault(row, |column, value| TableError::NotATime { column, value }),
        };
        let read = |order| {
            let parse = |row| parse_date(&cell(row), order).ok_or(row);
            self.rows().map(parse).collect::<Result<Vec<f64>, Row>>()
        };
        let dates = |values, order| {
            Ok(Times {
                values,
                are_dates: true,
                order,
            })
        };
        let (day_first, month_first) = (read(DateOrder::Dmy), read(DateOrder::Mdy));
        // With a short year first, as in 21-06-30, those readings would scatter the days over decades.
        let year_first: Option<Vec<f64>> = self
            .rows()
            .map(|row| parse_date(&format!("20{}", cell(row)), DateOrder::Dmy))
            .collect();
        let readings = [&day_first, &month_first].into_iter().flatten();
        let least = readings.map(|values| span(values)).reduce(f64::min);
        if given.is_none()
            && let (Some(row), Some(year_first), Some(least)) =
                (self.rows().next(), year_first, least)
            && cell(row).get(2..3).is_some_and(|mark| "-/.".contains(mark))
            && 2.0 * span(&year_first) < least
        {
            let cause = |column, value| TableError::ShortYear { column, value };
            return Err(fault(row, cause));
        }
        match (day_first, month_first, given) {
            (Ok(one), Ok(other), _) if one == other => dates(one, None),
            (Ok(one), Ok(other), _) => match given.or(preferred) {
                Some(DateOrder::Dmy) => dates(one, Some(DateOrder::Dmy)),
                Some(DateOrder::Mdy) => dates(other, Some(DateOrder::Mdy)),
                None => {
                    let mut rows = self.rows().zip(one.iter().zip(&other));
                    let differing = rows.find(|(_, (one, other))| one != other);
                    let (row, _) = differing.expect("the readings differ");
                    let cause = |column, value| TableError::AmbiguousDate { column, value };
                    Err(fault(row, cause))
                }
            },
            (Ok(values), _, None | Some(DateOrder::Dmy)) => dates(values, Some(DateOrder::Dmy)),
            (_, Ok(values), None | Some(DateOrder::Mdy)) => dates(values, Some(DateOrder::Mdy)),
            (Err(row), Ok(_), _) | (Ok(_), Err(row), _) => Err(misordered(row)),
            (Err(one), Err(other), _) => {
                // The reading that gets further is the likelier one.
                let row = std::cmp::max_by_key(one, other, Row::line);
                let is_date = |row: &Row| {
                    let reads = |order| parse_date(&cell(*row), order).is_some();
                    reads(DateOrder::Dmy) || reads(DateOrder::Mdy)
                };
                let dated = self.rows().filter(is_date).count();
                if dated == self.len() {
                    return Err(misordered(row));
                }
                let is_number = |row: &Row| DecimalMark::reads(&cell(*row));
                // Some counts look like dates without separators, but few do.
                if 2 * dated > self.len() || !self.rows().next().as_ref().is_some_and(is_number) {
                    return Err(unreadable(row));
                }
                if let Some(row) = self.rows().find(|row| !is_number(row)) {
                    return Err(unreadable(row));
                }
                Ok(Times {
                    values: self.numbers(column)?.into_iter().flatten().collect(),
                    are_dates: false,
                    order: None,
                })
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
            "2021-06-13 10:00 +9999999",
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
