//! What training does to an utterance so that the model hears it anew.

use anyhow::Result;
use rand::Rng;
use rand::seq::IndexedRandom;
use refrain_audio::{Audio, FeatureKind, Features, Variation};

use super::AugmentSettings;
use super::recognizer::Recognizer;

/// The most silence that is added at either end.
const SILENCE_SECONDS: f64 = 0.8;
/// One frame in this many counts as an utterance's background.
const QUIET_PART: usize = 10;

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

    /// Varies raw features, to no fewer than `least` frames.
    pub(super) fn distort(
        &self,
        mut raw: Features,
        least: usize,
        recognizer: &Recognizer,
        rng: &mut impl Rng,
    ) -> Result<Features> {
        let frames = raw.frames() as f64 * (1.0 + self.stretch * rng.random_range(-1.0..=1.0));
        let frames = (frames.round() as usize).max(least);
        if frames != raw.frames() {
            raw = raw.stretched(frames);
        }
        let (front_end, width) = (&recognizer.description.front_end, raw.width());
        let is_spectrum = front_end.takes_audio && front_end.features.kind == FeatureKind::Fbank;
        if is_spectrum && (self.warp > 0.0 || self.gain > 0.0) {
            raw.warp(self.warp * rng.random_range(-1.0..=1.0));
            let gain = (self.gain * rng.random_range(-0.1..=0.1) * std::f64::consts::LN_10) as f32;
            raw = Features::new(
                raw.values().iter().map(|value| value + gain).collect(),
                width,
            )?;
        }
        if rng.random_bool(self.silence) && front_end.takes_audio {
            raw = padded(&raw, is_spectrum, recognizer, rng)?;
        }
        Ok(raw)
    }
}

/// With the utterance's own background at both ends, or digital silence, or something between.
fn padded(
    raw: &Features,
    is_spectrum: bool,
    recognizer: &Recognizer,
    rng: &mut impl Rng,
) -> Result<Features> {
    let (config, mut quiet) = (recognizer.extractor.config(), Vec::from_iter(raw.rows()));
    let level = |row: &[f32]| {
        if is_spectrum {
            row.iter().sum()
        } else {
            row[0]
        }
    };
    quiet.sort_by(|left, right| level(left).total_cmp(&level(right)));
    quiet.truncate(quiet.len().div_ceil(QUIET_PART));
    let zeros = vec![0.0; (f64::from(config.sample_rate) * config.window_ms / 1000.0) as usize];
    let digital = recognizer
        .extractor
        .extract(&Audio::new(zeros, config.sample_rate)?)?;

    let share = rng.random_range(-0.5..1.5f32).clamp(0.0, 1.0);
    let [before, after] = [(); 2].map(|()| {
        let frames = rng.random_range(0..=(SILENCE_SECONDS / config.frame_seconds()) as usize);
        let pairs = (0..frames)
            .filter_map(|_| quiet.choose(rng))
            .flat_map(|row| row.iter().zip(digital.values()));
        Vec::from_iter(pairs.map(|(own, digital)| own + share * (digital - own)))
    });
    Ok(Features::new(
        [&before, raw.values(), &after].concat(),
        raw.width(),
    )?)
}
