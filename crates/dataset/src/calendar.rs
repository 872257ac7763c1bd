//! Series that have rows at the same times of each week or month, as markets and payrolls do.

use std::collections::HashSet;

use jiff::civil::Date;
use jiff::{Span, ToSpan};
use serde::{Deserialize, Serialize};

use crate::Interval;
use crate::time::{DAY, civil};

const WEEK: f64 = 7.0 * DAY;
const FEWEST_PERIODS: usize = 3;
/// A step is closed if it has under this share of the rows of the fullest.
const RARE: f64 = 0.1;
/// The greatest chance that rows which are missing at random left a step empty.
const CHANCE: f64 = 0.01;
/// The step that stands for the last day of any month.
const LAST_DAY: u32 = 30;

/// The steps of a week or a month at which a series has rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Calendar {
    /// Steps of the series' interval, counted from Thursday at midnight.
    Week(Vec<u32>),
    /// Days, counted from 0. The last of any month is 30.
    Month(Vec<u32>),
}

impl Calendar {
    /// That of some local `times`, if they always skip some steps of `interval`, or keep to a few
    /// days of the month.
    pub fn of(interval: Interval, times: impl Iterator<Item = f64>) -> Option<Self> {
        let (length, days) = (interval.length(), interval.length() / DAY);
        let (mut calendar, steps) = match interval {
            Interval::Seconds(60.0..=DAY) if DAY % length == 0.0 => {
                (Self::Week(Vec::new()), (WEEK / length) as usize)
            }
            Interval::Seconds(_) if (5.0..=17.0).contains(&days) => (Self::Month(Vec::new()), 31),
            _ => return None,
        };
        let (mut counts, mut periods) = (vec![0.0; steps], HashSet::new());
        for time in times {
            let (period, within) = calendar.divide(length, time);
            *counts.get_mut(within as usize)? += 1.0;
            periods.insert(period as i64);
        }
        let most = counts.iter().copied().fold(0.0, f64::max);
        let (Self::Week(own) | Self::Month(own)) = &mut calendar;
        own.extend((0..steps as u32).filter(|&step| counts[step as usize] > RARE * most));
        let (open, periods) = (own.len() as f64, periods.len());
        let lacking = 1.0 - counts.iter().sum::<f64>() / (most * open);
        let steps = steps as f64;
        let by_chance = steps * lacking.max(0.0).powi(periods as i32 - 1);
        let fits = match calendar {
            Self::Week(_) => open < steps && by_chance < CHANCE,
            Self::Month(_) => (open * days / 30.0 - 1.0).abs() < 0.2 && most > 0.8 * periods as f64,
        };
        (periods > FEWEST_PERIODS && fits).then_some(calendar)
    }

    fn open(&self) -> &[u32] {
        let (Self::Week(open) | Self::Month(open)) = self;
        open
    }

    /// Whether one that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        !self.open().is_empty() && self.open().is_sorted()
    }

    /// The week or month of a local `time`, and the steps since that began.
    fn divide(&self, length: f64, time: f64) -> (f64, f64) {
        let Self::Month(_) = self else {
            return ((time / WEEK).floor(), time.rem_euclid(WEEK) / length);
        };
        let date = civil(time).unwrap_or_default().date();
        let day = match date == date.last_of_month() {
            true => f64::from(LAST_DAY),
            false => f64::from(date.day() - 1),
        };
        let month = 12.0 * f64::from(date.year()) + f64::from(date.month() - 1);
        (month, day + time.rem_euclid(DAY) / DAY)
    }

    /// The open steps of this `length` up to a local `time`, how far it lies into its step, and whether that is open.
    fn count(&self, length: f64, time: f64) -> (f64, f64, bool) {
        let (open, (period, within)) = (self.open(), self.divide(length, time));
        let passed = open.partition_point(|&step| step <= within as u32);
        let is_open = open[..passed].last() == Some(&(within as u32));
        let count = period * open.len() as f64 + passed as f64;
        (count, within.fract(), is_open)
    }

    /// Where a local `time` lies, in open steps. A closed one is halfway between two.
    pub fn place(&self, length: f64, time: f64) -> f64 {
        let (count, part, is_open) = self.count(length, time);
        count + part + if is_open { 0.0 } else { 0.5 }
    }

    /// The local time so many open `steps` after `time`.
    pub fn later(&self, length: f64, time: f64, steps: usize) -> f64 {
        let index = self.count(length, time).0 + steps as f64 - 1.0;
        let open = self.open().len() as f64;
        let period = (index / open).floor();
        let step = self.open()[index.rem_euclid(open) as usize];
        let Self::Month(_) = self else {
            return period * WEEK + f64::from(step) * length + time.rem_euclid(length);
        };
        let (year, month) = ((period / 12.0).floor(), period.rem_euclid(12.0));
        Date::new(year as i16, month as i8 + 1, 1).map_or(time, |first| {
            let day = step.min(first.days_in_month() as u32 - 1);
            let start = first.duration_since(Date::constant(1970, 1, 1));
            start.as_secs_f64() + f64::from(day) * DAY + time.rem_euclid(DAY)
        })
    }
}

/// The first or the last weekday of the month that is `months` after `time`, if `times` keep to those.
pub fn business_month(times: impl Iterator<Item = f64>, time: f64, months: usize) -> Option<f64> {
    let dates = Vec::from_iter(times.filter_map(civil).map(|own| own.date()));
    let is_weekday = |date: &Date| date.weekday().to_monday_zero_offset() < 5;
    // A holiday may follow the weekend.
    let are_first = dates.iter().all(|date| date.day() <= 4);
    let are_last = dates.iter().all(|own| own.days_in_month() - own.day() < 4);
    let is_moved = |date: &Date| date.day() != 1 && *date != date.last_of_month();
    let is_fixed = dates.windows(2).all(|pair| pair[0].day() == pair[1].day());
    let avoid_weekends = dates.iter().all(is_weekday) && dates.iter().any(is_moved);
    if !avoid_weekends || !(are_first || are_last) || is_fixed {
        return None;
    }
    let own = civil(time)?.date();
    let span = Span::new().try_months(months as i64).ok()?;
    let first = own.first_of_month().checked_add(span).ok()?;
    let later = match are_first {
        true => first.series(1.day()).find(is_weekday)?,
        false => first.last_of_month().series((-1).day()).find(is_weekday)?,
    };
    Some(time + later.duration_since(own).as_secs_f64())
}
