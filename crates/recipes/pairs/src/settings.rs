//! The settings of a run on pairs, and defaults that fit the model and the data.

use std::path::PathBuf;

use refrain_models::{SiameseConfig, SiameseKind};
use refrain_recipes_core::limits::{
    check_folds, check_layers, check_share, check_within, epochs_for,
};
use refrain_recipes_core::{
    HoldoutSettings, ImportSettings, PretrainedSettings, Result, ensure_settings,
};
use refrain_text::Normalizer;
use refrain_train::{RunSettings, TrainSettings};
use serde::{Deserialize, Serialize};

use crate::labels::LabelKind;

/// Small data gets more epochs, until the run has about this many steps. Large data gets larger
/// batches, while an epoch still has as many.
const LEAST_STEPS: usize = 1000;
/// Pairs are soon learned by heart, so a run that cannot choose an earlier epoch takes fewer.
const UNCHECKED_STEPS: usize = 100;
const LARGEST_BATCH: usize = 128;

const NEGATIVES: NegativeSettings = NegativeSettings {
    random: 0.1,
    mined: 0.7,
    most_alike: 0.5,
    altered: 0.0,
};
/// Up to this many pairs, `aligned` has two members. Beyond, it is not worth twice the time and memory.
const MOST_FOR_TWO: usize = 100_000;
/// With an encoder, it has three from this many on. With fewer, the network counts for little.
const FEWEST_FOR_THREE: usize = 1000;
/// Up to this many graded or classed pairs, `aligned` has three members.
const MOST_FOR_THREE: usize = 20_000;
/// The most that `concat`'s first linear layer may weigh: a gigabyte.
const MOST_JOINED: usize = 1 << 28;

/// Every setting of a run, in the sections of its `config.toml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The data and the threads.
    pub run: RunSettings,
    /// The other files.
    pub files: FileSettings,
    /// How pairs are held out.
    pub split: HoldoutSettings,
    /// The unlabelled pairs that training adds.
    pub negatives: NegativeSettings,
    /// The trainer's.
    pub train: TrainSettings,
    /// The layers.
    pub model: SiameseConfig,
    /// The frozen encoder in front of them.
    pub pretrained: PretrainedSettings,
    /// How questions become vectors.
    pub text: TextSettings,
    /// What weights from PyTorch need.
    #[serde(skip_serializing_if = "ImportSettings::is_empty")]
    pub import: ImportSettings,
}

/// The files that a run reads beside its pairs. The model keeps what it needs of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSettings {
    /// Pretrained word vectors.
    pub vectors: Option<PathBuf>,
    /// A `tokenizer.json`, in place of a vocabulary from the data.
    pub tokenizer: Option<PathBuf>,
}

/// The pairs of unrelated questions that each epoch adds, as shares of the labelled pairs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NegativeSettings {
    /// Questions drawn at random.
    pub random: f64,
    /// Questions that share rare words.
    pub mined: f64,
    /// The highest TF-IDF cosine of those. Closer questions are often duplicates that nobody labelled.
    pub most_alike: f64,
    /// Duplicates in which a rare word is replaced or added, without an encoder.
    pub altered: f64,
}

/// What a vocabulary is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Units {
    /// Whole words.
    #[default]
    Words,
    /// Pieces of words, learned by byte-pair encoding.
    Bpe,
}

/// How questions become vectors.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TextSettings {
    /// The columns of the two questions and the label. With none, they are known by their names.
    pub columns: Vec<String>,
    /// What the labels are. Without it, their values tell.
    pub labels: Option<LabelKind>,
    /// How a question is cleaned.
    pub normalizer: Normalizer,
    /// What the vocabulary is made of, unless a tokenizer is given.
    pub units: Units,
    /// The size of a BPE vocabulary.
    pub pieces: usize,
    /// The first words of the vector file that the model keeps, beside those of the training data.
    pub max_vectors: usize,
    /// Whether training changes the embedding.
    pub train_vectors: bool,
}

impl Default for TextSettings {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            labels: None,
            normalizer: Normalizer::Unicode,
            units: Units::Words,
            pieces: 8000,
            max_vectors: 100_000,
            train_vectors: true,
        }
    }
}

