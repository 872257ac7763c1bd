//! Predictions against the recordings' own labels.

use std::collections::{BTreeMap, HashMap};

use refrain_models::Per;
use refrain_recipes_core::interval;
use refrain_report::words::counted;
use refrain_train::Evidence;
use serde::Serialize;

use crate::metrics::as_object;
use crate::sleep::places;
use crate::split::Groups;
use crate::{Metrics, Predictions, Sleep};

/// Fewer groups than this are each cut into as many stretches, for the interval of their score.
const FEWEST_GROUPS: usize = 4;

/// Always saying the commonest class of training.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Majority {
    /// That class. In a cross-validation, each fold has its own, and this is the first recording's.
    pub label: String,
    /// Its scores.
    #[serde(flatten)]
    pub metrics: Metrics,
}

/// What a model has to beat.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Baselines {
    /// Always saying the commonest class of training.
    pub majority: Majority,
}

/// A night by both sets of labels. Steps that were not scored count as unscored in both.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Night {
    /// By the recording's own.
    pub scored: Sleep,
    /// By the model's.
    pub predicted: Sleep,
}

/// The scores of one recording's steps.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RecordingScores {
    /// The model's.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The baselines'.
    pub baselines: Baselines,
    /// Its sleep, given the wake label and the length of a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Night>,
}

/// How well a model labels some recordings. It serialises as `eval --json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// All steps together, or all recordings where each has one label.
    #[serde(flatten)]
    pub pooled: Metrics,
    /// The classes, in the order of each confusion matrix.
    pub labels: Vec<String>,
    /// The baselines on the same items.
    pub baselines: Baselines,
    /// Each recording that has labelled steps.
    #[serde(serialize_with = "as_object")]
    pub recordings: Vec<(String, RecordingScores)>,
}

impl Predictions {
    /// The scored and the predicted class of each item of a recording that has a label.
    pub(crate) fn pairs(&self, recording: usize) -> impl Iterator<Item = (usize, usize)> {
        let predicted = self.by_recording[&recording].labels.iter().enumerate();
        predicted
            .filter_map(move |(item, &predicted)| Some((self.scored(recording, item)?, predicted)))
    }

    pub(crate) fn metrics(&self, recordings: &[usize]) -> (Metrics, Baselines) {
        let names = &self.recordings.names;
        let majority = |recording: &usize| self.by_recording[recording].majority;
        let constant = recordings.iter().flat_map(|recording| {
            let pairs = self.pairs(*recording);
            pairs.map(move |(scored, _)| (scored, majority(recording)))
        });
        let majority = Majority {
            label: names[recordings.first().map_or(0, majority)].clone(),
            metrics: Metrics::new(names, constant),
        };
        let pairs = recordings.iter().flat_map(|&index| self.pairs(index));
        (Metrics::new(names, pairs), Baselines { majority })
    }

    /// A recording's sleep by its own labels, if they were read, and by the model's.
    pub(crate) fn sleep_of(&self, recording: usize) -> Option<(Option<Sleep>, Sleep)> {
        let rules = self.sleep?;
        let names = &self.recordings.names;
        let has_labels = !self.recordings.labels.is_empty();
        let places = places(&self.recordings.dataset.sites[recording]);
        let predicted = &self.by_recording[&recording].labels;
        let is_stage = rules.stages(names);
        let stage = |step| self.scored(recording, step).filter(|&own| is_stage[own]);
        let scored = (0..places.len()).map(stage);
        let pairs = scored.clone().zip(predicted);
        let predicted = pairs.map(|(own, &label)| (own.is_some() || !has_labels).then_some(label));
        let scored = has_labels.then(|| rules.night(names, &places, scored));
        Some((scored, rules.night(names, &places, predicted)))
    }

