//! A trained tagger at work.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use refrain_models::{Tagger, TaggerConfig};
use refrain_train::{Progress, Run};
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::encoder::Encoder;
use super::labels::Classes;
use super::predictions::Predicted;
use super::recordings::Recordings;
use super::sleep::SleepRules;
use super::{Data, Predictions, SleepSettings, files};
use crate::batches::{by_length, pack};

/// A batch for inference ends once it has this many steps.
pub(super) const BATCH_STEPS: usize = 32_768;

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    pub columns: Columns,
    pub classes: Classes,
    pub encoder: Encoder,
    pub network: TaggerConfig,
    /// The commonest class in training.
    pub majority: usize,
    /// The logarithm of each class's weight in training, which is taken from its logit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_weights: Vec<f32>,
    /// What is added to each class's log-probability when a label is chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<f32>,
    pub sleep: SleepSettings,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

impl Description {
    pub fn build(&self, builder: VarBuilder) -> Result<Tagger> {
        let Self {
            columns,
            classes,
            encoder,
            network,
            ..
        } = self;
        ensure!(
            columns.are_sound()
                && encoder.fits(&columns.layout())
                && [&self.log_weights, &self.offsets]
                    .iter()
                    .all(|values| values.is_empty() || values.len() == classes.names.len())
                && self.majority < classes.names.len(),
            "its columns, scalers and classes do not fit each other"
        );
        self.sleep_rules()?;
        Ok(Tagger::new(
            network,
            encoder.width(),
            classes.names.len(),
            builder,
        )?)
    }

    pub fn sleep_rules(&self) -> Result<Option<SleepRules>> {
        SleepRules::new(&self.sleep, &self.classes, self.network.per)
    }
}

/// A trained model, ready to label recordings. What it says of one depends on no other.
#[derive(Clone, Debug)]
pub struct Labeler {
    pub(super) description: Description,
    model: Tagger,
    /// Its file.
    path: PathBuf,
}

fn log_softmax(logits: &mut [f32]) {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let total = logits
        .iter()
        .map(|logit| (logit - largest).exp())
        .sum::<f32>()
        .ln();
    logits
        .iter_mut()
        .for_each(|logit| *logit = *logit - largest - total);
}

impl Labeler {
    pub(super) fn new(description: Description, model: Tagger, run: &Path) -> Self {
        Self {
            description,
            model,
            path: Run::model_of(run),
        }
    }

    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Ok(Self::open_with_weights(run)?.0)
    }

    pub(super) fn open_with_weights(run: &Path) -> Result<(Self, BTreeMap<String, Tensor>)> {
        let (description, model, weights) =
            crate::opening::open(run, super::APPLICATION, Description::build)?;
        Ok((Self::new(description, model, run), weights))
    }

    /// Takes what `sleep` gives in place of the settings of training.
    pub fn sleep(mut self, sleep: SleepSettings) -> Result<Self> {
        let own = &mut self.description.sleep;
        (own.wake, own.step_seconds) = (
            sleep.wake.or(own.wake.take()),
            sleep.step_seconds.or(own.step_seconds),
        );
        self.description.sleep_rules()?;
        Ok(self)
    }

    /// Labels recordings. Any labels of their own are not read.
    pub fn predict(&self, data: &Data, progress: &dyn Progress) -> Result<Predictions> {
        self.read_and_predict(data, false, progress)
    }

    /// Labels recordings, to compare with their own labels.
    pub fn compare(&self, data: &Data, progress: &dyn Progress) -> Result<Predictions> {
        if self.description.imported {
            progress.warn(crate::exchange::UNFITTED);
        }
        self.read_and_predict(data, true, progress)
    }

    fn read_and_predict(
        &self,
        data: &Data,
        with_labels: bool,
        progress: &dyn Progress,
    ) -> Result<Predictions> {
        let Description {
            columns,
            classes,
            encoder,
            network,
            ..
        } = &self.description;
        ensure!(!data.paths.is_empty(), "no data was given");
        let tables = files::open(&data.files(progress)?, &columns.expected(), progress)?;
        let (mut recordings, id) = (
            Recordings::new(columns, classes, &tables[0]),
            columns.id_in(&tables, data.id.as_deref())?,
        );
        if id != columns.id && data.id.is_none() {
            let found = id
                .as_ref()
                .map_or("each file as one recording".into(), |id| {
                    format!("the recordings from column {id:?}")
                });
            progress.note(&format!("taking {found}; --id names their column"));
        }
        let added = recordings.add(&tables, id, data.dates, progress)?;
        if with_labels {
            recordings.label(&added, &columns.label, classes, network.per, progress)?;
        }
        let all = Vec::from_iter(added.recordings);
        drop(tables);
        encoder.check(&recordings.dataset, progress)?;
        self.description
            .sleep_rules()?
            .inspect(|rules| rules.check(&recordings.dataset, progress));
        self.predictions(&Arc::new(recordings), &all, progress)
    }

    /// What the model makes of the `chosen` recordings.
    pub(super) fn predictions(
        &self,
        recordings: &Arc<Recordings>,
        chosen: &[usize],
        progress: &dyn Progress,
    ) -> Result<Predictions> {
        let (dataset, mut predictions) = (
            &recordings.dataset,
            Predictions::new(recordings, &self.description)?,
        );
        progress.begin("predicting", chosen.len());
        for batch in by_length(
            chosen.iter().map(|&index| dataset.sites[index].len()),
            BATCH_STEPS,
        ) {
            let encoded = batch
                .iter()
                .map(|&place| self.description.encoder.encode(dataset, chosen[place]));
            for (place, scores) in batch
                .iter()
                .zip(self.log_probabilities(&encoded.collect::<Result<Vec<_>>>()?)?)
            {
                ensure!(
                    scores.iter().all(|score| score.is_finite()),
                    "{}: the model is damaged: its predictions are not numbers",
                    self.path.display()
                );
                predictions
                    .by_recording
                    .insert(chosen[*place], Predicted::new(scores, &self.description));
            }
            progress.advance(batch.len(), "");
        }
        progress.end();
        Ok(predictions)
    }

    /// For each encoded recording, `[steps, classes]`, or one row for the whole.
    pub(super) fn log_probabilities(&self, encoded: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        let (logits, classes) = (
            self.model
                .logits(&pack(encoded, self.description.encoder.width())?, None)?,
            self.description.classes.names.len(),
        );
        let mut values = logits.rows().flatten_all()?.to_vec1::<f32>()?;
        values
            .iter_mut()
            .zip(self.description.log_weights.iter().cycle())
            .for_each(|(logit, weight)| *logit -= weight);
        values.chunks_exact_mut(classes).for_each(log_softmax);
        let own = |sequence| {
            logits
                .packing()
                .rows_of(sequence)
                .flat_map(|row| &values[row * classes..][..classes])
                .copied()
                .collect()
        };
        Ok((0..encoded.len()).map(own).collect())
    }
}
