//! How long inputs bear on the targets, as far as a linear model can tell.

use refrain_data::{Moments, Scaler};
use refrain_recipes_core::Result;

use crate::ridge;
use crate::split::{Role, Split};
use refrain_dataset::Dataset;

/// The time constants of the running means that are tried, in steps.
const SPANS: [usize; 5] = [1, 4, 16, 64, 128];
/// A span is needed if it takes this share off the squared error that the shorter ones leave.
const GAIN: f64 = 0.05;
/// The columns and the rows that are looked at.
const MOST_COLUMNS: usize = 16;
const MOST_ROWS: usize = 20_000;

/// The longest span that is needed, by the training rows.
pub(crate) fn memory(dataset: &Dataset, split: &Split) -> Result<usize> {
    let placed = dataset
        .layout
        .placed()
        .filter(|(input, _)| !input.is_static && !input.is_categorical);
    let columns = Vec::from_iter(placed.flat_map(|(_, columns)| columns));
    let columns = Vec::from_iter(
        columns
            .iter()
            .step_by(columns.len().div_ceil(MOST_COLUMNS).max(1)),
    );
    let (size, outputs) = (columns.len() * SPANS.len(), dataset.layout.targets.len());
    let (mut rows, mut targets) = (Vec::new(), Vec::new());
    for (index, end) in split.reach(dataset, Role::Train) {
        let site = &dataset.sites[index];
        let end = end.min(MOST_ROWS - targets.len() / outputs);
        let mut inputs = Vec::new();
        site.each_row(0..end, |_, _, latest| {
            inputs.extend(columns.iter().map(|&&column| latest[column]))
        })?;
        let trained = |step: usize, value: f64| {
            if split.is(Role::Train, index, step) {
                value
            } else {
                f64::NAN
            }
        };
        let of_inputs = Vec::from_iter((0..columns.len()).map(|column| {
            Scaler::new(
                inputs
                    .iter()
                    .skip(column)
                    .step_by(columns.len())
                    .copied()
                    .collect(),
            )
        }));
        let of_targets = Vec::from_iter((0..outputs).map(|target| {
            Scaler::new(Moments::from_iter(
                (0..end).map(|step| trained(step, site.targets(step)[target])),
            ))
        }));
        let mut means = vec![0.0; size];
        for (step, row) in inputs.chunks(columns.len().max(1)).enumerate() {
            for (place, mean) in means.iter_mut().enumerate() {
                let value = of_inputs[place % row.len()].apply(row[place % row.len()]);
                *mean += if value.is_nan() {
                    0.0
                } else {
                    (value - *mean) / SPANS[place / row.len()] as f64
                };
            }
            let own = site
                .targets(step)
                .iter()
                .zip(&of_targets)
                .map(|(&value, scaler)| scaler.apply(trained(step, value)));
            if own.clone().any(|value| !value.is_nan()) {
                rows.push(means.clone());
                targets.extend(own.map(|value| if value.is_nan() { 0.0 } else { value }));
            }
        }
    }
    let error = |spans: usize| {
        let size = spans * columns.len();
        let weights = ridge::fit(
            &Vec::from_iter(rows.iter().flat_map(|row| &row[..size]).copied()),
            &targets,
            outputs,
            &vec![1.0; size],
        );
        let predicted = rows.iter().flat_map(|row| {
            weights
                .iter()
                .map(move |weights| weights.iter().zip(row).map(|(a, b)| a * b).sum::<f64>())
        });
        predicted
            .zip(&targets)
            .map(|(predicted, target)| (predicted - target).powi(2))
            .sum::<f64>()
    };
    let errors = Vec::from_iter((1..=SPANS.len()).filter(|_| size > 0).map(error));
    Ok(errors
        .windows(2)
        .rposition(|pair| pair[1] < (1.0 - GAIN) * pair[0])
        .map_or(1, |index| SPANS[index + 1]))
}
