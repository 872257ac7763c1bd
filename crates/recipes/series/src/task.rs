//! Regression on windows with carried state, as a task for the trainer.

use std::path::Path;

use candle_core::Tensor;
use rand::seq::SliceRandom;
use refrain_models::{Estimates, Regressor, mean_loss};
use refrain_report::Figure;
use refrain_rnn::State;
use refrain_tensor::{Loss, Packed, Parameters, Seed};
use refrain_train::{Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use crate::batch::{Batch, Inputs, weight};
use crate::description::{APPLICATION, Network};
use crate::fill::PASSES;
use crate::metrics::{Metrics, Sums, mean, median};
use crate::running::{SITES, Way};
use crate::split::Role;
use crate::study::{LOOK_BACKS, SeriesTask};

const GEOMETRIC_NSE: &str = "geometric_nse";
const MEDIAN_NSE: &str = "median_nse";
/// On more rows, an epoch's validation hides one set of artificial gaps, and not all in turn.
const MANY_ROWS: usize = 50_000;

impl SeriesTask {
    /// Whether an epoch is chosen by the geometric mean of the sites' errors. These models start
    /// near their best, so that the median site would choose by luck.
    fn is_geometric(&self) -> bool {
        self.series.fill || matches!(self.model, Network::Segments(_))
    }

    fn write(&self, path: &Path, is_refitted: bool) -> TaskResult<()> {
        let description = &self.finished(is_refitted)?.description;
        save_model(path, APPLICATION, description, &self.parameters)?;
        Ok(())
    }

    fn batches_of(&self, course: usize, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        let windows = &self.courses.get(course)?.windows;
        let mut batches = windows.staggered(batch_size, seed);
        if let Network::Segments(_) = self.model {
            // No state ties an origin to the one before.
            let mut all = batches.concat();
            all.shuffle(&mut seed.named("origins").rng());
            batches = all.chunks(batch_size).map(Vec::from).collect();
        }
        for number in batches.iter_mut().flatten() {
            *number = *number * self.courses.len() + course;
        }
        Some(batches)
    }
}

/// The outputs of some windows, each from the carried state if it `goes_on`.
fn carrying(
    model: &Regressor,
    rows: &Packed,
    goes_on: &Tensor,
    step: &mut Step,
) -> TaskResult<Vec<Estimates>> {
    let carried = |name| {
        let going_on = |all: &Tensor| {
            let own = all.narrow(1, 0, goes_on.elem_count())?;
            let goes_on = goes_on.to_device(own.device())?.unsqueeze(1)?;
            let mask = goes_on.broadcast_as(own.shape())?;
            mask.where_cond(&own, &own.zeros_like()?)
        };
        step.carried(name).map(going_on).transpose()
    };
    let (h, c) = (carried("h")?, carried("c")?);
    let state = h.map(|h| State::new(&h, c.as_ref())).transpose()?;
    let (members, last) = model.each(rows, state.as_ref(), Some(step.seed()))?;
    step.carry("h", &last.h()?)?;
    if let Some(c) = last.c()? {
        step.carry("c", &c)?;
    }
    Ok(members)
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
        Ok(self.batch(examples, seed)?)
    }

    fn loss(&self, batch: Batch, step: &mut Step) -> TaskResult<Loss> {
        let seed = Some(step.seed());
        let members = match (&self.model, &batch.inputs) {
            (Network::Steps(model), Inputs::Steps(rows, _)) if self.series.fill => {
                model.each(rows, None, seed)?.0
            }
            (Network::Steps(model), Inputs::Steps(rows, goes_on)) => {
                carrying(model, rows, goes_on, step)?
            }
            (Network::Segments(model), Inputs::Origins(given)) => model.each(given, seed)?,
            _ => unreachable!("a batch is loaded for its network"),
        };
        let (huber, level) = (self.series.huber, self.series.interval.unwrap_or(0.0));
        let losses = members.iter().map(|own| batch.loss(own, huber, level));
        Ok(mean_loss(&losses.collect::<Result<Vec<_>, _>>()?)?)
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
                if outputs[output].is_nan() {
                    return;
                }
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
        let pass = self.has_gains().then(|| self.pass(false)).transpose()?;
        let mut left = Vec::new();
        for (place, (site, _)) in sites.iter().enumerate() {
            match pass.as_ref().and_then(|pass| pass.valid.get(site)) {
                Some(seen) => seen.iter().for_each(|own| score(place, own.0, &own.1)),
                None => left.push(place),
            }
        }
        let spans = Vec::from_iter(left.iter().map(|&place| sites[place].clone()));
        let spans = crate::warm_up::warmed(&predictor, dataset, &spans)?;
        let wanted = self.sample(match self.model {
            Network::Segments(_) => (LOOK_BACKS / means.len()).max(64),
            Network::Steps(_) => usize::MAX,
        });
        let is_long = self.valid_rows() > MANY_ROWS;
        let passes = if is_long { 1 } else { PASSES };
        predictor.run(dataset, &spans, Way::of(&wanted, passes), |_, seen| {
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
        let all = (0..means.len()).flat_map(|target| tally.list(&target.to_string()));
        let geometric = 1.0 - mean(all.map(|nse| (1.0 - nse).clamp(1e-6, f64::MAX).ln())).exp();
        let mut scores = vec![
            (Tally::LOSS, sum / weight),
            (MEDIAN_NSE, mean(medians)),
            ("nse", metrics.nse),
            ("r2", metrics.r2),
            ("rmse", metrics.rmse),
        ];
        scores.extend(self.is_geometric().then_some((GEOMETRIC_NSE, geometric)));
        Scores::from_iter(scores.iter().map(|&(name, score)| (name.to_owned(), score)))
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        let [first, second] = match self.is_by_site() {
            true => [MEDIAN_NSE, "nse"],
            false => ["nse", MEDIAN_NSE],
        };
        let mut goals = vec![
            Goal::Highest(first),
            Goal::Lowest(Tally::LOSS),
            Goal::Highest(second),
            Goal::Highest("r2"),
            Goal::Lowest("rmse"),
        ];
        if self.is_geometric() {
            goals.insert(0, Goal::Highest(GEOMETRIC_NSE));
        }
        goals
    }

    fn name(&self, example: usize) -> String {
        let (site, steps) = self.steps(example);
        let label = self.dataset.sites[site].label();
        format!("steps {} to {} of {label}", steps.start + 1, steps.end)
    }

    fn size(&self, example: usize) -> usize {
        match self.predictor.description.encoder.segments() {
            Some(own) => (own.look_back + self.series.horizon) * self.dataset.layout.targets.len(),
            None => self.window(example).1.steps.len(),
        }
    }

    fn item(&self) -> &str {
        match self.model {
            Network::Segments(_) => "value",
            Network::Steps(_) => "row",
        }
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
