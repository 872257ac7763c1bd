//! How long inputs bear on the targets, as far as a linear model can tell.

use refrain_data::Scaler;
use refrain_recipes_core::Result;

use crate::ridge;
use crate::split::{Role, Split};

/// The time constants of the running means that are tried, in steps.
const SPANS: [usize; 5] = [1, 4, 16, 64, 128];
/// A span is needed if it takes this share off the squared error that the shorter ones leave.
const GAIN: f64 = 0.05;
/// The columns and the rows that are looked at.
const MOST_COLUMNS: usize = 16;
const MOST_ROWS: usize = 20_000;

/// The longest span that is needed, by the training rows.
pub(crate) fn memory(split: &Split) -> Result<usize> {
    let dataset = &split.dataset;
    let placed = dataset.layout.placed();
    let measured = placed.filter(|(input, _)| !input.is_static && !input.is_categorical);
    let columns = Vec::from_iter(measured.flat_map(|(_, columns)| columns));
    let stride = columns.len().div_ceil(MOST_COLUMNS).max(1);
    let columns = Vec::from_iter(columns.into_iter().step_by(stride));
    let (size, outputs) = (columns.len() * SPANS.len(), dataset.layout.targets.len());
    let (mut rows, mut targets) = (Vec::new(), Vec::new());
    for (index, end) in split.reach(Role::Train) {
        let site = &dataset.sites[index];
        let end = end.min(MOST_ROWS - targets.len() / outputs);
        let mut inputs = Vec::new();
        site.each_row(0..end, |_, _, latest| {
            inputs.extend(columns.iter().map(|&column| latest[column]))
        })?;
        let trained = |step: usize, target: usize| match split.is(Role::Train, index, step) {
            true => site.targets(step)[target],
            false => f64::NAN,
        };
        let of_inputs = Vec::from_iter((0..columns.len()).map(|column| {
            let values = inputs.iter().skip(column).step_by(columns.len());
            Scaler::new(values.copied().collect())
        }));
        let of_targets = Vec::from_iter((0..outputs).map(|target| {
            let values = (0..end).map(|step| trained(step, target));
            Scaler::new(values.collect())
        }));
        let mut means = vec![0.0; size];
        for (step, row) in inputs.chunks(columns.len().max(1)).enumerate() {
            for (place, mean) in means.iter_mut().enumerate() {
                let value = of_inputs[place % row.len()].apply(row[place % row.len()]);
                *mean += match value.is_nan() {
                    true => 0.0,
                    false => (value - *mean) / SPANS[place / row.len()] as f64,
                };
            }
            let own = (0..outputs).map(|target| of_targets[target].apply(trained(step, target)));
            if own.clone().any(|value| !value.is_nan()) {
                rows.push(means.clone());
                targets.extend(own.map(|value| if value.is_nan() { 0.0 } else { value }));
            }
        }
    }
    let error = |spans: usize| {
        let size = spans * columns.len();
        let inputs = Vec::from_iter(rows.iter().flat_map(|row| &row[..size]).copied());
        let weights = ridge::fit(&inputs, &targets, outputs, &vec![1.0; size]);
        let mut squares = 0.0;
        for (row, targets) in rows.iter().zip(targets.chunks(outputs)) {
            for (weights, target) in weights.iter().zip(targets) {
                squares += (ridge::dot(weights, row) - target).powi(2);
            }
        }
        squares
    };
    let errors = Vec::from_iter((1..=SPANS.len()).filter(|_| size > 0).map(error));
    let is_gain = |pair: &[f64]| pair[1] < (1.0 - GAIN) * pair[0];
    let last = errors.windows(2).rposition(is_gain);
    Ok(last.map_or(1, |index| SPANS[index + 1]))
}
