//! Speech in the sequence that all applications share.

use std::path::Path;
use std::sync::Arc;

use refrain_audio::{Cache, Extractor, Surroundings, trim_cache};
use refrain_pretrained::Whisper;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Start, Validation, fault,
};
use refrain_store::onnx::Graph;
use refrain_train::{Digest, Inventory, Outcome, Overrides, Progress, Run, TrainSettings};

use crate::encoder::Encoder;
use crate::folds::Plan;
use crate::recognizer::Description;
use crate::targets::{normalized, with_alignments, with_transcripts};
use crate::training::{self, Speech};
use crate::{Corpus, LossKind, Recognizer, Settings, importing, list_all, negatives};

/// Trains a model in `run`, or goes on with it. Settings that `overrides` does not give are those
/// of the model that `run.init` names, or else fitted to the corpus.
pub fn train(
    corpus: &Corpus,
    overrides: &Overrides,
    mut run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    // The defaults depend on whether the earlier model has an encoder.
    let mut all = Overrides::default();
    let initial = run.initial_model(overrides)?;
    if let Some(Ok(earlier)) = initial.as_deref().map(Recognizer::open) {
        let encoder = earlier.description.front_end.encoder;
        all.set("pretrained", "encoder", encoder.map(|own| own.0.0.name));
    }
    all.extend(overrides);
    let outcome = refrain_recipes_core::train::<Speech>(corpus, &all, run, progress)?;
    if let Some(folder) = &corpus.cache {
        trim_cache(folder, corpus.cache_bytes());
    }
    Ok(outcome)
}

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    refrain_recipes_core::import::<Speech>(weights, config, out, progress)
}

/// The model of a run folder or a model file, as the bytes of a file for other programs.
pub fn export(run: &Path, format: Format) -> Result<Vec<u8>> {
    refrain_recipes_core::export::<Speech>(run, format)
}

fn open_cache(corpus: &Corpus, settings: &Settings, progress: &dyn Progress) -> Result<Cache> {
    let extractor = Extractor::new(&settings.features)?;
    let open = |folder| Cache::new(folder, extractor.clone(), settings.augment.variations());
    Ok(open(corpus.cache.as_deref()).or_else(|error| {
        progress.warn(&format!("keeping the features in memory: {error}"));
        open(None)
    })?)
}

impl Recipe for Speech {
    type Settings = Settings;
    type Description = Description;
    type Input<'a> = &'a Corpus;
    type Divided = (Self, Option<(Plan, Inventory)>);
    type Trained = Outcome;

    const FREE: &[&str] = &["model.dropout", "output."];

    fn sections(settings: &mut Settings) -> (&mut TrainSettings, &ImportSettings) {
        (&mut settings.train, &settings.import)
    }

    fn validate(settings: &Settings) -> Result<()> {
        settings.validate()
    }

    fn lend(earlier: &Description, settings: &mut Settings) {
        settings.model = earlier.network;
        let encoder = earlier.front_end.encoder.as_ref();
        settings.pretrained.encoder = encoder.map(|own| own.0.0.name.clone());
        settings.features = earlier.front_end.features.clone();
        settings.input.stack = earlier.front_end.stack;
        settings.input.takes_audio = earlier.front_end.takes_audio;
        if let Some(vocabulary) = earlier.output.vocabulary() {
            settings.output.units = vocabulary.units;
            settings.output.normalize = vocabulary.spelling.is_some();
        }
    }

    fn defaults(corpus: &&Corpus, given: &Overrides, progress: &dyn Progress) -> Result<Settings> {
        Settings::fitted(&corpus.train, given, progress)
    }