impl Settings {
    /// The defaults that go with the kind of model and the tokenizer in `given`. `is_few` says
    /// whether validation has too little to choose an epoch.
    pub(crate) fn fitted(
        given: &Self,
        pairs: usize,
        is_few: bool,
        kind: LabelKind,
        is_bare: bool,
    ) -> Self {
        let mut settings = Self {
            model: SiameseConfig::of(given.model.kind),
            negatives: NEGATIVES,
            ..Self::default()
        };
        settings.split.group_copies = true;
        let (least_epochs, smallest_batch, lr) = match given.model.kind {
            SiameseKind::Concat => (4, 64, 2e-3),
            SiameseKind::Pooled => (4, 32, 4e-3),
            _ => (3, 32, 5e-3),
        };
        let batch_size =
            (1 << (pairs / LEAST_STEPS).max(1).ilog2()).clamp(smallest_batch, LARGEST_BATCH);
        let train = &mut settings.train;
        let steps = if is_few { UNCHECKED_STEPS } else { LEAST_STEPS };
        train.epochs = epochs_for(steps, pairs.div_ceil(batch_size), least_epochs);
        (train.batch_size, train.lr, train.average) = (batch_size, lr, 2);

        let is_aligned = given.model.kind == SiameseKind::Aligned;
        if is_aligned && pairs <= MOST_FOR_TWO {
            settings.model.members = 2;
        }
        if given.pretrained.encoder.is_some() {
            let (model, train) = (&mut settings.model, &mut settings.train);
            (model.embedding, model.members, train.lr) = (128, 1, 1e-3);
            train.epochs = train.epochs.max(4);
            if is_aligned && (FEWEST_FOR_THREE..=MOST_FOR_TWO).contains(&pairs) {
                model.members = 3;
            }
            (settings.negatives.random, settings.negatives.mined) = (0.02, 0.05);
        }
        if kind != LabelKind::Duplicates {
            settings.negatives = NegativeSettings::default();
            if is_aligned && pairs <= MOST_FOR_THREE {
                settings.model.members = 3;
            }
        } else if is_bare {
            (settings.negatives.random, settings.negatives.mined) = (0.2, 1.0);
            settings.negatives.altered = f64::from(given.pretrained.encoder.is_none());
            // The negatives make an epoch three times as long.
            settings.train.epochs = settings.train.epochs.div_ceil(3).max(2);
            settings.model.members = 1;
        }
        settings.text.normalizer = given.usual_normalizer();
        settings
    }

    /// The default for `text.normalizer`. A tokenizer cleans text in its own way.
    pub(crate) fn usual_normalizer(&self) -> Normalizer {
        match self.files.tokenizer {
            Some(_) => Normalizer::None,
            None if self.pretrained.encoder.is_some() => Normalizer::None,
            None => TextSettings::default().normalizer,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.train.validate()?;
        let (model, text, files) = (&self.model, &self.text, &self.files);
        check_layers(model.layers, model.hidden, model.members)?;
        check_folds(self.split.folds)?;
        check_within("model.embedding", model.embedding, 1..=4096)?;
        check_within("model.max_tokens", model.max_tokens, 1..=10_000)?;
        ensure_settings!(
            model.members == 1 || !model.kind.compares_encodings(),
            "model.members is {}, but a pooled model has one",
            model.members
        );
        check_within("text.pieces", text.pieces, 1..=1_000_000)?;
        let negatives = &self.negatives;
        let shares = [negatives.random, negatives.mined, negatives.altered];
        ensure_settings!(
            shares.iter().all(|share| (0.0..=10.0).contains(share)),
            "negatives.random, negatives.mined and negatives.altered must be from 0 to 10"
        );
        ensure_settings!(
            (0.0..=1.0).contains(&negatives.most_alike),
            "negatives.most_alike must be from 0 to 1"
        );
        let has_words =
            files.tokenizer.is_some() || files.vectors.is_some() || text.units != Units::Words;
        ensure_settings!(
            self.pretrained.encoder.is_none() || !has_words && negatives.altered == 0.0,
            "`pretrained.encoder` has its own tokens and vectors, so leave out `files.tokenizer`, `files.vectors`, `text.units` and negatives.altered"
        );
        check_share("model.dropout", model.dropout)?;
        let (tokens, hidden) = (model.max_tokens, model.hidden);
        let joined = 6 * hidden * hidden * (tokens + 2 * model.layers);
        ensure_settings!(
            model.kind != SiameseKind::Concat || joined <= MOST_JOINED,
            "concat joins every token's output, so {tokens} tokens of {hidden} units are too large; lower `model.max_tokens` or `model.hidden`"
        );
        ensure_settings!(
            files.tokenizer.is_none() || text.units == Units::Words,
            "`files.tokenizer` has its own pieces, so leave out `text.units`"
        );
        Ok(())
    }
}
