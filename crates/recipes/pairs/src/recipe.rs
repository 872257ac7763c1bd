//! Question pairs in the sequence that all applications share.

use std::path::Path;

use refrain_models::{SiameseConfig, SiameseKind};
use refrain_pretrained::Bert;
use refrain_recipes_core::holdout::{ENOUGH, ONE_IN, distinct};
use refrain_recipes_core::inventory::add_file;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Validation, ensure_data,
    ensure_settings,
};
use refrain_store::onnx::Graph;
use refrain_text::Tokenizer;
use refrain_train::{Digest, Inventory, Outcome, Overrides, Progress, Run, TrainSettings};

use crate::corpus::labelled;
use crate::description::Description;
use crate::folds::Plan;
use crate::labels::{LabelKind, Labels};
use crate::study::Study;
use crate::training::{Divided, learn};
use crate::{Corpus, Settings, TextSettings, importing};

/// Trains a model in `run`, or goes on with it. Settings that `overrides` does not give are those
/// of the model that `run.init` names, or else fitted to the corpus. Pairs without a label are
/// named in a warning, and left out.
pub fn train(
    corpus: Corpus,
    overrides: &Overrides,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let mut other = Settings::default();
    other.model.kind = SiameseKind::Concat;
    let (usual, mut overrides) = (
        overrides.apply(&Settings::default())?.model,
        overrides.clone(),
    );
    let is_kind_given =
        overrides.apply(&other)?.model.kind == usual.kind || overrides.run()?.init.is_some();
    // The default network cannot be an ensemble.
    overrides.set(
        "model",
        "kind",
        (!is_kind_given && usual.members > 1).then_some("aligned"),
    );
    refrain_recipes_core::train::<Pairs>((corpus, is_kind_given), &overrides, run, progress)
}

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    refrain_recipes_core::import::<Pairs>(weights, config, out, progress)
}

/// The model of a run folder or a model file, as the bytes of a file for other programs.
pub fn export(run: &Path, format: Format) -> Result<Vec<u8>> {
    refrain_recipes_core::export::<Pairs>(run, format)
}

struct Pairs {
    study: Study,
    /// For each pair, the first with the same texts.
    copies: Vec<usize>,
    is_few: bool,
}

impl Recipe for Pairs {
    type Settings = Settings;
    type Description = Description;
    /// With whether the user has chosen the kind of network.
    type Input<'a> = (Corpus, bool);
    type Divided = (Divided, Option<(Plan, Inventory)>);
    type Trained = Outcome;

    const FREE: &[&str] = &["model.dropout", "model.both_orders", "text.columns"];

    fn sections(settings: &mut Settings) -> (&mut TrainSettings, &ImportSettings) {
        (&mut settings.train, &settings.import)
    }

    fn validate(settings: &Settings) -> Result<()> {
        settings.validate()
    }

    fn lend(earlier: &Description, settings: &mut Settings) {
        settings.model = earlier.network;
        let encoder = earlier.encoder.as_ref();
        settings.pretrained.encoder = encoder.map(|own| own.bert.transformer.name.clone());
        settings.text = TextSettings {
            labels: settings.text.labels,
            normalizer: earlier.tokenizer.normalizer(),
            columns: earlier.columns.clone(),
            train_vectors: settings.text.train_vectors,
            ..TextSettings::default()
        };
    }

    fn defaults(_: &(Corpus, bool), overrides: &Overrides, _: &dyn Progress) -> Result<Settings> {
        let (given, mut settings) = (overrides.apply(&Settings::default())?, Settings::default());
        settings.model = SiameseConfig::of(given.model.kind);
        settings.text.normalizer = given.usual_normalizer();
        Ok(settings)
    }

