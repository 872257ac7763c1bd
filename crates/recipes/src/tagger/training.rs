//! From recordings to a trained model and its scores.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use refrain_models::Tagger;
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Outcome, Overrides, Progress, Run, differences, train_and_judge};

use super::corpus::{Corpus, Division};
use super::encoder::Encoder;
use super::files::sample_settings;
use super::folds::{cross_validate, plan};
use super::labeler::Description;
use super::task::{Encoded, Piece, TaggerTask};
use super::{CrossValidation, Evaluation, Labeler, Settings};
use crate::exchange::Bare;
use crate::holdout::fit_to_few;
use crate::names::{find, listed};
use crate::starting::{averaged, load_with_classes, new_parameters};

/// A finished run, with the scores of its best model.
#[derive(Clone)]
#[non_exhaustive]
pub struct Trained {
    /// How it went.
    pub outcome: Outcome,
    /// On the validation recordings, before any refit.
    pub valid: Evaluation,
    /// With `tagging.folds`, the scores of models that were trained likewise.
    pub cross_validation: Option<CrossValidation>,
}

/// All that the models of a run share.
pub(super) struct Study {
    pub settings: Settings,
    pub corpus: Corpus,
    /// The model that they start from.
    earlier: Option<(Description, BTreeMap<String, Tensor>)>,
    /// Or the weights.
    bare: Option<Bare>,
}

/// Trains a model in `run` on the data that `overrides` names, or else on a simulated sample, or
/// goes on with it. Each fold is then a run in a folder within that one. Settings that are not
/// given are those of the model that `run.init` names, or else fitted to the data.
pub fn train(overrides: &Overrides, mut run: Run, progress: &dyn Progress) -> Result<Trained> {
    let (file, bare, overrides) =
        crate::exchange::initial::<Description>(&mut run, overrides, progress)?;
    let overrides = &overrides;
    let earlier = file
        .as_deref()
        .map(Labeler::open_with_weights)
        .transpose()?;
    let earlier = earlier.map(|(labeler, weights)| (labeler.description, weights));
    let (mut defaults, described) = (
        Settings::default(),
        earlier.as_ref().map(|(description, _)| description),
    );
    if overrides.run()?.data.is_empty() {
        progress.note("no data given, so using the built-in sample: simulated nights of sleep, as a watch would record them");
        defaults = sample_settings();
    }
    let given = settle(overrides, defaults.clone(), described)?;
    let mut corpus = Corpus::read(&given, described.map(|earlier| &earlier.columns), progress)?;
    defaults.fit(
        pieces(&corpus, &corpus.groups.recordings(), given.window()).len(),
        &given,
    );
    let asked = overrides.apply(&defaults)?;
    if asked.split.group_copies {
        corpus.groups.join_copies(&corpus.originals);
    }
    if corpus.has_few(given.model.per) {
        fit_to_few(&mut defaults.train, &asked.train, corpus.valid.is_empty());
    }
    defaults.train.average = averaged(&asked.train);
    let study = Study {
        settings: settle(overrides, defaults, described)?,
        corpus,
        earlier,
        bare,
    };
    let (settings, groups) = (&study.settings.train, &study.corpus.groups);
    let division = study
        .corpus
        .divide(groups, settings, Seed::new(settings.seed), progress)?;
    let folds = plan(&study)?;

    run.declare(&study.settings, &study.corpus.inventory)?;
    let folder = run.path().to_owned();
    let task = study.prepare(&division, &folder, progress)?;
    let (mut valid, mut cross_validation) = (None, None);
    let outcome = train_and_judge(&task, settings, run, progress, |_| {
        let held_out = task.held_out(progress)?;
        (valid, cross_validation) = (
            Some(held_out.evaluation()),
            cross_validate(&study, &folds, &folder, progress)?,
        );
        anyhow::Ok(match &cross_validation {
            Some(results) => results.evidence(groups),
            None => held_out.evidence(groups, "held-out recording"),
        })
    })?;
    Ok(Trained {
        outcome,
        valid: valid.context("the model was not scored")?,
        cross_validation,
    })
}

fn settle(
    overrides: &Overrides,
    mut defaults: Settings,
    earlier: Option<&Description>,
) -> Result<Settings> {
    if let Some(earlier) = earlier {
        (defaults.model, defaults.tagging.normalize) = (earlier.network, earlier.encoder.normalize);
        defaults.tagging.changes = earlier
            .encoder
            .changes
            .iter()
            .map(|changes| changes.steps)
            .collect();
        defaults.labels.merge = earlier
            .classes
            .merges
            .iter()
            .map(|(label, class)| format!("{label}={class}"))
            .collect();
        defaults
            .labels
            .unscored
            .clone_from(&earlier.classes.unscored);
        defaults
            .columns
            .missing
            .clone_from(&earlier.columns.missing);
        defaults.sleep.clone_from(&earlier.sleep);
    }
    let settings = overrides.apply(&defaults)?;
    settings.validate()?;
    if earlier.is_some() {
        let mut own = settings.clone();
        let dropout = settings.model.dropout;
        (own.model, own.tagging.normalize) = (defaults.model, defaults.tagging.normalize);
        (own.model.dropout, own.tagging.changes) = (dropout, defaults.tagging.changes);
        let changes = differences(&own, &settings)?;
        ensure!(
            changes.is_empty(),
            "the layers and the scaling must be those of the --init model, but {}; leave those settings out",
            changes.join("; ")
        );
    }
    Ok(settings)
}

/// The training examples: each recording in equal parts of at most `window` steps.
fn pieces(corpus: &Corpus, recordings: &[usize], window: usize) -> Vec<Piece> {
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
        let (
            Self {
                settings, corpus, ..
            },
            recordings,
        ) = (self, &self.corpus.recordings);
        let (dataset, classes) = (&recordings.dataset, &corpus.classes);
        let returns = settings.train.refit > 0.0 && corpus.valid.is_empty();
        let trained = [
            &division.train[..],
            if returns { &division.valid } else { &[] },
        ]
        .concat();
        let encoder = match &self.earlier {
            Some((earlier, _)) => earlier.encoder.clone(),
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

        let parameters = new_parameters(&description, &settings.train)?;
        let model = description.build(parameters.builder())?;
        if let Some((earlier, weights)) = &self.earlier {
            let known: Vec<_> = classes
                .names
                .iter()
                .map(|name| find(earlier.classes.names.iter(), name))
                .collect();
            load_with_classes(
                &parameters,
                weights,
                Tagger::HEAD,
                &known,
                "label",
                progress,
            )?;
        }
        self.bare
            .iter()
            .try_for_each(|bare| bare.load_into(&parameters))
            .map_err(|error| {
                anyhow::anyhow!(
                    "{error:#}. Weights from a default run of this program need --normalize both"
                )
            })?;
        progress.note(&summary(&description, division, &counts));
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
            labeler: Labeler::new(
                description.clone(),
                description.build(parameters.detached())?,
                folder,
            ),
            recordings: Arc::clone(recordings),
            settings: settings.tagging.clone(),
            parameters,
            model,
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
            .id
            .as_ref()
            .map_or(String::new(), |id| format!(" by {id:?},")),
        columns.label,
        a_few(&classes),
        division.valid.len(),
        listed(&Vec::from_iter(columns.input_names().cloned()))
    )
}
