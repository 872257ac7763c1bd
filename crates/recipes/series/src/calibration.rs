//! What the validation rows say of a trained model: how far to trust its forecasts, and how wide
//! its intervals must be.

use refrain_recipes_core::{Result, ensure_data};
use serde::{Deserialize, Serialize};

use crate::split::{Role, Split};

/// An output with fewer validation values shares its factors with its target's other steps.
const ENOUGH: usize = 200;
/// The fewest and the most stretches of validation rows, whose errors count as independent.
const STRETCHES: [usize; 2] = [4, 32];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Calibration {
    /// For each target, the share of a forecast's change from the latest value that is kept.
    pub trust: Vec<f64>,
    /// For each output, the multiples of its scale that are added to give the ends of its interval.
    pub ends: Vec<[f64; 2]>,
}

/// One validation value. All are scaled.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    pub output: usize,
    pub observed: f64,
    pub predicted: f64,
    /// The latest value of a forecast.
    pub latest: f64,
    pub scale: f64,
    /// What its error is multiplied by, so that all sites count alike.
    pub weight: f64,
}

/// The validation values that an interval of this `level` needs, so that one lies beyond each end.
fn least_values(level: f64) -> usize {
    (2.0 / (1.0 - level) - 1.0 - 1e-9).ceil() as usize
}

/// Fails unless there are that many for each target.
pub(crate) fn check_validation(split: &Split, level: Option<f64>) -> Result<()> {
    let Some(level) = level else { return Ok(()) };
    for (target, name) in split.dataset.layout.targets.iter().enumerate() {
        let count = split.all_values(Role::Valid, target).count();
        let least = least_values(level);
        ensure_data!(
            count >= least,
            "{}: `series.interval = {level}` needs {least} validation rows with {name:?}, and there are {count}; hold out more, or ask for less",
            split.dataset.name
        );
    }
    Ok(())
}

/// The slope of the observed changes on the predicted ones, and its standard error by the jackknife.
/// An origin has `outputs` of the trials.
fn slope(trials: &[&Trial], horizon: usize, outputs: usize) -> [f64; 2] {
    let sums = |stretch: &[&Trial]| {
        stretch.iter().fold([0.0; 2], |[products, squares], own| {
            let change = |value: f64| own.weight * (value - own.latest);
            let (said, observed) = (change(own.predicted), change(own.observed));
            [products + said * observed, squares + said * said]
        })
    };
    let [products, squares] = sums(trials);
    let slope = products / squares;
    // A stretch has the origins of two horizons.
    let count = (trials.len() / (2 * horizon * outputs)).clamp(STRETCHES[0], STRETCHES[1]);
    let stretches = trials.chunks(trials.len().div_ceil(count).max(1)).map(sums);
    let moves = stretches.map(|[own, size]| ((products - own) / (squares - size) - slope).powi(2));
    let variance = moves.sum::<f64>() * (count - 1) as f64 / count as f64;
    [slope, variance.sqrt()]
}

/// From 0 to 1, as a slope of at most 1 rises from the `least` to one more of its standard errors.
fn belief([slope, error]: [f64; 2], least: f64) -> f64 {
    let share = (slope.min(1.0) / error - least).clamp(0.0, 1.0);
    if share.is_nan() { 1.0 } else { share }
}

/// Each target's slope, or 1 if it may well be that. A network finds patterns even in a random
/// walk, so nothing is kept unless all targets together show a slope beyond chance.
fn trust(trials: &[Trial], targets: usize, horizon: usize) -> Vec<f64> {
    let pooled = slope(&Vec::from_iter(trials), horizon, horizon * targets);
    let shared = belief(pooled, 2.0);
    let of_target = |target: usize| {
        let own = Vec::from_iter(trials.iter().filter(|own| own.output % targets == target));
        let found @ [slope, error] = slope(&own, horizon, horizon);
        shared * belief(found, 0.5) * (slope + 2.0 * error).min(1.0).abs()
    };
    (0..targets).map(of_target).collect()
}

/// The quantiles of split conformal prediction, at both ends. The prediction lies between them.
///
/// Forecasts from neighbouring origins share their errors, so that an error which is the same as
/// `overlap` others says less, and the ends move out.
fn ends(mut errors: Vec<f64>, level: f64, overlap: usize) -> [f64; 2] {
    errors.sort_by(f64::total_cmp);
    let tail = (1.0 - level) / 2.0 * errors.len() as f64 / (errors.len() + 10 * overlap) as f64;
    let beyond = (((errors.len() + 1) as f64 * tail + 1e-9) as usize).max(1);
    let (lower, upper) = (errors[beyond - 1], errors[errors.len() - beyond]);
    [lower.min(0.0), upper.max(0.0)]
}

impl Calibration {
    /// `trials` are in order of site and time. There are `outputs` for some `targets`.
    pub fn fit(
        trials: &[Trial],
        targets: &[String],
        outputs: usize,
        shrinks: bool,
        level: Option<f64>,
    ) -> Result<Self> {
        let mut own = Self::default();
        if shrinks {
            own.trust = trust(trials, targets.len(), outputs / targets.len());
        }
        let Some(level) = level else { return Ok(own) };
        let mut errors = vec![Vec::new(); outputs];
        for trial in trials {
            let predicted = own.trusted(trial.output, trial.predicted, trial.latest);
            errors[trial.output].push((trial.observed - predicted) / trial.scale);
        }
        let (mut pooled, horizon) = (Vec::new(), outputs / targets.len());
        for (target, name) in targets.iter().enumerate() {
            let of_steps = errors[target..].iter().step_by(targets.len());
            let all = Vec::from_iter(of_steps.flatten().copied());
            ensure_data!(
                !all.is_empty(),
                "{name:?} has no validation value to calibrate `series.interval` on"
            );
            pooled.push(ends(all, level, horizon * (horizon - 1) / 2));
        }
        let enough = ENOUGH.max(4 * least_values(level));
        let of_output = |(output, errors): (usize, Vec<f64>)| match errors.len() < enough {
            true => pooled[output % targets.len()],
            false => ends(errors, level, output / targets.len()),
        };
        own.ends = errors.into_iter().enumerate().map(of_output).collect();
        Ok(own)
    }

    /// A scaled forecast, drawn towards the `latest` value.
    pub fn trusted(&self, output: usize, predicted: f64, latest: f64) -> f64 {
        match self.trust.len() {
            0 => predicted,
            targets => latest + self.trust[output % targets] * (predicted - latest),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trust.is_empty() && self.ends.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_are_the_conformal_ranks() {
        let errors = |count: i32| Vec::from_iter((1..=count).map(|rank| f64::from(rank - 10)));
        assert_eq!(
            (least_values(0.9), ends(errors(19), 0.9, 0)),
            (19, [-9.0, 9.0])
        );
        assert_eq!(ends(errors(99), 0.9, 0), [-5.0, 85.0]);
        assert_eq!(ends(errors(99), 0.9, 9), [-8.0, 88.0]);
    }
}
