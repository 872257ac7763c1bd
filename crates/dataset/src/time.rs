//! The usual time between rows.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) const DAY: f64 = 86_400.0;
const MONTH: f64 = 365.2425 / 12.0 * DAY;
/// Months and quarters differ from their mean length by less than this.
const MONTH_SLACK: f64 = 2.5 * DAY;
/// Rows this many steps apart have a gap between them.
pub const GAP: f64 = 1.5;

/// The day on which times of day without a date begin.
pub(crate) const CLOCK_DATE: &str = "1970-01-01 ";

/// One step of a series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interval {
    /// Between times that are plain numbers.
    Units(f64),
    /// Between dates.
    Seconds(f64),
    /// Between dates that follow the calendar.
    Months(u16),
}

pub(crate) fn civil(seconds: f64) -> Option<DateTime> {
    let timestamp = Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()?;
    Some(TimeZone::UTC.to_datetime(timestamp))
}

/// `2021-06-30`, whatever the time of day.
pub fn format_date(seconds: f64) -> String {
    civil(seconds).map_or_else(String::new, |time| time.date().to_string())
}

impl Interval {
    /// The median of the positive `differences` between neighbouring times, if there are any.
    pub fn usual(differences: impl Iterator<Item = f64>, are_dates: bool) -> Option<Self> {
        let mut differences: Vec<f64> =
            differences.filter(|&difference| difference > 0.0).collect();
        let middle = differences.len().checked_sub(1)? / 2;
        let median = *differences.select_nth_unstable_by(middle, f64::total_cmp).1;
        let months = (median / MONTH).round();
        // No three calendar months in a row are equally long.
        let is_fixed = months == 1.0
            && differences.len() > 2
            && differences.iter().all(|&difference| difference == median);
        let is_calendar = months >= 1.0
            && (median - months * MONTH).abs() < MONTH_SLACK
            && median != 28.0 * DAY
            && !is_fixed;
        Some(match are_dates {
            true if is_calendar => Self::Months(months as u16),
            true => Self::Seconds((median * 1e6).round().max(1.0) / 1e6),
            false => Self::Units(median),
        })
    }

    /// In seconds or plain units.
    pub fn length(self) -> f64 {
        match self {
            Self::Units(length) | Self::Seconds(length) => length,
            Self::Months(months) => f64::from(months) * MONTH,
        }
    }

    /// Where `time` lies in its day, from 0 to 1, if a day has several steps.
    pub fn time_of_day(self, time: f64) -> Option<f64> {
        matches!(self, Self::Seconds(..DAY)).then(|| time.rem_euclid(DAY) / DAY)
    }

    /// The time that lies `steps` after `origin`, as text.
    pub fn after(self, origin: f64, steps: usize) -> String {
        let later = origin + steps as f64 * self.length();
        let time = match self {
            Self::Units(_) => {
                let rounded = format!("{later:.13e}").parse::<f64>();
                return rounded.unwrap_or(later).to_string();
            }
            Self::Seconds(_) => civil(later),
            Self::Months(months) => civil(origin).and_then(|origin| {
                let span = Span::new().try_months(i64::from(months) * steps as i64);
                let later = origin.checked_add(span.ok()?).ok()?;
                match origin == origin.last_of_month() {
                    true => Some(later.last_of_month()),
                    false => Some(later),
                }
            }),
        };
        let is_daily = origin % DAY == 0.0 && self.time_of_day(origin).is_none();
        match time {
            Some(time) if is_daily && time == time.start_of_day() => time.date().to_string(),
            Some(time) => time.to_string().replace('T', " "),
            None => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use refrain_data::{DateOrder, parse_date};

    use super::*;

    #[test]
    fn steps_follow_the_clock_or_the_calendar() {
        for (times, expected) in [
            (["2020-12-31", "2021-01-31", "2021-02-28"], "2021-04-30"),
            (["2021-01-01", "2021-01-31", "2021-03-02"], "2021-05-01"),
            (["202011", "2020-12", "2021-01"], "2021-03-01"),
            (["2021-01-01", "2021-01-29", "2021-02-26"], "2021-04-23"),
            (
                ["2021-01-01 18:00", "2021-01-01 21:00", "2021-01-02 18:00"],
                "2021-01-03 00:00:00",
            ),
        ] {
            let [a, b, c] = times.map(|time| parse_date(time, DateOrder::Dmy).unwrap());
            let interval = Interval::usual([b - a, c - b, b - a].into_iter(), true).unwrap();
            assert_eq!(interval.after(c, 2), expected);
        }
        assert_eq!(Interval::Units(0.1).after(0.1, 2), "0.3");
    }
}
