//! Time series in the sequence that all applications share.

use std::path::Path;

use refrain_data::is_skewed;
use refrain_recipes_core::{ForeignWeights, Format, ImportSettings, Recipe, Session, Validation};
use refrain_recipes_core::{Result, ensure_settings};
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

/// The data for training and for validation: that which is `given`, or else what the settings name.
fn sources(given: [Option<&Data>; 2], settings: &Settings) -> Result<(Data, Option<Data>)> {
    let Settings { run, files, .. } = settings;
    let mut data = match given[0] {
        Some(data) => {
            ensure_settings!(
                run.data.is_empty(),
                "the data is given, so leave out run.data"
            );
            data.clone()
        }
        None if run.data.is_empty() => sample()?,
        None => Data::new(&run.data),
    };
    let mut valid = given[1]
        .cloned()
        .or(run.valid.as_ref().map(|path| Data::new([path])));
    data.attributes = data.attributes.or(files.attributes.clone());
    let all = [
        (Some(&mut data), &files.targets),
        (valid.as_mut(), &files.valid_targets),
    ];
    for (data, targets) in all {
        let Some(data) = data else { continue };
        data.targets = data.targets.take().or(targets.clone());
        data.dates = data.dates.or(settings.columns.dates);
    }
    Ok((data, valid))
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
            ..ColumnSettings::default()
        };
    }

    fn defaults(
        [data, _]: &Self::Input<'_>,
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Settings> {
        if data.is_some() || !overrides.run()?.data.is_empty() {
            return Ok(Settings::default());
        }
        progress.note("no data given, so using the built-in sample: simulated soil profiles and their N2O flux");
        Ok(sample_settings())
    }

    fn read(input: Self::Input<'_>, session: &mut Session<Self>) -> Result<Self> {
        let (given, progress) = (&session.settings, session.progress);
        let (columns, (data, valid)) = (&given.columns, sources(input, given)?);
        let named = columns.target.iter().chain(&columns.inputs);
        let source = Source::open(&data, named.chain(&columns.site).chain(&columns.time))?;
        let layout = match session.start.earlier() {
            Some(earlier) => inherit(&earlier.layout, columns)?,
            None => infer(&source, given, progress)?,
        };
        let mut dataset = source.read(layout, true, progress)?;
        let (own, mut inventory) = (dataset.sites.len(), Inventory::default());
        // The sample is the same in every run.
        if input[0].is_some() || !given.run.data.is_empty() {
            data.note_in(&mut inventory, false)?;
        }
        if let Some(valid) = &valid {
            Source::open(valid, dataset.layout.names())?.add_to(&mut dataset, true, progress)?;
            valid.note_in(&mut inventory, true)?;
        }
        dataset.written = Vec::new();

        let split = Split::new(&dataset, own, given)?;
        split.check_overlap(&dataset, own, progress)?;
        let (part, is_few) = split.plan(&dataset, given);
        session.defaults.split.held_out = part;
        session.defaults.fit(Extent {
            rows: split
                .reach(&dataset, Role::Train)
                .iter()
                .map(|&(_, end)| end)
                .sum(),
            is_skewed: split
                .training_targets(&dataset)
                .iter()
                .all(|values| is_skewed(values)),
            memory: if given.series.horizon > 0 {
                1
            } else {
                memory(&dataset, &split)?
            },
            is_forecast: given.series.horizon > 0,
            is_for_new_sites: !(given.split.test_sites.is_empty()
                && given.split.valid_sites.is_empty()),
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

    fn split(self, session: &mut Session<Self>) -> Result<(Rows, Inventory)> {
        let settings = &session.settings;
        let mut rows = self.rows;
        if rows.is_held_out {
            rows.split
                .hold_out(&rows.dataset, settings, session.progress)?;
        }
        Ok((rows, self.inventory))
    }

    fn learn(rows: Rows, session: Session<Self>, run: Run) -> Result<Trained> {
        training::learn(
            rows,
            &session.settings,
            session.start,
            run,
            session.progress,
        )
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
