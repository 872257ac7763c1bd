//! Copies of a recording for training: faster, slower and noisier.

use std::borrow::Cow;

use rand::Rng;
use refrain_data::Seed;

use crate::{Audio, AudioError, Surroundings};

/// A way to change audio before its features are computed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variation {
    /// How much faster and higher it is played, from 0.5 to 2 in steps of 0.01.
    pub speed: f64,
    /// The lowest and highest ratio of signal to added noise, in decibels. Unless the
    /// surroundings have recorded noise, it is synthetic, and anything from white to a low rumble.
    pub noise: Option<[f64; 2]>,
}

impl Variation {
    /// The recording as it is.
    pub const NONE: Self = Self::new(1.0, None);

    /// A variation with these fields.
    pub const fn new(speed: f64, noise: Option<[f64; 2]>) -> Self {
        Self { speed, noise }
    }

    /// `audio`, changed, at `rate` unless it is unchanged.
    pub(crate) fn apply<'a>(
        &self,
        audio: &'a Audio,
        rate: u32,
        seed: Seed,
        surroundings: &Surroundings,
    ) -> Result<Cow<'a, Audio>, AudioError> {
        if *self == Self::NONE {
            return Ok(Cow::Borrowed(audio));
        }
        let hundredths = (self.speed.clamp(0.5, 2.0) * 100.0).round() as u32;
        let mut played = audio.clone();
        played.rate = audio.rate * hundredths / 100;
        let (mut audio, mut around) = (played.at(rate)?, seed.named("surroundings").rng());
        let spoken = audio.samples.len();
        surroundings.pad(&mut audio.samples, rate, &mut around);
        if let Some([lowest, highest]) = self.noise {
            surroundings.echo(&mut audio.samples, rate, &mut around);
            let mut rng = seed.rng();
            let ratio = 10f64.powf((lowest + (highest - lowest) * rng.random::<f64>()) / 10.0);
            let (smoothing, mut level) = (1.0 - 0.01f32.powf(rng.random()), 0.0);
            let next = |_| {
                level = smoothing * level + rng.random_range(-1.0..1.0);
                level
            };
            let recorded = surroundings.noise(audio.samples.len(), &mut around);
            let noise = recorded.unwrap_or_else(|| audio.samples.iter().map(next).collect());
            let power = energy(&audio.samples) / energy(&noise) / ratio;
            let gain = (power * (noise.len() as f64 / spoken as f64)).sqrt() as f32;
            let gain = if gain.is_finite() { gain } else { 0.0 };
            for (sample, noise) in audio.samples.iter_mut().zip(noise) {
                *sample += gain * noise;
            }
        }
        Ok(Cow::Owned(audio))
    }
}

/// About the mean, since an offset is not heard.
fn energy(samples: &[f32]) -> f64 {
    let values = samples.iter().map(|&sample| f64::from(sample));
    let mean = values.clone().sum::<f64>() / samples.len() as f64;
    values.map(|value| (value - mean).powi(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speed_changes_length_and_pitch_and_noise_has_its_ratio() {
        let tone = |step: f32, length| {
            Vec::from_iter((0..length).map(|index| (step * index as f32).sin()))
        };
        let audio = Audio::new(tone(0.1, 8800), 8000).unwrap();
        let vary = |speed, noise| {
            Variation::new(speed, noise)
                .apply(&audio, 8000, Seed::new(1), &Surroundings::default())
                .unwrap()
        };
        let difference = |left: &[f32], right: &[f32]| {
            energy(&Vec::from_iter(
                left.iter().zip(right).map(|(left, right)| left - right),
            ))
        };

        let fast = vary(1.1, None);
        assert_eq!(fast.samples.len(), 8000);
        assert!(difference(&fast.samples[300..7700], &tone(0.11, 8000)[300..]) < 1e-2);
        let noise = difference(&vary(1.0, Some([20.0; 2])).samples, &audio.samples);
        assert!((energy(&audio.samples) / noise - 100.0).abs() < 0.1);
    }
}
