//! A model's scores beside those of its baselines, overall and for each site.

use std::collections::BTreeMap;
use std::fmt::{Display, Formatter};

use refrain_dataset::Dataset;
use refrain_report::words::{a_few, counted, number};
use refrain_train::Evidence;
use serde::Serialize;

use crate::metrics::{Metrics, Statistic, Sums, mean, median};

/// The model and the baselines, as a table names them.
const NAMES: [&str; 8] = [
    "model",
    "ridge",
    "mean",
    "persistence",
    "lags",
    "seasonal",
    "seasonal mean",
    "interpolation",
];

/// Those of each place in [`NAMES`], if it has any.
type Scores = [Option<Metrics>; NAMES.len()];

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
    /// For a forecast: a ridge regression on the target's own earlier values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lags: Option<Metrics>,
    /// For a forecast of a target with a season: its value one season earlier.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seasonal: Option<Metrics>,
    /// Its mean at that point of the last 14 seasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seasonal_mean: Option<Metrics>,
    /// For a model that fills gaps: the straight line across each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpolation: Option<Metrics>,
}

/// How well some intervals did.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The share of the observed values that lie within theirs.
    pub coverage: f64,
    /// Their mean width, in the target's units.
    pub width: f64,
    /// Winkler's score: the width, plus 2 / (1 - level) times the distance of a value that lies outside.
    pub interval_score: f64,
}

impl Display for Coverage {
    fn fmt(&self, formatter: &mut Formatter) -> std::fmt::Result {
        let [width, score] = [self.width, self.interval_score].map(number);
        let percent = 100.0 * self.coverage;
        write!(
            formatter,
            "the intervals hold {percent:.1}% of the values, with a mean width of {width} and a score of {score}"
        )
    }
}

/// The scores of one step of a forecast.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct StepAhead {
    /// From 1.
    pub step: usize,
    /// All sites pooled.
    #[serde(flatten)]
    pub scores: Comparison,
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
    /// Those of its intervals, if it has any.
    #[serde(flatten)]
    pub intervals: Option<Coverage>,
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
    /// The median of each score over the sites, in which a small site counts as much as a large one.
    pub median: Comparison,
    /// Each site that has a scored value.
    pub sites: BTreeMap<String, Comparison>,
    /// Each step of a forecast that has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepAhead>,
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
    /// The share of values that the model's intervals should hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<f64>,
    /// The confidence intervals of the pooled and of the median NSE.
    #[serde(skip)]
    pub(crate) intervals: [[f64; 2]; 2],
}

/// Sums over some scored values.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contest {
    /// In the order of [`NAMES`].
    pub sums: [Sums; NAMES.len()],
    /// The number of intervals, and the sums of a [`Coverage`].
    intervals: [f64; 4],
}

impl Contest {
    pub fn add(&mut self, observed: f64, predictions: [Option<f64>; NAMES.len()], centre: f64) {
        for (sums, predicted) in self.sums.iter_mut().zip(predictions) {
            if let Some(predicted) = predicted {
                sums.add(observed, predicted, centre);
            }
        }
    }

    pub fn add_interval(&mut self, observed: f64, [lower, upper]: [f64; 2], level: f64) {
        let width = upper - lower;
        let miss = (lower - observed).max(observed - upper).max(0.0);
        let score = width + 2.0 * miss / (1.0 - level);
        self.add_intervals([1.0, f64::from(miss == 0.0), width, score]);
    }

    fn add_intervals(&mut self, terms: [f64; 4]) {
        self.intervals = std::array::from_fn(|index| self.intervals[index] + terms[index]);
    }

    fn merge(&mut self, other: &Self) {
        self.add_intervals(other.intervals);
        for (total, sums) in self.sums.iter_mut().zip(&other.sums) {
            total.merge(sums);
        }
    }
}

