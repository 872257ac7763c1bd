//! Predictions against the recordings' own labels.

use refrain_models::Per;
use serde::Serialize;

use super::metrics::as_object;
use super::sleep::places;
use super::{Metrics, Predictions, Sleep};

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
    pub(super) fn pairs(&self, recording: usize) -> impl Iterator<Item = (usize, usize)> {
        let predicted = self.by_recording[&recording].labels.iter().enumerate();
        predicted
            .filter_map(move |(item, &predicted)| Some((self.scored(recording, item)?, predicted)))
    }

    pub(super) fn metrics(&self, recordings: &[usize]) -> (Metrics, Baselines) {
        let (names, majority) = (&self.recordings.names, |recording: &usize| {
            self.by_recording[recording].majority
        });
        let constant = recordings.iter().flat_map(|recording| {
            self.pairs(*recording)
                .map(move |(scored, _)| (scored, majority(recording)))
        });
        let majority = Majority {
            label: names[recordings.first().map_or(0, majority)].clone(),
            metrics: Metrics::new(names, constant),
        };
        (
            Metrics::new(
                names,
                recordings
                    .iter()
                    .flat_map(|&recording| self.pairs(recording)),
            ),
            Baselines { majority },
        )
    }

    /// A recording's sleep by its own labels, if they were read, and by the model's.
    pub(super) fn sleep_of(&self, recording: usize) -> Option<(Option<Sleep>, Sleep)> {
        let (rules, names, has_labels) = (
            self.sleep?,
            &self.recordings.names,
            !self.recordings.labels.is_empty(),
        );
        let (places, predicted) = (
            places(&self.recordings.dataset.sites[recording]),
            &self.by_recording[&recording].labels,
        );
        let scored = (0..places.len()).map(|step| self.scored(recording, step));
        let predicted = scored
            .clone()
            .zip(predicted)
            .map(|(scored, &label)| (scored.is_some() || !has_labels).then_some(label));
        Some((
            has_labels.then(|| rules.night(names, &places, scored)),
            rules.night(names, &places, predicted),
        ))
    }

    /// The scores. Without labels, they count no items.
    pub fn evaluation(&self) -> Evaluation {
        let all: Vec<usize> = self.by_recording.keys().copied().collect();
        let of_recording = |&recording: &usize| {
            let (metrics, baselines) = self.metrics(&[recording]);
            let sleep = self.sleep_of(recording).and_then(|(scored, predicted)| {
                Some(Night {
                    scored: scored?,
                    predicted,
                })
            });
            let name = self.recordings.dataset.sites[recording].name.clone();
            (metrics.count > 0).then_some((
                name,
                RecordingScores {
                    metrics,
                    baselines,
                    sleep,
                },
            ))
        };
        let (pooled, baselines) = self.metrics(&all);
        Evaluation {
            pooled,
            baselines,
            labels: self.recordings.names.clone(),
            recordings: all
                .iter()
                .filter(|_| self.per == Per::Step)
                .filter_map(of_recording)
                .collect(),
        }
    }
}
