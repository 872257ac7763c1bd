//! The model of a run, with the rows that it learns from.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use refrain_data::{Window, Windows};
use refrain_dataset::Dataset;
use refrain_models::RegressorKind;
use refrain_recipes_core::Result;
use refrain_tensor::Parameters;

use crate::calibration::{Calibration, Trial};
use crate::description::Network;
use crate::fill::PASSES;
use crate::running::{Seen, Way};
use crate::segments::Track;
use crate::split::{Role, Span, Split};
use crate::spreads::Spreads;
use crate::totals::{Pass, Totals};
use crate::{Predictor, SeriesSettings, Settings};

/// About how many look-backs a forecaster of segments is validated on after an epoch.
pub(crate) const LOOK_BACKS: usize = 4000;
/// About the most values that a calibration is fitted to.
const MOST_TRIALS: usize = 2_000_000;

pub(crate) struct SeriesTask {
    pub parameters: Parameters,
    pub model: Network,
    /// The same model on the same memory, without a graph.
    pub predictor: Predictor,
    pub dataset: Arc<Dataset>,
    pub split: Split,
    /// What each site's errors are divided by, in the targets' units. Without them, the loss is that
    /// of the scaled targets.
    pub spreads: Option<Spreads>,
    /// The training rows, and then those of a refit, if that is possible.
    pub courses: Vec<Course>,
    pub totals: Totals,
    pub series: SeriesSettings,
    /// For a forecaster of segments, the rows of each site that is not only tested.
    pub tracks: HashMap<usize, Track>,
    /// The sites with validation rows, and the steps from the first of those to the last.
    pub valid: Vec<Span>,
}

/// Some sites in windows.
pub(crate) struct Course {
    /// The sequences of `windows`.
    pub sites: Vec<usize>,
    pub windows: Windows,
}

impl Course {
    /// Each site up to its end in `reach`. A forecaster of segments takes one origin from a window.
    pub fn new(reach: &[(usize, usize)], settings: &Settings) -> Self {
        let window = match settings.model.kind {
            RegressorKind::Segrnn => settings.series.stride,
            _ => settings.series.window,
        };
        let (sites, ends) = reach.iter().copied().unzip();
        Self {
            sites,
            windows: Windows::new(ends, window),
        }
    }
}

impl SeriesTask {
    /// Whether the loss goes through asinh's curve.
    pub fn is_curved(&self) -> bool {
        let scalers = &self.predictor.description.encoder.targets;
        self.spreads.is_some() && scalers[0].asinh_unit().is_some()
    }

    /// Whether the model gets the factors that keep its totals.
    pub fn has_gains(&self) -> bool {
        self.is_curved() && !self.series.fill && matches!(self.model, Network::Steps(_))
    }

    /// An example is a window's number times the number of courses, plus that of its course.
    pub fn window(&self, example: usize) -> (usize, Window) {
        let course = &self.courses[example % self.courses.len()];
        let window = course.windows.get(example / self.courses.len());
        (course.sites[window.sequence], window)
    }

    /// Its site and its steps.
    pub fn steps(&self, example: usize) -> Span {
        let (site, window) = self.window(example);
        (site, window.steps)
    }

    /// The steps from the first validation row of each site to its last.
    pub fn valid_rows(&self) -> usize {
        self.valid.iter().map(|(_, steps)| steps.len()).sum()
    }

    /// Whether a step is among about `count` validation rows that are spread over all.
    pub fn sample(&self, count: usize) -> impl Fn(usize, usize) -> bool + Sync {
        let share = count as f64 / self.valid_rows() as f64;
        move |site, step| {
            // Multiples of the golden ratio keep to no season.
            let place = ((step + 7 * site) as f64 * 0.618_033_988_749_895).fract();
            place < share && self.split.is(Role::Valid, site, step)
        }
    }

    /// Calls `visit` with each validation value that a step has predicted, and its output.
    pub fn each_valid(&self, site: usize, seen: &Seen, mut visit: impl FnMut(usize, f64)) {
        let encoder = &self.predictor.description.encoder;
        let is_valid = self.split.has_role(Role::Valid);
        encoder.each_observed(&self.dataset, site, seen.step, is_valid, |output, value| {
            if !seen.outputs[output].is_nan() {
                visit(output, value);
            }
        });
    }

    /// The model as it is now, with what the validation rows say of it.
    pub fn calibrated(&self) -> Result<Predictor> {
        let mut model = self.finished(false)?.into_owned();
        let (layout, encoder) = (&model.description.layout, &model.description.encoder);
        let shrinks = matches!(self.model, Network::Segments(_));
        if !shrinks && self.series.interval.is_none() {
            return Ok(model);
        }
        let (bases, mut trials) = (encoder.bases(layout), Vec::new());
        let (outputs, level) = (encoder.outputs(), self.series.interval);
        let most = if shrinks { 4 * LOOK_BACKS } else { usize::MAX };
        let wanted = self.sample((MOST_TRIALS / outputs).min(most).max(64));
        let spans = Vec::from_iter(self.valid.iter().map(|(site, steps)| (*site, 0..steps.end)));
        let spreads = self.spreads.as_ref().filter(|_| !self.is_curved());
        let way = Way::of(&wanted, PASSES);
        model.run(&self.dataset, &spans, way, |site, seen| {
            self.each_valid(site, &seen, |output, value| {
                let (target, scaler) = (output % bases.len(), encoder.scaler_of(output));
                trials.push(Trial {
                    output,
                    observed: scaler.apply(value / encoder.gain(output)),
                    predicted: seen.outputs[output],
                    latest: bases[target].map_or(0.0, |base| seen.encoded[base].into()),
                    scale: seen.scales.get(output).copied().unwrap_or(1.0),
                    weight: spreads.map_or(1.0, |all| scaler.deviation() / all.of(site, target)),
                });
            });
        })?;
        let calibration = Calibration::fit(&trials, &layout.targets, outputs, shrinks, level)?;
        model.description.calibration = calibration;
        Ok(model)
    }

    /// The model as it would be saved now, before its calibration.
    pub fn finished(&self, is_refitted: bool) -> Result<Cow<'_, Predictor>> {
        if !self.has_gains() {
            return Ok(Cow::Borrowed(&self.predictor));
        }
        let mut kept = self.predictor.clone();
        kept.description.encoder.gains = self.pass(is_refitted)?.gains.clone();
        Ok(Cow::Owned(kept))
    }

    /// A curved model's run through the rows that it learns from.
    pub fn pass(&self, is_refitted: bool) -> Result<Arc<Pass>> {
        let chosen = |site, row| self.is_trained(is_refitted, site, row);
        let run = || Pass::new(&self.predictor, &self.split, chosen, &self.valid);
        self.totals.pass(&self.parameters, is_refitted, run)
    }

    pub fn is_trained(&self, is_refit: bool, site: usize, row: usize) -> bool {
        self.split.is(Role::Train, site, row) || is_refit && self.split.is(Role::Valid, site, row)
    }

    /// Whether each site counts alike, in the loss and in the score that is reported.
    pub fn is_by_site(&self) -> bool {
        matches!(&self.spreads, Some(spreads) if spreads.is_by_site)
    }
}
