//! A trained tagger at work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_models::Tagger;
use refrain_recipes_core::Model;
use refrain_recipes_core::{Result, ensure_model};
use refrain_train::Progress;

use crate::columns::{expected, id_in};
use crate::description::Description;
use crate::predictions::Predicted;
use crate::recordings::Recordings;
use crate::{Data, Predictions, SleepSettings};
use refrain_recipes_core::batches::{by_length, pack};

/// A batch for inference ends once it has this many steps.
pub(crate) const BATCH_STEPS: usize = 32_768;

/// A trained model, ready to label recordings. What it says of one depends on no other.
#[derive(Clone, Debug)]
pub struct Labeler {
    pub(crate) description: Description,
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
    pub(crate) fn new(model: Model<Description>) -> Self {
        Self {
            description: model.description,
            model: model.network,
            path: model.path,
        }
    }

    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Model::open(run).map(Self::new)
    }

    /// Takes what `sleep` gives in place of the settings of training.
    pub fn sleep(mut self, sleep: SleepSettings) -> Result<Self> {
        let own = &mut self.description.sleep;
        own.wake = sleep.wake.or(own.wake.take());
        own.step_seconds = sleep.step_seconds.or(own.step_seconds);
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
            progress.warn(refrain_recipes_core::UNFITTED);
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

        let tables = data.open(&expected(columns), progress)?.0;
        let mut recordings = Recordings::new(columns, classes, &tables[0]);
        let id = id_in(columns, &tables, data.id.as_deref())?;
        if id != columns.site && data.id.is_none() {
            let found = id
                .as_ref()
                .map_or("each file as one recording".into(), |id| {
                    format!("the recordings from column {id:?}")
                });
            progress.note(&format!("taking {found}; `columns.id` names their column"));
        }
        let added = recordings.add(&tables, id, data.dates, progress)?;
        if with_labels {
            recordings.label(&added, &columns.targets[0], classes, network.per, progress)?;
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
    pub(crate) fn predictions(
        &self,
        recordings: &Arc<Recordings>,
        chosen: &[usize],
        progress: &dyn Progress,
    ) -> Result<Predictions> {
        let dataset = &recordings.dataset;
        let mut predictions = Predictions::new(recordings, &self.description)?;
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
                ensure_model!(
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
    pub(crate) fn log_probabilities(&self, encoded: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        let logits = self
            .model
            .logits(&pack(encoded, self.description.encoder.width())?, None)?;
        let classes = self.description.classes.names.len();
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
