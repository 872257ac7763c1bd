//! Running a model and its baselines over the rows that are scored.

use std::collections::BTreeMap;

use refrain_dataset::Dataset;
use refrain_recipes_core::{Result, ensure_data, interval};
use refrain_train::Progress;

use crate::evaluation::{Contest, Evaluation};
use crate::fill::PASSES;
use crate::history::Grid;
use crate::metrics::{Sums, mean, median};
use crate::running::{SITES, Way};
use crate::{Data, Predictor};

/// With this many sites, they are what an interval resamples. Fewer are cut into stretches of time.
const MANY_SITES: usize = 8;
const STRETCHES: usize = 10;

/// The rows to score. The rows before them still warm the state.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// With none, all.
    pub sites: Vec<String>,
    /// The first time.
    pub after: Option<String>,
    /// The time at which scoring stops.
    pub before: Option<String>,
}

impl Predictor {
    /// Scores the selected rows that have a target.
    pub fn evaluate(
        &self,
        data: &Data,
        selection: &Selection,
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        if self.description.imported {
            progress.warn(refrain_recipes_core::UNFITTED);
        }
        let dataset = self.read(data, true, progress)?;
        let named = dataset.named("`selection.sites`", &selection.sites)?;
        let after = dataset.rows_before("`selection.after`", selection.after.as_deref(), true)?;
        let before =
            dataset.rows_before("`selection.before`", selection.before.as_deref(), true)?;
        let chosen = |site: usize, step: usize| {
            (selection.sites.is_empty() || named[site])
                && after.as_ref().is_none_or(|own| step >= own[site])
                && before.as_ref().is_none_or(|own| step < own[site])
        };
        self.score(&dataset, chosen, progress)
    }

    pub(crate) fn score(
        &self,
        dataset: &Dataset,
        chosen: impl Fn(usize, usize) -> bool + Sync,
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let (encoder, rules) = (&self.description.encoder, &self.description.baselines);
        let (reach, targets) = (crate::split::reach(dataset, &chosen), rules.means.len());
        let (description, bases) = (&self.description, encoder.bases(&dataset.layout));
        let is_calibrated = !description.calibration.ends.is_empty();
        let level = description.interval.filter(|_| is_calibrated);
        let counts = [dataset.sites.len(), encoder.horizon()];
        let mut contests = vec![counts.map(|count| vec![Contest::default(); count]); targets];
        // The model's sums by stretch, target and site.
        let mut stretches = vec![vec![BTreeMap::<usize, Sums>::new(); targets]; STRETCHES];
        progress.begin("scoring", reach.len());
        for sites in reach.chunks(SITES) {
            let prepare = |&(index, end): &(usize, usize)| {
                let site = &dataset.sites[index];
                let grid =
                    |own| (0..targets).map(move |at| Grid::new(site, at, own, rules.means[at]));
                let steps = Vec::from_iter((0..end).filter(|&step| chosen(index, step)));
                let grids = Vec::from_iter(encoder.forecast.iter().flat_map(grid));
                (grids, steps)
            };
            let prepared = Vec::from_iter(sites.iter().map(prepare));
            let spans = Vec::from_iter(sites.iter().map(|&(site, end)| (site, 0..end)));
            self.run(dataset, &spans, Way::of(&chosen, PASSES), |index, seen| {
                let (grids, steps) = &prepared[seen.sequence];
                let stretch =
                    steps.partition_point(|&step| step < seen.step) * STRETCHES / steps.len();
                encoder.each_observed(dataset, index, seen.step, &chosen, |output, observed| {
                    let (target, scaled) = (output % targets, seen.outputs[output]);
                    if scaled.is_nan() {
                        return;
                    }
                    let own = encoder.predicted(output, scaled);
                    let line = encoder.fill.as_ref().and(bases[target]);
                    let centre = rules.means[target];
                    let past = grids.get(target).map(|grid| grid.until(seen.step));
                    let [lags, seasonal, seasonal_mean] = match (&rules.history, past) {
                        (Some(history), Some(past)) => history.forecasts(past, output / targets),
                        _ => [None; 3],
                    };
                    let latest = past.and_then(|past| past.last().copied());
                    let predictions = [
                        Some(own),
                        Some(rules.ridge(output, seen.encoded)),
                        Some(centre),
                        latest,
                        lags,
                        seasonal,
                        seasonal_mean,
                        line.map(|base| encoder.targets[target].invert(seen.encoded[base].into())),
                    ];
                    let bounds = description.bounds(output, scaled, seen.scales);
                    let [by_site, by_step] = &mut contests[target];
                    let of_step = by_step.get_mut(output / targets);
                    for contest in of_step.into_iter().chain([&mut by_site[index]]) {
                        contest.add(observed, predictions, centre);
                        if let Some((bounds, level)) = bounds.zip(level) {
                            contest.add_interval(observed, bounds, level);
                        }
                    }
                    let sums = stretches[stretch][target].entry(index).or_default();
                    sums.add(observed, own, centre);
                });
            })?;
            progress.advance(sites.len(), "");
        }
        progress.end();

        let mut evaluation = Evaluation::new(dataset, &contests, &rules.means, level);
        ensure_data!(
            !evaluation.targets.is_empty(),
            "{}: there is nothing to score, since none of the chosen sites and times has a target to predict",
            dataset.name
        );
        let nse = |is_by_site: bool, sites: &dyn Fn(usize) -> Vec<Sums>| {
            mean(rules.means.iter().enumerate().map(|(target, &centre)| {
                let (sites, mut pooled) = (sites(target), Sums::default());
                sites.iter().for_each(|sums| pooled.merge(sums));
                match is_by_site {
                    true => median(sites.iter().map(|sums| sums.metrics(centre).nse)),
                    false => pooled.metrics(centre).nse,
                }
            }))
        };
        let joined = |stretches: &[&Vec<BTreeMap<usize, Sums>>], target: usize| {
            let mut sites = BTreeMap::<usize, Sums>::new();
            for (site, sums) in stretches.iter().flat_map(|stretch| &stretch[target]) {
                sites.entry(*site).or_default().merge(sums);
            }
            sites.into_values().collect()
        };
        let of_sites = |sites: &[&(usize, usize)], target: usize| {
            Vec::from_iter(sites.iter().map(|own| contests[target][0][own.0].sums[0]))
        };
        evaluation.intervals = [false, true].map(|is_by_site| {
            let interval = match reach.len() {
                ..MANY_SITES => interval::resampled(&stretches, |drawn| {
                    nse(is_by_site, &|target| joined(drawn, target))
                }),
                _ => interval::resampled(&reach, |drawn| {
                    nse(is_by_site, &|target| of_sites(drawn, target))
                }),
            };
            interval.map(|end| end.clamp(f64::MIN, 1.0))
        });
        Ok(evaluation)
    }
}
