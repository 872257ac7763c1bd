//! What training does to an utterance so that the model hears it anew.

use std::ops::Range;

use rand::Rng;
use rand::seq::IndexedRandom;
use refrain_audio::{Audio, FeatureKind, Features, Variation};
use refrain_recipes_core::{Error, Result};
use refrain_tensor::Seed;

use crate::AugmentSettings;
use crate::levels::{DECIBEL, level};
use crate::recognizer::Recognizer;

/// The most silence that is added at either end.
const SILENCE_SECONDS: f64 = 0.8;
/// One frame in this many counts as an utterance's background.
const QUIET_PART: usize = 10;
/// The length of the white noise that all other noise is made of.
const NOISE_SECONDS: usize = 10;
/// The most by which a noise's colour raises or lowers a band, beside its slope.
const RIPPLE: f32 = 6.0 * DECIBEL;

impl AugmentSettings {
    /// The copies of each recording that are cached. The first is the recording itself.
    pub(crate) fn variations(&self) -> Vec<Variation> {
        let mut speeds = vec![1.0];
        speeds.extend(self.speeds.iter().filter(|&&speed| speed != 1.0));
        let mut variations = Vec::from_iter(speeds.iter().map(|&own| Variation::new(own, None)));
        // Each noisy copy has its own part of the range, so that no two are the same.
        let [low, high] = self.snr;
        let level = |copy: usize| low + (high - low) * copy as f64 / self.noisy_copies as f64;
        for (copy, &speed) in (0..self.noisy_copies).zip(speeds.iter().cycle()) {
            variations.push(Variation::new(speed, Some([level(copy), level(copy + 1)])));
        }
        variations
    }
}

/// Varies raw features.
pub(crate) struct Augmenter {
    settings: AugmentSettings,
    /// `None` if the model reads archives whose features are not known, or an encoder's.
    backgrounds: Option<Backgrounds>,
}

/// Raw features that have no speech.
struct Backgrounds {
    /// A frame of digital silence.
    digital: Features,
    /// The mel energies of white noise, if the features are log-mel energies.
    white: Option<Features>,
    config: refrain_audio::FeatureConfig,
}

impl Augmenter {
    pub fn new(settings: &AugmentSettings, recognizer: &Recognizer) -> Result<Self> {
        let (extractor, mut rng) = (&recognizer.extractor, Seed::new(0).rng());
        let (config, rate) = (extractor.config().clone(), extractor.config().sample_rate);
        let backgrounds = || {
            let zeros = vec![0.0; (f64::from(rate) * config.window_ms / 1000.0) as usize];
            let noise = (0..NOISE_SECONDS * rate as usize).map(|_| rng.random_range(-0.1..0.1));
            let white = extractor.extract(&Audio::new(noise.collect(), rate)?)?;
            let energies = white.values().iter().map(|value| value.exp());
            let white = Features::new(energies.collect(), white.width())?;
            Ok::<_, Error>(Backgrounds {
                digital: extractor.extract(&Audio::new(zeros, rate)?)?,
                white: (config.kind == FeatureKind::Fbank && white.frames() > 0).then_some(white),
                config,
            })
        };
        let takes_audio = recognizer.description.front_end.takes_audio
            && extractor.config().kind != FeatureKind::Samples;
        Ok(Self {
            settings: settings.clone(),
            backgrounds: takes_audio.then(backgrounds).transpose()?,
        })
    }

    /// Whether it can make an example of [`background`](Self::background).
    pub fn has_backgrounds(&self) -> bool {
        self.backgrounds.is_some()
    }

    /// An utterance of no fewer than `least` frames, and the frames of it that are not added silence.
    pub fn distort(
        &self,
        mut raw: Features,
        least: usize,
        rng: &mut impl Rng,
    ) -> Result<(Features, Range<usize>)> {
        let stretch = 1.0 + self.settings.stretch * rng.random_range(-1.0..=1.0);
        let frames = ((raw.frames() as f64 * stretch).round() as usize).max(least);
        if frames != raw.frames() {
            raw = raw.stretched(frames);
        }
        let Some(backgrounds) = &self.backgrounds else {
            return Ok((raw, 0..frames));
        };
        self.recolour(&mut raw, backgrounds, rng)?;
        let [before, after] = match rng.random_bool(self.settings.silence) {
            true => backgrounds.silences(&raw, rng),
            false => Default::default(),
        };
        let mut values = [&before, raw.values(), &after].concat();
        let start = before.len() / raw.width();
        if rng.random_bool(self.settings.noise) {
            backgrounds.add_noise(&mut values, &raw, self.settings.snr, rng);
        }
        Ok((Features::new(values, raw.width())?, start..start + frames))
    }