    fn read(corpus: &Corpus, context: &mut Context<Self>) -> Result<Self> {
        let (given, progress) = (&context.settings, context.progress);
        if matches!(context.start, Start::Fresh) && !given.train.freeze.is_empty() {
            progress.warn("without `run.init`, the frozen weights keep their random values");
        }
        let earlier = context.start.earlier();
        let vocabulary = earlier.and_then(|own| own.output.vocabulary());
        let (normalized, spelling) = normalized(corpus, given, vocabulary, progress).unzip();
        let corpus = normalized.as_ref().unwrap_or(corpus);
        let encoder = match (earlier, &given.pretrained.encoder) {
            (Some(earlier), _) => earlier.front_end.encoder.clone(),
            (None, Some(name)) => Some(Encoder(Whisper::fetch(name)?)),
            (None, None) => None,
        };
        let (mut surroundings, mut others) = (Surroundings::default(), Vec::new());
        surroundings.rooms = given.augment.rooms;
        if let Some(encoder) = &encoder {
            surroundings.silence = given.augment.silence;
            others.push(("encoder", Digest::of(format!("{encoder:?}"))));
        }
        if !given.files.noise.is_empty() {
            let recordings =
                list_all(&given.files.noise, corpus.audio_reading(), progress)?.sound()?;
            let digest = surroundings.record(&recordings, given.features.sample_rate);
            let digest = digest.map_err(|cause| fault!(Data, "`files.noise`: {cause}"))?;
            others.push(("noise", Digest::of(digest.to_le_bytes())));
        }
        let cache = open_cache(corpus, given, progress)?
            .with(surroundings, encoder.clone().map(|own| Arc::new(own) as _));
        let (split, kind) = match given.output.loss {
            LossKind::Ctc => with_transcripts(corpus, given, &cache, progress)?,
            LossKind::Frame => with_alignments(corpus, given, &cache, progress)?,
        };
        let negatives = negatives::read(corpus, &split.train, given, &cache, progress)?;
        Ok(Self {
            negatives,
            encoder,
            others,
            copies: split.originals(&cache)?,
            is_held_out: split.valid.is_empty(),
            split,
            cache,
            kind,
            spelling,
        })
    }

    fn validation(&mut self, settings: &Settings) -> Validation {
        Validation {
            is_held_out: self.is_held_out,
            is_few: self.split.has_few(&self.copies),
            averages: settings.output.loss == LossKind::Ctc,
        }
    }

    fn split(mut self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)> {
        let settings = &context.settings;
        let mut inventory = self.split.inventory();
        for (noun, digest) in &self.others {
            inventory.add(noun, "", &[("contents", *digest)]);
        }
        for entry in self.negatives.iter().flatten() {
            let digest = Digest::of(entry.cached.digest.to_le_bytes());
            inventory.add("negative", &entry.utterance.id, &[("audio", digest)]);
        }
        let plan = (settings.split.folds > 0).then(|| Plan::new(&self, settings));
        let folds = plan.transpose()?.map(|plan| (plan, inventory.clone()));
        self.split
            .hold_out(&self.copies, settings, context.progress)?;
        Ok(((self, folds), inventory))
    }

    fn learn((speech, folds): Self::Divided, context: Context<Self>, run: Run) -> Result<Outcome> {
        let (settings, progress) = (&context.settings, context.progress);
        let folder = run.path().to_owned();
        let mut outcome = training::learn(speech, settings, &context.start, run, progress)?;
        if let Some((plan, inventory)) = &folds {
            let folds = context.folds(settings.split.folds, &folder, inventory);
            outcome.folds = plan.validate(&folds, &context.start)?;
        }
        Ok(outcome)
    }

    fn sizes(foreign: &ForeignWeights) -> Overrides {
        importing::sizes(foreign)
    }

    fn plain_settings(_: &Settings) -> Settings {
        importing::plain_settings()
    }

    fn describe(
        settings: &Settings,
        foreign: &mut ForeignWeights,
        _: &Path,
        progress: &dyn Progress,
    ) -> Result<Description> {
        importing::describe(settings, foreign, progress)
    }

    fn draw(description: &Description, graph: &Graph) -> Result<()> {
        crate::graph::draw(description, graph)
    }
}
