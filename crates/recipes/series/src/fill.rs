//! What filling gaps adds: the targets on both sides as inputs, and artificial gaps to learn from.

use std::ops::Range;

use rand::Rng;
use refrain_data::Scaler;
use refrain_dataset::Site;
use refrain_recipes_core::Result;
use refrain_tensor::Seed;
use serde::{Deserialize, Serialize};

use crate::split::{Role, Split};

/// One block of rows in this many is hidden at a time.
pub(crate) const PASSES: usize = 4;
/// For each target: the line across its gap, whether it is in one, and the distance to either end.
pub(crate) const CHANNELS: usize = 4;
/// Rows further apart than this count as that far.
pub(crate) const FURTHEST: usize = 4096;
/// The gap that is assumed where the training rows have none, and the longest typical one.
const GAPS: [usize; 2] = [8, 256];

/// What the gaps of the training rows are like.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fill {
    /// The rows of the gap that the median missing value lies in.
    pub gap: usize,
    /// Whether a row that lacks one target mostly has another.
    pub are_apart: bool,
    /// For each column of inputs, the share of its values that are lost with the target.
    pub outages: Vec<f64>,
}

/// Artificial gaps: blocks of rows whose targets a model is not shown.
#[derive(Clone, Copy)]
pub(crate) struct Hiding {
    length: usize,
    offset: usize,
    are_apart: bool,
}

impl Hiding {
    fn block(self, step: usize) -> usize {
        (step + self.offset) / self.length
    }

    pub fn hides(self, step: usize, target: usize) -> bool {
        (self.block(step) + target * usize::from(self.are_apart)).is_multiple_of(PASSES)
    }
}

impl Fill {
    pub fn fit(split: &Split) -> Result<Self> {
        let (dataset, reach, mut gaps) = (&split.dataset, split.reach(Role::Train), Vec::new());
        // Of the whole rows and of those in gaps: their number, and each column's missing values.
        let (mut counts, mut missing) = ([0.0f64; 2], vec![[0.0; 2]; dataset.layout.width()]);
        let mut apart = 0.0;
        for &(index, end) in &reach {
            let site = &dataset.sites[index];
            for target in 0..dataset.layout.targets.len() {
                let values = Vec::from_iter(site.target(target, 0..end));
                let runs = values.split(|value| !value.is_nan());
                gaps.extend(runs.flat_map(|run| std::iter::repeat_n(run.len(), run.len())));
            }
            site.each_row(0..end, |step, row, _| {
                let is_gap = site.targets(step).iter().any(|value| value.is_nan());
                counts[usize::from(is_gap)] += 1.0;
                apart += f64::from(is_gap && site.has_target(step));
                for (count, value) in missing.iter_mut().zip(row) {
                    count[usize::from(is_gap)] += f64::from(value.is_nan());
                }
            })?;
        }
        gaps.sort_unstable();
        let rows = reach.iter().map(|&(_, end)| end).sum::<usize>() / reach.len();
        let gap = gaps.get(gaps.len() / 2).unwrap_or(&GAPS[0]);
        let outage = |missing: [f64; 2]| {
            let [whole, gaps] = [0, 1].map(|kind| 1.0 - missing[kind] / counts[kind].max(1.0));
            // A column that is mostly empty anyway, as one of holidays is, says little by being so.
            let lost = (1.0 - gaps / whole).max(0.0);
            if whole > 0.5 { lost } else { 0.0 }
        };
        Ok(Self {
            gap: (rows / (4 * PASSES)).min(*gap).clamp(1, GAPS[1]),
            are_apart: 2.0 * apart > counts[1],
            outages: missing.into_iter().map(outage).collect(),
        })
    }

    /// Gaps of the typical length. The [`PASSES`] hide each value once.
    pub fn pass(&self, pass: usize) -> Hiding {
        Hiding {
            length: self.gap,
            offset: pass * self.gap,
            are_apart: self.are_apart,
        }
    }

    /// Gaps to train on. Half are typical, and the others from one row to eight times that.
    pub fn drawn(&self, seed: Seed) -> Hiding {
        let mut rng = seed.rng();
        let length = match rng.random() {
            true => self.gap,
            false => (8.0 * self.gap as f64).powf(rng.random()) as usize,
        };
        Hiding {
            length,
            offset: rng.random_range(0..PASSES * length * FURTHEST),
            are_apart: self.are_apart != rng.random_bool(0.25),
        }
    }

    /// Takes from a `row` in an artificial gap the inputs that real gaps lack, as often as they do.
    pub fn hide_inputs(&self, hiding: Hiding, step: usize, row: &mut [f64]) {
        // Multiples of the golden ratio are evenly spread.
        let chance = (hiding.block(step) as f64 * 0.618_033_988_749_895).fract();
        for (value, &share) in row.iter_mut().zip(&self.outages) {
            if chance < share && hiding.hides(step, 0) {
                *value = f64::NAN;
            }
        }
    }
}

/// A target's channels at each of some `steps`, from the values that are `shown`.
pub(crate) fn channels(
    site: &Site,
    (target, scaler): (usize, &Scaler),
    steps: Range<usize>,
    shown: impl Fn(usize) -> bool,
) -> Vec<[f64; CHANNELS]> {
    let value = |step: usize| site.targets(step)[target];
    let has = |step: &usize| !value(*step).is_nan() && shown(*step);
    let mut before = (0..steps.start).rfind(has);
    let mut after = (steps.start..site.len()).find(has);
    let of_step = |step: usize| {
        if after.is_some_and(|own| own < step) {
            after = (step..site.len()).find(has);
        }
        before = after.filter(|&own| own == step).or(before);
        let level = match (before, after) {
            (Some(from), Some(to)) if from < to => {
                value(from) + (value(to) - value(from)) * (step - from) as f64 / (to - from) as f64
            }
            _ => before.or(after).map_or(f64::NAN, value),
        };
        let [back, on] = [before, after].map(|end| {
            let rows = end.map_or(FURTHEST, |end| end.abs_diff(step).min(FURTHEST));
            (rows as f64).ln_1p() / 2.0
        });
        let is_gap = after != Some(step);
        [scaler.apply(level), f64::from(is_gap), back, on]
    };
    steps.map(of_step).collect()
}