    /// Kappa, with an interval over the `groups` that its recordings are in. `noun` is what one of
    /// those recordings is called.
    pub(crate) fn evidence(&self, groups: &Groups, noun: &str) -> Evidence {
        let all = Vec::from_iter(self.by_recording.keys().copied());
        let ((metrics, baselines), classes) = (self.metrics(&all), self.recordings.names.len());
        let mut owners = HashMap::new();
        for group in &groups.all {
            for &recording in &group.recordings {
                owners.insert(recording, group.recordings[0]);
            }
        }
        let mut units = BTreeMap::<usize, Vec<(usize, usize)>>::new();
        for &recording in &all {
            let owner = *owners.get(&recording).unwrap_or(&recording);
            let pairs = self.pairs(recording);
            units.entry(owner).or_default().extend(pairs);
        }
        let are_few = units.len() < FEWEST_GROUPS;
        let parts = if are_few { FEWEST_GROUPS } else { 1 };
        // The items that are right, and how often each class is scored and predicted.
        let count = |pairs: &[(usize, usize)]| {
            let mut counts = BTreeMap::<usize, f64>::new();
            for &(scored, predicted) in pairs {
                let places = [scored, classes + predicted]
                    .into_iter()
                    .chain((scored == predicted).then_some(2 * classes));
                places.for_each(|place| *counts.entry(place).or_default() += 1.0);
            }
            counts
        };
        let stretches = units
            .values()
            .flat_map(|all| all.chunks(all.len().div_ceil(parts).max(1)));
        let units = Vec::from_iter(stretches.map(count));
        let agreement = |units: &[&BTreeMap<usize, f64>]| {
            let mut sums = vec![0.0; 2 * classes + 1];
            for (&place, count) in units.iter().copied().flatten() {
                sums[place] += count;
            }
            let total: f64 = sums[..classes].iter().sum();
            let products = (0..classes).map(|class| sums[class] * sums[classes + class]);
            let by_chance = products.sum::<f64>() / (total * total);
            (sums[2 * classes] / total, by_chance)
        };
        let kappa = |(right, by_chance): (f64, f64)| (right - by_chance) / (1.0 - by_chance);
        let by_chance = agreement(&Vec::from_iter(&units)).1;
        let of_items = interval::of_share(metrics.accuracy, metrics.count)
            .map(|right| kappa((right, by_chance)));
        let of_units = interval::resampled(&units, |units| kappa(agreement(units)));
        let steps = match self.per {
            Per::Step => format!("{} of ", counted(metrics.count, "step")),
            Per::Sequence => String::new(),
        };
        Evidence {
            shortcut: None,
            doubt: None,
            score: "kappa".into(),
            is_error: false,
            is_percent: false,
            value: metrics.kappa,
            interval: interval::widest(of_units, of_items).map(|end| end.clamp(-1.0, 1.0)),
            examples: steps + &counted(all.len(), noun),
            // A constant has a kappa of 0, which folds with different constants would blur.
            baselines: vec![(format!("always {:?}", baselines.majority.label), 0.0)],
            data: "recordings".into(),
            check: "that the labels line up with their rows, and that the inputs bear on them"
                .into(),
        }
    }

    /// The scores. Without labels, they count no items.
    pub fn evaluation(&self) -> Evaluation {
        let all: Vec<usize> = self.by_recording.keys().copied().collect();
        let mut recordings = Vec::new();
        for &recording in all.iter().filter(|_| self.per == Per::Step) {
            let (metrics, baselines) = self.metrics(&[recording]);
            let sleep = match self.sleep_of(recording) {
                Some((Some(scored), predicted)) => Some(Night { scored, predicted }),
                _ => None,
            };
            let name = self.recordings.dataset.sites[recording].name.clone();
            let scores = RecordingScores {
                metrics,
                baselines,
                sleep,
            };
            recordings.extend((scores.metrics.count > 0).then_some((name, scores)));
        }
        let (pooled, baselines) = self.metrics(&all);
        Evaluation {
            pooled,
            baselines,
            labels: self.recordings.names.clone(),
            recordings,
        }
    }
}
