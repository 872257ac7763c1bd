//! The simple models that a network has to beat.

use anyhow::{Result, ensure};
use refrain_data::Moments;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::encoder::{Encoder, training_targets};
use super::split::{Role, Split};
use crate::dataset::Dataset;

/// The penalty on the squared weights of the standardised inputs, as in scikit-learn's `Ridge`.
const PENALTY: f64 = 1.0;
/// Larger data gives the ridge regression evenly spaced rows, with this many values in all.
const MOST_VALUES: usize = 8_000_000;
/// The most inputs × outputs, each of which has a weight in the model file.
const MOST_WEIGHTS: usize = 1 << 22;
/// The most outputs × inputs³ that are solved for.
const MOST_WORK: f64 = 1e11;

/// The baselines, as fitted to the training rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BaselineRules {
    /// Of each target.
    pub means: Vec<f64>,
    /// For each output, a weight for each value of an encoded row, and then the intercept.
    pub ridge: Vec<Vec<f64>>,
}

/// Adds `sign` times the outer product of `row` to the lower triangle of `gram`.
fn add_product(gram: &mut [f64], row: &[f64], sign: f64) {
    for (index, sums) in gram.chunks_exact_mut(row.len()).enumerate() {
        let factor = sign * row[index];
        sums[..=index]
            .iter_mut()
            .zip(row)
            .for_each(|(sum, value)| *sum += factor * value);
    }
}

/// Solves a positive definite system from its lower triangle, by Cholesky's factor.
fn solve(mut matrix: Vec<f64>, mut values: Vec<f64>) -> Vec<f64> {
    let size = values.len();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for row in 0..size {
        for column in 0..=row {
            let rest = matrix[row * size + column]
                - dot(
                    &matrix[row * size..][..column],
                    &matrix[column * size..][..column],
                );
            matrix[row * size + column] = if column == row {
                rest.sqrt()
            } else {
                rest / matrix[column * size + column]
            };
        }
        values[row] =
            (values[row] - dot(&matrix[row * size..][..row], &values)) / matrix[row * size + row];
    }
    for row in (0..size).rev() {
        values[row] /= matrix[row * size + row];
        for column in 0..row {
            values[column] -= matrix[row * size + column] * values[row];
        }
    }
    values
}

impl BaselineRules {
    pub fn fit(
        dataset: &Dataset,
        split: &Split,
        encoder: &Encoder,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let means: Vec<f64> = training_targets(dataset, split)
            .into_iter()
            .map(|values| Moments::from_iter(values).mean())
            .collect();
        let (size, outputs, reach) = (
            encoder.width(&dataset.layout) + 1,
            encoder.outputs(),
            split.reach(dataset, Role::Train),
        );
        ensure!(
            size.saturating_mul(outputs) <= MOST_WEIGHTS,
            "{}: {} inputs times {outputs} outputs are over {MOST_WEIGHTS}; use fewer columns, targets or steps of --horizon",
            dataset.name,
            size - 1
        );
        if outputs as f64 * (size as f64).powi(3) > MOST_WORK {
            progress.warn("a ridge regression on so many inputs and outputs would take too long, so that baseline is the mean too");
            let constant =
                |output: usize| [vec![0.0; size - 1], vec![means[output % means.len()]]].concat();
            return Ok(Self {
                ridge: (0..outputs).map(constant).collect(),
                means,
            });
        }
        let is_used = |site: usize, step: usize| {
            let mut is_used = false;
            encoder.each_observed(
                &dataset.sites[site],
                step,
                |row| split.is(Role::Train, site, row),
                |_, _| is_used = true,
            );
            is_used
        };
        let used = reach.iter().flat_map(|&(site, end)| {
            (0..end)
                .filter(move |&step| is_used(site, step))
                .map(move |step| (site, step))
        });
        let stride = used
            .clone()
            .count()
            .div_ceil((MOST_VALUES / (size + outputs)).max(1));

        // Each row is followed by a 1, for the intercept. Targets are taken from their mean.
        let (mut rows, mut targets, mut gram) = (Vec::new(), Vec::new(), vec![0.0; size * size]);
        let chosen: Vec<(usize, usize)> = used.step_by(stride.max(1)).collect();
        for run in chosen.chunk_by(|a, b| a.0 == b.0) {
            let (site, first) = run[0];
            let encoded = encoder.encode(dataset, site, first..run[run.len() - 1].1 + 1)?;
            for &(_, step) in run {
                rows.extend(
                    encoded[(step - first) * (size - 1)..][..size - 1]
                        .iter()
                        .map(|&value| f64::from(value))
                        .chain([1.0]),
                );
                add_product(&mut gram, &rows[rows.len() - size..], 1.0);
                let start = targets.len();
                targets.resize(start + outputs, f64::NAN);
                encoder.each_observed(
                    &dataset.sites[site],
                    step,
                    |row| split.is(Role::Train, site, row),
                    |output, value| targets[start + output] = value - means[output % means.len()],
                );
            }
        }
        let fit = |output: usize| {
            let (mut gram, mut products) = (gram.clone(), vec![0.0; size]);
            for (row, &target) in rows
                .chunks_exact(size)
                .zip(targets.iter().skip(output).step_by(outputs))
            {
                match target.is_nan() {
                    true => add_product(&mut gram, row, -1.0),
                    false => products
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, value)| *sum += target * value),
                }
            }
            (0..size - 1).for_each(|index| gram[index * size + index] += PENALTY);
            // An output that no row has observed is left at the mean.
            let mut weights = Some(solve(gram, products))
                .filter(|weights| weights.iter().all(|weight| weight.is_finite()))
                .unwrap_or(vec![0.0; size]);
            weights[size - 1] += means[output % means.len()];
            weights
        };
        Ok(Self {
            ridge: (0..outputs).map(fit).collect(),
            means,
        })
    }

    pub fn ridge(&self, output: usize, row: &[f32]) -> f64 {
        self.ridge[output]
            .iter()
            .zip(row.iter().chain(&[1.0]))
            .map(|(weight, &value)| weight * f64::from(value))
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_system_is_solved() {
        let solution = solve(
            vec![4.0, 0.0, 0.0, 2.0, 5.0, 0.0, -2.0, 1.0, 6.0],
            vec![2.0, 15.0, 18.0],
        );
        assert!(
            solution
                .iter()
                .zip([1.0, 2.0, 3.0])
                .all(|(found, expected)| (found - expected).abs() < 1e-12),
            "{solution:?}"
        );
    }
}
