//! From a site's rows to what the network reads, and from what it writes to the targets' units.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, ensure};
use refrain_data::{Moments, Scaler};
use refrain_report::words::a_few;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::data::{Dataset, Layout, Site};
use super::forecast::Forecast;
use super::split::{Role, Split};
use super::{SeriesSettings, Transform};

/// Scaled inputs are held within this many deviations, so that no sum overflows.
const FURTHEST: f64 = 1e6;
/// A past target drifts this many times as far as other inputs. A model that can read its level
/// pulls each forecast back to the training mean, long after the series has left it.
const TARGET_DRIFT: f32 = 6.0;

/// What training showed of one input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Feature {
    /// One for each column of numbers.
    pub scalers: Vec<Scaler>,
    /// Each has a channel, in which it is 1.
    pub categories: Vec<String>,
    /// Whether a further channel is 1 where the value was missing.
    is_flagged: bool,
}

/// An encoded row has each input's channels one after another. A channel has a value for each
/// layer of its input, and [`Encoder::spread`] repeats those that have only one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Encoder {
    pub features: Vec<Feature>,
    pub targets: Vec<Scaler>,
    pub forecast: Option<Forecast>,
}

/// The part of an encoded row that comes from one input.
pub(super) struct Group {
    pub name: String,
    pub values: Range<usize>,
    layers: usize,
}

/// Each target's values in the training rows.
pub(super) fn training_targets(dataset: &Dataset, split: &Split) -> Vec<Vec<f64>> {
    let of_target = |target| {
        let all = dataset.sites.iter().enumerate().flat_map(|(index, site)| {
            site.target(target, 0..site.len())
                .enumerate()
                .filter(move |&(step, _)| split.is(Role::Train, index, step))
        });
        all.map(|(_, value)| value)
            .filter(|value| !value.is_nan())
            .collect()
    };
    (0..dataset.layout.targets.len()).map(of_target).collect()
}

impl Encoder {
    /// Looks at the training rows alone.
    pub fn fit(
        dataset: &Dataset,
        split: &Split,
        settings: SeriesSettings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let layout = &dataset.layout;
        let (mut moments, mut rows) = (vec![Moments::default(); layout.width()], 0);
        let mut categories = vec![BTreeSet::new(); layout.inputs.len()];
        for (index, end) in split.reach(dataset, Role::Train) {
            dataset.sites[index].each_row(0..end, |step, row, _| {
                if split.is(Role::Train, index, step) {
                    rows += 1;
                    moments
                        .iter_mut()
                        .zip(row)
                        .for_each(|(moments, &value)| moments.add(value));
                    for ((_, place), seen) in layout
                        .placed()
                        .zip(&mut categories)
                        .filter(|((input, _), _)| input.is_categorical)
                    {
                        seen.extend(dataset.categories.name(row[place.start]));
                    }
                }
            })?;
        }
        let constant = layout
            .inputs
            .iter()
            .flat_map(|input| &input.columns)
            .zip(&moments)
            .filter(|(_, moments)| moments.deviation() == 0.0);
        let constant: Vec<String> = constant.map(|(name, _)| name.clone()).collect();
        if !constant.is_empty() {
            progress.warn(&format!("these inputs are constant or empty in the training rows, so their values have no effect: {}", a_few(&constant)));
        }
        let features = layout
            .placed()
            .zip(categories)
            .map(|((input, place), categories)| {
                let counts = moments[place.clone()].iter().map(Moments::count);
                Feature {
                    scalers: moments[place]
                        .iter()
                        .filter(|_| !input.is_categorical)
                        .map(|&moments| Scaler::new(moments))
                        .collect(),
                    categories: categories.into_iter().map(String::from).collect(),
                    is_flagged: counts.clone().any(|count| (1..rows).contains(&count)),
                }
            });
        let features = features.collect();

        let mut targets = Vec::new();
        for (name, values) in layout.targets.iter().zip(training_targets(dataset, split)) {
            ensure!(
                !values.is_empty(),
                "{}: target {name:?} has no value in the training rows",
                dataset.name
            );
            let scaler = match settings.transform {
                Transform::Asinh => Scaler::with_asinh(&values),
                Transform::None => Scaler::new(values.into_iter().collect()),
            };
            if scaler.is_constant() {
                progress.warn(&format!("target {name} is constant in the training rows, so the model will predict that value"));
            }
            targets.push(scaler);
        }
        let forecast = (settings.horizon > 0)
            .then(|| Forecast::fit(dataset, split, &targets, settings.horizon))
            .transpose()?;
        let encoder = Self {
            features,
            targets,
            forecast,
        };
        ensure!(
            encoder.width(layout) > 0,
            "{}: there are no inputs; add columns, or forecast the target from its own past with --horizon",
            dataset.name
        );
        Ok(encoder)
    }

