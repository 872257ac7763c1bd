//! What a model says of some recordings.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use refrain_models::Per;

use super::decisions::decide;
use super::labeler::Description;
use super::recordings::Recordings;
use super::sleep::SleepRules;

/// The probability of each class, for each step or each recording.
#[derive(Clone)]
pub struct Predictions {
    pub(super) recordings: Arc<Recordings>,
    /// The model's classes are this many of the recordings' names.
    pub(super) classes: usize,
    pub(super) per: Per,
    pub(super) sleep: Option<SleepRules>,
    pub(super) by_recording: BTreeMap<usize, Predicted>,
}

#[derive(Clone)]
pub(super) struct Predicted {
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
    /// None yet.
    pub(super) fn new(recordings: &Arc<Recordings>, description: &Description) -> Result<Self> {
        Ok(Self {
            recordings: Arc::clone(recordings),
            classes: description.classes.names.len(),
            per: description.network.per,
            sleep: description.sleep_rules()?,
            by_recording: BTreeMap::new(),
        })
    }

    /// The label that an item came with, if it was read.
    pub(super) fn scored(&self, recording: usize, item: usize) -> Option<usize> {
        Some(self.recordings.labels.get(recording)?[item]? as usize)
    }

    /// `id`, `step`, `label`, and `probability_` with each class.
    pub fn header(&self) -> Vec<String> {
        let classes = self.recordings.names[..self.classes]
            .iter()
            .map(|name| format!("probability_{name}"));
        ["id", "step", "label"]
            .map(String::from)
            .into_iter()
            .chain(classes)
            .collect()
    }

    /// Hands `take` the cells of each row under [`header`](Self::header), in the order of the input.
    /// A recording with one label has one row, whose step is empty.
    pub fn each_row(&self, mut take: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
        self.each_item(|_, _, cells| take(cells))
    }

    /// The same, after the row's recording and item.
    pub(super) fn each_item(
        &self,
        mut take: impl FnMut(usize, usize, &[&str]) -> Result<()>,
    ) -> Result<()> {
        let Recordings { dataset, names, .. } = &*self.recordings;
        for row in &dataset.written {
            let Some(predicted) = self
                .by_recording
                .get(&row.site)
                .filter(|predicted| row.step < predicted.labels.len())
            else {
                continue;
            };
            let step = if self.per == Per::Step {
                row.step.to_string()
            } else {
                String::new()
            };
            let shares: Vec<String> = predicted
                .of(row.step)
                .iter()
                .map(|share| format!("{share:.6}"))
                .collect();
            let leading = [
                &dataset.sites[row.site].name,
                &step,
                &names[predicted.labels[row.step]],
            ];
            take(
                row.site,
                row.step,
                &Vec::from_iter(leading.into_iter().chain(&shares).map(String::as_str)),
            )?;
        }
        Ok(())
    }
}