impl Comparison {
    fn new(count: usize, intervals: Option<[f64; 3]>, scores: Scores) -> Self {
        let [model, ridge, mean, others @ ..] = scores;
        let [persistence, lags, seasonal, seasonal_mean, interpolation] = others;
        let [model, ridge, mean] = [model, ridge, mean]
            .map(|metrics| metrics.unwrap_or_else(|| Sums::default().metrics(0.0)));
        Self {
            count,
            model,
            intervals: intervals.map(|[coverage, width, interval_score]| Coverage {
                coverage,
                width,
                interval_score,
            }),
            baselines: Baselines {
                mean,
                ridge,
                persistence,
                lags,
                seasonal,
                seasonal_mean,
                interpolation,
            },
        }
    }

    fn of(contest: &Contest, centre: f64) -> Self {
        let (sums, [count, totals @ ..]) = (&contest.sums, contest.intervals);
        let intervals = (count > 0.0).then(|| totals.map(|total| total / count));
        let scores = sums.map(|own| (own.count() > 0).then(|| own.metrics(centre)));
        Self::new(sums[0].count(), intervals, scores)
    }

    fn across<'a>(all: impl Iterator<Item = &'a Self> + Clone, statistic: Statistic) -> Self {
        let intervals = all.clone().flat_map(|each| each.intervals);
        let own =
            Vec::from_iter(intervals.map(|own| [own.coverage, own.width, own.interval_score]));
        let intervals = (!own.is_empty())
            .then(|| [0, 1, 2].map(|score| statistic(own.iter().map(|own| own[score]).collect())));
        let scores = std::array::from_fn(|place| {
            let scores = Vec::from_iter(all.clone().filter_map(|each| each.scores()[place]));
            (!scores.is_empty()).then(|| Metrics::across(&scores, statistic))
        });
        Self::new(all.map(|each| each.count).sum(), intervals, scores)
    }

    fn scores(&self) -> Scores {
        [
            Some(self.model),
            Some(self.baselines.ridge),
            Some(self.baselines.mean),
            self.baselines.persistence,
            self.baselines.lags,
            self.baselines.seasonal,
            self.baselines.seasonal_mean,
            self.baselines.interpolation,
        ]
    }

    /// The model's scores and then each baseline's, with their names.
    pub fn rows(&self) -> impl Iterator<Item = (&'static str, Metrics)> + use<> {
        let named = NAMES.into_iter().zip(self.scores());
        named.filter_map(|(name, metrics)| Some((name, metrics?)))
    }

    /// The baseline with the lowest RMSE, if that is below the model's.
    fn winner(&self) -> Option<(&'static str, f64)> {
        let (name, best) = self.rows().min_by(|a, b| a.1.rmse.total_cmp(&b.1.rmse))?;
        (best.rmse < self.model.rmse).then_some((name, best.rmse))
    }
}

impl Summary {
    /// That of one target, from the contests of each site and of each step, unless none has a scored value.
    fn new(dataset: &Dataset, [contests, steps]: &[Vec<Contest>; 2], centre: f64) -> Option<Self> {
        let mut overall = Contest::default();
        let mut by_name = BTreeMap::<&String, Contest>::new();
        let all = dataset.sites.iter().zip(contests);
        for (site, own) in all.filter(|(_, own)| own.sums[0].count() > 0) {
            for contest in [&mut overall, by_name.entry(&site.name).or_default()] {
                contest.merge(own);
            }
        }
        let mut sites = BTreeMap::new();
        for (name, contest) in by_name {
            sites.insert(name.clone(), Comparison::of(&contest, centre));
        }
        let steps = (1..).zip(steps).map(|(step, own)| StepAhead {
            step,
            scores: Comparison::of(own, centre),
        });
        (!sites.is_empty()).then(|| Self {
            steps: steps.filter(|own| own.scores.count > 0).collect(),
            overall: Comparison::of(&overall, centre),
            median: Comparison::across(sites.values(), median),
            sites,
        })
    }

    /// The pooled [`rows`](Comparison::rows), with the model's median second if there are several sites.
    pub fn rows(&self) -> impl Iterator<Item = (&'static str, Metrics)> {
        let median = (self.sites.len() > 1).then_some(("  median site", self.median.model));
        let model = self.overall.rows().take(1);
        model.chain(median).chain(self.overall.rows().skip(1))
    }
}

