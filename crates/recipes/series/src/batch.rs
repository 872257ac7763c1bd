//! A training batch, and its loss.

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_data::Window;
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

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.detach().flatten_all()?.to_vec1()?)
}

impl SeriesTask {
    /// The target, the factor, the curve and the exact output for an observed `value`. The
    /// network's output is multiplied by `unit`, and added to `base`.
    fn terms(&self, site: usize, target: usize, value: f64, [base, unit]: [f64; 2]) -> [f64; 5] {
        let scaler = &self.predictor.description.encoder.targets[target];
        let spread = self.spreads.as_ref().map(|all| all.of(site, target));
        let change = scaler.apply(value) - base;
        if let (Some(spread), Some(knee)) = (spread, scaler.asinh_unit()) {
            let weight = weight(spread, knee, 0.0);
            let offset = scaler.mean() + base * scaler.deviation();
            return [
                value * weight,
                knee * weight,
                scaler.deviation(),
                offset,
                change / unit,
            ];
        }
        let spread = spread.filter(|_| !scaler.is_constant());
        let weight = spread.map_or(1.0, |spread| scaler.deviation() / spread);
        [weight * change, weight * unit, 0.0, 0.0, change / unit]
    }

    pub fn batch(&self, examples: &[usize], seed: Seed) -> Result<Batch> {
        let (dataset, description) = (&*self.dataset, &self.predictor.description);
        let (encoder, layout, gatherer) = (
            &description.encoder,
            &description.layout,
            description.gatherer(),
        );
        let (width, outputs) = (description.width(), encoder.outputs());
        let (bases, units) = (encoder.bases(layout), encoder.units(layout));
        let mut levels = Vec::from_iter(
            encoder
                .features
                .measured(layout)
                .into_iter()
                .map(|place| (place, 1.0)),
        );
        levels.extend(bases.iter().flatten().map(|&place| (place, TARGET_DRIFT)));
        let (mut sequences, mut origins, mut parts) =
            (Vec::new(), Vec::new(), [const { Vec::new() }; 5]);
        for &example in examples {
            let ((site, Window { mut steps, .. }), seed) =
                (self.window(example), seed.at(example as u64));
            let is_refit = !example.is_multiple_of(self.courses.len());
            let is_trained = |site, row| self.is_trained(is_refit, site, row);
            let hiding = encoder
                .fill
                .as_ref()
                .map(|fill| fill.drawn(seed.named("gaps")));
            let mut encoded = Vec::new();
            if gatherer.is_some() {
                let origin = seed.named("origin").rng().random_range(steps);
                origins.push((&self.tracks[&site], origin, seed));
                steps = origin..origin + 1;
            } else {
                encoded = encoder.encode_hiding(dataset, site, steps.clone(), hiding, |row| {
                    is_trained(site, row)
                })?;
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
                        let line = [
                            read(bases[target]).unwrap_or(0.0),
                            read(units[target]).unwrap_or(1.0),
                        ];
                        for (part, term) in
                            own.iter_mut().zip(self.terms(site, target, value, line))
                        {
                            part[index * outputs + output] = term as f32;
                        }
                    }
                });
            }
            let mut rng = seed.rng();
            for &(place, share) in levels.iter().filter(|_| self.series.drift > 0.0) {
                let offset =
                    share * self.series.drift as f32 * 3f32.sqrt() * rng.random_range(-1.0..1.0);
                encoded
                    .iter_mut()
                    .skip(place)
                    .step_by(width)
                    .for_each(|value| *value += offset);
            }
            sequences.push(encoded);
            for (part, own) in parts.iter_mut().zip(own) {
                part.push(own);
            }
        }
        let part = |index: usize| match gatherer {
            Some(_) => Ok(Tensor::from_vec(
                parts[index].concat(),
                (examples.len(), outputs),
                &Device::Cpu,
            )?),
            None => pack(&parts[index], outputs).map(|packed| packed.rows().clone()),
        };
        let goes_on = |&example: &usize| u8::from(!self.window(example).1.is_first);
        Ok(Batch {
            inputs: match &gatherer {
                Some(own) => {
                    Inputs::Origins(own.gather(dataset, &origins, self.series.drift as f32)?)
                }
                None => Inputs::Steps(
                    description.pack(&sequences)?,
                    Tensor::from_iter(examples.iter().map(goes_on), &Device::Cpu)?,
                ),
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
            let weights = values(&predicted)?
                .into_iter()
                .zip(values(&targets)?)
                .map(weight);
            let weights = Tensor::from_iter(weights, &Device::Cpu)?.reshape(&shape)?;
            (predicted, targets) = (
                (predicted * weights.to_device(&device)?)?,
                (targets * weights)?,
            );
        }
        // NaN alone differs from itself.
        let loss = masked_mse(&predicted, &targets, &targets.eq(&targets)?)?;
        let (Some(scales), Some(exact)) = (&estimates.log_scales, &self.exact) else {
            return Ok(loss);
        };
        // The gradient of the pinball loss, on the logarithm of each error's size.
        let errors = values(&estimates.values)?
            .into_iter()
            .zip(values(exact)?)
            .map(|(own, exact)| (own - exact).abs());
        let slopes = errors
            .zip(values(scales)?)
            .map(|(error, scale)| match error.is_nan() {
                true => 0.0,
                false => SCALE_WEIGHT * (f32::from(error < scale.exp()) - level as f32),
            });
        let slopes = Tensor::from_iter(slopes, &device)?.reshape(&shape)?;
        let term = ((scales - scales.detach())? * slopes)?.sum_all()?;
        Ok(Loss::new((loss.sum() + term)?, loss.weight())?)
    }
}
