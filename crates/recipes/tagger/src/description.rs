//! What a tagger's model file holds.

use candle_nn::VarBuilder;
use refrain_data::DateOrder;
use refrain_dataset::{Code, Input, Layout};
use refrain_models::{Tagger, TaggerConfig};
use refrain_recipes_core::{Result, ensure_model};
use refrain_train::Progress;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::SleepSettings;
use crate::encoder::Encoder;
use crate::labels::Classes;
use crate::recordings::Recordings;
use crate::sleep::SleepRules;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "tagger";
/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    #[serde(serialize_with = "store", deserialize_with = "load")]
    pub columns: Layout,
    pub classes: Classes,
    pub encoder: Encoder,
    pub network: TaggerConfig,
    /// The commonest class in training.
    pub majority: usize,
    /// The logarithm of each class's weight in training, which is taken from its logit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_weights: Vec<f32>,
    /// What is added to each class's log-probability when a label is chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<f32>,
    pub sleep: SleepSettings,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Tagger;

    fn build(&self, builder: VarBuilder) -> Result<Tagger> {
        let (columns, classes) = (&self.columns, self.classes.names.len());
        let is_plain = |input: &Input| input.columns.len() == 1 && !input.is_static;
        let fits_classes = |values: &[f32]| values.is_empty() || values.len() == classes;
        ensure_model!(
            columns.is_sound()
                && columns.inputs.iter().all(is_plain)
                && self.encoder.fits(columns)
                && fits_classes(&self.log_weights)
                && fits_classes(&self.offsets)
                && self.majority < classes,
            "its columns, scalers and classes do not fit each other"
        );
        self.sleep_rules()?;
        let width = self.encoder.width();
        Ok(Tagger::new(&self.network, width, classes, builder)?)
    }
}

impl Description {
    pub fn sleep_rules(&self) -> Result<Option<SleepRules>> {
        SleepRules::new(&self.sleep, &self.classes, self.network.per)
    }

    /// Fails if the settings of sleep are unsound, and warns if they do not fit `recordings`.
    pub fn check_sleep(&self, recordings: &Recordings, progress: &dyn Progress) -> Result<()> {
        if let Some(rules) = self.sleep_rules()? {
            rules.check(&recordings.names, &recordings.dataset, progress);
        }
        Ok(())
    }
}

/// A layout under the keys that the file has. Its one target is the column of labels.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    label: String,
    id: Option<String>,
    subject: Option<String>,
    time: Option<String>,
    reads_time: bool,
    dates: Option<DateOrder>,
    missing: Vec<Code>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    finds_codes: bool,
    inputs: Vec<Input>,
}

fn store<S: Serializer>(layout: &Layout, serializer: S) -> Result<S::Ok, S::Error> {
    let own = layout.clone();
    Stored {
        label: own.targets.concat(),
        id: own.site,
        subject: own.subject,
        time: own.time,
        reads_time: own.reads_time,
        dates: own.dates,
        missing: own.missing,
        finds_codes: own.finds_codes,
        inputs: own.inputs,
    }
    .serialize(serializer)
}

fn load<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Layout, D::Error> {
    let own = Stored::deserialize(deserializer)?;
    Ok(Layout {
        targets: vec![own.label],
        site: own.id,
        files_are_sites: true,
        subject: own.subject,
        time: own.time,
        reads_time: own.reads_time,
        dates: own.dates,
        missing: own.missing,
        finds_codes: own.finds_codes,
        inputs: own.inputs,
        ..Layout::default()
    })
}
