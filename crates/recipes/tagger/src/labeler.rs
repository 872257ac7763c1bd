//! A trained tagger at work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_dataset::Layout;
use refrain_models::Tagger;
use refrain_recipes_core::batches::{by_length, pack};
use refrain_recipes_core::{Model, Result, ensure_model};
use refrain_train::Progress;

use crate::columns::{expected, id_in};
use crate::description::Description;
use crate::predictions::Predicted;
use crate::recordings::Recordings;
use crate::{Data, Predictions, SleepSettings};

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
    let total: f32 = logits.iter().map(|logit| (logit - largest).exp()).sum();
    let log_total = total.ln();
    for logit in logits {
        *logit = *logit - largest - log_total;
    }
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

    /// The columns of the recordings and of the labels that it was trained on.
    #[doc(hidden)]
    pub fn key_columns(&self) -> [Option<&str>; 2] {
        let Layout { site, targets, .. } = &self.description.columns;
        [site.as_deref(), targets.first().map(String::as_str)]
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
        let description = &self.description;
        let (columns, classes) = (&description.columns, &description.classes);
        let tables = data.open(&expected(columns), progress)?.0;
        let mut recordings = Recordings::new(columns, classes, &tables[0]);
        let id = id_in(columns, &tables, data.id.as_deref())?;
        if id != columns.site && data.id.is_none() {
            let found = match &id {
                Some(id) => format!("the recordings from column {id:?}"),
                None => "each file as one recording".into(),
            };
            progress.note(&format!("taking {found}; `columns.id` names their column"));
        }
        let added = recordings.add(&tables, id, data.dates, progress)?;
        if with_labels {
            let per = description.network.per;
            recordings.label(&added, &columns.targets[0], classes, per, progress)?;
        }
        let all = Vec::from_iter(added.recordings);
        drop(tables);
        description.encoder.check(&recordings.dataset, progress)?;
        description.check_sleep(&recordings, progress)?;
        self.predictions(&Arc::new(recordings), &all, progress)
    }

    /// What the model makes of the `chosen` recordings.
    pub(crate) fn predictions(
        &self,
        recordings: &Arc<Recordings>,
        chosen: &[usize],
        progress: &dyn Progress,
    ) -> Result<Predictions> {
        let (dataset, description) = (&recordings.dataset, &self.description);
        let mut predictions = Predictions {
            recordings: Arc::clone(recordings),
            classes: description.classes.names.len(),
            per: description.network.per,
            sleep: description.sleep_rules()?,
            by_recording: Default::default(),
        };
        progress.begin("predicting", chosen.len());
        let lengths = chosen.iter().map(|&index| dataset.sites[index].len());
        let encode = |&place: &usize| self.description.encoder.encode(dataset, chosen[place]);
        for batch in by_length(lengths, BATCH_STEPS) {
            let encoded = batch.iter().map(encode).collect::<Result<Vec<_>>>()?;
            for (&place, scores) in batch.iter().zip(self.log_probabilities(&encoded)?) {
                ensure_model!(
                    scores.iter().all(|score| score.is_finite()),
                    "{}: the model is damaged: its predictions are not numbers",
                    self.path.display()
                );
                let predicted = Predicted::new(scores, &self.description);
                predictions.by_recording.insert(chosen[place], predicted);
            }
            progress.advance(batch.len(), "");
        }
        progress.end();
        Ok(predictions)
    }

    /// For each encoded recording, `[steps, classes]`, or one row for the whole.
    pub(crate) fn log_probabilities(&self, encoded: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f32>>> {
        let packed = pack(encoded, self.description.encoder.width())?;
        let logits = self.model.logits(&packed, None)?;
        let classes = self.description.classes.names.len();
        let mut values = logits.rows().flatten_all()?.to_vec1::<f32>()?;
        let weights = self.description.log_weights.iter().cycle();
        for (logit, weight) in values.iter_mut().zip(weights) {
            *logit -= weight;
        }
        values.chunks_exact_mut(classes).for_each(log_softmax);
        let own = |sequence| {
            let rows = logits.packing().rows_of(sequence);
            let scores = rows.flat_map(|row| &values[row * classes..][..classes]);
            scores.copied().collect()
        };
        Ok((0..encoded.len()).map(own).collect())
    }
}