    /// The silence and the noise that an utterance might have had, without the utterance.
    pub fn background(&self, mut raw: Features, rng: &mut impl Rng) -> Result<Features> {
        let mut values = Vec::new();
        if let Some(backgrounds) = &self.backgrounds {
            self.recolour(&mut raw, backgrounds, rng)?;
            values = backgrounds.silences(&raw, rng).concat();
            if rng.random_bool(self.settings.noise.sqrt()) {
                backgrounds.add_noise(&mut values, &raw, self.settings.snr, rng);
            }
        }
        Ok(Features::new(values, raw.width())?)
    }

    /// Another voice, at another level.
    fn recolour(&self, raw: &mut Features, own: &Backgrounds, rng: &mut impl Rng) -> Result<()> {
        let AugmentSettings { warp, gain, .. } = self.settings;
        if own.white.is_some() && (warp > 0.0 || gain > 0.0) {
            raw.warp(warp * rng.random_range(-1.0..=1.0));
            let gain = gain as f32 * DECIBEL * rng.random_range(-1.0..=1.0);
            let values = raw.values().iter().map(|value| value + gain);
            *raw = Features::new(values.collect(), raw.width())?;
        }
        Ok(())
    }
}

impl Backgrounds {
    /// Two stretches of the utterance's own background, or digital silence, or something between.
    fn silences(&self, raw: &Features, rng: &mut impl Rng) -> [Vec<f32>; 2] {
        let mut quiet = Vec::from_iter(raw.rows().map(|row| (level(row, &self.config), row)));
        quiet.sort_by(|left, right| left.0.total_cmp(&right.0));
        quiet.truncate(quiet.len().div_ceil(QUIET_PART));
        let share = rng.random_range(-0.5..1.5f32).clamp(0.0, 1.0);
        let most = (SILENCE_SECONDS / self.config.frame_seconds()) as usize;
        [(); 2].map(|()| {
            let rows = (0..rng.random_range(0..=most)).filter_map(|_| quiet.choose(rng));
            let pairs = rows.flat_map(|(_, row)| row.iter().zip(self.digital.values()));
            Vec::from_iter(pairs.map(|(own, digital)| own + share * (digital - own)))
        })
    }

    /// Adds noise to log-mel energies, from white to brown, at a ratio in `snr` to `speech`.
    fn add_noise(&self, values: &mut [f32], speech: &Features, snr: [f64; 2], rng: &mut impl Rng) {
        let Some(white) = &self.white else { return };
        let (width, slope) = (white.width(), rng.random_range(-3.0..0.0f32));
        let waves = rng.random_range(0.0..12.0f32);
        let phase = rng.random_range(0.0..6.3f32);
        let depth = RIPPLE * rng.random::<f32>();
        let colour = |band: usize| {
            (band as f32 + 1.0).powf(slope)
                * (depth * (phase + waves * band as f32 / width as f32).cos()).exp()
        };
        let colour = Vec::from_iter((0..width).map(colour));
        let first = rng.random_range(0..white.frames());
        let rows = white.rows().cycle().skip(first);
        let coloured = rows.flat_map(|row| row.iter().zip(&colour).map(|(own, tint)| own * tint));
        let noise = Vec::from_iter(coloured.take(values.len()));
        let signal = speech.values().iter().map(|value| value.exp()).sum::<f32>()
            / speech.values().len() as f32;
        let ratio = (DECIBEL * rng.random_range(snr[0]..=snr[1]) as f32).exp();
        let gain = signal / ratio / (noise.iter().sum::<f32>() / noise.len() as f32);
        if gain.is_finite() {
            for (value, noise) in values.iter_mut().zip(noise) {
                *value = (value.exp() + gain * noise).ln();
            }
        }
    }
}
