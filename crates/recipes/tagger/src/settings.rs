//! The settings of a tagger's run, and defaults that fit the data.

use refrain_data::DateOrder;
use refrain_dataset::{Code, MISSING_CODE};
use refrain_models::{Per, TaggerConfig};
use refrain_recipes_core::limits::{check_layers, check_share, check_spread, epochs_for};
use refrain_recipes_core::{HoldoutSettings, ImportSettings, Result, ensure_settings};
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

/// More data gets larger batches, while an epoch still has this many steps.
const STEPS_PER_EPOCH: usize = 32;
/// Less data gets more epochs, until the run has about this many.
const STEPS: usize = 400;
/// A label for a whole recording teaches less in a step.
const SEQUENCE_STEPS: usize = 2500;
/// The least and the most of each default.
const BATCHES: [usize; 2] = [4, 32];
const LEAST_EPOCHS: usize = 15;
const LEARNING_RATE: f64 = 5e-3;
const WEIGHT_DECAY: f64 = 0.3;

/// Every setting of a run, in the sections of its `config.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The data and the threads.
    pub run: RunSettings,
    /// What the data's columns are.
    pub columns: ColumnSettings,
    /// How labels become classes.
    pub labels: LabelSettings,
    /// How recordings reach the model.
    pub tagging: TaggingSettings,
    /// What makes labels a night's sleep.
    pub sleep: SleepSettings,
    /// How recordings are held out.
    pub split: HoldoutSettings,
    /// The trainer's.
    pub train: TrainSettings,
    /// The layers.
    pub model: TaggerConfig,
    /// What weights from PyTorch need.
    #[serde(skip_serializing_if = "ImportSettings::is_empty")]
    pub import: ImportSettings,
}

/// What the columns of a table are. One that is not given is looked for under its usual names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ColumnSettings {
    /// The labels.
    pub label: Option<String>,
    /// The recordings. Without it, each file is one.
    pub id: Option<String>,
    /// The subjects, whom no split divides.
    pub subject: Option<String>,
    /// The times. Without it, the order of the rows.
    pub time: Option<String>,
    /// The inputs. With none, all other columns and the time.
    pub inputs: Vec<String>,
    /// Inputs whose numbers are codes of categories.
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
    /// Whether the calendar is worked out from the rows: dates that are split over several columns.
    /// A new run sets it.
    pub find_calendar: bool,
}

impl Default for ColumnSettings {
    fn default() -> Self {
        Self {
            missing: vec![MISSING_CODE],
            exclude: Vec::new(),
            find_codes: false,
            find_calendar: false,
            label: None,
            id: None,
            subject: None,
            time: None,
            inputs: Vec::new(),
            categorical: Vec::new(),
            dates: None,
        }
    }
}

/// How labels become classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LabelSettings {
    /// Labels that become one class, as in `N1+N2+N3=NREM`.
    pub merge: Vec<String>,
    /// Labels that stand for none, beside empty cells and `unscored`.
    pub unscored: Vec<String>,
    /// Each class's weight in the loss: `none`, `sqrt`, `balanced`, or a list such as `wake=2,REM=1.5`.
    pub weights: String,
    /// Whether probabilities are corrected for those weights. A new run sets it.
    pub true_shares: bool,
    /// Whether steps are labelled so that each class is said as often as it occurs. Otherwise the
    /// weights tilt the labels. A new run sets it, unless it is given weights.
    pub match_counts: bool,
}

impl Default for LabelSettings {
    fn default() -> Self {
        Self {
            merge: Vec::new(),
            unscored: Vec::new(),
            weights: "sqrt".into(),
            true_shares: false,
            match_counts: false,
        }
    }
}

/// What gives each input its mean of 0 and its deviation of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Normalize {
    /// The training recordings together. An input with a long tail first gets the asinh transform.
    Training,
    /// Each recording's own values, so that its level and gain do not matter.
    Recording,
    /// The two side by side.
    Both,
}

/// How recordings reach the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaggingSettings {
    /// What the inputs are scaled by.
    pub normalize: Normalize,
    /// Each measurement's change over each of these numbers of steps is an input too.
    pub changes: Vec<usize>,
    /// Training cuts a longer recording into pieces of about this many steps, unless it has one label.
    pub window: usize,
    /// The deviation of the noise that training adds to each scaled measurement.
    pub noise: f64,
    /// That of an offset, which it adds to a measurement for a whole piece.
    pub drift: f64,
    /// The parts of a cross-validation, or 0 for none.
    pub folds: usize,
}

impl Default for TaggingSettings {
    fn default() -> Self {
        Self {
            normalize: Normalize::Both,
            changes: Vec::new(),
            window: 2000,
            noise: 0.1,
            drift: 0.3,
            folds: 0,
        }
    }
}

/// What makes labels a night's sleep. Both or neither are given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SleepSettings {
    /// The class of being awake. All others are sleep, apart from those of artefact and movement.
    pub wake: Option<String>,
    /// The length of a step.
    pub step_seconds: Option<f64>,
}

impl Settings {
    /// Sets the defaults for this many training examples, beside the settings that were `given`.
    pub(crate) fn fit(&mut self, examples: usize, given: &Self) {
        if !given.model.bidirectional {
            // A recording's own mean would tell each step of later ones.
            self.tagging.normalize = Normalize::Training;
        }
        let batch_size =
            (1 << (examples / STEPS_PER_EPOCH).max(1).ilog2()).clamp(BATCHES[0], BATCHES[1]);
        let mut steps = STEPS;
        self.train.weight_decay = WEIGHT_DECAY;
        if given.model.per == Per::Sequence {
            // Classes may differ by a small part of a curve, which heavy noise would hide.
            (self.tagging.changes, self.tagging.drift) = (vec![1, 4, 16], 0.1);
            (self.model.dropout, self.train.weight_decay, steps) = (0.2, 0.1, SEQUENCE_STEPS);
        }
        self.train.epochs = epochs_for(steps, examples.div_ceil(batch_size), LEAST_EPOCHS);
        (self.split.group_copies, self.labels.true_shares) = (true, true);
        self.labels.match_counts =
            given.model.per == Per::Step && given.labels.weights == self.labels.weights;
        (self.train.batch_size, self.train.lr) = (batch_size, LEARNING_RATE);
    }

    /// The most steps of a training example.
    pub(crate) fn window(&self) -> usize {
        match self.model.per {
            Per::Step => self.tagging.window,
            Per::Sequence => usize::MAX,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { model, tagging, .. } = self;
        self.train.validate()?;
        check_layers(model.layers, model.hidden, model.members)?;
        check_share("model.dropout", model.dropout)?;
        check_spread("tagging.noise", tagging.noise)?;
        check_spread("tagging.drift", tagging.drift)?;
        ensure_settings!(
            tagging.window > 0,
            "tagging.window is 0, but must be at least 1"
        );
        ensure_settings!(
            self.split.folds == 0,
            "the tagger takes tagging.folds in place of split.folds"
        );
        ensure_settings!(
            tagging.folds != 1,
            "tagging.folds is 1, but must be 0 or at least 2"
        );
        ensure_settings!(
            tagging.changes.len() <= 8 && !tagging.changes.contains(&0),
            "tagging.changes takes up to 8 numbers of steps, each at least 1"
        );
        ensure_settings!(
            self.columns.missing.iter().all(Code::is_sound),
            "columns.missing takes finite numbers, and words"
        );
        Ok(())
    }
}
