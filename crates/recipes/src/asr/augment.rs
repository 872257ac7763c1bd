//! What training does to an utterance so that the model hears it anew.

use rand::Rng;
use refrain_audio::{FeatureKind, Features, Variation};

use super::AugmentSettings;
use super::front_end::FrontEnd;

impl AugmentSettings {
    /// The copies of each recording that are cached. The first is the recording itself.
    pub(super) fn variations(&self) -> Vec<Variation> {
        let speeds = || {
            [1.0]
                .into_iter()
                .chain(self.speeds.iter().copied().filter(|&speed| speed != 1.0))
        };
        let mut variations = Vec::from_iter(speeds().map(|speed| Variation::new(speed, None)));
        // Each noisy copy has its own part of the range, so that no two are the same.
        let level = |copy: usize| {
            self.snr[0] + (self.snr[1] - self.snr[0]) * copy as f64 / self.noisy_copies as f64
        };
        let noisy = (0..self.noisy_copies).zip(speeds().cycle());
        variations.extend(
            noisy.map(|(copy, speed)| Variation::new(speed, Some([level(copy), level(copy + 1)]))),
        );
        variations
    }

    /// Stretches and warps raw features, to no fewer than `least` frames.
    pub(super) fn distort(
        &self,
        mut raw: Features,
        least: usize,
        front_end: &FrontEnd,
        rng: &mut impl Rng,
    ) -> Features {
        let frames = raw.frames() as f64 * (1.0 + self.stretch * rng.random_range(-1.0..=1.0));
        let frames = (frames.round() as usize).max(least);
        if frames != raw.frames() {
            raw = raw.stretched(frames);
        }
        if self.warp > 0.0 && front_end.takes_audio && front_end.features.kind == FeatureKind::Fbank
        {
            raw.warp(self.warp * rng.random_range(-1.0..=1.0));
        }
        raw
    }
}
