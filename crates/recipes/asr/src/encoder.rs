//! A pretrained encoder, as the last step of the features.

use refrain_audio::{Audio, Error, Extractor, FeatureConfig, FeatureKind, Features, Normalization};
use refrain_pretrained::Whisper;
use serde::{Deserialize, Serialize};

/// What an encoder reads: the samples of each of its frames.
pub(crate) fn features() -> FeatureConfig {
    let mut config = FeatureConfig::default();
    let milliseconds = 1000.0 * Whisper::FRAME as f64 / f64::from(Whisper::RATE);
    (config.kind, config.sample_rate) = (FeatureKind::Samples, Whisper::RATE);
    (config.window_ms, config.shift_ms) = (milliseconds, milliseconds);
    config.normalization = Normalization::Corpus;
    config
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Encoder(pub Whisper);

impl refrain_audio::Encoder for Encoder {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn encode(&self, raw: Features) -> Result<Features, Error> {
        let values = self.0.encode(raw.values());
        let values = values.map_err(|cause| Error::Features(cause.to_string()))?;
        Features::new(values, self.width())
    }
}

/// What the encoder of this name or folder makes of a recording, before normalisation.
pub fn encode(name: &str, audio: &Audio) -> refrain_recipes_core::Result<Features> {
    let samples = Extractor::new(&features())?.extract(audio)?;
    let encoder = Encoder(Whisper::fetch(name)?);
    Ok(refrain_audio::Encoder::encode(&encoder, samples)?)
}