impl Evaluation {
    /// `contests` has those of each site and of each step, for each target. The sums are about the targets' `centres`.
    pub(crate) fn new(
        dataset: &Dataset,
        contests: &[[Vec<Contest>; 2]],
        centres: &[f64],
        interval: Option<f64>,
    ) -> Self {
        let mut targets = BTreeMap::new();
        let names = dataset.layout.targets.iter();
        for ((name, contests), &centre) in names.zip(contests).zip(centres) {
            if let Some(summary) = Summary::new(dataset, contests, centre) {
                targets.insert(name.clone(), summary);
            }
        }
        let of_site = |name: &String| {
            let scores = targets.values().filter_map(|each| each.sites.get(name));
            (name.clone(), Comparison::across(scores, mean))
        };
        let sites = targets.values().flat_map(|summary| summary.sites.keys());
        let mut steps = BTreeMap::<usize, Vec<_>>::new();
        for own in targets.values().flat_map(|summary| &summary.steps) {
            steps.entry(own.step).or_default().push(own.scores);
        }
        let of_step = |(step, all): (usize, Vec<_>)| StepAhead {
            step,
            scores: Comparison::across(all.iter(), mean),
        };
        let summary = Summary {
            steps: steps.into_iter().map(of_step).collect(),
            overall: Comparison::across(targets.values().map(|summary| &summary.overall), mean),
            median: Comparison::across(targets.values().map(|summary| &summary.median), mean),
            sites: sites.map(of_site).collect(),
        };
        Self {
            summary,
            targets,
            interval,
            intervals: [[f64::NAN; 2]; 2],
        }
    }

    /// A sentence for each target on which a baseline has a lower RMSE than the model, and one that
    /// names the sites where one has.
    pub fn losses(&self) -> Vec<String> {
        let digits = |value: f64| format!("{value:.4e}").parse::<f64>().unwrap_or(value);
        let mut lines = Vec::new();
        for (target, Summary { overall, sites, .. }) in &self.targets {
            if let Some((name, rmse)) = overall.winner() {
                let (own, theirs) = (digits(overall.model.rmse), digits(rmse));
                lines.push(format!("the model loses to the {name} baseline on {target}: its RMSE is {own} against {theirs}"));
            }
            let mut lost = Vec::from_iter(sites.iter().filter_map(|(site, own)| {
                let (name, rmse) = own.winner()?;
                Some((rmse / own.model.rmse, format!("{site} ({name})")))
            }));
            lost.sort_by(|a, b| a.0.total_cmp(&b.0));
            if sites.len() > 1 && !lost.is_empty() {
                let names = Vec::from_iter(lost.into_iter().map(|(_, name)| name));
                let (count, all) = (names.len(), counted(sites.len(), "site"));
                lines.push(format!(
                    "a baseline is better on {target} at {count} of {all}, worst first: {}",
                    a_few(&names)
                ));
            }
        }
        lines
    }

    /// `noun` is what a scored value is called. The NSE is the median of the sites' if it `is_by_site`.
    pub(crate) fn evidence(&self, noun: &str, is_by_site: bool) -> Evidence {
        let summary = &self.summary;
        let (scores, of_sites) = match is_by_site {
            true => (&summary.median, "median NSE"),
            false => (&summary.overall, "pooled NSE"),
        };
        let others = scores.rows().skip(1).filter(|(name, _)| *name != "mean");
        let best = others.max_by(|a, b| a.1.nse.total_cmp(&b.1.nse));
        let mut baselines = vec![("the training mean".to_owned(), scores.baselines.mean.nse)];
        baselines.extend(best.map(|(name, metrics)| (format!("the {name} baseline"), metrics.nse)));
        let (score, places) = match summary.sites.len() {
            1 => ("NSE", String::new()),
            count => (of_sites, format!(" of {}", counted(count, "site"))),
        };
        Evidence {
            shortcut: None,
            doubt: None,
            score: score.into(),
            is_error: false,
            is_percent: false,
            value: scores.model.nse,
            interval: self.intervals[usize::from(is_by_site)],
            examples: counted(scores.count, noun) + &places,
            baselines,
            data: "sites or years".into(),
            check:
                "that the inputs bear on the target, and that the held-out rows are like the others"
                    .into(),
        }
    }
}
