//! Regression on windows with carried state, as a task for the trainer.

use std::ops::Range;
use std::path::Path;

use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_data::Windows;
use refrain_models::Regressor;
use refrain_report::Figure;
use refrain_rnn::State;
use refrain_tensor::{Loss, Packed, Parameters, Seed, masked_mse};
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use super::Predictor;
use super::metrics::{Metrics, Sums};
use super::predictor::{Description, SITES, pack};
use super::split::{Role, Split};
use crate::dataset::Dataset;

pub(super) struct SeriesTask {
    pub parameters: Parameters,
    pub model: Regressor,
    /// The same model on the same memory, without a graph.
    pub predictor: Predictor,
    pub dataset: Dataset,
    pub split: Split,
    /// The sites with training rows, as the sequences of `windows`.
    pub sites: Vec<usize>,
    pub windows: Windows,
    pub drift: f32,
    /// The sites with validation rows, and the end of those.
    pub valid: Vec<(usize, usize)>,
}

pub(super) struct Batch {
    /// For each window, 1 if it goes on from the carried state, and 0 if it starts afresh.
    goes_on: Tensor,
    inputs: Packed,
    /// NaN where there is nothing to learn.
    targets: Packed,
}

impl SeriesTask {
    fn window(&self, example: usize) -> (usize, Range<usize>) {
        let window = self.windows.get(example);
        (self.sites[window.sequence], window.steps)
    }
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
        self.windows.staggered(batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Batch> {
        let description @ Description {
            encoder, layout, ..
        } = &self.predictor.description;
        let (width, outputs, bases) = (
            description.width(),
            encoder.outputs(),
            encoder.bases(layout),
        );
        let (mut inputs, mut targets) = (Vec::new(), Vec::new());
        let levels = encoder.levels(layout);
        for &example in examples {
            let (site, steps) = self.window(example);
            let (mut encoded, mut wanted) = (
                encoder.encode(&self.dataset, site, steps.clone())?,
                vec![f32::NAN; steps.len() * outputs],
            );
            for (step, (row, wanted)) in steps.zip(
                encoded
                    .chunks_exact(width)
                    .zip(wanted.chunks_exact_mut(outputs)),
            ) {
                encoder.each_observed(
                    &self.dataset.sites[site],
                    step,
                    |row| self.split.is(Role::Train, site, row),
                    |output, value| {
                        wanted[output] = encoder.scaler_of(output).apply(value) as f32
                            - bases[output % bases.len()].map_or(0.0, |base| row[base]);
                    },
                );
            }
            let mut rng = seed.at(example as u64).rng();
            for &(place, share) in levels.iter().filter(|_| self.drift > 0.0) {
                let offset = share * self.drift * 3f32.sqrt() * rng.random_range(-1.0..1.0);
                encoded[place..]
                    .iter_mut()
                    .step_by(width)
                    .for_each(|value| *value += offset);
            }
            inputs.push(encoded);
            targets.push(wanted);
        }
        Ok(Batch {
            goes_on: Tensor::from_iter(
                examples
                    .iter()
                    .map(|&example| u8::from(!self.windows.get(example).is_first)),
                &Device::Cpu,
            )?,
            inputs: description.pack(&inputs)?,
            targets: pack(&targets, outputs, &Vec::from_iter(0..outputs), &[outputs])?,
        })
    }

    fn loss(&self, batch: Batch, step: &mut Step) -> TaskResult<Loss> {
        let carried = |name| {
            let going_on = |all: &Tensor| {
                let own = all.narrow(1, 0, batch.goes_on.elem_count())?;
                batch
                    .goes_on
                    .to_device(own.device())?
                    .unsqueeze(1)?
                    .broadcast_as(own.shape())?
                    .where_cond(&own, &own.zeros_like()?)
            };
            step.carried(name).map(going_on).transpose()
        };
        let (h, c) = (carried("h")?, carried("c")?);
        let state = h.map(|h| State::new(&h, c.as_ref())).transpose()?;
        let output = self
            .model
            .forward(&batch.inputs, state.as_ref(), Some(step.seed()))?;
        step.carry("h", &output.last.h()?)?;
        if let Some(c) = output.last.c()? {
            step.carry("c", &c)?;
        }
        let targets = batch.targets.rows();
        // NaN alone differs from itself.
        Ok(masked_mse(
            output.steps.rows(),
            targets,
            &targets.eq(targets)?,
        )?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        Vec::from_iter(0..self.valid.len())
            .chunks(SITES)
            .map(Vec::from)
            .collect()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let Description {
            encoder, baselines, ..
        } = &self.predictor.description;
        let (sites, mut sums): (Vec<_>, _) = (
            examples
                .iter()
                .map(|&example| self.valid[example])
                .collect(),
            vec![Sums::default(); baselines.means.len()],
        );
        let mut squares = 0.0;
        self.predictor
            .run_sites(&self.dataset, &sites, |site, seen| {
                encoder.each_observed(
                    &self.dataset.sites[site],
                    seen.step,
                    |row| self.split.is(Role::Valid, site, row),
                    |output, observed| {
                        let (scaler, target) =
                            (encoder.scaler_of(output), output % baselines.means.len());
                        squares += (seen.outputs[output] - scaler.apply(observed)).powi(2);
                        sums[target].add(
                            observed,
                            scaler.invert(seen.outputs[output]),
                            baselines.means[target],
                        );
                    },
                );
            })?;
        tally.add(
            Tally::LOSS,
            squares,
            sums.iter().map(Sums::count).sum::<usize>() as f64,
        );
        for (target, sums) in sums.iter().enumerate() {
            sums.0
                .iter()
                .enumerate()
                .for_each(|(index, &sum)| tally.add(&sum_name(target, index), sum, 1.0));
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        let means = self
            .predictor
            .description
            .baselines
            .means
            .iter()
            .enumerate();
        let metrics = Metrics::mean(means.map(|(target, &centre)| {
            Sums(std::array::from_fn(|index| {
                tally.get(&sum_name(target, index)).0
            }))
            .metrics(centre)
        }));
        let (sum, weight) = tally.get(Tally::LOSS);
        [
            (Tally::LOSS, sum / weight),
            ("nse", metrics.nse),
            ("r2", metrics.r2),
            ("rmse", metrics.rmse),
        ]
        .map(|(name, score)| (name.to_owned(), score))
        .into()
    }

    /// A few peaks decide the scores in a skewed target's own units, and would choose an epoch by
    /// luck. Without a transform, the loss ranks models as they do.
    fn goals(&self) -> Vec<Goal<'_>> {
        vec![
            Goal::Lowest(Tally::LOSS),
            Goal::Highest("nse"),
            Goal::Highest("r2"),
            Goal::Lowest("rmse"),
        ]
    }

    fn name(&self, example: usize) -> String {
        let (site, steps) = self.window(example);
        format!(
            "steps {} to {} of {}",
            steps.start + 1,
            steps.end,
            self.dataset.sites[site].label()
        )
    }

    fn size(&self, example: usize) -> usize {
        self.windows.get(example).steps.len()
    }

    fn item(&self) -> &str {
        "row"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(super::figures::draw(self)?)
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(
            path,
            super::APPLICATION,
            &self.predictor.description,
            &self.parameters,
        )?)
    }
}
