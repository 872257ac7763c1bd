//! The settings of a run on time series, and defaults that fit the data.

use std::path::PathBuf;

use refrain_data::DateOrder;
use refrain_dataset::{Code, MISSING_CODE};
use refrain_models::{RegressorConfig, RegressorKind};
use refrain_recipes_core::limits::{
    check_layers, check_share, check_spread, check_within, epochs_for,
};
use refrain_recipes_core::{ImportSettings, Result, ensure_settings};
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

/// More data gets longer windows and then larger batches, while an epoch still has this many steps.
const STEPS_PER_EPOCH: usize = 32;
/// Less data gets more epochs, until the run has about this many.
const STEPS: usize = 1000;
/// The least and the most of each default.
const WINDOWS: [usize; 2] = [32, 256];
const BATCHES: [usize; 2] = [8, 32];
const LEAST_EPOCHS: usize = 20;
/// From this many rows on, the model is one wide layer.
const MANY_ROWS: usize = 20_000;

const LEARNING_RATE: f64 = 5e-3;
const FORECAST_RATE: f64 = 2e-3;
/// A forecast is used on later times, whose levels have often moved.
const FORECAST_DRIFT: f64 = 0.5;
const MOST_HORIZON: usize = 10_000;

/// Every setting of a run, in the sections of its `config.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The data and the threads.
    pub run: RunSettings,
    /// The other files.
    pub files: FileSettings,
    /// What the data's columns are.
    pub columns: ColumnSettings,
    /// The rows that are held out.
    pub split: SplitSettings,
    /// What is predicted, and how.
    pub series: SeriesSettings,
    /// The trainer's.
    pub train: TrainSettings,
    /// The layers.
    pub model: RegressorConfig,
    /// What weights from PyTorch need.
    #[serde(skip_serializing_if = "ImportSettings::is_empty")]
    pub import: ImportSettings,
}

/// The files that a run reads beside its data.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSettings {
    /// The targets of an array of inputs.
    pub targets: Option<PathBuf>,
    /// Those of the validation array.
    pub valid_targets: Option<PathBuf>,
    /// Tables of attributes with a row for each site. A config may give one without a list.
    #[serde(
        rename = "static",
        with = "one_or_many",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub attributes: Vec<PathBuf>,
}

mod one_or_many {
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a path, or a list of them")]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }

    pub fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        match paths {
            [only] => only.serialize(serializer),
            all => all.serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(match Paths::deserialize(from)? {
            Paths::One(only) => vec![only],
            Paths::Many(all) => all,
        })
    }
}

/// What the columns of a table are. For arrays, `target` and `inputs` give them names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ColumnSettings {
    /// What is predicted.
    pub target: Vec<String>,
    /// The times, or several columns with commas between. Without it, a column with a usual name, or else the order of the rows.
    pub time: Option<String>,
    /// The sites. Without it, a column named `site`, or else one site for each file.
    pub site: Option<String>,
    /// The inputs beside the layered ones. With none, all other columns.
    pub inputs: Vec<String>,
    /// The beginnings of numbered columns that make a layer axis.
    pub layered: Vec<String>,
    /// Inputs whose numbers are codes of categories. Those with text are known without this.
    pub categorical: Vec<String>,
    /// What comes first in dates that could be read both ways.
    pub dates: Option<DateOrder>,
    /// Numbers and words that stand for a missing value.
    pub missing: Vec<Code>,
    /// Columns that are no inputs.
    pub exclude: Vec<String>,
    /// Whether loggers' other codes, such as -999, are missing where they lie far from a column's
    /// values. A new run sets it.
    pub find_codes: bool,
    /// Whether the calendar is worked out from the rows: dates that are split over several columns,
    /// and the times of the week that a forecast skips.
    /// A new run sets it.
    pub find_calendar: bool,
}

impl Default for ColumnSettings {
    fn default() -> Self {
        Self {
            target: Vec::new(),
            time: None,
            site: None,
            inputs: Vec::new(),
            layered: Vec::new(),
            categorical: Vec::new(),
            dates: None,
            missing: vec![MISSING_CODE],
            exclude: Vec::new(),
            find_codes: false,
            find_calendar: false,
        }
    }
}

/// The rows that are held out. A time counts as after itself, and a row of both sets is a test row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SplitSettings {
    /// Whole sites that choose the best epoch.
    pub valid_sites: Vec<String>,
    /// The time from which all sites' rows do.
    pub valid_after: Option<String>,
    /// Whole sites that are only scored at the end.
    pub test_sites: Vec<String>,
    /// The time from which all sites' rows are.
    pub test_after: Option<String>,
    /// What is validated on if no flag names it.
    pub held_out: HeldOut,
}

