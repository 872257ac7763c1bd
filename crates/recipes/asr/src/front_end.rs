//! From an utterance to the rows that the model reads.

use refrain_audio::{
    Cache, Encoder as _, FeatureConfig, Features, Normalization, Source, Statistics, Utterance,
};
use refrain_recipes_core::{Result, ensure_data};
use refrain_tensor::Packed;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::corpus::name;
use crate::encoder::Encoder;
use crate::screening::Entry;

/// The most utterances that the statistics are taken from.
const MOST_FITTED: usize = 5000;

/// The feature settings of a model, and what was fitted on its training data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrontEnd {
    /// Unless the model takes audio, only the deltas, the normalisation and the shift count.
    pub features: FeatureConfig,
    pub takes_audio: bool,
    /// Whether it was trained on archives.
    pub archives: bool,
    /// The values in a frame before deltas.
    pub raw_width: usize,
    pub statistics: Option<Statistics>,
    /// The frames that are joined into one step of the model.
    pub stack: usize,
    /// What makes those frames, if `features` are samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoder: Option<Encoder>,
}

pub(crate) fn is_archived(utterance: &Utterance) -> bool {
    matches!(utterance.source, Source::Archive(_))
}

impl FrontEnd {
    /// The front end for these training entries.
    pub fn fit(
        settings: &Settings,
        entries: &[Entry],
        cache: &Cache,
        encoder: Option<Encoder>,
    ) -> Result<Self> {
        let (features, takes_audio) = (settings.features.clone(), settings.input.takes_audio);
        let mut front_end = Self {
            raw_width: match takes_audio && encoder.is_none() {
                true => features.raw_width(),
                false => entries[0].cached.width,
            },
            archives: entries.iter().any(|entry| is_archived(&entry.utterance)),
            features,
            takes_audio,
            statistics: None,
            encoder,
            stack: settings.input.stack,
        };
        for entry in entries {
            front_end.check(&entry.utterance, entry.cached.width)?;
        }
        if front_end.features.normalization == Normalization::Corpus {
            let mut failure = None;
            let load = |entry: &Entry| cache.load(&entry.utterance, &entry.cached, 0);
            let sample = entries.iter().step_by(entries.len().div_ceil(MOST_FITTED));
            let all = sample.map_while(|own| load(own).map_err(|error| failure = Some(error)).ok());
            let deltas = front_end.features.deltas;
            let statistics = Statistics::fit(all.map(|raw| raw.with_deltas(deltas)));
            front_end.statistics = Some(failure.map_or(statistics, Err)?);
        }
        Ok(front_end)
    }

    pub fn validate(&self) -> Result<()> {
        let has_size = self.stack > 0 && self.raw_width > 0;
        ensure_data!(has_size, "its input has no size");
        if let Some(encoder) = &self.encoder {
            encoder.0.check()?;
        }
        Ok(self.features.validate()?)
    }

    pub fn check_audio(&self, name: &str) -> Result<()> {
        ensure_data!(
            self.takes_audio,
            "{name}: it is audio, but the model reads archives whose feature settings are not known; give it a feats.scp made in the same way"
        );
        Ok(())
    }

    /// Fails unless the model can read the features of `utterance`, which have this `width`.
    pub fn check(&self, utterance: &Utterance, width: usize) -> Result<()> {
        let (name, read) = (name(utterance), self.raw_width);
        if !is_archived(utterance) {
            self.check_audio(&name)?;
        }
        ensure_data!(
            self.encoder.is_none() || !is_archived(utterance),
            "{name}: it is in an archive of features, but an encoder needs its audio"
        );
        ensure_data!(
            width == read,
            "{name}: it has {width} features a frame, but the model reads {read}"
        );
        Ok(())
    }

    /// The raw features of what the extractor gave.
    pub fn encoded(&self, extracted: Features) -> Result<Features, refrain_audio::Error> {
        match &self.encoder {
            Some(encoder) => encoder.encode(extracted),
            None => Ok(extracted),
        }
    }

    /// Adds deltas to raw features, and normalises them.
    pub fn finish(&self, raw: &Features) -> Result<Features> {
        let mut frames = match self.features.deltas {
            0 => raw.clone(),
            order => raw.with_deltas(order),
        };
        frames.normalize(self.features.normalization, self.statistics.as_ref())?;
        Ok(frames)
    }

    /// The values in a finished frame.
    pub fn frame_width(&self) -> usize {
        self.raw_width.saturating_mul(self.features.deltas + 1)
    }

    /// The values in one step of the model.
    pub fn width(&self) -> usize {
        self.frame_width().saturating_mul(self.stack)
    }

    pub fn step_seconds(&self) -> f64 {
        self.stack as f64 * self.features.frame_seconds()
    }

    /// The steps that the model takes over `frames`.
    pub fn steps(&self, frames: &Features) -> usize {
        frames.frames().div_ceil(self.stack)
    }

    /// Stacks and packs a batch. An utterance's last frame is repeated to fill its last step.
    pub fn pack<'a>(&self, batch: impl Iterator<Item = &'a Features>) -> Result<Packed> {
        let filled = |frames: &Features| {
            let values = frames.values();
            let last = values.rchunks(frames.width()).next().unwrap_or_default();
            let missing = self.steps(frames) * self.stack - frames.frames();
            [values, &last.repeat(missing)].concat()
        };
        refrain_recipes_core::batches::pack(&batch.map(filled).collect::<Vec<_>>(), self.width())
    }
}
