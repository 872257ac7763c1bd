//! Running a model's network over some rows.

use refrain_dataset::Dataset;
use refrain_models::{Estimates, Forecaster, Regressor};
use refrain_recipes_core::{Result, ensure_model};
use refrain_tensor::Seed;

use crate::Predictor;
use crate::description::Network;
use crate::fill::Hiding;
use crate::segments::Gatherer;
use crate::split::Span;

/// The sites of one forward pass.
pub(crate) const SITES: usize = 32;
/// About the most rows of one that takes whole sites.
const WHOLE_ROWS: usize = 1 << 16;
/// The values in the look-backs of one forward pass.
const LOOK_BACK_VALUES: usize = 1 << 18;

/// What the model made of one step.
pub(crate) struct Seen<'a> {
    /// The index of its span.
    pub sequence: usize,
    pub step: usize,
    pub encoded: &'a [f32],
    /// The predictions, still scaled. Under artificial gaps, they are NaN outside those.
    pub outputs: &'a [f64],
    /// The size of their errors, if the model estimates it.
    pub scales: &'a [f64],
}

type Change<'a> = &'a (dyn Fn(usize, usize, &mut [f32]) + Sync);

/// How a model is run.
#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    /// Whether a step of a site is visited.
    pub wanted: &'a (dyn Fn(usize, usize) -> bool + Sync),
    /// The passes of artificial gaps, for a model that fills them. Without any, it sees all.
    pub passes: usize,
    /// What is done to the encoded row of a site and a step.
    pub alter: Option<Change<'a>>,
}

impl<'a> Way<'a> {
    pub const ALL: Self = Self::of(&|_, _| true, 0);

    pub const fn of(wanted: &'a (dyn Fn(usize, usize) -> bool + Sync), passes: usize) -> Self {
        Self {
            wanted,
            passes,
            alter: None,
        }
    }
}

/// One forward pass's outputs, as rows of values and of the logarithms of their scales.
struct Rows(Vec<f32>, Vec<f32>);

impl Predictor {
    /// Visits the wanted steps of each span in order, with their site. A model that carries a state
    /// starts each span from zero, and none sees a row after the span.
    pub(crate) fn run(
        &self,
        dataset: &Dataset,
        spans: &[Span],
        way: Way,
        visit: impl FnMut(usize, Seen),
    ) -> Result<()> {
        match (&self.model, self.description.gatherer()) {
            (Network::Steps(model), _) => self.run_steps(model, dataset, spans, way, visit),
            (Network::Segments(model), gatherer) => {
                let gatherer = gatherer.expect("the network was built from it");
                self.run_segments((model, &gatherer), dataset, spans, way, visit)
            }
        }
    }

    fn encode(
        &self,
        dataset: &Dataset,
        (site, steps): Span,
        hiding: Option<Hiding>,
        way: Way,
    ) -> Result<Vec<f32>> {
        let (encoder, end) = (&self.description.encoder, steps.end);
        let mut rows = encoder.encode(dataset, (site, steps.clone()), hiding, |step| step < end)?;
        if let Some(alter) = way.alter {
            let each = steps.zip(rows.chunks_exact_mut(self.description.width()));
            each.for_each(|(step, row)| alter(site, step, row));
        }
        Ok(rows)
    }

    fn averaged(&self, members: &[Estimates]) -> Result<Rows> {
        let mean = Estimates::mean(members)?;
        let flat = |all: candle_core::Tensor| all.flatten_all()?.to_vec1::<f32>();
        let values = flat(mean.values)?;
        let scales = mean.log_scales.map_or(Ok(Vec::new()), flat)?;
        ensure_model!(
            values.iter().chain(&scales).all(|value| value.is_finite()),
            "{}: the model is damaged: its predictions are not numbers",
            self.path.display()
        );
        Ok(Rows(values, scales))
    }

