//! Question pairs in the sequence that all applications share.

use std::path::Path;

use refrain_models::SiameseConfig;
use refrain_recipes_core::holdout::{ENOUGH, ONE_IN, distinct};
use refrain_recipes_core::inventory::add_file;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Validation, ensure_data,
    ensure_settings,
};
use refrain_store::onnx::Graph;
use refrain_train::{Inventory, Outcome, Overrides, Progress, Run, TrainSettings};

use crate::corpus::labelled;
use crate::folds::Plan;
use crate::matcher::Description;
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
    refrain_recipes_core::train::<Pairs>(corpus, overrides, run, progress)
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
    corpus: Corpus,
    /// For each pair, the first with the same texts.
    copies: Vec<usize>,
    is_few: bool,
}

impl Recipe for Pairs {
    type Settings = Settings;
    type Description = Description;
    type Input<'a> = Corpus;
    type Divided = (Divided, Option<Plan>);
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
        settings.text = TextSettings {
            normalizer: earlier.tokenizer.normalizer(),
            columns: earlier.columns.clone(),
            train_vectors: settings.text.train_vectors,
            ..TextSettings::default()
        };
    }

    fn defaults(_: &Corpus, overrides: &Overrides, _: &dyn Progress) -> Result<Settings> {
        let model = SiameseConfig::of(overrides.apply(&Settings::default())?.model.kind);
        Ok(Settings {
            model,
            ..Settings::default()
        })
    }

    fn read(mut corpus: Corpus, context: &mut Context<Self>) -> Result<Self> {
        let (given, progress) = (&context.settings, context.progress);
        ensure_settings!(
            context.start.earlier().is_none()
                || given.files.vectors.is_none() && given.files.tokenizer.is_none(),
            "the vocabulary must be that of the `run.init` model, so leave out `files.vectors` and `files.tokenizer`"
        );
        corpus.train = labelled(corpus.train, progress)?;
        if !corpus.valid.is_empty() {
            corpus.valid =
                labelled(corpus.valid, progress).map_err(|error| error.at("validation"))?;
        }
        let (copies, pairs) = (corpus.originals(), corpus.train.len());
        let is_few = match corpus.valid.len() {
            0 => distinct(&copies) / ONE_IN < ENOUGH,
            given => given < ENOUGH,
        };
        context.defaults = Settings::fitted(given, pairs, is_few && pairs < ENOUGH * ONE_IN);
        Ok(Self {
            corpus,
            copies,
            is_few,
        })
    }

    fn validation(&mut self, _: &Settings) -> Validation {
        Validation {
            is_held_out: self.corpus.valid.is_empty(),
            is_few: self.is_few,
            averages: false,
        }
    }

    fn split(self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)> {
        let settings = &context.settings;
        let (files, mut inventory) = (&settings.files, self.corpus.inventory());
        for (noun, path) in [
            ("vector file", &files.vectors),
            ("tokenizer", &files.tokenizer),
        ] {
            let Some(path) = path else { continue };
            ensure_data!(
                path.is_file() || !path.exists(),
                "{}: it is read more than once, so it must be a file and not a pipe or a folder",
                path.display()
            );
            add_file(&mut inventory, noun, path)?;
        }
        let plan = (settings.split.folds > 0)
            .then(|| Plan::new(&self.corpus, &self.copies, settings, &inventory));
        let plan = plan.transpose()?;
        let divided = Divided::new(
            self.corpus,
            &self.copies,
            settings,
            &context.start,
            context.progress,
        )?;
        if let Some(vectors) = &divided.lexicon.vectors {
            context.defaults.model.embedding = vectors.width();
        }
        Ok(((divided, plan), inventory))
    }

    fn learn((divided, plan): Self::Divided, context: Context<Self>, run: Run) -> Result<Outcome> {
        let (settings, folder) = (&context.settings, run.path().to_owned());
        let mut outcome = learn(
            divided,
            settings,
            context.start.clone(),
            run,
            context.progress,
        )?;
        if let Some(plan) = plan {
            let folds = context.folds(settings.split.folds, &folder, &plan.inventory);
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
