//! What varied copies of a recording are heard in: a room, silence, and recorded noise.

use rand::Rng;
use rand::seq::IndexedRandom;
use realfft::RealFftPlanner;
use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Utterance};

/// The noise that is kept in all, and at least of each recording that is used.
const NOISE_SECONDS: [usize; 2] = [1800, 10];
/// The most silence that is added at either end.
const SILENCE_SECONDS: f64 = 0.8;
/// The time in which a room's echo falls by 60 dB.
const ECHO_SECONDS: std::ops::Range<f32> = 0.15..0.8;

/// What a [`Cache`](crate::Cache) adds to its [variations](crate::Variation). By default, nothing.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// The share of the noisy copies that are heard in a simulated room.
    pub rooms: f64,
    /// The share of all copies that get silence before and after them.
    pub silence: f64,
    noises: Vec<Vec<f32>>,
    digest: u64,
}

impl std::fmt::Debug for Surroundings {
    /// This is part of a cache's keys.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.rooms, self.silence, self.digest) {
            (0.0, 0.0, 0) => Ok(()),
            all => write!(f, "{all:?}"),
        }
    }
}

impl Surroundings {
    /// Takes the noise from these recordings, at the `rate` of the features. Each gives an equal
    /// share of half an hour at most. Returns a digest of that.
    pub fn record(&mut self, recordings: &[Utterance], rate: u32) -> Result<u64, Error> {
        let ([all, least], mut digest) = (NOISE_SECONDS, Xxh3::new());
        let stride = (recordings.len() * least).div_ceil(all).max(1);
        let chosen = recordings.iter().step_by(stride);
        let share = all * rate as usize / chosen.len().max(1);
        for recording in chosen {
            let audio = recording.read()?.at(rate);
            let audio = audio.map_err(|cause| recording.error(cause))?;
            let spare = audio.samples.len().saturating_sub(share);
            let samples = &audio.samples[spare / 2..audio.samples.len() - spare / 2];
            if samples.windows(2).any(|pair| pair[0] != pair[1]) {
                samples
                    .iter()
                    .for_each(|own| digest.update(&own.to_le_bytes()));
                self.noises.push(samples.to_vec());
            }
        }
        if self.noises.is_empty() {
            let cause = "the recordings of noise are all silent";
            return Err(Error::Features(cause.into()));
        }
        self.digest = digest.digest();
        Ok(self.digest)
    }

    /// So many samples from anywhere in the recorded noise, if there is any.
    pub(crate) fn noise(&self, count: usize, rng: &mut impl Rng) -> Option<Vec<f32>> {
        let noise = self.noises.choose(rng)?;
        let first = rng.random_range(0..noise.len());
        let endless = noise[first..].iter().chain(noise.iter().cycle());
        Some(endless.take(count).copied().collect())
    }

    pub(crate) fn pad(&self, samples: &mut Vec<f32>, rate: u32, rng: &mut impl Rng) {
        if rng.random_bool(self.silence) {
            let most = (SILENCE_SECONDS * f64::from(rate)) as usize;
            let [before, after] = [(); 2].map(|()| vec![0.0; rng.random_range(0..=most)]);
            *samples = [&before[..], samples, &after].concat();
        }
    }

    /// A room is the direct sound and an echo of decaying noise, from 3 dB louder to 12 dB softer.
    pub(crate) fn echo(&self, samples: &mut [f32], rate: u32, rng: &mut impl Rng) {
        if !rng.random_bool(self.rooms) {
            return;
        }
        let length = rng.random_range(ECHO_SECONDS) * rate as f32;
        let ratio = 10f32.powf(rng.random_range(-1.2..0.3));
        // Uniform noise has a power of a third, and the decay's squares add up to length / ln 10⁶.
        let gain = (3.0 * ratio * 1e6f32.ln() / length).sqrt();
        let tap = |time| gain * rng.random_range(-1.0..1.0) * 1e-3f32.powf(time as f32 / length);
        let response = Vec::from_iter([1.0].into_iter().chain((1..length as usize).map(tap)));
        let size = (samples.len() + response.len()).next_power_of_two();
        let mut planner = RealFftPlanner::new();
        let [mut spectrum, room] = [&*samples, &response].map(|values| {
            let (transform, mut padded) = (planner.plan_fft_forward(size), values.to_vec());
            let mut spectrum = transform.make_output_vec();
            padded.resize(size, 0.0);
            let done = transform.process(&mut padded, &mut spectrum);
            done.expect("the lengths fit");
            spectrum
        });
        for (own, room) in spectrum.iter_mut().zip(room) {
            *own *= room;
        }
        let (inverse, mut heard) = (planner.plan_fft_inverse(size), vec![0.0; size]);
        // It complains of rounding in the first and last bins, and works all the same.
        let _ = inverse.process(&mut spectrum, &mut heard);
        for (sample, heard) in samples.iter_mut().zip(heard) {
            *sample = heard / size as f32 / (1.0 + ratio).sqrt();
        }
    }
}

#[cfg(test)]
mod tests {
    use refrain_data::Seed;

    use super::*;

    #[test]
    fn a_room_keeps_a_clicks_energy_and_spreads_it_later() {
        let surroundings = Surroundings {
            rooms: 1.0,
            ..Default::default()
        };
        for seed in 0..5 {
            let mut samples = vec![0.0; 8000];
            samples[100] = 1.0;
            surroundings.echo(&mut samples, 8000, &mut Seed::new(seed).rng());
            let energy = |part: &[f32]| part.iter().map(|own| own * own).sum::<f32>();
            assert!(energy(&samples[..100]) < 1e-9 && (energy(&samples) - 1.0).abs() < 0.15);
            assert!((0.04..0.75).contains(&energy(&samples[101..])));
        }
    }
}