    fn run_steps(
        &self,
        model: &Regressor,
        dataset: &Dataset,
        spans: &[Span],
        way: Way,
        mut visit: impl FnMut(usize, Seen),
    ) -> Result<()> {
        let (layout, encoder) = (&self.description.layout, &self.description.encoder);
        let (width, count) = (self.description.width(), encoder.outputs());
        let places = Vec::from_iter(encoder.bases(layout).into_iter().zip(encoder.units(layout)));
        let (mut hidings, mut window, mut at_once) = (vec![None], self.window, SITES);
        if let Some(fill) = &encoder.fill {
            let longest = spans.iter().map(|own| own.1.len()).fold(1, usize::max);
            (window, at_once) = (longest, (WHOLE_ROWS / longest).clamp(1, SITES));
            if way.passes > 0 {
                hidings = (0..way.passes).map(|pass| Some(fill.pass(pass))).collect();
            }
        }
        let each = |sequence| hidings.iter().map(move |&hiding| (sequence, hiding));
        let sequences = Vec::from_iter((0..spans.len()).flat_map(each));
        let starts = sequences.chunks(at_once).flat_map(|group| {
            let lengths = group.iter().map(|own| spans[own.0].1.len());
            let starts = (0..lengths.fold(0, usize::max)).step_by(window);
            starts.map(move |start| (group, start))
        });
        let loading = starts.map(|(group, start)| -> Result<_> {
            let own = |&(sequence, hiding): &(usize, _)| {
                let (site, steps) = &spans[sequence];
                let [start, end] = [start, start.saturating_add(window)]
                    .map(|edge| steps.start + edge.min(steps.len()));
                self.encode(dataset, (*site, start..end), hiding, way)
            };
            let windows: Vec<_> = group.iter().map(own).collect::<Result<_>>()?;
            Ok((group, start, self.description.pack(&windows)?, windows))
        });
        let (mut outputs, mut scales, mut state) = (Vec::new(), Vec::new(), None);
        refrain_data::prefetch(0, loading, |loaded| {
            for window in loaded {
                let (group, start, inputs, windows) = window?;
                let carried = state.as_ref().filter(|_| start > 0);
                let (members, last) = model.each(&inputs, carried, None)?;
                state = Some(last.carry()?);
                let Rows(values, logarithms) = self.averaged(&members)?;
                for (index, &(sequence, hiding)) in group.iter().enumerate() {
                    let (site, first) = (spans[sequence].0, spans[sequence].1.start + start);
                    let rows = windows[index].chunks_exact(width);
                    let steps = (first..).zip(rows.zip(inputs.packing().rows_of(index)));
                    for (step, (encoded, row)) in steps.filter(|own| (way.wanted)(site, own.0)) {
                        outputs.clear();
                        scales.clear();
                        for (output, (base, unit)) in (0..count).zip(places.iter().cycle()) {
                            let unit = unit.map_or(1.0, |unit| f64::from(encoded[unit]));
                            let base = match hiding.is_none_or(|own| own.hides(step, output)) {
                                true => base.map_or(0.0, |base| f64::from(encoded[base])),
                                false => f64::NAN,
                            };
                            let place = row * count + output;
                            outputs.push(f64::from(values[place]) * unit + base);
                            scales.extend(logarithms.get(place).map(|own| unit * scale(own)));
                        }
                        let seen = Seen {
                            sequence,
                            step,
                            encoded,
                            outputs: &outputs,
                            scales: &scales,
                        };
                        visit(site, seen);
                    }
                }
            }
            Ok(())
        })
    }

    fn run_segments(
        &self,
        (model, gatherer): (&Forecaster, &Gatherer),
        dataset: &Dataset,
        spans: &[Span],
        way: Way,
        mut visit: impl FnMut(usize, Seen),
    ) -> Result<()> {
        let (calibration, shape) = (&self.description.calibration, gatherer.shape);
        let count = self.description.encoder.outputs();
        let values = shape.steps() * (shape.targets + (shape.inputs + shape.known) / 4);
        let at_once = (LOOK_BACK_VALUES / values).clamp(1, self.window);
        for (sequence, (site, steps)) in spans.iter().enumerate() {
            let origins = Vec::from_iter(steps.clone().filter(|&step| (way.wanted)(*site, step)));
            let Some((first, last)) = origins.first().zip(origins.last()) else {
                continue;
            };
            let read = gatherer.reads(&(*first..last + 1), steps.end);
            let rows = self.encode(dataset, (*site, read.clone()), None, way)?;
            let track = gatherer.track(dataset, *site, read.start, rows);
            for origins in origins.chunks(at_once) {
                let given =
                    Vec::from_iter(origins.iter().map(|&step| (&track, step, Seed::new(0))));
                let given = gatherer.gather(dataset, &given, 0.0)?;
                let Rows(values, logarithms) = self.averaged(&model.each(&given, None)?)?;
                for (row, (&step, values)) in origins.iter().zip(values.chunks(count)).enumerate() {
                    let encoded = gatherer.row(&track, step);
                    let each = values.iter().zip(gatherer.bases.iter().cycle());
                    let outputs = each.enumerate().map(|(output, (&value, &base))| {
                        calibration.trusted(output, value.into(), encoded[base].into())
                    });
                    let scales = logarithms.iter().skip(row * count).take(count).map(scale);
                    let seen = Seen {
                        sequence,
                        step,
                        encoded,
                        outputs: &Vec::from_iter(outputs),
                        scales: &Vec::from_iter(scales),
                    };
                    visit(*site, seen);
                }
            }
        }
        Ok(())
    }
}

/// The logarithm of a scale is held within this, so that an interval has a width and an end.
pub(crate) const LARGEST_LOG_SCALE: f64 = 20.0;

fn scale(logarithm: &f32) -> f64 {
    let bounded = f64::from(*logarithm).clamp(-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE);
    bounded.exp()
}
