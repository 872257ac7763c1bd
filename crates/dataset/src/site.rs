//! One site's rows, and what is known of the past at each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use refrain_data::Array;

use crate::codes::LARGEST;
use crate::error::{Result, ensure};

/// The rows that are read at once in a pass over a site.
const BLOCK: usize = 256;

/// One site's rows in an array.
pub(crate) struct Slice {
    pub array: Arc<Array>,
    pub missing: Arc<[f64]>,
    pub site: usize,
    pub sites: usize,
}

impl Slice {
    pub fn width(&self) -> usize {
        self.array.shape().iter().skip(1).product::<usize>() / self.sites
    }

    pub fn read(&self, step: usize, values: &mut Vec<f64>) -> Result<()> {
        let (width, first) = (self.width(), values.len());
        let start = (step * self.sites + self.site) * width;
        self.array.read(start..start + width, values)?;
        for value in &mut values[first..] {
            // A code is as often stored in single precision as in double.
            let is_code = |&code: &f64| code == *value || f64::from(code as f32) == *value;
            if self.missing.iter().any(is_code) {
                *value = f64::NAN;
            }
            ensure!(
                value.is_nan() || value.abs() < LARGEST,
                "{}: {value:e} at time {step} of site {} is too large; replace it by NaN, or pass it to `columns.missing`",
                self.array.path().display(),
                self.site
            );
        }
        Ok(())
    }
}

/// The inputs that change with time.
pub(crate) enum Values {
    Rows(Vec<f64>),
    Array(Slice),
}

/// At least one row, in order of time.
pub struct Site {
    noun: &'static str,
    /// As the data has it. A lone series has none.
    pub name: String,
    /// Each row's time.
    pub times: Arc<[f64]>,
    /// Each row whose offset from UTC is not that of the row before, with that offset in seconds.
    pub(crate) offsets: Vec<(usize, i32)>,
    pub(crate) attributes: Vec<f64>,
    values: Values,
    targets: Vec<f64>,
    /// For each block that lacks a value, each input's latest one before that block. With it,
    /// a window can be filled without reading the whole past.
    earlier: BTreeMap<usize, Vec<f64>>,
}

/// Replaces each of `latest` for which `row` has a value.
fn update(latest: &mut [f64], row: &[f64]) {
    for (latest, &value) in latest.iter_mut().zip(row) {
        *latest = if value.is_nan() { *latest } else { value };
    }
}

impl Site {
    pub(crate) fn new(
        noun: &'static str,
        name: String,
        times: Arc<[f64]>,
        values: Values,
        targets: Vec<f64>,
    ) -> Self {
        Self {
            noun,
            name,
            times,
            offsets: Vec::new(),
            attributes: Vec::new(),
            values,
            targets,
            earlier: BTreeMap::new(),
        }
    }

