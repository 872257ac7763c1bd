//! Series that rest at the same times each week, as markets and shops do.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::Interval;
use crate::time::DAY;

const WEEK: f64 = 7.0 * DAY;
const FEWEST_WEEKS: usize = 3;
/// A step of the week is closed if it has under this share of the rows of the fullest.
const RARE: f64 = 0.1;
/// The greatest chance that rows which are missing at random left a step empty.
const CHANCE: f64 = 0.01;

/// The steps of a week, counted from Thursday at midnight, at which a series has rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Week(Vec<u32>);

impl Week {
    /// That of some local `times`, if they always skip some steps of `interval`.
    pub fn of(interval: Interval, times: impl Iterator<Item = f64>) -> Option<Self> {
        let Interval::Seconds(length @ 60.0..=DAY) = interval else {
            return None;
        };
        let (mut counts, mut weeks) = (vec![0.0; (WEEK / length) as usize + 1], HashSet::new());
        for time in times.filter(|_| DAY % length == 0.0) {
            counts[(time.rem_euclid(WEEK) / length) as usize] += 1.0;
            weeks.insert((time / WEEK).floor() as i64);
        }
        counts.pop();
        let most = counts.iter().copied().fold(0.0, f64::max);
        let open = Vec::from_iter(
            (0..)
                .zip(&counts)
                .filter(|(_, count)| **count > RARE * most)
                .map(|(step, _)| step),
        );
        let lacking = 1.0 - counts.iter().sum::<f64>() / (most * open.len() as f64);
        let chance = counts.len() as f64 * lacking.max(0.0).powi(weeks.len() as i32 - 1);
        (weeks.len() > FEWEST_WEEKS && open.len() < counts.len() && chance < CHANCE)
            .then_some(Self(open))
    }

    /// Whether one that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        !self.0.is_empty() && self.0.is_sorted()
    }

    /// The open steps of this `length` up to a local `time`, how far it lies into its step, and whether that is open.
    fn count(&self, length: f64, time: f64) -> (f64, f64, bool) {
        let within = time.rem_euclid(WEEK) / length;
        let passed = self.0.partition_point(|&step| step <= within as u32);
        let is_open = self.0[..passed].last() == Some(&(within as u32));
        (
            (time / WEEK).floor() * self.0.len() as f64 + passed as f64,
            within.fract(),
            is_open,
        )
    }

    /// Where a local `time` lies, in open steps. A closed one is halfway between two.
    pub fn place(&self, length: f64, time: f64) -> f64 {
        let (count, part, is_open) = self.count(length, time);
        count + part + if is_open { 0.0 } else { 0.5 }
    }

    /// The local time so many open `steps` after `time`.
    pub fn later(&self, length: f64, time: f64, steps: usize) -> f64 {
        let (index, open) = (
            self.count(length, time).0 + steps as f64 - 1.0,
            self.0.len() as f64,
        );
        let step = self.0[index.rem_euclid(open) as usize];
        (index / open).floor() * WEEK + f64::from(step) * length + time.rem_euclid(length)
    }
}
