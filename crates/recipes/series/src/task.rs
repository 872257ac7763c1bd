//! Regression on windows with carried state, as a task for the trainer.

use std::path::Path;

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_data::Window;
use refrain_report::Figure;
use refrain_rnn::State;
use refrain_tensor::{Loss, Packed, Parameters, Seed, masked_mse};
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use crate::metrics::{Metrics, Sums, mean, median};
use crate::predictor::{APPLICATION, SITES};
use crate::split::Role;
use crate::study::SeriesTask;

const MEDIAN_NSE: &str = "median_nse";
/// The asinh of a prediction is held within this in training, so that its square is finite.
const LARGEST_ASINH: f64 = 20.0;

pub(crate) struct Batch {
    /// For each window, 1 if it goes on from the carried state, and 0 if it starts afresh.
    goes_on: Tensor,
    inputs: Packed,
    /// The loss compares these, which are NaN where there is nothing to learn, with the outputs
    /// times the `factors`.
    targets: Packed,
    factors: Packed,
    /// Under asinh, the slopes and offsets that the outputs first go through, before their sinh.
    curve: Option<[Packed; 2]>,
}

impl SeriesTask {
    fn write(&self, path: &Path, is_refitted: bool) -> TaskResult<()> {
        let description = &self.finished(is_refitted)?.description;
        save_model(path, APPLICATION, description, &self.parameters)?;
        Ok(())
    }

    /// An example is a window's number times the number of courses, plus that of its course.
    fn window(&self, example: usize) -> (usize, Window) {
        let course = &self.courses[example % self.courses.len()];
        let window = course.windows.get(example / self.courses.len());
        (course.sites[window.sequence], window)
    }

    fn batches_of(&self, course: usize, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        let windows = &self.courses.get(course)?.windows;
        let mut batches = windows.staggered(batch_size, seed);
        for number in batches.iter_mut().flatten() {
            *number = *number * self.courses.len() + course;
        }
        Some(batches)
    }
}

/// What an error under asinh is multiplied by, where `predicted` was. Its square divides by the
/// curve's slope, as in Poisson regression: the errors then sum to zero, and peaks drown nothing.
fn weight(spread: f64, knee: f64, predicted: f64) -> f64 {
    (knee.hypot(spread) / knee.hypot(predicted)).sqrt() / spread
}

fn sum_name(target: usize, index: usize) -> String {
    format!("{target}/{index}")
}

