//! From a site's rows to what the network reads, and from what it writes to the targets' units.

use std::ops::Range;

use refrain_data::Scaler;
use refrain_dataset::{Calendar, Dataset, Features, Layout, bounded};
use refrain_recipes_core::{Result, ensure_data};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::forecast::Forecast;
use crate::split::{Role, Split};
use crate::spreads::Spreads;
use crate::{Settings, Transform};

/// A past target drifts this many times as far as other inputs. A model that can read its level
/// pulls each forecast back to the training mean, long after the series has left it.
const TARGET_DRIFT: f32 = 6.0;

/// The share of a target's median size from which asinh is logarithmic. A low one gives small
/// sites the same relative precision as large ones.
const KNEE: f64 = 0.1;

/// An encoded row has each input's channels one after another. A channel has a value for each
/// layer of its input, and [`Encoder::spread`] repeats those that have only one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encoder {
    pub features: Features,
    pub targets: Vec<Scaler>,
    pub forecast: Option<Forecast>,
    /// The targets that are never predicted below 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub never_negative: Vec<usize>,
    /// What each target's predictions are multiplied by, so that they have the total of training.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gains: Vec<f64>,
}

/// The part of an encoded row that comes from one input.
pub(crate) struct Group {
    pub name: String,
    pub values: Range<usize>,
    layers: usize,
}

impl Encoder {
    /// Looks at the training rows alone.
    pub fn fit(
        dataset: &Dataset,
        split: &Split,
        all: &Settings,
        spreads: &Spreads,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (layout, settings) = (&dataset.layout, all.series);
        let reach = split.reach(dataset, Role::Train);
        let features = Features::fit(dataset, &reach, split.has_role(Role::Train), progress)?;

        let mut targets = Vec::new();
        for (name, values) in layout.targets.iter().zip(split.training_targets(dataset)) {
            ensure_data!(
                !values.is_empty(),
                "{}: target {name:?} has no value in the training rows",
                dataset.name
            );
            let scaler = match settings.transform {
                Transform::Asinh => {
                    Scaler::with_asinh_of(&values, if settings.unbiased { KNEE } else { 1.0 })
                }
                Transform::None => Scaler::new(values.into_iter().collect()),
            };
            if scaler.is_constant() {
                progress.warn(&format!("target {name} is constant in the training rows, so the model will predict that value"));
            }
            targets.push(scaler);
        }
        let forecast = (settings.horizon > 0)
            .then(|| Forecast::fit(dataset, split, &targets, all, spreads))
            .transpose()?;
        let encoder = Self {
            features,
            targets,
            forecast,
            never_negative: Vec::new(),
            gains: Vec::new(),
        };
        ensure_data!(
            encoder.width(layout) > 0,
            "{}: there are no inputs; add columns, or forecast the target from its own past with `series.horizon`",
            dataset.name
        );
        Ok(encoder)
    }

    /// Whether one that was read from a file fits its layout.
    pub fn fits(&self, layout: &Layout) -> bool {
        self.features.fit_layout(layout)
            && self.targets.len() == layout.targets.len()
            && self.forecast.as_ref().is_none_or(|forecast| {
                forecast.past.len() == self.targets.len()
                    && forecast.horizon > 0
                    && forecast.calendar.iter().all(Calendar::is_sound)
            })
    }

