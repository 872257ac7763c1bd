//! Time series in the sequence that all applications share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_data::is_skewed;
use refrain_models::RegressorKind;
use refrain_recipes_core::folds::json_of;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Validation, ensure_settings,
};
use refrain_store::onnx::Graph;
use refrain_train::{Inventory, Overrides, Progress, Run, TrainSettings};

use crate::calibration::check_validation;
use crate::defaults::{Extent, is_lopsided};
use crate::description::Description;
use crate::fill::Fill;
use crate::folds::{self, Fold};
use crate::history::usual_season;
use crate::inference::{infer, inherit};
use crate::memory::memory;
use crate::source::{Source, sample, sample_settings};
use crate::split::{Role, Split};
use crate::training;
use crate::{ColumnSettings, Data, Settings, Trained, importing};

/// Trains a model in `run` on the data that `overrides` names, or else on a simulated sample, or
/// goes on with it. Settings that are not given are those of the model that `run.init` names, or
/// else fitted to the data.
pub fn train(overrides: &Overrides, run: Run, progress: &dyn Progress) -> Result<Trained> {
    refrain_recipes_core::train::<Series>([None, None], overrides, run, progress)
}

/// The same on `data`, which may be in memory. Without `valid`, a part of it is held out.
pub fn train_on(
    data: &Data,
    valid: Option<&Data>,
    overrides: &Overrides,
    run: Run,
    progress: &dyn Progress,
) -> Result<Trained> {
    refrain_recipes_core::train::<Series>([Some(data), valid], overrides, run, progress)
}

/// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
pub fn import(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    refrain_recipes_core::import::<Series>(weights, config, out, progress)
}

/// The model of a run folder or a model file, as the bytes of a file for other programs.
pub fn export(run: &Path, format: Format) -> Result<Vec<u8>> {
    refrain_recipes_core::export::<Series>(run, format)
}

struct Series {
    split: Split,
    is_few: bool,
    are_folds_by_site: bool,
    inventory: Inventory,
}

/// The scores of a fold that are shown.
const HEADLINE: [&str; 5] = ["nse", "median/nse", "rmse", "mae", "coverage"];

/// The data that is `given`, or else that in `paths`, with the file of its `targets`.
fn data_of(given: Option<&Data>, paths: &[PathBuf], targets: &Option<PathBuf>) -> Result<Data> {
    let mut data = given.cloned().unwrap_or_default();
    ensure_settings!(
        given.is_none() || paths.is_empty(),
        "the data is given, so [run] must not name it"
    );
    data.paths.extend_from_slice(paths);
    data.targets = data.targets.or(targets.clone());
    Ok(data)
}