/// The part of the training data that a run validates on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HeldOut {
    /// Whole sites. With too few, the end for a forecast, and else blocks.
    #[default]
    Sites,
    /// The last sixth of each site.
    End,
    /// A tenth of the time, in blocks that are the same at all sites.
    Blocks,
}

/// What is done to targets before they are standardised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transform {
    /// Nothing.
    #[default]
    None,
    /// The inverse hyperbolic sine, which draws in a long tail.
    Asinh,
}

/// What is predicted, and how.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SeriesSettings {
    /// The steps ahead to forecast from each row, or 0 to predict that row's own targets.
    pub horizon: usize,
    /// The steps that gradients go back through.
    pub window: usize,
    /// What is done to the targets.
    pub transform: Transform,
    /// The deviation of a random offset that training adds to each scaled input for a whole
    /// window. It teaches the model to trust changes more than levels.
    pub drift: f64,
    /// Whether errors count in the target's units, by their site's own spread where the model can
    /// tell the sites apart. Otherwise they count after the transform. A new run sets it.
    pub unbiased: bool,
    /// Whether a target that training never has below 0 is never predicted so. A new run sets it.
    pub keep_sign: bool,
}

impl Default for SeriesSettings {
    fn default() -> Self {
        Self {
            horizon: 0,
            window: WINDOWS[0],
            transform: Transform::None,
            drift: 0.0,
            unbiased: false,
            keep_sign: false,
        }
    }
}

/// What defaults are fitted to.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// The rows that an epoch goes through.
    pub rows: usize,
    pub is_layered: bool,
    /// The steps for which an input bears on the targets.
    pub memory: usize,
    pub is_skewed: bool,
    pub is_forecast: bool,
    /// Whether the model is meant for sites that it has not seen.
    pub is_for_new_sites: bool,
}

impl Settings {
    /// Sets the defaults for this data.
    pub(crate) fn fit(&mut self, extent: Extent) {
        self.model.kind = match extent.is_layered {
            true => RegressorKind::CnnGru,
            false => RegressorKind::Gru,
        };
        if extent.is_skewed && !extent.is_forecast {
            self.series.transform = Transform::Asinh;
        }
        (self.series.unbiased, self.series.keep_sign) = (true, true);
        self.series.drift = match extent.is_forecast {
            true => FORECAST_DRIFT,
            false => 0.0,
        };
        let rows_per_step = 1 << (extent.rows / STEPS_PER_EPOCH).max(1).ilog2();
        let needed = (2 * extent.memory).min(1 << (extent.rows / BATCHES[0]).max(1).ilog2());
        let wanted = (rows_per_step / BATCHES[0]).max(needed);
        let window = wanted.clamp(WINDOWS[0], WINDOWS[1]);
        let batch_size = (rows_per_step / window).clamp(BATCHES[0], BATCHES[1]);
        let batches = extent.rows.div_ceil(window * batch_size);
        (self.series.window, self.train.batch_size) = (window, batch_size);
        self.train.epochs = epochs_for(STEPS, batches, LEAST_EPOCHS);
        self.train.lr = FORECAST_RATE;
        // A forecast starts from the latest value, and has less to learn. And what long training
        // adds is each site's own ways, which mislead at a new one.
        if !extent.is_forecast && !extent.is_for_new_sites {
            let longer = epochs_for(3 * STEPS, batches, LEAST_EPOCHS).min(100);
            self.train.epochs = self.train.epochs.max(longer);
        }
        if !extent.is_forecast {
            (self.train.lr, self.train.weight_decay, self.model.dropout) =
                (LEARNING_RATE, 0.1, 0.3);
            if !extent.is_layered && extent.rows >= MANY_ROWS {
                // Each unit holds one store, such as snow or soil water, and much data can teach many.
                (self.model.layers, self.model.hidden, self.model.dropout) = (1, 128, 0.4);
            }
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.train.validate()?;
        check_layers(self.model.layers, self.model.hidden)?;
        check_share("model.dropout", self.model.dropout)?;
        check_within("series.horizon", self.series.horizon, 0..=MOST_HORIZON)?;
        check_spread("series.drift", self.series.drift)?;
        ensure_settings!(
            self.series.window > 0,
            "series.window is 0, but must be at least 1"
        );
        ensure_settings!(
            self.columns.missing.iter().all(Code::is_sound),
            "columns.missing takes finite numbers, and words"
        );
        ensure_settings!(
            self.files.valid_targets.is_none() || self.run.valid.is_some(),
            "`files.valid_targets` goes with the array in `run.valid`, which is not given"
        );
        Ok(())
    }
}
