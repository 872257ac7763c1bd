//! From a site's rows to what the network reads, and from what it writes to the targets' units.

use std::ops::Range;

use refrain_data::Scaler;
use refrain_dataset::{Calendar, Dataset, Features, Interval, Layout, bounded};
use refrain_recipes_core::{Result, ensure_data};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::fill::{self, Fill, Hiding};
use crate::forecast::{Forecast, Segments};
use crate::split::{Role, Span, Split};
use crate::spreads::Spreads;
use crate::{Settings, Transform};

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fill: Option<Fill>,
    /// The targets that are never predicted below 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub never_negative: Vec<usize>,
    /// What each target's predictions are multiplied by, so that they have the total of training.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gains: Vec<f64>,
    /// For a model that is no forecast.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
}

/// How the rows that a model was trained on follow each other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pace {
    pub interval: Interval,
    /// The rows that training usually showed it before a prediction.
    pub history: usize,
}

impl Pace {
    /// `reach` has each site and the end of its training rows.
    fn of(dataset: &Dataset, reach: &[(usize, usize)], window: usize) -> Option<Self> {
        let differences =
            |&(site, end): &(usize, usize)| dataset.sites[site].differences().take(end - 1);
        Some(Self {
            interval: Interval::usual(reach.iter().flat_map(differences), dataset.are_dates)?,
            history: reach.iter().map(|own| own.1).fold(window, usize::min) / 2,
        })
    }
}

/// The part of an encoded row that comes from one input.
pub(crate) struct Group {
    pub name: String,
    pub values: Range<usize>,
    layers: usize,
}

impl Encoder {
    /// One that reads each row's own inputs alone.
    pub fn plain(features: Features, targets: Vec<Scaler>) -> Self {
        Self {
            features,
            targets,
            forecast: None,
            fill: None,
            never_negative: Vec::new(),
            gains: Vec::new(),
            pace: None,
        }
    }

    /// Looks at the training rows alone.
    pub fn fit(
        split: &Split,
        all: &Settings,
        spreads: &Spreads,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (dataset, settings) = (&*split.dataset, all.series);
        let layout = &dataset.layout;
        let reach = split.reach(Role::Train);
        let features = Features::fit(dataset, &reach, split.has_role(Role::Train), progress)?;

        let mut targets = Vec::new();
        for (name, values) in layout.targets.iter().zip(split.training_targets()) {
            ensure_data!(
                !values.is_empty(),
                "{}: target {name:?} has no value in the training rows",
                dataset.name
            );
            let knee = if settings.unbiased { KNEE } else { 1.0 };
            let scaler = match settings.transform {
                Transform::Asinh => Scaler::with_asinh_of(&values, knee),
                Transform::None => Scaler::new(values.into_iter().collect()),
            };
            if scaler.is_constant() {
                progress.warn(&format!("target {name} is constant in the training rows, so the model will predict that value"));
            }
            targets.push(scaler);
        }
        let mut encoder = Self::plain(features, targets);
        if settings.horizon > 0 {
            encoder.forecast = Some(Forecast::fit(split, &encoder.targets, all, spreads)?);
        } else {
            encoder.pace = Pace::of(dataset, &reach, settings.window);
        }
        encoder.fill = settings.fill.then(|| Fill::fit(split)).transpose()?;
        ensure_data!(
            encoder.width(layout) > 0,
            "{}: there are no inputs; add columns, or forecast the target from its own past with `series.horizon`",
            dataset.name
        );
        Ok(encoder)
    }

    /// Whether one that was read from a file fits its layout.
    pub fn fits(&self, layout: &Layout) -> bool {
        let fits = |fill: &Fill| (1..=fill::FURTHEST).contains(&fill.gap);
        self.features.fit_layout(layout)
            && self.targets.len() == layout.targets.len()
            && self.fill.as_ref().is_none_or(fits)
            && self.forecast.as_ref().is_none_or(|forecast| {
                self.fill.is_none()
                    && forecast.past.len() == self.targets.len()
                    && forecast.horizon > 0
                    && forecast.calendar.iter().all(Calendar::is_sound)
            })
    }

    /// The steps that are forecast, which may be none.
    pub fn horizon(&self) -> usize {
        self.forecast.as_ref().map_or(0, |own| own.horizon)
    }

    pub fn segments(&self) -> Option<&Segments> {
        self.forecast.as_ref()?.segments.as_ref()
    }

    /// Whether the targets are inputs too.
    pub fn reads_targets(&self) -> bool {
        self.forecast.is_some() || self.fill.is_some()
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
                let name = self.segments().map_or("time of day", |_| "the calendar");
                add(name.into(), forecast.clock_channels(), 1);
            }
        }
        for name in layout.targets.iter().filter(|_| self.fill.is_some()) {
            add(format!("nearby {name}"), fill::CHANNELS, 1);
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
    ///
    /// A model that fills gaps also reads the targets on both sides, in the rows that are `shown`
    /// and that `hiding` leaves.
    pub fn encode(
        &self,
        dataset: &Dataset,
        (site, steps): Span,
        hiding: Option<Hiding>,
        shown: impl Fn(usize) -> bool,
    ) -> Result<Vec<f32>> {
        let (site, layout) = (&dataset.sites[site], &dataset.layout);
        let mut encoded = Vec::with_capacity(steps.len() * self.width(layout));
        let mut known = match self.forecast {
            Some(_) => site.targets_before(steps.start),
            None => Vec::new(),
        };
        let filled = self.targets.iter().filter(|_| self.fill.is_some());
        let nearby = Vec::from_iter(filled.enumerate().map(|own| {
            let shown =
                |step| shown(step) && !hiding.is_some_and(|hiding| hiding.hides(step, own.0));
            fill::channels(site, own, steps.clone(), shown)
        }));
        let (first, mut left, mut last) = (steps.start, Vec::new(), Vec::new());
        site.each_row(steps, |step, row, latest| {
            let mut push = |value| encoded.push(bounded(value));
            let (mut row, mut latest) = (row, latest);
            if let Some((fill, hiding)) = self.fill.as_ref().zip(hiding) {
                row.clone_into(&mut left);
                fill.hide_inputs(hiding, step, &mut left);
                last.extend_from_slice(&latest[last.len()..]);
                for (last, &value) in last.iter_mut().zip(&left).filter(|own| !own.1.is_nan()) {
                    *last = value;
                }
                (row, latest) = (&left, &last);
            }
            self.features.encode(dataset, row, latest, &mut push);
            let around = nearby.iter().flat_map(|own| own[step - first]);
            around.for_each(&mut push);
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
    /// A gap starts from the line across it.
    pub fn bases(&self, layout: &Layout) -> Vec<Option<usize>> {
        let groups = self.groups(layout);
        let start = |target: usize| groups[layout.inputs.len() + target].values.start;
        let base = |target| self.reads_targets().then(|| start(target));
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
