//! A training batch, and its loss.

use std::vec::IntoIter;

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_models::{Estimates, LookBacks};
use refrain_recipes_core::Result;
use refrain_recipes_core::batches::pack;
use refrain_tensor::{Loss, Packed, Seed, masked_mse};

use crate::study::SeriesTask;

/// A past target drifts this many times as far as other inputs. A model that can read its level
/// pulls each forecast back to the training mean, long after the series has left it.
const TARGET_DRIFT: f32 = 6.0;
/// The asinh of a prediction is held within this in training, so that its square is finite.
const LARGEST_ASINH: f64 = 20.0;
/// The weight of the scales' loss. It is small so as to leave the clipping of the others as it is.
const SCALE_WEIGHT: f32 = 0.01;

/// What a network reads.
pub(crate) enum Inputs {
    /// With, for each window, 1 if it goes on from the carried state, and 0 if it starts afresh.
    Steps(Packed, Tensor),
    Origins(LookBacks),
}

pub(crate) struct Batch {
    pub inputs: Inputs,
    /// The loss compares these, which are NaN where there is nothing to learn, with the outputs
    /// times the `factors`.
    targets: Tensor,
    factors: Tensor,
    /// Under asinh, the slopes and offsets that the outputs first go through, before their sinh.
    curve: Option<[Tensor; 2]>,
    /// For a model with intervals, the outputs that would be exact.
    exact: Option<Tensor>,
}

/// What an error under asinh is multiplied by, where `predicted` was. Its square divides by the
/// curve's slope, as in Poisson regression: the errors then sum to zero, and peaks drown nothing.
pub(crate) fn weight(spread: f64, knee: f64, predicted: f64) -> f64 {
    (knee.hypot(spread) / knee.hypot(predicted)).sqrt() / spread
}

fn values(tensor: &Tensor) -> Result<IntoIter<f32>> {
    Ok(tensor.detach().flatten_all()?.to_vec1()?.into_iter())
}

impl SeriesTask {
    /// The target, the factor, the curve and the exact output for an observed `value`. The
    /// network's output is multiplied by `unit`, and added to `base`.
    fn terms(&self, site: usize, target: usize, value: f64, [base, unit]: [f64; 2]) -> [f64; 5] {
        let scaler = &self.predictor.description.encoder.targets[target];
        let spread = self.spreads.as_ref().map(|all| all.of(site, target));
        let (change, deviation) = (scaler.apply(value) - base, scaler.deviation());
        let exact = change / unit;
        if let (Some(spread), Some(knee)) = (spread, scaler.asinh_unit()) {
            let weight = weight(spread, knee, 0.0);
            let offset = scaler.mean() + base * deviation;
            return [value * weight, knee * weight, deviation, offset, exact];
        }
        let spread = spread.filter(|_| !scaler.is_constant());
        let weight = spread.map_or(1.0, |spread| deviation / spread);
        [weight * change, weight * unit, 0.0, 0.0, exact]
    }

