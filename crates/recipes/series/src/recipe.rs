//! Time series in the sequence that all applications share.

use std::path::{Path, PathBuf};

use refrain_data::is_skewed;
use refrain_recipes_core::{
    Context, ForeignWeights, Format, ImportSettings, Recipe, Result, Validation, ensure_settings,
};
use refrain_store::onnx::Graph;
use refrain_train::{Inventory, Overrides, Progress, Run, TrainSettings};

use crate::inference::{infer, inherit};
use crate::memory::memory;
use crate::predictor::Description;
use crate::settings::Extent;
use crate::source::{Source, sample, sample_settings};
use crate::split::{Role, Split};
use crate::training::{self, Rows};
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
    rows: Rows,
    is_few: bool,
    inventory: Inventory,
}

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
    type Divided = Rows;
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
        let forecast = earlier.encoder.forecast.as_ref();
        settings.series.horizon = forecast.map_or(0, |forecast| forecast.horizon);
        settings.columns = ColumnSettings {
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

        let split = Split::new(&dataset, own, given)?;
        split.check_overlap(&dataset, own, progress)?;
        let (part, is_few) = split.plan(&dataset, given);
        context.defaults.split.held_out = part;
        let reach = split.reach(&dataset, Role::Train);
        let targets = split.training_targets(&dataset);
        let (is_forecast, named) = (given.series.horizon > 0, &given.split);
        context.defaults.fit(Extent {
            rows: reach.iter().map(|&(_, end)| end).sum(),
            is_skewed: targets.iter().all(|values| is_skewed(values)),
            memory: match is_forecast {
                true => 1,
                false => memory(&dataset, &split)?,
            },
            is_forecast,
            is_for_new_sites: !(named.test_sites.is_empty() && named.valid_sites.is_empty()),
            is_layered: dataset.layout.layers() > 1,
        });
        let is_held_out = split.lacks_validation(&dataset);
        let rows = Rows {
            dataset,
            split,
            is_held_out,
        };
        Ok(Self {
            rows,
            is_few,
            inventory,
        })
    }

    fn validation(&mut self, _: &Settings) -> Validation {
        Validation {
            is_held_out: self.rows.is_held_out,
            is_few: self.is_few,
            averages: true,
        }
    }

    fn split(self, context: &mut Context<Self>) -> Result<(Rows, Inventory)> {
        let (settings, progress) = (&context.settings, context.progress);
        let mut rows = self.rows;
        if rows.is_held_out {
            rows.split.hold_out(&rows.dataset, settings, progress)?;
        }
        Ok((rows, self.inventory))
    }

    fn learn(rows: Rows, context: Context<Self>, run: Run) -> Result<Trained> {
        let (settings, progress) = (&context.settings, context.progress);
        training::learn(rows, settings, context.start, run, progress)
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