    /// Whether one that was read from a file fits its layout.
    pub fn fits(&self, layout: &Layout) -> bool {
        let fits = |(feature, input): (&Feature, &super::data::Input)| match input.is_categorical {
            true => feature.scalers.is_empty(),
            false => feature.scalers.len() == input.columns.len() && feature.categories.is_empty(),
        };
        (self.features.len(), self.targets.len()) == (layout.inputs.len(), layout.targets.len())
            && self.features.iter().zip(&layout.inputs).all(fits)
            && self.forecast.as_ref().is_none_or(|forecast| {
                forecast.past.len() == self.targets.len() && forecast.horizon > 0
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
        for (feature, input) in self.features.iter().zip(&layout.inputs) {
            let own = if input.is_categorical {
                feature.categories.len()
            } else {
                1
            };
            add(
                input.name.clone(),
                own + usize::from(feature.is_flagged),
                input.columns.len(),
            );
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
        self.groups(layout)
            .last()
            .map_or(0, |group| group.values.end)
    }

    /// For each value of `[channels, layers]`, its place in an encoded row.
    pub fn spread(&self, layout: &Layout) -> Vec<usize> {
        let (groups, layers) = (self.groups(layout), layout.layers());
        let channels = groups.iter().flat_map(|group| {
            group
                .values
                .clone()
                .step_by(group.layers)
                .map(|start| (start, group.layers))
        });
        channels
            .flat_map(|(start, own)| (0..layers).map(move |layer| start + layer % own))
            .collect()
    }

    /// The encoded rows of some steps. Each depends on that step and those before it alone. An
    /// input that has had no value yet is at its training mean.
    pub fn encode(&self, dataset: &Dataset, site: usize, steps: Range<usize>) -> Result<Vec<f32>> {
        let (site, layout) = (&dataset.sites[site], &dataset.layout);
        let mut encoded = Vec::with_capacity(steps.len() * self.width(layout));
        let mut known = if self.forecast.is_some() {
            site.targets_before(steps.start)
        } else {
            Vec::new()
        };
        site.each_row(steps, |step, row, latest| {
            let mut push = |value: f64| {
                encoded.push(if value.is_nan() {
                    0.0
                } else {
                    value.clamp(-FURTHEST, FURTHEST) as f32
                })
            };
            for (feature, (_, place)) in self.features.iter().zip(layout.placed()) {
                feature
                    .scalers
                    .iter()
                    .zip(&latest[place.clone()])
                    .for_each(|(scaler, &value)| push(scaler.apply(value)));
                for category in &feature.categories {
                    push(f64::from(
                        dataset.categories.name(latest[place.start]) == Some(category),
                    ));
                }
                if feature.is_flagged {
                    row[place]
                        .iter()
                        .for_each(|value| push(f64::from(value.is_nan())));
                }
            }
            if let Some(forecast) = &self.forecast {
                forecast.encode(site, step, &self.targets, &mut known, push);
            }
        })?;
        Ok(encoded)
    }

    /// The values that the network writes for a row: each target at each step ahead.
    pub fn outputs(&self) -> usize {
        self.targets.len().saturating_mul(
            self.forecast
                .as_ref()
                .map_or(1, |forecast| forecast.horizon),
        )
    }

    /// For each target, the place in an encoded row of what its outputs are added to. A forecast
    /// starts from the latest value, so that it follows levels which training never saw.
    pub fn bases(&self, layout: &Layout) -> Vec<Option<usize>> {
        let groups = self.groups(layout);
        (0..self.targets.len())
            .map(|target| {
                self.forecast
                    .as_ref()
                    .map(|_| groups[self.features.len() + target].values.start)
            })
            .collect()
    }

    /// The places in an encoded row of the levels that can drift, which are measured inputs and past
    /// targets, and how far each does.
    pub fn levels(&self, layout: &Layout) -> Vec<(usize, f32)> {
        let inputs = self
            .features
            .iter()
            .zip(&layout.inputs)
            .zip(self.groups(layout))
            .filter(|((_, input), _)| !input.is_static);
        let measured =
            inputs.flat_map(|((feature, _), group)| group.values.take(feature.scalers.len()));
        measured
            .map(|place| (place, 1.0))
            .chain(
                self.bases(layout)
                    .into_iter()
                    .flatten()
                    .map(|place| (place, TARGET_DRIFT)),
            )
            .collect()
    }

    /// Calls `visit` with each output of `step` whose value is known from a `chosen` row, and
    /// that value. The step must be chosen too.
    pub fn each_observed(
        &self,
        site: &Site,
        step: usize,
        chosen: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, f64),
    ) {
        if !chosen(step) {
            return;
        }
        let mut of_row = |(ahead, row): (usize, usize)| {
            for (target, &value) in site
                .targets(row)
                .iter()
                .enumerate()
                .filter(|(_, value)| !value.is_nan())
            {
                visit(ahead * self.targets.len() + target, value);
            }
        };
        match &self.forecast {
            Some(forecast) => forecast
                .rows_ahead(site, step)
                .filter(|&(_, row)| chosen(row))
                .for_each(of_row),
            None => of_row((0, step)),
        }
    }

    pub fn scaler_of(&self, output: usize) -> &Scaler {
        &self.targets[output % self.targets.len()]
    }
}