    pub fn batch(&self, examples: &[usize], seed: Seed) -> Result<Batch> {
        let (dataset, description) = (&*self.dataset, &self.predictor.description);
        let (encoder, layout) = (&description.encoder, &description.layout);
        let (gatherer, drift) = (description.gatherer(), self.series.drift as f32);
        let (width, outputs) = (description.width(), encoder.outputs());
        let (bases, units) = (encoder.bases(layout), encoder.units(layout));
        let measured = encoder.features.measured(layout).into_iter();
        let mut levels = Vec::from_iter(measured.map(|place| (place, 1.0)));
        levels.extend(bases.iter().flatten().map(|&place| (place, TARGET_DRIFT)));
        let (mut sequences, mut origins) = (Vec::new(), Vec::new());
        let mut parts = [const { Vec::new() }; 5];
        for &example in examples {
            let (site, mut steps) = self.steps(example);
            let seed = seed.at(example as u64);
            let is_refit = !example.is_multiple_of(self.courses.len());
            let is_trained = |site, row| self.is_trained(is_refit, site, row);
            let fill = encoder.fill.as_ref();
            let hiding = fill.map(|fill| fill.drawn(seed.named("gaps")));
            let mut encoded = Vec::new();
            if gatherer.is_some() {
                let origin = seed.named("origin").rng().random_range(steps);
                origins.push((&self.tracks[&site], origin, seed));
                steps = origin..origin + 1;
            } else {
                let shown = |row| is_trained(site, row);
                encoded = encoder.encode(dataset, (site, steps.clone()), hiding, shown)?;
            }
            let mut own = [f32::NAN, 0.0, 0.0, 0.0, f32::NAN]
                .map(|filler| vec![filler; steps.len() * outputs]);
            for (index, step) in steps.enumerate() {
                // A forecaster of segments has added its own bases.
                let read =
                    |place: Option<usize>| Some(f64::from(*encoded.get(index * width + place?)?));
                encoder.each_observed(dataset, site, step, is_trained, |output, value| {
                    let target = output % bases.len();
                    if hiding.is_none_or(|hiding| hiding.hides(step, target)) {
                        let base = read(bases[target]).unwrap_or(0.0);
                        let unit = read(units[target]).unwrap_or(1.0);
                        let terms = self.terms(site, target, value, [base, unit]);
                        for (part, term) in own.iter_mut().zip(terms) {
                            part[index * outputs + output] = term as f32;
                        }
                    }
                });
            }
            let mut rng = seed.rng();
            for &(place, share) in levels.iter().filter(|_| self.series.drift > 0.0) {
                let offset = share * drift * 3f32.sqrt() * rng.random_range(-1.0..1.0);
                let column = encoded.iter_mut().skip(place).step_by(width);
                column.for_each(|value| *value += offset);
            }
            sequences.push(encoded);
            for (part, own) in parts.iter_mut().zip(own) {
                part.push(own);
            }
        }
        let (shape, cpu) = ((examples.len(), outputs), &Device::Cpu);
        let part = |index: usize| match gatherer {
            Some(_) => Ok(Tensor::from_vec(parts[index].concat(), shape, cpu)?),
            None => pack(&parts[index], outputs).map(|packed| packed.rows().clone()),
        };
        let goes_on = |&example: &usize| u8::from(!self.window(example).1.is_first);
        let goes_on = Tensor::from_iter(examples.iter().map(goes_on), cpu)?;
        Ok(Batch {
            inputs: match &gatherer {
                Some(own) => Inputs::Origins(own.gather(dataset, &origins, drift)?),
                None => Inputs::Steps(description.pack(&sequences)?, goes_on),
            },
            targets: part(0)?,
            factors: part(1)?,
            curve: match self.is_curved() {
                true => Some([part(2)?, part(3)?]),
                false => None,
            },
            exact: description.interval.map(|_| part(4)).transpose()?,
        })
    }
}

impl Batch {
    /// That of one member. Errors beyond `huber` count in proportion, unless it is 0. The scales
    /// learn the size that a share `level` of the errors stay within.
    pub fn loss(&self, estimates: &Estimates, huber: f64, level: f64) -> Result<Loss> {
        let (mut targets, mut predicted) = (self.targets.clone(), estimates.values.clone());
        let (device, shape) = (predicted.device().clone(), predicted.shape().clone());
        if let Some([slopes, offsets]) = &self.curve {
            let inner = ((predicted * slopes.to_device(&device)?)?
                + offsets.to_device(&device)?)?
            .clamp(-LARGEST_ASINH, LARGEST_ASINH)?;
            let (up, down) = (inner.exp()?, inner.neg()?.exp()?);
            // The part of `weight` that depends on the prediction.
            let weights = ((&up + &down)? / 2.0)?.detach().powf(-0.5)?;
            predicted = (((up - down)? / 2.0)? * &weights)?;
            targets = (targets * weights.to_device(&Device::Cpu)?)?;
        }
        predicted = (predicted * self.factors.to_device(&device)?)?;
        if huber > 0.0 {
            // `min` gives 1 where there is no target.
            let weight =
                |(own, wanted): (f32, f32)| (huber as f32 / (own - wanted).abs()).min(1.0).sqrt();
            let weights = values(&predicted)?.zip(values(&targets)?).map(weight);
            let weights = Tensor::from_iter(weights, &Device::Cpu)?.reshape(&shape)?;
            predicted = (predicted * weights.to_device(&device)?)?;
            targets = (targets * weights)?;
        }
        // NaN alone differs from itself.
        let loss = masked_mse(&predicted, &targets, &targets.eq(&targets)?)?;
        let (Some(scales), Some(exact)) = (&estimates.log_scales, &self.exact) else {
            return Ok(loss);
        };
        // The gradient of the pinball loss, on the logarithm of each error's size.
        let pairs = values(&estimates.values)?.zip(values(exact)?);
        let errors = pairs.map(|(own, exact)| (own - exact).abs());
        let slope = |(error, scale): (f32, f32)| match error.is_nan() {
            true => 0.0,
            false => SCALE_WEIGHT * (f32::from(error < scale.exp()) - level as f32),
        };
        let slopes = errors.zip(values(scales)?).map(slope);
        let slopes = Tensor::from_iter(slopes, &device)?.reshape(&shape)?;
        let term = ((scales - scales.detach())? * slopes)?.sum_all()?;
        Ok(Loss::new((loss.sum() + term)?, loss.weight())?)
    }
}
