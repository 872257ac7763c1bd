//! From an utterance to the rows that the model reads.

use anyhow::Result;

use refrain_audio::{
    Extractor, FeatureConfig, Features, Normalization, Statistics, Utterance, extract_all,
};
use refrain_tensor::Packed;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

/// The feature settings of a model, and what was fitted on its training data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FrontEnd {
    pub features: FeatureConfig,
    pub statistics: Option<Statistics>,
    /// The frames that are joined into one step of the model.
    pub stack: usize,
}

/// Each utterance's features with their deltas, before normalisation.
fn extract(
    config: &FeatureConfig,
    utterances: &[Utterance],
    progress: &dyn Progress,
) -> Result<Vec<Features>> {
    progress.begin("reading audio", utterances.len());
    let raw = extract_all(utterances, &Extractor::new(config)?, || {
        progress.advance(1, "")
    })?;
    progress.end();
    Ok(raw
        .into_iter()
        .map(|features| features.with_deltas(config.deltas))
        .collect())
}

impl FrontEnd {
    /// The front end for these training utterances, and their frames.
    pub fn fit(
        features: FeatureConfig,
        stack: usize,
        utterances: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<(Self, Vec<Features>)> {
        let frames = extract(&features, utterances, progress)?;
        let fitted = features.normalization == Normalization::Corpus;
        let front_end = Self {
            statistics: fitted.then(|| Statistics::fit(&frames)).transpose()?,
            features,
            stack,
        };
        let frames = front_end.normalise(frames)?;
        Ok((front_end, frames))
    }

    /// Each utterance's normalised frames.
    pub fn frames(
        &self,
        utterances: &[Utterance],
        progress: &dyn Progress,
    ) -> Result<Vec<Features>> {
        self.normalise(extract(&self.features, utterances, progress)?)
    }

    fn normalise(&self, mut all: Vec<Features>) -> Result<Vec<Features>> {
        for frames in &mut all {
            frames.normalize(self.features.normalization, self.statistics.as_ref())?;
        }
        Ok(all)
    }

    /// The values in one step of the model.
    pub fn width(&self) -> usize {
        self.features.width().saturating_mul(self.stack)
    }

    /// The steps that the model takes over `frames`.
    pub fn steps(&self, frames: &Features) -> usize {
        frames.frames().div_ceil(self.stack)
    }

    /// Stacks and packs a batch. An utterance's last frame is repeated to fill its last step.
    pub fn pack<'a>(&self, batch: impl Iterator<Item = &'a Features>) -> Result<Packed> {
        let filled = |frames: &Features| {
            let last = frames
                .values()
                .rchunks(frames.width())
                .next()
                .unwrap_or_default();
            let values = frames.values().iter().chain(last.iter().cycle());
            values
                .take(self.steps(frames) * self.width())
                .copied()
                .collect::<Vec<f32>>()
        };
        crate::batches::pack(&batch.map(filled).collect::<Vec<_>>(), self.width())
    }
}
