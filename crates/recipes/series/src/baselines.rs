//! The simple models that a network has to beat.

use refrain_data::Moments;
use refrain_recipes_core::Result;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::encoder::Encoder;
use crate::history::History;
use crate::ridge;
use crate::split::{Role, Split, steps_of};
use crate::spreads::Spreads;

/// The penalty on the squared weights of the standardised inputs, as in scikit-learn's `Ridge`.
const PENALTY: f64 = 1.0;
/// Larger data gives the ridge regression evenly spaced rows, with this many values in all.
const MOST_VALUES: usize = 8_000_000;
/// The most inputs × outputs, each of which has a weight in the model file.
const MOST_WEIGHTS: usize = 1 << 22;
/// The most outputs × inputs³ that are solved for, or × rows³ where those are fewer.
const MOST_WORK: f64 = 1e11;

/// The baselines, as fitted to the training rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaselineRules {
    /// Of each target.
    pub means: Vec<f64>,
    /// For each output, a weight for each value of an encoded row, and then the intercept.
    /// Without any, the ridge is the mean.
    pub ridge: Vec<Vec<f64>>,
    /// Those of a forecast.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
}

impl BaselineRules {
    pub fn fit(
        split: &Split,
        encoder: &Encoder,
        spreads: &Spreads,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (dataset, layout) = (&*split.dataset, &split.dataset.layout);
        let values = split.training_targets().into_iter();
        let means = Vec::from_iter(values.map(|values| Moments::from_iter(values).mean()));
        let forecast = encoder.forecast.as_ref();
        let mut rules = Self {
            history: forecast.map(|forecast| History::fit(split, forecast, spreads)),
            ridge: Vec::new(),
            means,
        };
        let (width, outputs) = (encoder.width(layout), encoder.outputs());
        // The targets that a model which fills gaps reads are what the ridge is asked for.
        let nearby = encoder.fill.as_ref().and(encoder.bases(layout)[0]);
        let size = 1 + nearby.unwrap_or(width);
        let reach = split.reach(Role::Train);
        let is_trained = split.has_role(Role::Train);
        let is_used = |&(site, step): &(usize, usize)| {
            let mut is_used = false;
            encoder.each_observed(dataset, site, step, is_trained, |_, _| is_used = true);
            is_used
        };
        let used = steps_of(&reach).filter(is_used);
        let most_rows = (MOST_VALUES / (size + outputs)).max(1);
        let count = used.clone().count();
        let stride = count.div_ceil(most_rows);
        if size.saturating_mul(outputs) > MOST_WEIGHTS
            || outputs as f64 * (size.min(count).min(most_rows) as f64).powi(3) > MOST_WORK
        {
            progress.warn("a ridge regression on so many inputs and outputs would take too long, so that baseline is the mean too");
            return Ok(rules);
        }

        // Each row is followed by a 1, for the intercept. Targets are taken from their mean.
        let (mut rows, mut targets) = (Vec::new(), Vec::new());
        let chosen: Vec<(usize, usize)> = used.step_by(stride.max(1)).collect();
        for run in chosen.chunk_by(|a, b| a.0 == b.0) {
            let (site, first) = run[0];
            let span = (site, first..run[run.len() - 1].1 + 1);
            let encoded = encoder.encode(dataset, span, None, |_| false)?;
            for &(_, step) in run {
                let row = &encoded[(step - first) * width..][..size - 1];
                rows.extend(row.iter().map(|&value| f64::from(value)).chain([1.0]));
                let start = targets.len();
                targets.resize(start + outputs, f64::NAN);
                encoder.each_observed(dataset, site, step, is_trained, |output, value| {
                    targets[start + output] = value - rules.mean(output);
                });
            }
        }
        let penalties = [vec![PENALTY; size - 1], vec![0.0]].concat();
        rules.ridge = ridge::fit(&rows, &targets, outputs, &penalties);
        for (weights, mean) in rules.ridge.iter_mut().zip(rules.means.iter().cycle()) {
            weights[size - 1] += mean;
        }
        Ok(rules)
    }

    fn mean(&self, output: usize) -> f64 {
        self.means[output % self.means.len()]
    }

    pub fn ridge(&self, output: usize, row: &[f32]) -> f64 {
        let Some([weights @ .., intercept]) = self.ridge.get(output).map(Vec::as_slice) else {
            return self.mean(output);
        };
        let term = |(weight, &value): (&f64, &f32)| weight * f64::from(value);
        weights.iter().zip(row).map(term).sum::<f64>() + intercept
    }
}
