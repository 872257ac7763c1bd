//! A model's scores beside those of its baselines, overall and for each site.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use refrain_train::Progress;
use serde::Serialize;

use super::metrics::{Metrics, Sums};
use super::predictor::SITES;
use super::{Data, Predictor};
use crate::dataset::Dataset;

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

/// The scores of simple models.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Baselines {
    /// The target's mean in the training rows.
    pub mean: Metrics,
    /// A ridge regression on the row's own inputs, fitted to the training rows.
    pub ridge: Metrics,
    /// For a forecast: the latest value, at every step ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistence: Option<Metrics>,
}

/// The model and the baselines on the same values.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The observed values that were scored. A forecast scores each from every origin that reaches it.
    pub count: usize,
    /// The model's scores.
    #[serde(flatten)]
    pub model: Metrics,
    /// Those of the baselines.
    pub baselines: Baselines,
}

/// All sites pooled, and each alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// All sites pooled.
    #[serde(flatten)]
    pub overall: Comparison,
    /// Each site that has a scored value.
    pub sites: BTreeMap<String, Comparison>,
}

/// How well a model did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// That of the only target, or the mean of each score over several.
    #[serde(flatten)]
    pub summary: Summary,
    /// That of each target that has a scored value.
    pub targets: BTreeMap<String, Summary>,
}

/// Of the model, the mean, the ridge regression and persistence.
type Contest = [Sums; 4];

impl Comparison {
    fn new(contest: &Contest, centre: f64) -> Self {
        let [model, mean, ridge, persistence] = contest.map(|sums| sums.metrics(centre));
        Self {
            count: contest[0].count(),
            model,
            baselines: Baselines {
                mean,
                ridge,
                persistence: (contest[3].count() > 0).then_some(persistence),
            },
        }
    }

    fn mean<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mean = |part: fn(&Self) -> Metrics| Metrics::mean(all.clone().map(part));
        let persistence = all.clone().filter_map(|each| each.baselines.persistence);
        Self {
            count: all.clone().map(|each| each.count).sum(),
            model: mean(|each| each.model),
            baselines: Baselines {
                mean: mean(|each| each.baselines.mean),
                ridge: mean(|each| each.baselines.ridge),
                persistence: persistence
                    .clone()
                    .next()
                    .map(|_| Metrics::mean(persistence)),
            },
        }
    }

    /// The model's scores and then each baseline's, with their names.
    pub fn rows(&self) -> impl Iterator<Item = (&'static str, Metrics)> {
        let Baselines {
            mean,
            ridge,
            persistence,
        } = self.baselines;
        [("model", self.model), ("ridge", ridge), ("mean", mean)]
            .into_iter()
            .chain(persistence.map(|metrics| ("persistence", metrics)))
    }
}

impl Evaluation {
    /// A sentence for each target on which a baseline has a lower RMSE than the model.
    pub fn losses(&self) -> Vec<String> {
        let digits = |value: f64| format!("{value:.4e}").parse::<f64>().unwrap_or(value);
        let loss = |(target, summary): (&String, &Summary)| {
            let (name, best) = summary
                .overall
                .rows()
                .min_by(|a, b| a.1.rmse.total_cmp(&b.1.rmse))?;
            let own = summary.overall.model.rmse;
            (best.rmse < own).then(|| {
                format!(
                    "the model loses to the {name} baseline on {target}: its RMSE is {} against {}",
                    digits(own),
                    digits(best.rmse)
                )
            })
        };
        self.targets.iter().filter_map(loss).collect()
    }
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
            progress.warn(crate::exchange::UNFITTED);
        }
        let dataset = self.read(data, true, progress)?;
        let named = dataset.named("--sites", &selection.sites)?;
        let start = dataset
            .time("--after", selection.after.as_deref())?
            .unwrap_or(f64::NEG_INFINITY);
        let end = dataset
            .time("--before", selection.before.as_deref())?
            .unwrap_or(f64::INFINITY);
        let chosen = |site: usize, step: usize| {
            (selection.sites.is_empty() || named[site])
                && (start..end).contains(&dataset.sites[site].times[step])
        };
        self.score(&dataset, chosen, progress)
    }

    pub(super) fn score(
        &self,
        dataset: &Dataset,
        chosen: impl Fn(usize, usize) -> bool,
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let (encoder, rules) = (&self.description.encoder, &self.description.baselines);
        let (reach, targets) = (super::split::reach(dataset, &chosen), rules.means.len());
        let mut contests = vec![vec![Contest::default(); targets]; dataset.sites.len()];
        let mut latest = vec![rules.means.clone(); dataset.sites.len()];
        progress.begin("scoring", reach.len());
        for sites in reach.chunks(SITES) {
            self.run_sites(dataset, sites, |index, seen| {
                let (site, latest) = (&dataset.sites[index], &mut latest[index]);
                latest
                    .iter_mut()
                    .zip(site.targets(seen.step))
                    .filter(|(_, value)| !value.is_nan())
                    .for_each(|(latest, &value)| *latest = value);
                encoder.each_observed(
                    site,
                    seen.step,
                    |row| chosen(index, row),
                    |output, observed| {
                        let (target, own) = (
                            output % targets,
                            encoder.scaler_of(output).invert(seen.outputs[output]),
                        );
                        let predictions =
                            [own, rules.means[target], rules.ridge(output, seen.encoded)]
                                .into_iter()
                                .chain(encoder.forecast.as_ref().map(|_| latest[target]));
                        contests[index][target]
                            .iter_mut()
                            .zip(predictions)
                            .for_each(|(sums, predicted)| {
                                sums.add(observed, predicted, rules.means[target])
                            });
                    },
                );
            })?;
            progress.advance(sites.len(), "");
        }
        progress.end();

        let mut by_target = BTreeMap::new();
        for (target, (name, &centre)) in dataset.layout.targets.iter().zip(&rules.means).enumerate()
        {
            let (mut overall, mut sites) =
                (Contest::default(), BTreeMap::<&String, Contest>::new());
            for (site, own) in dataset
                .sites
                .iter()
                .zip(&contests)
                .filter(|(_, own)| own[target][0].count() > 0)
            {
                for total in [&mut overall, sites.entry(&site.name).or_default()] {
                    total
                        .iter_mut()
                        .zip(&own[target])
                        .for_each(|(total, sums)| total.merge(sums));
                }
            }
            if !sites.is_empty() {
                let sites = sites
                    .into_iter()
                    .map(|(name, contest)| (name.clone(), Comparison::new(&contest, centre)))
                    .collect();
                by_target.insert(
                    name.clone(),
                    Summary {
                        overall: Comparison::new(&overall, centre),
                        sites,
                    },
                );
            }
        }
        ensure!(
            !by_target.is_empty(),
            "{}: there is nothing to score, since none of the chosen sites and times has a target to predict",
            dataset.name
        );
        let of_site = |name: &String| {
            (
                name.clone(),
                Comparison::mean(
                    by_target
                        .values()
                        .filter_map(|summary| summary.sites.get(name)),
                ),
            )
        };
        let summary = Summary {
            overall: Comparison::mean(by_target.values().map(|summary| &summary.overall)),
            sites: by_target
                .values()
                .flat_map(|summary| summary.sites.keys())
                .map(of_site)
                .collect(),
        };
        Ok(Evaluation {
            summary,
            targets: by_target,
        })
    }
}
