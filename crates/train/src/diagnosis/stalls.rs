//! Steps that take many times their usual length, again and again.

use std::collections::VecDeque;

use refrain_report::words::{counted, duration, percent};

use super::detector::Detector;
use crate::StepRecord;

/// The usual length is the median of this many recent steps.
const RECENT: usize = 15;
/// A step stalls if it takes this many times the usual, and loses more than a busy scheduler
/// would take from it.
const RATIO: f64 = 10.0;
const LEAST_LOST: f64 = 0.05;
/// Slow steps that are this close are one stall.
const NEAR: u64 = 3;
/// The stalls that make a pattern.
const PATTERN: usize = 6;
/// Their gaps are regular if the longest is within this ratio of the shortest.
const REGULAR: f64 = 1.25;
/// The share of the time that regular stalls must cost, and that any others must.
const REGULAR_SHARE: f64 = 0.05;
const IRREGULAR_SHARE: f64 = 0.25;
/// Irregular stalls must also be more, and go on for longer, than in a burst of noise.
const IRREGULAR_COUNT: usize = 12;
const IRREGULAR_SECONDS: f64 = 10.0;

#[derive(Clone, Copy)]
struct Stall {
    step: u64,
    /// The seconds of all steps before it.
    time: f64,
    lost: f64,
}

#[derive(Default)]
pub(super) struct Stalls {
    /// Seconds and items.
    recent: VecDeque<(f64, f64)>,
    latest: VecDeque<Stall>,
    last_slow_step: Option<u64>,
    first_time: Option<f64>,
    count: usize,
    time: f64,
    lost: f64,
    lost_loading: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Stalls {
    /// A large batch may take longer, and a small one need not be quicker.
    fn usual(&self, items: f64) -> f64 {
        let per_item = median(self.recent.iter().map(|(seconds, items)| seconds / items));
        median(self.recent.iter().map(|(seconds, _)| *seconds)).max(per_item * items)
    }

    /// The mean gap between the latest stalls, if the gaps are alike.
    fn period(&self, place: impl Fn(&Stall) -> f64) -> Option<f64> {
        let places: Vec<f64> = self.latest.iter().map(place).collect();
        let gaps = places.windows(2).map(|pair| pair[1] - pair[0]);
        let regular = gaps.clone().reduce(f64::max)? <= REGULAR * gaps.clone().reduce(f64::min)?;
        (regular && places.len() == PATTERN).then(|| gaps.sum::<f64>() / (PATTERN - 1) as f64)
    }

    fn verdict(&self, usual: f64) -> Option<String> {
        let recent_lost: f64 = self.latest.iter().map(|stall| stall.lost).sum();
        let costly = recent_lost >= REGULAR_SHARE * (self.time - self.latest.front()?.time);
        let rhythm = match self.period(|stall| stall.step as f64) {
            _ if !costly => None,
            Some(steps) => Some(counted(steps.round() as usize, "step")),
            None => self.period(|stall| stall.time).map(duration),
        };
        let persistent = self.count >= IRREGULAR_COUNT
            && self.lost >= IRREGULAR_SHARE * self.time
            && self.time - self.first_time? >= IRREGULAR_SECONDS;
        let cause = match &rhythm {
            None if !persistent => return None,
            _ if self.lost_loading > self.lost / 2.0 => {
                "They wait for data, so a slow disk or network folder is likely: copy the data to a local disk"
            }
            Some(_) => {
                "So regular a pause is probably a CPU quota, as containers have, or work that is done at intervals: keep `run.threads` within the quota, and look for a periodic job"
            }
            None => {
                "Another program is probably taking the cores, or memory is being swapped: stop it, or lower `run.threads` or `train.batch_size`"
            }
        };
        Some(format!(
            "steps keep stalling{}: {} of about {} each, where a step takes {}, have cost {} of the time. {cause}",
            rhythm.map_or_else(String::new, |gap| format!(", about every {gap}")),
            counted(self.count, "stall"),
            duration(self.lost / self.count as f64),
            duration(usual),
            percent(self.lost, self.time)
        ))
    }
}

impl Detector for Stalls {
    fn observe(&mut self, record: &StepRecord) -> Option<String> {
        let (seconds, items, time) = (record.times.steps(), record.items as f64, self.time);
        let usual =
            (seconds > LEAST_LOST && self.recent.len() == RECENT).then(|| self.usual(items));
        self.time += seconds;
        self.recent.push_back((seconds, items));
        if self.recent.len() > RECENT {
            self.recent.pop_front();
        }
        let usual =
            usual.filter(|usual| seconds >= RATIO * usual && seconds - usual >= LEAST_LOST)?;

        let lost = seconds - usual;
        self.lost += lost;
        self.lost_loading += record.times.load.min(lost);
        self.first_time.get_or_insert(time);
        let step = record.step;
        let last_slow = self.last_slow_step.replace(step);
        if last_slow.is_some_and(|last| step - last <= NEAR) {
            self.latest.back_mut()?.lost += lost;
            // Slow steps that never let up are not one stall.
            if step - self.latest.back()?.step <= 2 * NEAR {
                return None;
            }
        } else {
            self.latest.push_back(Stall { step, time, lost });
            if self.latest.len() > PATTERN {
                self.latest.pop_front();
            }
        }
        self.count += 1;
        self.verdict(usual)
    }
}
