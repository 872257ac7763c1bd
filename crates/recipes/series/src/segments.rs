//! What a forecaster of segments is given: the steps before an origin, and what is known of those after.

use std::ops::Range;

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_dataset::{Dataset, Layout};
use refrain_models::{ForecastShape, LookBacks};
use refrain_recipes_core::Result;
use refrain_tensor::Seed;

use crate::encoder::Encoder;
use crate::forecast::{Forecast, SPANS};

/// The encoded rows of some steps of a site.
pub(crate) struct Track {
    site: usize,
    first: usize,
    rows: Vec<f32>,
    /// Each row's place in time, in whole steps.
    places: Vec<usize>,
}

/// Where a forecaster's values lie in an encoded row.
pub(crate) struct Gatherer<'a> {
    forecast: &'a Forecast,
    pub shape: ForecastShape,
    width: usize,
    /// Those that are known in advance, but for the calendar, which ends the row.
    pub known: Vec<usize>,
    /// The other measurements.
    drifting: Vec<usize>,
    pub bases: Vec<usize>,
    units: Vec<Option<usize>>,
}

impl<'a> Gatherer<'a> {
    /// That of a model of segments.
    pub fn of(encoder: &'a Encoder, layout: &Layout, has_scales: bool) -> Option<Self> {
        let forecast = encoder.forecast.as_ref()?;
        let (segments, groups) = (forecast.segments.as_ref()?, encoder.groups(layout));
        let inputs = layout.inputs.iter().zip(&groups);
        let known =
            inputs.filter(|(input, _)| input.is_static || segments.known.contains(&input.name));
        let known = Vec::from_iter(known.flat_map(|(_, group)| group.values.clone()));
        let mut drifting = encoder.features.measured(layout);
        drifting.retain(|place| !known.contains(place));
        Some(Self {
            shape: ForecastShape {
                targets: encoder.targets.len(),
                look_back: segments.look_back,
                segment: segments.segment,
                horizon: forecast.horizon,
                inputs: groups[layout.inputs.len()].values.start,
                known: known.len() + forecast.clock_channels(),
                context: SPANS.len(),
                has_scales,
            },
            forecast,
            width: encoder.width(layout),
            known,
            drifting,
            bases: encoder.bases(layout).into_iter().flatten().collect(),
            units: encoder.units(layout),
        })
    }

    /// The rows that forecasts from some `origins` read, of the first `length` of a site.
    pub fn reads(&self, origins: &Range<usize>, length: usize) -> Range<usize> {
        let reads_ahead = !self.known.is_empty();
        let end = if reads_ahead { length } else { origins.end };
        origins.start.saturating_sub(self.shape.look_back)..end
    }

    /// The encoded `rows` of a site from its step `first` on.
    pub fn track(&self, dataset: &Dataset, site: usize, first: usize, rows: Vec<f32>) -> Track {
        let mut place = 0usize;
        let places = (first..first + rows.len() / self.width).map(|row| {
            let steps = self.forecast.whole_steps(&dataset.sites[site], row);
            place += steps.min(self.shape.look_back);
            place
        });
        Track {
            places: places.collect(),
            site,
            first,
            rows,
        }
    }

