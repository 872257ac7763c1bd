//! From recordings to the task of each model that a run trains.

use std::path::Path;
use std::sync::Arc;

use refrain_dataset::names::{find, listed};
use refrain_models::Tagger;
use refrain_recipes_core::{Result, Start, Trainee, fault};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;

use crate::corpus::{Corpus, Division};
use crate::description::Description;
use crate::encoder::Encoder;
use crate::task::{Encoded, Piece, TaggerTask};
use crate::{Labeler, Settings};

/// All that the models of a run share.
pub(crate) struct Study {
    pub settings: Settings,
    pub corpus: Corpus,
    pub start: Start<Description>,
}

/// The training examples: each recording in equal parts of at most `window` steps.
pub(crate) fn pieces(corpus: &Corpus, recordings: &[usize], window: usize) -> Vec<Piece> {
    let (sites, mut pieces) = (&corpus.recordings.dataset.sites, Vec::new());
    for (of, &index) in recordings.iter().enumerate() {
        let parts = sites[index].len().div_ceil(window);
        pieces.extend((0..parts).map(|part| Piece { of, part, parts }));
    }
    pieces
}

impl Study {
    /// The task of one model, which is saved in `folder`.
    pub fn prepare(
        &self,
        division: &Division,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<TaggerTask> {
        let (settings, corpus) = (&self.settings, &self.corpus);
        let (recordings, classes) = (&corpus.recordings, &corpus.classes);
        let (dataset, tagging) = (&recordings.dataset, &settings.tagging);
        let returns = settings.train.refit > 0.0 && corpus.valid.is_empty();
        let returning: &[usize] = if returns { &division.valid } else { &[] };
        let trained = [&division.train, returning].concat();
        let encoder = match self.start.earlier() {
            Some(earlier) => earlier.encoder.clone(),
            None => Encoder::fit(dataset, &division.train, tagging, progress)?,
        };
        encoder.check(dataset, progress)?;
        let mut counts = vec![0; classes.names.len()];
        let labels = trained.iter().flat_map(|&index| &recordings.labels[index]);
        for &label in labels.flatten() {
            counts[label as usize] += 1;
        }
        let weights = classes.weights(&settings.labels.weights, &counts, progress)?;
        // A class without weight is never learned, and has nothing to be corrected.
        let logarithm = |weight: &f32| if *weight > 0.0 { weight.ln() } else { 0.0 };
        let corrected = weights.iter().filter(|_| settings.labels.true_shares);
        let log_weights: Vec<_> = corrected.map(logarithm).collect();
        let majority = (0..counts.len()).rev().max_by_key(|&class| counts[class]);
        let description = Description {
            offsets: log_weights.clone(),
            log_weights,
            columns: corpus.columns.clone(),
            classes: classes.clone(),
            encoder,
            network: settings.model,
            majority: majority.unwrap_or(0),
            sleep: settings.sleep.clone(),
            imported: false,
        };
        description.check_sleep(recordings, progress)?;

        let trainee = Trainee::new(description, &settings.train, folder)?;
        let (description, parameters) = (&trainee.model.description, &trainee.parameters);
        let known = |earlier: &Description| {
            let row = |name: &String| find(earlier.classes.names.iter(), name);
            classes.names.iter().map(row).collect()
        };
        let start = &self.start;
        let loaded = start.load_with_classes(parameters, Tagger::HEAD, known, "label", progress);
        let advice = "Weights from a default run of this program need `tagging.normalize = both`";
        loaded.map_err(|error| match start {
            Start::Foreign(_) => fault!(Model, "{error}. {advice}"),
            _ => error,
        })?;
        progress.note(&summary(description, division, &counts));
        let encode = |&recording: &usize| {
            let rows = description.encoder.encode(dataset, recording)?;
            Ok(Encoded { recording, rows })
        };
        Ok(TaggerTask {
            match_counts: settings.labels.match_counts,
            own: division.train.len(),
            train: trained.iter().map(encode).collect::<Result<_>>()?,
            valid: division.valid.iter().map(encode).collect::<Result<_>>()?,
            pieces: pieces(corpus, &trained, settings.window()),
            weights,
            labeler: Labeler::new(trainee.model),
            recordings: Arc::clone(recordings),
            settings: tagging.clone(),
            parameters: trainee.parameters,
            model: trainee.network,
        })
    }
}

fn summary(description: &Description, division: &Division, counts: &[usize]) -> String {
    let columns = &description.columns;
    let classes = description.classes.names.iter().zip(counts);
    let classes = Vec::from_iter(classes.map(|(name, count)| format!("{count} of {name}")));
    let by_id = columns.site.as_ref().map(|id| format!(" by {id:?},"));
    format!(
        "training on {}{} with the labels in {:?} ({}), validating on {}; the inputs are {}",
        counted(division.train.len(), "recording"),
        by_id.unwrap_or_default(),
        columns.targets[0],
        a_few(&classes),
        division.valid.len(),
        listed(&Vec::from_iter(columns.input_names().cloned()))
    )
}