    /// Its rows.
    #[expect(clippy::len_without_is_empty, reason = "a site has a row")]
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// The time from each row to the next.
    pub fn differences(&self) -> impl Iterator<Item = f64> {
        self.times.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The seconds by which a row's time was written ahead of UTC, if it has an offset.
    pub fn offset(&self, step: usize) -> Option<i32> {
        let changes = self.offsets.partition_point(|&(first, _)| first <= step);
        Some(self.offsets[..changes].last()?.1)
    }

    /// A row's time by its own clock.
    pub fn local(&self, step: usize) -> f64 {
        self.times[step] + f64::from(self.offset(step).unwrap_or(0))
    }

    /// Appends the values that one column of inputs has.
    pub(crate) fn column(&self, column: usize, values: &mut Vec<f64>) -> Result<()> {
        match &self.values {
            Values::Rows(all) if column < all.len() / self.len() => {
                values.extend(all[column..].iter().step_by(all.len() / self.len()));
                Ok(())
            }
            _ => self.each_row(0..self.len(), |_, row, _| values.push(row[column])),
        }
    }

    /// What to call it in a sentence.
    pub fn label(&self) -> String {
        match &*self.name {
            "" => "the series".into(),
            name => format!("{} {name}", self.noun),
        }
    }

    /// The targets of a row.
    pub fn targets(&self, step: usize) -> &[f64] {
        let count = self.targets.len() / self.len();
        &self.targets[step * count..][..count]
    }

    /// Whether a row has a value of any target.
    pub fn has_target(&self, step: usize) -> bool {
        self.targets(step).iter().any(|value| !value.is_nan())
    }

    /// One target in some rows.
    pub fn target(
        &self,
        target: usize,
        steps: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = f64> {
        let count = self.targets.len() / self.len();
        let rows = self.targets[steps.start * count..steps.end * count].chunks_exact(count);
        rows.map(move |row| row[target])
    }

    /// The sum of a target's known values in some steps, and their number.
    pub fn target_total(&self, target: usize, steps: Range<usize>) -> (f64, usize) {
        // Four sums hide the latency of the additions.
        let (width, mut sums, mut count) = (self.targets.len() / self.len(), [0.0; 4], 0);
        let mut add = |sum: &mut f64, value: f64| {
            *sum += if value.is_nan() { 0.0 } else { value };
            count += usize::from(!value.is_nan());
        };
        let groups =
            self.targets[steps.start * width..steps.end * width].chunks_exact(sums.len() * width);
        for row in groups.remainder().chunks(width) {
            add(&mut sums[0], row[target]);
        }
        for group in groups {
            for (row, sum) in sums.iter_mut().enumerate() {
                add(sum, group[row * width + target]);
            }
        }
        (sums.iter().sum(), count)
    }

    /// Each target's latest value before `step`.
    pub fn targets_before(&self, step: usize) -> Vec<f64> {
        let latest = |target| {
            let mut values = self.target(target, 0..step);
            values.rfind(|value| !value.is_nan()).unwrap_or(f64::NAN)
        };
        (0..self.targets(0).len()).map(latest).collect()
    }

    fn read(&self, step: usize, row: &mut Vec<f64>) -> Result<()> {
        row.clear();
        match &self.values {
            Values::Rows(values) => {
                let width = values.len() / self.len();
                row.extend_from_slice(&values[step * width..][..width]);
            }
            Values::Array(slice) => slice.read(step, row)?,
        }
        row.extend_from_slice(&self.attributes);
        Ok(())
    }

    /// Reads every row once, and adds each column's missing values to `missing`.
    pub(crate) fn survey(&mut self, missing: &mut [usize]) -> Result<()> {
        let (mut row, mut before) = (Vec::new(), Vec::new());
        let mut latest = vec![f64::NAN; missing.len()];
        for step in 0..self.len() {
            if step.is_multiple_of(BLOCK) {
                before.clone_from(&latest);
            }
            self.read(step, &mut row)?;
            update(&mut latest, &row);
            if row.iter().any(|value| value.is_nan()) {
                for (count, value) in missing.iter_mut().zip(&row) {
                    *count += usize::from(value.is_nan());
                }
                let block = step / BLOCK;
                self.earlier.entry(block).or_insert_with(|| before.clone());
            }
        }
        Ok(())
    }

    /// Calls `visit` with each step, its inputs, and each input's latest value up to that step.
    pub fn each_row(
        &self,
        steps: Range<usize>,
        mut visit: impl FnMut(usize, &[f64], &[f64]),
    ) -> Result<()> {
        let (mut row, mut latest, mut first) = (Vec::new(), Vec::new(), steps.start);
        let earlier = self.earlier.get(&(first / BLOCK));
        if let Some(earlier) = earlier.filter(|_| !steps.is_empty()) {
            (latest, first) = (earlier.clone(), first - first % BLOCK);
        }
        for step in first..steps.end {
            self.read(step, &mut row)?;
            latest.resize(row.len(), f64::NAN);
            update(&mut latest, &row);
            if step >= steps.start {
                visit(step, &row, &latest);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_filled_from_the_past_wherever_it_starts() {
        let is_known = |step: usize| (3..200).contains(&step) || (700..1100).contains(&step);
        let values = (0..1200)
            .map(|step| {
                if is_known(step) {
                    step as f64
                } else {
                    f64::NAN
                }
            })
            .collect();
        let mut site = Site::new(
            "site",
            "a".into(),
            vec![0.0; 1200].into(),
            Values::Rows(values),
            vec![0.0; 1200],
        );
        let mut missing = [0];
        site.survey(&mut missing).unwrap();
        assert_eq!(missing, [603]);
        for start in 0..1190 {
            let mut seen = Vec::new();
            site.each_row(start..start + 10, |_, _, latest| {
                seen.push((!latest[0].is_nan()).then_some(latest[0] as usize))
            })
            .unwrap();
            assert!(
                seen.into_iter()
                    .eq((start..start + 10).map(|step| (0..=step).rfind(|&step| is_known(step)))),
                "{start}"
            );
        }
    }
}
