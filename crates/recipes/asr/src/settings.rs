//! The settings of a speech run.

use std::path::PathBuf;

use refrain_audio::{FeatureConfig, FeatureKind, Masking};
use refrain_models::AcousticConfig;
use refrain_recipes_core::limits::{check_folds, check_layers, check_share, check_within};
use refrain_recipes_core::{
    HoldoutSettings, ImportSettings, PretrainedSettings, Result, ensure_settings,
};
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

const MOST_STACKED: usize = 16;
const MOST_MASKS: usize = 100;
pub(crate) const MOST_CLASSES: usize = 1 << 20;

/// Every setting of a run, in the sections of its `config.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The data and the threads.
    pub run: RunSettings,
    /// The other files.
    pub files: FileSettings,
    /// How utterances are held out.
    pub split: HoldoutSettings,
    /// The trainer's.
    pub train: TrainSettings,
    /// The layers.
    pub model: AcousticConfig,
    /// The frozen encoder in front of them.
    pub pretrained: PretrainedSettings,
    /// The features of each frame.
    pub features: FeatureConfig,
    /// How frames reach the model.
    pub input: InputSettings,
    /// What the model learns to say.
    pub output: OutputSettings,
    /// How utterances are varied in training.
    pub augment: AugmentSettings,
    /// What is hidden from the model in training.
    pub masking: Masking,
    /// What weights from PyTorch need.
    #[serde(skip_serializing_if = "ImportSettings::is_empty")]
    pub import: ImportSettings,
}

/// The files of a run, other than its corpora.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSettings {
    /// The phones of each word, for [`Units::Phones`].
    pub lexicon: Option<PathBuf>,
    /// The labels of each utterance, for [`LossKind::Frame`].
    pub alignments: Vec<PathBuf>,
    /// Audio that must give no words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub negatives: Vec<PathBuf>,
    /// Recordings that are mixed into the noisy copies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<PathBuf>,
}

/// How frames reach the model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InputSettings {
    /// The frames that are joined into one step.
    pub stack: usize,
    /// The frames in a batch. With 0, those of `train.batch_size` utterances of mean length.
    pub batch_frames: usize,
    /// Whether `[features]` says how to make the model's input from audio. It may not, if training
    /// reads archives.
    pub takes_audio: bool,
}

impl Default for InputSettings {
    fn default() -> Self {
        Self {
            stack: 3,
            batch_frames: 0,
            takes_audio: true,
        }
    }
}

/// What a model is trained on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LossKind {
    /// Transcripts, with connectionist temporal classification.
    #[default]
    Ctc,
    /// A label for each frame, with cross-entropy.
    Frame,
}

/// What a CTC model outputs, one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Units {
    /// Characters, the space included. The model can spell words that it has not heard.
    #[default]
    Chars,
    /// Whole words: for a small, closed vocabulary.
    Words,
    /// Parts of words, found by byte-pair encoding.
    Bpe,
    /// The phones of a lexicon, and a break between words.
    Phones,
}

/// What the model learns to say.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OutputSettings {
    /// Transcripts or frame labels.
    pub loss: LossKind,
    /// The symbols of a transcript.
    pub units: Units,
    /// The most pieces for [`Units::Bpe`].
    pub pieces: usize,
    /// The number of frame labels. With 0, one more than the highest in the alignments.
    pub classes: usize,
    /// Whether transcripts are put in one case and lose their punctuation.
    pub normalize: bool,
    /// Whether the confidence of words is calibrated on the validation data.
    pub calibrate: bool,
}

impl Default for OutputSettings {
    fn default() -> Self {
        Self {
            loss: LossKind::Ctc,
            units: Units::Chars,
            pieces: 128,
            classes: 0,
            normalize: false,
            calibrate: false,
        }
    }
}

/// How utterances are varied in training. By default, they are not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AugmentSettings {
    /// The further speeds at which each recording is played.
    pub speeds: Vec<f64>,
    /// The copies of each recording with noise added. They take turns among the speeds.
    pub noisy_copies: usize,
    /// The share of those that are heard in a simulated room.
    pub rooms: f64,
    /// The share of the utterances whose log-mel energies get new noise each time, over any silence too.
    pub noise: f64,
    /// The lowest and the highest ratio of signal to either noise, in decibels.
    pub snr: [f64; 2],
    /// The most by which features are stretched or squeezed in time, as a share.
    pub stretch: f64,
    /// The most by which the middle of a log-mel spectrum is moved, as a share of its width.
    pub warp: f64,
    /// The most by which log-mel energies are made louder or softer, in decibels.
    pub gain: f64,
    /// The share of the utterances that get silence before and after them, with CTC.
    pub silence: f64,
    /// The examples of background alone that are added, as a share of the utterances, with CTC.
    pub empty: f64,
    /// The share of the utterances that are joined in pairs.
    pub join: f64,
}

