//! From a row's inputs to the values that a network reads.

use std::collections::BTreeSet;

use refrain_data::{Moments, Scaler, is_skewed};
use refrain_report::Progress;
use refrain_report::words::a_few;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::names::{RESPELL, find, quoted, warn_of_twins};
use crate::{Dataset, Input, Layout};

/// Scaled inputs are held within this many deviations, so that no sum overflows.
pub(crate) const FURTHEST: f64 = 1e6;
/// Values whose mean lies this many training deviations from the training mean are probably in
/// other units.
pub const FAR: f64 = 10.0;
/// The rows of each site that this is judged by.
const SAMPLED_ROWS: usize = 16;

/// What training showed of one input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Feature {
    /// One for each column of numbers.
    pub scalers: Vec<Scaler>,
    /// Each has a channel, in which it is 1.
    pub categories: Vec<String>,
    /// Whether a further channel is 1 where the value was missing.
    pub is_flagged: bool,
}

/// How each input is encoded: its scaled columns or its categories, and then its flags.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Features(pub(crate) Vec<Feature>);

/// A scaled value as a network reads it. One that is not known is at the training mean.
pub fn bounded(value: f64) -> f32 {
    let known = if value.is_nan() { 0.0 } else { value };
    known.clamp(-FURTHEST, FURTHEST) as f32
}

/// Adds each value of a row to the moments of its column.
fn add_row(moments: &mut [Moments], row: &[f64]) {
    for (moments, &value) in moments.iter_mut().zip(row) {
        moments.add(value);
    }
}

impl Features {
    /// Looks at the `chosen` steps of some sites, each up to its end in `reach`.
    pub fn fit(
        dataset: &Dataset,
        reach: &[(usize, usize)],
        chosen: impl Fn(usize, usize) -> bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let layout = &dataset.layout;
        let (mut moments, mut rows) = (vec![Moments::default(); layout.width()], 0);
        let mut categories = vec![BTreeSet::new(); layout.inputs.len()];
        for &(index, end) in reach {
            dataset.sites[index].each_row(0..end, |step, row, _| {
                if chosen(index, step) {
                    rows += 1;
                    add_row(&mut moments, row);
                    for ((input, place), seen) in layout.placed().zip(&mut categories) {
                        if input.is_categorical {
                            seen.extend(dataset.categories.name(row[place.start]));
                        }
                    }
                }
            })?;
        }
        let columns = layout.inputs.iter().flat_map(|input| &input.columns);
        // One that is sometimes empty still tells when it is.
        let is_constant =
            |own: &Moments| own.deviation() == 0.0 && [0, rows].contains(&own.count());
        let constant = columns.zip(&moments).filter(|own| is_constant(own.1));
        let constant: Vec<String> = constant.map(|(name, _)| name.clone()).collect();
        if !constant.is_empty() {
            progress.warn(&format!("these inputs are constant or empty in the training rows, so their values have no effect: {}", a_few(&constant)));
        }
        let mut features = Vec::new();
        for ((input, place), categories) in layout.placed().zip(categories) {
            let what = format!("categories of {:?}", input.name);
            let names = categories.iter().copied();
            warn_of_twins(&dataset.name, names, &what, RESPELL, progress);
            let moments = &moments[place];
            let numbers = moments.iter().filter(|_| !input.is_categorical);
            features.push(Feature {
                scalers: numbers.copied().map(Scaler::new).collect(),
                categories: categories.into_iter().map(String::from).collect(),
                is_flagged: moments.iter().any(|own| (1..rows).contains(&own.count())),
            });
        }
        Ok(Self(features))
    }

    /// Those of an imported model, whose inputs are all numbers, with a scaler for each column.
    pub fn imported(inputs: &[Input], scalers: Vec<Scaler>) -> Self {
        let mut scalers = scalers.into_iter();
        let feature = |input: &Input| Feature {
            scalers: scalers.by_ref().take(input.columns.len()).collect(),
            categories: Vec::new(),
            is_flagged: false,
        };
        Self(inputs.iter().map(feature).collect())
    }

    /// Gives the asinh transform to each column that has a long tail in these whole sites.
    pub fn draw_in_tails(&mut self, dataset: &Dataset, sites: &[usize]) -> Result<()> {
        let features = self.0.iter_mut().zip(dataset.layout.placed());
        let scalers = features.flat_map(|(own, (_, place))| own.scalers.iter_mut().zip(place));
        for (scaler, column) in scalers {
            let mut values = Vec::new();
            for &site in sites {
                dataset.sites[site].column(column, &mut values)?;
            }
            values.retain(|value| !value.is_nan());
            if is_skewed(&values) {
                *scaler = Scaler::with_asinh(&values);
            }
        }
        Ok(())
    }