impl Recipe for Series {
    type Settings = Settings;
    type Description = Description;
    type Input<'a> = [Option<&'a Data>; 2];
    type Divided = (Self, Vec<Fold>);
    type Trained = Trained;

    const FREE: &[&str] = &["model.dropout", "model.activations_mb", "columns."];

    fn sections(settings: &mut Settings) -> (&mut TrainSettings, &ImportSettings) {
        (&mut settings.train, &settings.import)
    }

    fn validate(settings: &Settings) -> Result<()> {
        settings.validate()
    }

    fn lend(earlier: &Description, settings: &mut Settings) {
        settings.model = earlier.network;
        settings.series.transform = earlier.transform;
        settings.series.horizon = earlier.encoder.horizon();
        settings.series.fill = earlier.encoder.fill.is_some();
        settings.series.interval = earlier.interval;
        let segments = earlier.encoder.segments();
        if let Some(own) = segments {
            (settings.series.window, settings.series.segment) = (own.look_back, own.segment);
        }
        settings.columns = ColumnSettings {
            known: segments.map_or(Vec::new(), |own| own.known.clone()),
            target: earlier.layout.targets.clone(),
            missing: earlier.layout.missing.clone(),
            find_codes: earlier.layout.finds_codes,
            ..ColumnSettings::default()
        };
    }

    fn defaults(
        [data, _]: &Self::Input<'_>,
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Settings> {
        let mut settings = Settings::default();
        if data.is_none() && overrides.run()?.data.is_empty() {
            progress.note("no data given, so using the built-in sample: simulated soil profiles and their N2O flux");
            settings = sample_settings();
        }
        (settings.columns.find_codes, settings.columns.find_calendar) = (true, true);
        settings.split.local_times = true;
        if overrides.apply(&settings)?.series.horizon > 0 {
            // A window of the least length stands for none being given.
            (settings.model.kind, settings.series.window) = (RegressorKind::Segrnn, 1);
        }
        Ok(settings)
    }

    fn read(input: Self::Input<'_>, context: &mut Context<Self>) -> Result<Self> {
        let (given, progress) = (&context.settings, context.progress);
        let (columns, files, mut inventory) = (&given.columns, &given.files, Inventory::default());
        let mut data = data_of(input[0], &given.run.data, &files.targets)?;
        if data.attributes.is_empty() {
            data.attributes.clone_from(&files.attributes);
        }
        data.dates = data.dates.or(columns.dates);
        data.note_in(&mut inventory, false)?;
        if input[0].is_none() && data.paths.is_empty() {
            data = sample(data)?;
        }
        let named = columns.target.iter().chain(&columns.inputs);
        let mut source = Source::open(&data, named.chain(&columns.site).chain(&columns.time))?;
        source.join_attributes(columns.site.clone())?;
        let layout = match context.start.earlier() {
            Some(earlier) => inherit(&earlier.layout, columns)?,
            None => infer(&source, given, progress)?,
        };
        let mut dataset = source.read(layout, true, false, progress)?;
        let own = dataset.sites.len();
        if input[1].is_some() || given.run.valid.is_some() {
            let mut valid = data_of(input[1], given.run.valid.as_slice(), &files.valid_targets)?;
            valid.dates = valid.dates.or(data.dates);
            Source::open(&valid, dataset.layout.names())?.add_to(&mut dataset, true, progress)?;
            valid.note_in(&mut inventory, true)?;
        }
        dataset.written = Vec::new();

        let split = Split::new(Arc::new(dataset), own, given)?;
        split.check_overlap(own, progress)?;
        let (named, series) = (&given.split, given.series);
        let are_folds_by_site = folds::are_by_site(&split, given);
        let is_for_new_sites = !named.test_sites.is_empty() || are_folds_by_site;
        let (part, is_few) = split.plan(given, is_for_new_sites);
        let (defaults, targets) = (&mut context.defaults, split.training_targets());
        defaults.split.held_out = part;
        let mut ends = Vec::from_iter(split.reach(Role::Train).iter().map(|own| own.1));
        ends.sort_unstable();
        let is_segrnn = given.model.kind == RegressorKind::Segrnn;
        let lopsided = targets.iter().filter(|values| is_lopsided(values));
        let extent = Extent {
            rows: ends.iter().sum(),
            site_rows: ends[ends.len() / 2],
            is_skewed: targets.iter().all(|values| is_skewed(values)),
            is_lopsided: 2 * lopsided.count() >= targets.len(),
            memory: match series.horizon {
                0 if series.fill => 4 * Fill::fit(&split)?.gap,
                0 => memory(&split)?,
                _ => 1,
            },
            horizon: series.horizon,
            targets: targets.len(),
            season: is_segrnn.then(|| usual_season(&split)).flatten(),
            is_for_new_sites: is_for_new_sites || !named.valid_sites.is_empty(),
            is_layered: split.dataset.layout.layers() > 1,
        };
        match is_segrnn {
            true => defaults.fit_segments(extent, Some(series.window).filter(|&steps| steps > 1)),
            false => defaults.fit(extent),
        }
        Ok(Self {
            split,
            is_few,
            are_folds_by_site,
            inventory,
        })
    }

    fn validation(&mut self, _: &Settings) -> Validation {
        Validation {
            is_held_out: self.split.lacks_validation(),
            is_few: self.is_few,
            averages: true,
        }
    }

    fn split(mut self, context: &mut Context<Self>) -> Result<(Self::Divided, Inventory)> {
        let (settings, inventory) = (&context.settings, self.inventory.clone());
        let folds = folds::plan(&self.split, settings)?;
        self.split.hold_out(settings, context.progress)?;
        if context.start.earlier().is_none() {
            self.split.check_variation()?;
        }
        check_validation(&self.split, settings.series.interval)?;
        for (number, (split, _)) in (1..).zip(&folds) {
            let checked = check_validation(split, settings.series.interval);
            checked.map_err(|error| error.at(format!("fold {number}")))?;
        }
        Ok(((self, folds), inventory))
    }

    fn learn((all, folds): Self::Divided, context: Context<Self>, run: Run) -> Result<Trained> {
        let (settings, start, folder) = (&context.settings, &context.start, run.path().to_owned());
        let runs = context.folds(folds.len(), &folder, &all.inventory);
        let mut trained = training::learn(all.split, settings, start, run, context.progress)?;
        let (mut folds, by_site) = (folds.into_iter(), all.are_folds_by_site);
        let noun = if by_site { "site" } else { "time" };
        trained.outcome.folds = runs.validate(noun, &HEADLINE, |_, run, progress| {
            let (split, tested) = folds.next().expect("each was planned");
            let scores = training::learn(split, settings, start, run, progress)?.test;
            Ok((tested, json_of(&scores)?))
        })?;
        Ok(trained)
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