impl Default for AugmentSettings {
    fn default() -> Self {
        Self {
            speeds: Vec::new(),
            noisy_copies: 0,
            rooms: 0.0,
            noise: 0.0,
            empty: 0.0,
            snr: [15.0, 35.0],
            stretch: 0.0,
            warp: 0.0,
            gain: 0.0,
            silence: 0.0,
            join: 0.0,
        }
    }
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        self.train.validate()?;
        self.features.validate()?;
        let (model, output, files) = (&self.model, &self.output, &self.files);
        let (augment, masking) = (&self.augment, &self.masking);
        check_layers(model.layers, model.hidden, model.members)?;
        check_folds(self.split.folds)?;
        let (times, bands) = (masking.time_masks, masking.frequency_masks);
        for (name, value, allowed) in [
            ("model.channels", model.channels, 0..=256),
            ("model.look_ahead", model.look_ahead, 0..=100),
            ("input.stack", self.input.stack, 1..=MOST_STACKED),
            ("output.pieces", output.pieces, 1..=MOST_CLASSES),
            ("output.classes", output.classes, 0..=MOST_CLASSES),
            ("the number of augment.speeds", augment.speeds.len(), 0..=32),
            ("augment.noisy_copies", augment.noisy_copies, 0..=32),
            ("masking.time_masks", times, 0..=MOST_MASKS),
            ("masking.frequency_masks", bands, 0..=MOST_MASKS),
        ] {
            check_within(name, value, allowed)?;
        }
        for (name, share) in [
            ("model.dropout", model.dropout),
            ("augment.stretch", augment.stretch),
            ("augment.warp", augment.warp),
            ("augment.silence", augment.silence),
            ("augment.noise", augment.noise),
            ("augment.empty", augment.empty),
            ("augment.join", augment.join),
            ("augment.rooms", augment.rooms),
            ("masking.time_fraction", masking.time_fraction),
            ("masking.frequency_fraction", masking.frequency_fraction),
        ] {
            check_share(name, share)?;
        }
        let is_playable = |speed: &f64| (0.5..=2.0).contains(speed);
        ensure_settings!(
            augment.speeds.iter().all(is_playable),
            "augment.speeds must each be from 0.5 to 2"
        );
        ensure_settings!(
            (0.0..=40.0).contains(&augment.gain),
            "augment.gain must be from 0 to 40 decibels"
        );
        ensure_settings!(
            (-20.0..=augment.snr[1]).contains(&augment.snr[0]) && augment.snr[1] <= 100.0,
            "augment.snr must be a lowest and a highest number of decibels, from -20 to 100"
        );

        let is_frame = output.loss == LossKind::Frame;
        let is_phones = output.units == Units::Phones;
        ensure_settings!(
            is_frame != files.alignments.is_empty(),
            "`output.loss = frame` and `files.alignments` go together"
        );
        ensure_settings!(
            augment.noisy_copies > 0 || files.noise.is_empty() && augment.rooms == 0.0,
            "`files.noise` and `augment.rooms` change the noisy copies, so augment.noisy_copies cannot be 0"
        );
        ensure_settings!(
            !is_frame || files.negatives.is_empty(),
            "`files.negatives` is for `output.loss = ctc`"
        );
        let is_encoded = self.pretrained.encoder.is_some();
        ensure_settings!(
            !is_encoded || !is_frame && model.bidirectional,
            "`pretrained.encoder` hears a whole utterance, in frames of its own, so it goes with neither a unidirectional model nor frame labels"
        );
        ensure_settings!(
            match is_encoded {
                true => self.features == crate::encoder::features() && model.channels == 0,
                false => self.features.kind != FeatureKind::Samples,
            },
            "`pretrained.encoder` makes its own features, and only it reads samples; leave out the settings of features and channels"
        );
        ensure_settings!(
            is_frame || output.classes == 0,
            "`output.classes` is for `output.loss = frame`"
        );
        ensure_settings!(
            is_frame || is_phones == files.lexicon.is_some(),
            "`output.units = phones` and `files.lexicon` go together, and a model of phones needs its lexicon for `run.init` too"
        );
        ensure_settings!(
            !is_frame || files.lexicon.is_none(),
            "`files.lexicon` is for `output.loss = ctc`"
        );
        ensure_settings!(
            !is_frame || augment.silence + augment.empty == 0.0,
            "augment.silence and augment.empty are for `output.loss = ctc`, since added frames have no label"
        );
        Ok(())
    }
}
