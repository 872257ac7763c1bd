//! From recordings to the task of each model that a run trains.

use std::path::Path;
use std::sync::Arc;

use refrain_dataset::names::{find, listed};
use refrain_models::Tagger;
use refrain_recipes_core::{Result, fault};
use refrain_recipes_core::{Start, Trainee};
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
    let parts = recordings.iter().map(|&index| {
        corpus.recordings.dataset.sites[index]
            .len()
            .div_ceil(window)
    });
    parts
        .enumerate()
        .flat_map(|(of, parts)| (0..parts).map(move |part| Piece { of, part, parts }))
        .collect()
}

impl Study {
    /// The task of one model, which is saved in `folder`.
    pub fn prepare(
        &self,
        division: &Division,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<TaggerTask> {
        let (settings, corpus, recordings) =
            (&self.settings, &self.corpus, &self.corpus.recordings);
        let (dataset, classes) = (&recordings.dataset, &corpus.classes);
        let returns = settings.train.refit > 0.0 && corpus.valid.is_empty();
        let trained = [
            &division.train[..],
            if returns { &division.valid } else { &[] },
        ]
        .concat();
        let encoder = match self.start.earlier() {
            Some(earlier) => earlier.encoder.clone(),
            None => Encoder::fit(
                dataset,
                &division.train,
                &settings.tagging,
                corpus.columns.reads_time,
                progress,
            )?,
        };
        encoder.check(dataset, progress)?;
        let mut counts = vec![0; classes.names.len()];
        trained
            .iter()
            .flat_map(|&index| &recordings.labels[index])
            .flatten()
            .for_each(|&label| counts[label as usize] += 1);
        let weights = classes.weights(&settings.labels.weights, &counts, progress)?;
        // A class without weight is never learned, and has nothing to be corrected.
        let logarithm = |weight: &f32| if *weight > 0.0 { weight.ln() } else { 0.0 };
        let log_weights = Vec::from_iter(
            weights
                .iter()
                .filter(|_| settings.labels.true_shares)
                .map(logarithm),
        );
        let description = Description {
            offsets: log_weights.clone(),
            log_weights,
            columns: corpus.columns.clone(),
            classes: classes.clone(),
            encoder,
            network: settings.model,
            majority: (0..counts.len())
                .rev()
                .max_by_key(|&class| counts[class])
                .unwrap_or(0),
            sleep: settings.sleep.clone(),
            imported: false,
        };
        description
            .sleep_rules()?
            .inspect(|rules| rules.check(dataset, progress));

        let trainee = Trainee::new(description, &settings.train, folder)?;
        let (description, parameters) = (&trainee.model.description, &trainee.parameters);
        let known = |earlier: &Description| {
            let row = |name: &String| find(earlier.classes.names.iter(), name);
            classes.names.iter().map(row).collect()
        };
        let loaded =
            self.start
                .load_with_classes(parameters, Tagger::HEAD, known, "label", progress);
        loaded.map_err(|error| match self.start {
Start::Foreign(_) => fault!(Model, "{error}. Weights from a default run of this program need `tagging.normalize = both`"),
_ => error,
})?;
        progress.note(&summary(description, division, &counts));
        let encode = |chosen: &[usize]| -> Result<_> {
            chosen
                .iter()
                .map(|&recording| {
                    Ok(Encoded {
                        recording,
                        rows: description.encoder.encode(dataset, recording)?,
                    })
                })
                .collect()
        };
        Ok(TaggerTask {
            match_counts: settings.labels.match_counts,
            own: division.train.len(),
            train: encode(&trained)?,
            valid: encode(&division.valid)?,
            pieces: pieces(corpus, &trained, settings.window()),
            weights,
            labeler: Labeler::new(trainee.model),
            recordings: Arc::clone(recordings),
            settings: settings.tagging.clone(),
            parameters: trainee.parameters,
            model: trainee.network,
        })
    }
}

fn summary(description: &Description, division: &Division, counts: &[usize]) -> String {
    let Description {
        columns, classes, ..
    } = description;
    let classes: Vec<String> = classes
        .names
        .iter()
        .zip(counts)
        .map(|(name, count)| format!("{count} of {name}"))
        .collect();
    format!(
        "training on {}{} with the labels in {:?} ({}), validating on {}; the inputs are {}",
        counted(division.train.len(), "recording"),
        columns
            .site
            .as_ref()
            .map_or(String::new(), |id| format!(" by {id:?},")),
        columns.targets[0],
        a_few(&classes),
        division.valid.len(),
        listed(&Vec::from_iter(columns.input_names().cloned()))
    )
}
