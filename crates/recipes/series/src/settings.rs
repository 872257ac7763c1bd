//! The settings of a run on time series.

use std::path::PathBuf;

use refrain_data::DateOrder;
use refrain_dataset::{Code, MISSING_CODE};
use refrain_models::{RegressorConfig, RegressorKind};
use refrain_recipes_core::limits::{
    check_folds, check_layers, check_share, check_spread, check_within,
};
use refrain_recipes_core::{ImportSettings, Result, ensure_settings};
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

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
    /// The inputs of a forecast whose future is known.
    pub known: Vec<String>,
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
            known: Vec::new(),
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
    /// Whether a time without an offset is by each site's own clock, and not UTC. A new run sets it.
    pub local_times: bool,
    /// What is validated on if no flag names it.
    pub held_out: HeldOut,
    /// The parts of a cross-validation, or 0 for none.
    pub folds: usize,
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
    /// Whether the model estimates gaps in the targets, from the rows on both sides.
    pub fill: bool,
    /// The share of values that each prediction's interval should hold.
    pub interval: Option<f64>,
    /// The steps that gradients go back through. For `segrnn`, it is the look-back.
    pub window: usize,
    /// The steps that `segrnn` reads at once.
    pub segment: usize,
    /// An epoch of `segrnn` forecasts from one row in this many, at random.
    pub stride: usize,
    /// Errors beyond this many of a site's deviations count in proportion, and not by their square.
    /// With 0, none do.
    pub huber: f64,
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
            window: 32,
            segment: 1,
            stride: 1,
            huber: 0.0,
            interval: None,
            fill: false,
            transform: Transform::None,
            drift: 0.0,
            unbiased: false,
            keep_sign: false,
        }
    }
}

impl SeriesSettings {
    /// Whether the targets are inputs too.
    pub(crate) fn reads_targets(&self) -> bool {
        self.horizon > 0 || self.fill
    }
}

impl Settings {
    fn validate_task(&self) -> Result<()> {
        let (series, is_segrnn) = (&self.series, self.model.kind == RegressorKind::Segrnn);
        check_spread("series.huber", series.huber)?;
        check_within("series.stride", series.stride, 1..=u32::MAX as usize)?;
        if is_segrnn {
            ensure_settings!(
                series.horizon > 0,
                "`model.kind = segrnn` forecasts, so it needs `series.horizon`"
            );
            check_within("series.segment", series.segment, 1..=MOST_HORIZON)?;
        }
        ensure_settings!(
            is_segrnn || self.columns.known.is_empty(),
            "`columns.known` needs a forecast by `model.kind = segrnn`, which is the default with `series.horizon`"
        );
        ensure_settings!(
            !series.fill || series.horizon == 0,
            "`series.fill` reads later rows, so it does not go with `series.horizon`"
        );
        let level = series.interval.unwrap_or(0.5);
        ensure_settings!(
            level > 0.0 && level < 1.0,
            "`series.interval` is {level}, but must be a share between 0 and 1, such as 0.9"
        );
        Ok(())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.train.validate()?;
        check_layers(self.model.layers, self.model.hidden, self.model.members)?;
        check_folds(self.split.folds)?;
        self.validate_task()?;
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
