//! The tagger in the sequence that all applications share.

use std::path::Path;

use refrain_models::Per;
use refrain_recipes_core::memory::check_batches;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Validation, teach,
};
use refrain_store::onnx::Graph;
use refrain_tensor::Seed;
use refrain_train::{Inventory, Outcome, Overrides, Progress, Quiet, Run, TrainSettings};

use crate::corpus::{Corpus, Division};
use crate::description::Description;
use crate::folds::{cross_validate, plan};
use crate::source::sample_settings;
use crate::study::{Study, pieces};
use crate::{CrossValidation, Data, Evaluation, Settings, importing};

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

/// Trains a model in `run` on the data that `overrides` names, or else on a simulated sample, or
/// goes on with it. Each fold is then a run in a folder within that one. Settings that are not
/// given are those of the model that `run.init` names, or else fitted to the data.
pub fn train(overrides: &Overrides, run: Run, progress: &dyn Progress) -> Result<Trained> {
    refrain_recipes_core::train::<Corpus>([None, None], overrides, run, progress)
}

/// The same on `data`, which may be in memory. Without `valid`, a part of it is held out.
pub fn train_on(
    data: &Data,
    valid: Option<&Data>,
    overrides: &Overrides,
    run: Run,
    progress: &dyn Progress,
) -> Result<Trained> {
    refrain_recipes_core::train::<Corpus>([Some(data), valid], overrides, run, progress)
}

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    refrain_recipes_core::import::<Corpus>(weights, config, out, progress)
}

/// The model of a run folder or a model file, as the bytes of a file for other programs.
pub fn export(run: &Path, format: Format) -> Result<Vec<u8>> {
    refrain_recipes_core::export::<Corpus>(run, format)
}

impl Recipe for Corpus {
    type Settings = Settings;
    type Description = Description;
    type Input<'a> = [Option<&'a Data>; 2];
    type Divided = (Self, Division);
    type Trained = Trained;

    const FREE: &[&str] = &["model.dropout", "labels.", "columns.", "sleep."];

    fn sections(settings: &mut Settings) -> (&mut TrainSettings, &ImportSettings) {
        (&mut settings.train, &settings.import)
    }

    fn validate(settings: &Settings) -> Result<()> {
        settings.validate()
    }

    fn lend(earlier: &Description, settings: &mut Settings) {
        let (encoder, classes) = (&earlier.encoder, &earlier.classes);
        settings.model = earlier.network;
        settings.tagging.normalize = encoder.normalize;
        settings.tagging.changes = encoder.changes.iter().map(|own| own.steps).collect();
        let merge = |(label, class)| format!("{label}={class}");
        settings.labels.merge = classes.merges.iter().map(merge).collect();
        settings.labels.unscored = classes.unscored.clone();
        settings.columns.missing = earlier.columns.missing.clone();
        settings.columns.find_codes = earlier.columns.finds_codes;
        settings.sleep = earlier.sleep.clone();
    }

    fn defaults(
        [data, _]: &Self::Input<'_>,
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Settings> {
        let mut settings = Settings::default();
        if data.is_none() && overrides.run()?.data.is_empty() {
            progress.note("no data given, so using the built-in sample: simulated nights of sleep, as a watch would record them");
            settings = sample_settings();
        }
        let paths = data.map_or(overrides.run()?.data, |data| data.paths.clone());
        let files = Data::new(paths).files(&Quiet).unwrap_or_default();
        let is_ts = |name: String| name.trim_end_matches(".gz").ends_with(".ts");
        let first = files.first().map(|path| path.to_string_lossy());
        if first.is_some_and(|name| is_ts(name.to_lowercase())) {
            (settings.model.per, settings.columns.id) = (Per::Sequence, Some("recording".into()));
        }
        (settings.columns.find_codes, settings.columns.find_calendar) = (true, true);
        Ok(settings)
    }

    fn read(input: Self::Input<'_>, context: &mut Context<Self>) -> Result<Self> {
        let given = &context.settings;
        let earlier = context.start.earlier().map(|earlier| &earlier.columns);
        let corpus = Self::open(input, given, earlier, context.progress)?;
        let examples = pieces(&corpus, &corpus.groups.recordings(), given.window());
        context.defaults.fit(examples.len(), given);
        Ok(corpus)
    }

    fn validation(&mut self, settings: &Settings) -> Validation {
        if settings.split.group_copies {
            self.groups.join_copies(&self.originals);
        }
        Validation {
            is_held_out: self.valid.is_empty(),
            is_few: self.has_few(settings.model.per),
            averages: true,
        }
    }

    fn split(self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)> {
        let settings = &context.settings;
        let (seed, inventory) = (Seed::new(settings.train.seed), self.inventory.clone());
        let division = self.divide(&self.groups, &settings.train, seed, context.progress)?;
        Ok(((self, division), inventory))
    }

    fn learn(divided: Self::Divided, context: Context<Self>, run: Run) -> Result<Trained> {
        let (corpus, division) = divided;
        let study = Study {
            settings: context.settings,
            corpus,
            start: context.start,
        };
        let (folds, groups, folder) = (plan(&study)?, &study.corpus.groups, run.path().to_owned());
        let task = study.prepare(&division, &folder, context.progress)?;
        let remedy = match study.settings.model.per {
            Per::Step => "lower `train.batch_size` or `tagging.window`",
            Per::Sequence => "lower `train.batch_size`, shorten the recordings",
        };
        check_batches(&task, &study.settings.train, 1, 0, remedy)?;
        let (outcome, found) = teach(&task, &study.settings.train, run, context.progress, |_| {
            let held_out = task.held_out(context.progress)?;
            let results = cross_validate(&study, &folds, &folder, context.progress)?;
            let evidence = match &results {
                Some(results) => results.evidence(groups),
                None => held_out.evidence(groups, "held-out recording"),
            };
            Ok((evidence, (held_out.evaluation(), results)))
        })?;
        Ok(Trained {
            outcome,
            valid: found.0,
            cross_validation: found.1,
        })
    }

    fn sizes(foreign: &ForeignWeights) -> Overrides {
        importing::sizes(foreign)
    }

    fn describe(
        settings: &Settings,
        foreign: &mut ForeignWeights,
        _: &Path,
        _: &dyn Progress,
    ) -> Result<Description> {
        importing::describe(settings, foreign)
    }

    fn draw(description: &Description, graph: &Graph) -> Result<()> {
        crate::graph::draw(description, graph)
    }
}