    pub fn groups(&self, layout: &Layout) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let mut add = |name: String, channels: usize, layers: usize| {
            let start = groups.last().map_or(0, |group| group.values.end);
            groups.push(Group {
                name,
                values: start..start + channels * layers,
                layers,
            });
        };
        for (channels, input) in self.features.channels().zip(&layout.inputs) {
            add(input.name.clone(), channels, input.columns.len());
        }
        if let Some(forecast) = &self.forecast {
            for (past, name) in forecast.past.iter().zip(&layout.targets) {
                add(format!("past {name}"), past.channels(), 1);
            }
            if forecast.clock_channels() > 0 {
                add("time of day".into(), forecast.clock_channels(), 1);
            }
        }
        groups
    }

    /// The values in an encoded row.
    pub fn width(&self, layout: &Layout) -> usize {
        let groups = self.groups(layout);
        groups.last().map_or(0, |group| group.values.end)
    }

    /// For each value of `[channels, layers]`, its place in an encoded row.
    pub fn spread(&self, layout: &Layout) -> Vec<usize> {
        let (mut places, layers) = (Vec::new(), layout.layers());
        for group in self.groups(layout) {
            for start in group.values.step_by(group.layers) {
                places.extend((0..layers).map(|layer| start + layer % group.layers));
            }
        }
        places
    }

    /// The encoded rows of some steps. Each depends on that step and those before it alone. An
    /// input that has had no value yet is at its training mean.
    pub fn encode(&self, dataset: &Dataset, site: usize, steps: Range<usize>) -> Result<Vec<f32>> {
        let (site, layout) = (&dataset.sites[site], &dataset.layout);
        let mut encoded = Vec::with_capacity(steps.len() * self.width(layout));
        let mut known = match self.forecast {
            Some(_) => site.targets_before(steps.start),
            None => Vec::new(),
        };
        site.each_row(steps, |step, row, latest| {
            let mut push = |value| encoded.push(bounded(value));
            self.features.encode(dataset, row, latest, &mut push);
            if let Some(forecast) = &self.forecast {
                forecast.encode(site, step, &self.targets, &mut known, push);
            }
        })?;
        Ok(encoded)
    }

    /// The values that the network writes for a row: each target at each step ahead.
    pub fn outputs(&self) -> usize {
        let steps = self.forecast.as_ref().map(|forecast| forecast.horizon);
        self.targets.len().saturating_mul(steps.unwrap_or(1))
    }

    /// For each target, the place in an encoded row of what its outputs are added to. A forecast
    /// starts from the latest value, so that it follows levels which training never saw.
    pub fn bases(&self, layout: &Layout) -> Vec<Option<usize>> {
        let groups = self.groups(layout);
        let start = |target: usize| groups[layout.inputs.len() + target].values.start;
        let base = |target| self.forecast.is_some().then(|| start(target));
        (0..self.targets.len()).map(base).collect()
    }

    /// For each target, the place in an encoded row of what its outputs are multiplied by.
    pub fn units(&self, layout: &Layout) -> Vec<Option<usize>> {
        let unit = |(target, base): (usize, Option<usize>)| {
            let past = &self.forecast.as_ref()?.past[target];
            past.size.and(Some(base? + past.channels() - 1))
        };
        let bases = self.bases(layout);
        bases.into_iter().enumerate().map(unit).collect()
    }

    pub fn gain(&self, output: usize) -> f64 {
        *self.gains.get(output % self.targets.len()).unwrap_or(&1.0)
    }

    pub fn is_never_negative(&self, output: usize) -> bool {
        self.never_negative.contains(&(output % self.targets.len()))
    }

    /// An output in its target's units.
    pub fn predicted(&self, output: usize, scaled: f64) -> f64 {
        let value = self.scaler_of(output).invert(scaled) * self.gain(output);
        match self.is_never_negative(output) {
            true => value.max(0.0),
            false => value,
        }
    }

    /// All outputs of a step likewise.
    pub fn all_predicted(&self, scaled: &[f64]) -> impl Iterator<Item = f64> {
        (0..scaled.len()).map(|output| self.predicted(output, scaled[output]))
    }

    /// The places in an encoded row of the levels that can drift, which are measured inputs and past
    /// targets, and how far each does.
    pub fn levels(&self, layout: &Layout) -> Vec<(usize, f32)> {
        let measured = self.features.measured(layout).into_iter();
        let bases = self.bases(layout).into_iter().flatten();
        let mut levels = Vec::from_iter(measured.map(|place| (place, 1.0)));
        levels.extend(bases.map(|place| (place, TARGET_DRIFT)));
        levels
    }

    /// Calls `visit` with each output of `step`, at the site `index`, whose value is known from a
    /// `chosen` row, and that value. The step must be chosen too.
    pub fn each_observed(
        &self,
        dataset: &Dataset,
        index: usize,
        step: usize,
        chosen: impl Fn(usize, usize) -> bool,
        mut visit: impl FnMut(usize, f64),
    ) {
        if !chosen(index, step) {
            return;
        }
        let site = &dataset.sites[index];
        let mut of_row = |(ahead, row): (usize, usize)| {
            for (target, &value) in site.targets(row).iter().enumerate() {
                if !value.is_nan() {
                    visit(ahead * self.targets.len() + target, value);
                }
            }
        };
        match &self.forecast {
            Some(forecast) => forecast
                .rows_ahead(site, step)
                .filter(|&(_, row)| chosen(index, row))
                .for_each(of_row),
            None => of_row((0, step)),
        }
    }

    pub fn scaler_of(&self, output: usize) -> &Scaler {
        &self.targets[output % self.targets.len()]
    }
}