    fn read((corpus, is_kind_given): (Corpus, bool), context: &mut Context<Self>) -> Result<Self> {
        let (given, earlier) = (&context.settings, context.start.earlier());
        ensure_settings!(
            earlier.is_none() || given.files.vectors.is_none() && given.files.tokenizer.is_none(),
            "the vocabulary must be that of the `run.init` model, so leave out `files.vectors` and `files.tokenizer`"
        );
        let (train, mut valid) = (labelled(corpus.train, context.progress)?, corpus.valid);
        if !valid.is_empty() {
            valid = labelled(valid, context.progress).map_err(|error| error.at("validation"))?;
        }
        let kind = given.text.labels.unwrap_or_else(|| LabelKind::of(&train));
        let labels = match earlier {
            Some(earlier) => earlier.labels.clone(),
            None => Labels::fit(kind, &train)?,
        };
        ensure_settings!(
            labels.kind() == kind,
            "the labels are of another kind than those of the `run.init` model; train without it, or give `text.labels`"
        );
        for pair in train.iter().chain(&valid) {
            labels.value(pair)?;
        }
        let encoder = match (earlier, &given.pretrained.encoder) {
            (Some(earlier), _) => {
                let encoder = earlier.encoder.as_ref();
                encoder.map(|own| (own.bert.clone(), earlier.tokenizer.clone()))
            }
            (None, Some(name)) => {
                let (bert, path) = Bert::fetch(name)?;
                Some((bert, Tokenizer::read(given.text.normalizer, &path)?))
            }
            (None, None) => None,
        };
        let study = Study {
            train,
            valid,
            labels,
            encoder,
            memory: Default::default(),
        };
        let (copies, pairs) = (study.originals(), study.train.len());
        let is_few = match study.valid.len() {
            0 => distinct(&copies) / ONE_IN < ENOUGH,
            given => given < ENOUGH,
        };
        let (mut given, is_bare) = (given.clone(), study.has_only_duplicates());
        // The other defaults go with the kind of network.
        if !is_kind_given && (is_bare || kind != LabelKind::Duplicates || study.encoder.is_some()) {
            given.model.kind = SiameseKind::Aligned;
        }
        let is_unchecked = is_few && pairs < ENOUGH * ONE_IN;
        context.defaults = Settings::fitted(&given, pairs, is_unchecked, kind, is_bare);
        if let Some((bert, _)) = &study.encoder {
            context.defaults.model.max_tokens = bert.most_ids.saturating_sub(2);
        }
        Ok(Self {
            study,
            copies,
            is_few,
        })
    }

    fn validation(&mut self, _: &Settings) -> Validation {
        Validation {
            is_held_out: self.study.valid.is_empty(),
            is_few: self.is_few,
            averages: false,
        }
    }

    fn split(self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)> {
        let (settings, Self { study, copies, .. }) = (&context.settings, self);
        let (vectors, tokenizer) = (&settings.files.vectors, &settings.files.tokenizer);
        let mut inventory = study.inventory();
        for (noun, path) in [("vector file", vectors), ("tokenizer", tokenizer)] {
            let Some(path) = path else { continue };
            ensure_data!(
                path.is_file() || !path.exists(),
                "{}: it is read more than once, so it must be a file and not a pipe or a folder",
                path.display()
            );
            add_file(&mut inventory, noun, path)?;
        }
        if let Some((bert, _)) = &study.encoder {
            let digest = Digest::of(&bert.transformer.digest);
            inventory.add("encoder", "", &[("contents", digest)]);
        }
        let plan = (settings.split.folds > 0).then(|| Plan::new(study.clone(), &copies, settings));
        let plan = plan.transpose()?.map(|plan| (plan, inventory.clone()));
        let divided = Divided::new(study, &copies, settings, &context.start, context.progress)?;
        if let Some(vectors) = &divided.lexicon.vectors {
            context.defaults.model.embedding = vectors.width();
        }
        Ok(((divided, plan), inventory))
    }

    fn learn((divided, plan): Self::Divided, context: Context<Self>, run: Run) -> Result<Outcome> {
        let (settings, folder) = (&context.settings, run.path().to_owned());
        let mut outcome = learn(divided, settings, &context.start, run, context.progress)?;
        if let Some((plan, inventory)) = plan {
            let folds = context.folds(settings.split.folds, &folder, &inventory);
            outcome.folds = plan.validate(&folds, &context.start)?;
        }
        Ok(outcome)
    }

    fn sizes(foreign: &ForeignWeights) -> Overrides {
        importing::sizes(foreign)
    }

    fn plain_settings(given: &Settings) -> Settings {
        importing::plain_settings(given)
    }

    fn describe(
        settings: &Settings,
        foreign: &mut ForeignWeights,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<Description> {
        importing::describe(settings, foreign, folder, progress)
    }

    fn draw(description: &Description, graph: &Graph) -> Result<()> {
        crate::graph::draw(description, graph)
    }
}