    /// One encoded row.
    pub fn row<'t>(&self, track: &'t Track, step: usize) -> &'t [f32] {
        &track.rows[(step - track.first) * self.width..][..self.width]
    }

    /// For each step of the look-back, the latest row up to it, and whether that is its own. The
    /// first row stands for the time before it.
    fn past(&self, track: &Track, origin: usize) -> Vec<(usize, bool)> {
        let mut index = origin - track.first;
        let last = track.places[index];
        let mut rows = Vec::from_iter((0..self.shape.look_back).map(|back| {
            index -= usize::from(index > 0 && last - track.places[index] < back);
            (track.first + index, last - track.places[index] == back)
        }));
        rows.reverse();
        rows
    }

    /// For each step of the horizon, the latest row up to it.
    fn future(&self, dataset: &Dataset, track: &Track, origin: usize) -> Vec<usize> {
        let mut rows = vec![origin; self.shape.horizon];
        if !self.known.is_empty() {
            let ahead = self.forecast.rows_ahead(&dataset.sites[track.site], origin);
            for (ahead, row) in ahead.filter(|own| own.1 < track.first + track.places.len()) {
                rows[ahead] = row;
            }
            (1..rows.len()).for_each(|ahead| rows[ahead] = rows[ahead].max(rows[ahead - 1]));
        }
        rows
    }

    /// The look-backs of some origins. In training, each has a seed, by which the inputs that are
    /// not known in advance get an offset with the deviation `drift`.
    pub fn gather(
        &self,
        dataset: &Dataset,
        origins: &[(&Track, usize, Seed)],
        drift: f32,
    ) -> Result<LookBacks> {
        let (shape, forecast) = (self.shape, self.forecast);
        let (targets, look_back, width) = (shape.targets, shape.look_back, shape.inputs);
        let (count, steps) = (origins.len(), shape.steps());
        let [mut levels, mut units, mut context, mut inputs, mut known] =
            [const { Vec::<f32>::new() }; 5];
        let (mut sources, mut is_whole) = (Vec::new(), true);
        for &(track, origin, seed) in origins {
            let (site, past) = (&dataset.sites[track.site], self.past(track, origin));
            for (target, (&base, unit)) in self.bases.iter().zip(&self.units).enumerate() {
                levels.extend(past.iter().map(|&(step, _)| self.row(track, step)[base]));
                context.extend_from_slice(&self.row(track, origin)[base + 1..][..SPANS.len()]);
                units.push(unit.map_or(1.0, |unit| self.row(track, origin)[unit]));
                let has =
                    |slot: usize| past[slot].1 && !site.targets(past[slot].0)[target].is_nan();
                // Before the first value, the latest of all stands in.
                let last = (0..look_back).rfind(|&slot| has(slot));
                let mut source = last.unwrap_or(look_back - 1);
                for slot in 0..look_back {
                    source = if has(slot) { slot } else { source };
                    is_whole &= source == slot;
                    sources.push(source as u32);
                }
            }
            let start = inputs.len();
            for &(step, _) in &past {
                let row = self.row(track, step);
                inputs.extend_from_slice(&row[..width]);
                known.extend(self.known.iter().map(|&place| row[place]));
                known.extend_from_slice(&row[self.width - forecast.clock_channels()..]);
            }
            let mut rng = seed.rng();
            for &place in self.drifting.iter().filter(|_| drift > 0.0) {
                let offset = drift * 3f32.sqrt() * rng.random_range(-1.0..1.0);
                let column = inputs[start + place..].iter_mut().step_by(width);
                column.for_each(|value| *value += offset);
            }
            inputs.resize(start + steps * width, 0.0);
            for (ahead, step) in self.future(dataset, track, origin).into_iter().enumerate() {
                for &place in &self.known {
                    let value = self.row(track, step)[place];
                    inputs[start + (look_back + ahead) * width + place] = value;
                    known.push(value);
                }
                let time = site.local(origin) + forecast.lead(site, origin, ahead + 1);
                forecast.encode_calendar(time, |value| known.push(value as f32));
            }
            let beyond = steps - look_back - shape.horizon;
            known.resize(known.len() + beyond * shape.known, 0.0);
        }
        let (shape, cpu) = ((count, targets, look_back), &Device::Cpu);
        let sources = (!is_whole).then(|| Tensor::from_vec(sources, shape, cpu));
        Ok(LookBacks {
            levels: Tensor::from_vec(levels, shape, cpu)?,
            sources: sources.transpose()?,
            context: Tensor::from_vec(context, (count, targets, SPANS.len()), cpu)?,
            units: Tensor::from_vec(units, (count, targets, 1), cpu)?,
            inputs: Tensor::from_vec(inputs, (count * steps, width), cpu)?,
            known: Tensor::from_vec(known, (count * steps, self.shape.known), cpu)?,
        })
    }
}