    /// Whether those that were read from a file fit their layout.
    pub fn fit_layout(&self, layout: &Layout) -> bool {
        let fits = |(feature, input): (&Feature, &Input)| match input.is_categorical {
            true => feature.scalers.is_empty(),
            false => feature.scalers.len() == input.columns.len() && feature.categories.is_empty(),
        };
        self.0.len() == layout.inputs.len() && self.0.iter().zip(&layout.inputs).all(fits)
    }

    /// For each input, its channels. A channel has a value for each of the input's columns.
    pub fn channels(&self) -> impl Iterator<Item = usize> {
        let flags = |own: &Feature| usize::from(own.is_flagged);
        let values = |own: &Feature| own.categories.len() + usize::from(!own.scalers.is_empty());
        self.0.iter().map(move |own| values(own) + flags(own))
    }

    /// The columns of numbers.
    pub fn measurements(&self) -> usize {
        self.0.iter().map(|feature| feature.scalers.len()).sum()
    }

    /// The places in an encoded row of the measurements that change with time.
    pub fn measured(&self, layout: &Layout) -> Vec<usize> {
        let (mut places, mut start) = (Vec::new(), 0);
        for ((feature, input), channels) in self.0.iter().zip(&layout.inputs).zip(self.channels()) {
            places.extend((start..start + feature.scalers.len()).filter(|_| !input.is_static));
            start += channels * input.columns.len();
        }
        places
    }

    /// Encodes a `row`, with each input's `latest` value in place of a missing one.
    pub fn encode(
        &self,
        dataset: &Dataset,
        row: &[f64],
        latest: &[f64],
        mut push: impl FnMut(f64),
    ) {
        for (feature, (_, place)) in self.0.iter().zip(dataset.layout.placed()) {
            for (scaler, &value) in feature.scalers.iter().zip(&latest[place.clone()]) {
                push(scaler.apply(value));
            }
            if !feature.categories.is_empty() {
                let name = dataset.categories.name(latest[place.start]);
                let own = name.and_then(|name| find(feature.categories.iter(), name));
                (0..feature.categories.len()).for_each(|index| push(f64::from(own == Some(index))));
            }
            if feature.is_flagged {
                for value in &row[place] {
                    push(f64::from(value.is_nan()));
                }
            }
        }
    }

    /// Warns of categories that training did not have.
    pub fn check_categories(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        let inputs = self.0.iter().zip(dataset.layout.placed());
        for (feature, (input, place)) in inputs.filter(|(_, (input, _))| input.is_categorical) {
            let mut seen = BTreeSet::new();
            for site in &dataset.sites {
                let end = if input.is_static { 1 } else { site.len() };
                site.each_row(0..end, |_, row, _| {
                    seen.extend(dataset.categories.name(row[place.start]))
                })?;
            }
            seen.retain(|name| find(feature.categories.iter(), name).is_none());
            if !seen.is_empty() {
                progress.warn(&format!("{}: column {:?} has categories that training did not have, so the model knows nothing of them: {}", dataset.name, input.name, quoted(seen)));
            }
        }
        Ok(())
    }

    /// Warns of inputs that seem to be in other units.
    pub fn check_scales(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        let mut moments = vec![Moments::default(); dataset.layout.width()];
        for site in &dataset.sites {
            for step in (0..site.len()).step_by(site.len().div_ceil(SAMPLED_ROWS)) {
                site.each_row(step..step + 1, |_, row, _| add_row(&mut moments, row))?;
            }
        }
        let is_far = |(scaler, moments): (&Scaler, &Moments)| {
            moments.count() > 0 && scaler.apply(moments.mean()).abs() > FAR
        };
        let mut far = Vec::new();
        for (feature, (input, place)) in self.0.iter().zip(dataset.layout.placed()) {
            if feature.scalers.iter().zip(&moments[place]).any(is_far) {
                far.push(input.name.clone());
            }
        }
        if !far.is_empty() {
            let (name, far) = (&dataset.name, a_few(&far));
            progress.warn(&format!("{name}: these inputs lie far from their values in training, so check their units: {far}"));
        }
        Ok(())
    }
}