impl Task for SeriesTask {
    type Batch = Batch;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.batches_of(0, batch_size, seed).unwrap_or_default()
    }

    fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        self.batches_of(1, batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Batch> {
        let (dataset, description) = (&self.dataset, &self.predictor.description);
        let (encoder, layout) = (&description.encoder, &description.layout);
        let width = description.width();
        let outputs = encoder.outputs();
        let bases = encoder.bases(layout);
        let (units, levels, count) = (encoder.units(layout), encoder.levels(layout), bases.len());
        let (mut inputs, mut parts) = (Vec::new(), [const { Vec::new() }; 4]);
        for &example in examples {
            let (site, Window { steps, .. }) = self.window(example);
            let is_refit = !example.is_multiple_of(self.courses.len());
            let is_trained = |site, row| self.is_trained(is_refit, site, row);
            let mut encoded = encoder.encode(dataset, site, steps.clone())?;
            let mut own =
                [f32::NAN, 0.0, 0.0, 0.0].map(|filler| vec![filler; steps.len() * outputs]);
            for (index, (step, row)) in steps.zip(encoded.chunks_exact(width)).enumerate() {
                encoder.each_observed(dataset, site, step, is_trained, |output, value| {
                    let (scaler, target) = (encoder.scaler_of(output), output % count);
                    let base = bases[target].map_or(0.0, |base| f64::from(row[base]));
                    let unit = units[target].map_or(1.0, |unit| f64::from(row[unit]));
                    let spread = self.spreads.as_ref().map(|all| all.of(site, target));
                    let values = match (spread, scaler.asinh_unit()) {
                        (Some(spread), Some(knee)) => [
                            value * weight(spread, knee, 0.0),
                            knee * weight(spread, knee, 0.0),
                            scaler.deviation(),
                            scaler.mean() + base * scaler.deviation(),
                        ],
                        _ => {
                            let weight = spread
                                .filter(|_| !scaler.is_constant())
                                .map_or(1.0, |spread| scaler.deviation() / spread);
                            let wanted = weight * (scaler.apply(value) - base);
                            [wanted, weight * unit, 0.0, 0.0]
                        }
                    };
                    for (part, value) in own.iter_mut().zip(values) {
                        part[index * outputs + output] = value as f32;
                    }
                });
            }
            let mut rng = seed.at(example as u64).rng();
            for &(place, share) in levels.iter().filter(|_| self.drift > 0.0) {
                let offset = share * self.drift * 3f32.sqrt() * rng.random_range(-1.0..1.0);
                for value in encoded[place..].iter_mut().step_by(width) {
                    *value += offset;
                }
            }
            inputs.push(encoded);
            for (part, own) in parts.iter_mut().zip(own) {
                part.push(own);
            }
        }
        let part = |index: usize| refrain_recipes_core::batches::pack(&parts[index], outputs);
        let goes_on = |&example: &usize| u8::from(!self.window(example).1.is_first);
        Ok(Batch {
            goes_on: Tensor::from_iter(examples.iter().map(goes_on), &Device::Cpu)?,
            inputs: description.pack(&inputs)?,
            targets: part(0)?,
            factors: part(1)?,
            curve: match self.is_curved() {
                true => Some([part(2)?, part(3)?]),
                false => None,
            },
        })
    }

    fn loss(&self, batch: Batch, step: &mut Step) -> TaskResult<Loss> {
        let carried = |name| {
            let going_on = |all: &Tensor| {
                let own = all.narrow(1, 0, batch.goes_on.elem_count())?;
                let goes_on = batch.goes_on.to_device(own.device())?.unsqueeze(1)?;
                let mask = goes_on.broadcast_as(own.shape())?;
                mask.where_cond(&own, &own.zeros_like()?)
            };
            step.carried(name).map(going_on).transpose()
        };
        let (h, c) = (carried("h")?, carried("c")?);
        let state = h.map(|h| State::new(&h, c.as_ref())).transpose()?;
        let seed = Some(step.seed());
        let output = self.model.forward(&batch.inputs, state.as_ref(), seed)?;
        step.carry("h", &output.last.h()?)?;
        if let Some(c) = output.last.c()? {
            step.carry("c", &c)?;
        }
        let mut targets = batch.targets.rows().clone();
        let mut predicted = output.steps.rows().clone();
        let device = predicted.device().clone();
        if let Some([slopes, offsets]) = &batch.curve {
            let inner = ((predicted * slopes.rows().to_device(&device)?)?
                + offsets.rows().to_device(&device)?)?
            .clamp(-LARGEST_ASINH, LARGEST_ASINH)?;
            let (up, down) = (inner.exp()?, inner.neg()?.exp()?);
            // The part of `weight` that depends on the prediction.
            let weights = ((&up + &down)? / 2.0)?.detach().powf(-0.5)?;
            predicted = (((up - down)? / 2.0)? * &weights)?;
            targets = (targets * weights.to_device(&Device::Cpu)?)?;
        }
        let predicted = (predicted * batch.factors.rows().to_device(&device)?)?;
        // NaN alone differs from itself.
        Ok(masked_mse(&predicted, &targets, &targets.eq(&targets)?)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        let examples = Vec::from_iter(0..self.valid.len());
        examples.chunks(SITES).map(Vec::from).collect()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let predictor = self.finished(false)?;
        let (dataset, description) = (&self.dataset, &predictor.description);
        let (encoder, means) = (&description.encoder, &description.baselines.means);
        let sites = Vec::from_iter(examples.iter().map(|&example| self.valid[example].clone()));
        let mut sums = vec![vec![Sums::default(); sites.len()]; means.len()];
        let (mut squares, mut count) = (0.0, 0.0);
        let is_valid = self.split.has_role(Role::Valid);
        let mut score = |place: usize, step, outputs: &[f64]| {
            let site = sites[place].0;
            encoder.each_observed(dataset, site, step, is_valid, |output, observed| {
                let target = output % means.len();
                let predicted = encoder.predicted(output, outputs[output]);
                let error = match &self.spreads {
                    Some(spreads) => {
                        let spread = spreads.of(site, target);
                        let knee = encoder.scaler_of(output).asinh_unit();
                        (predicted - observed)
                            * knee.map_or(1.0 / spread, |knee| weight(spread, knee, predicted))
                    }
                    None => outputs[output] - encoder.scaler_of(output).apply(observed),
                };
                (squares, count) = (squares + error * error, count + 1.0);
                sums[target][place].add(observed, predicted, means[target]);
            });
        };
        let (pass, mut left) = (
            self.is_curved().then(|| self.pass(false)).transpose()?,
            Vec::new(),
        );
        for (place, (site, _)) in sites.iter().enumerate() {
            match pass.as_ref().and_then(|pass| pass.valid.get(site)) {
                Some(seen) => seen
                    .iter()
                    .for_each(|(step, outputs)| score(place, *step, outputs)),
                None => left.push(place),
            }
        }
        let spans = Vec::from_iter(left.iter().map(|&place| sites[place].clone()));
        let spans = crate::warm_up::warmed(&predictor, dataset, &spans)?;
        predictor.run_spans(dataset, &spans, |_, seen| {
            score(left[seen.sequence], seen.step, seen.outputs)
        })?;
        tally.add(Tally::LOSS, squares, count);
        for (target, sites) in sums.iter().enumerate() {
            let scores = sites.iter().map(|sums| sums.metrics(means[target]).nse);
            tally.extend(&target.to_string(), scores);
            for (index, &sum) in sites.iter().flat_map(|sums| sums.0.iter().enumerate()) {
                tally.add(&sum_name(target, index), sum, 1.0);
            }
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        let means = &self.predictor.description.baselines.means;
        let pooled = |(target, &centre): (usize, &f64)| {
            let sums = std::array::from_fn(|index| tally.get(&sum_name(target, index)).0);
            Sums(sums).metrics(centre)
        };
        let metrics = Metrics::across(&Vec::from_iter(means.iter().enumerate().map(pooled)), mean);
        let medians =
            (0..means.len()).map(|target| median(tally.list(&target.to_string()).iter().copied()));
        let (sum, weight) = tally.get(Tally::LOSS);
        [
            (Tally::LOSS, sum / weight),
            (MEDIAN_NSE, mean(medians)),
            ("nse", metrics.nse),
            ("r2", metrics.r2),
            ("rmse", metrics.rmse),
        ]
        .map(|(name, score)| (name.to_owned(), score))
        .into()
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        let [first, second] = match self.is_by_site() {
            true => [MEDIAN_NSE, "nse"],
            false => ["nse", MEDIAN_NSE],
        };
        vec![
            Goal::Highest(first),
            Goal::Lowest(Tally::LOSS),
            Goal::Highest(second),
            Goal::Highest("r2"),
            Goal::Lowest("rmse"),
        ]
    }

    fn name(&self, example: usize) -> String {
        let (site, Window { steps, .. }) = self.window(example);
        let label = self.dataset.sites[site].label();
        format!("steps {} to {} of {label}", steps.start + 1, steps.end)
    }

    fn size(&self, example: usize) -> usize {
        self.window(example).1.steps.len()
    }

    fn item(&self) -> &str {
        "row"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(crate::figures::draw(self)?)
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        self.write(path, false)
    }

    fn save_refitted(&self, path: &Path) -> TaskResult<()> {
        self.write(path, true)
    }
}
