//! What a model says of some recordings.

use std::collections::BTreeMap;
use std::sync::Arc;

use refrain_models::Per;

use crate::decisions::decide;
use crate::description::Description;
use crate::recordings::Recordings;
use crate::sleep::SleepRules;

/// The probability of each class, for each step or each recording.
#[derive(Clone)]
pub struct Predictions {
    pub(crate) recordings: Arc<Recordings>,
    /// The model's classes are this many of the recordings' names.
    pub(crate) classes: usize,
    pub(crate) per: Per,
    pub(crate) sleep: Option<SleepRules>,
    pub(crate) by_recording: BTreeMap<usize, Predicted>,
}

/// What a model says of one step, or of a whole recording.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction<'a> {
    /// The recording.
    pub id: &'a str,
    /// The step in order of time, from 0, unless the recording has one label.
    pub step: Option<usize>,
    /// The class that is said.
    pub label: &'a str,
    /// That of each of the [classes](Predictions::classes).
    pub probabilities: &'a [f32],
}

impl Prediction<'_> {
    /// Hands `take` its cells, and `more` after them.
    pub(crate) fn cells<T>(&self, more: &[&str], take: impl FnOnce(&[&str]) -> T) -> T {
        let step = self.step.map(|step| step.to_string()).unwrap_or_default();
        let shares = Vec::from_iter(self.probabilities.iter().map(|share| format!("{share:.6}")));
        let mut cells = vec![self.id, &step, self.label];
        cells.extend(shares.iter().map(String::as_str));
        cells.extend(more);
        take(&cells)
    }
}

#[derive(Clone)]
pub(crate) struct Predicted {
    /// `[items, classes]`.
    probabilities: Vec<f32>,
    /// The class that is said of each item.
    pub labels: Vec<usize>,
    /// The commonest class in the training of the model that made them.
    pub majority: usize,
}

impl Predicted {
    /// From log-probabilities.
    pub fn new(scores: Vec<f32>, description: &Description) -> Self {
        let rows = scores.chunks_exact(description.classes.names.len());
        Self {
            labels: rows.map(|row| decide(row, &description.offsets)).collect(),
            probabilities: scores.into_iter().map(f32::exp).collect(),
            majority: description.majority,
        }
    }

    /// An item's probabilities.
    pub fn of(&self, item: usize) -> &[f32] {
        let classes = self.probabilities.len() / self.labels.len();
        &self.probabilities[item * classes..][..classes]
    }
}

impl Predictions {
    /// The label that an item came with, if it was read.
    pub(crate) fn scored(&self, recording: usize, item: usize) -> Option<usize> {
        Some(self.recordings.labels.get(recording)?[item]? as usize)
    }

    /// `id`, `step`, `label`, and `probability_` with each class.
    pub fn header(&self) -> Vec<String> {
        let shares = |name| format!("probability_{name}");
        let mut header = vec!["id".into(), "step".into(), "label".into()];
        header.extend(self.classes().iter().map(shares));
        header
    }

    /// The model's classes, in the order of a prediction's probabilities.
    pub fn classes(&self) -> &[String] {
        &self.recordings.names[..self.classes]
    }

    /// Every prediction, in the order of the input.
    pub fn rows(&self) -> impl Iterator<Item = Prediction<'_>> {
        self.items().map(|(_, _, row)| row)
    }

    /// Hands `take` the cells of each row under [`header`](Self::header), in the order of the input.
    /// A recording with one label has one row, whose step is empty.
    pub fn each_row(
        &self,
        mut take: impl FnMut(&[&str]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.rows().try_for_each(|row| row.cells(&[], &mut take))
    }

    /// Every prediction, after its recording and its item.
    pub(crate) fn items(&self) -> impl Iterator<Item = (usize, usize, Prediction<'_>)> {
        let Recordings { dataset, names, .. } = &*self.recordings;
        dataset.written.iter().filter_map(|row| {
            let (site, step) = row.place();
            let predicted = self.by_recording.get(&site)?;
            let prediction = Prediction {
                id: &dataset.sites[site].name,
                step: (self.per == Per::Step).then_some(step),
                label: &names[*predicted.labels.get(step)?],
                probabilities: predicted.of(step),
            };
            Some((site, step, prediction))
        })
    }
}
