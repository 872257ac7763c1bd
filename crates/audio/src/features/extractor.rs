//! MFCC and log-mel features of audio, whole or in blocks, step for step as Kaldi defines them.

use std::f64::consts::TAU;
use std::fmt;
use std::sync::Arc;

use rand::Rng;
use rand_distr::StandardNormal;
use realfft::{RealFftPlanner, RealToComplex};
use refrain_data::Seed;

use super::mel::{LANES, MelBank, cepstral_rows, dot};
use super::{FeatureConfig, FeatureKind, Features};
use crate::audio::UNNAMED;
use crate::resample::Resampler;
use crate::{Audio, AudioError, Error};

/// The Povey window is the Hann window to this power.
const POVEY_POWER: f64 = 0.85;

/// The tables for one [`FeatureConfig`]. Build it once and share it between threads.
#[derive(Clone)]
pub struct Extractor {
    config: FeatureConfig,
    window: Vec<f32>,
    transform: Arc<dyn RealToComplex<f32>>,
    bank: MelBank,
    /// A row for each coefficient of MFCC, else empty.
    cepstral_rows: Vec<f32>,
}

impl Extractor {
    /// Kaldi works on samples with the range of 16-bit integers.
    #[doc(hidden)]
    pub const SAMPLE_SCALE: f32 = 32_768.0;
    #[doc(hidden)]
    pub const PREEMPHASIS: f32 = 0.97;

    /// For a graph that does the same: the window, the filters as `[bins, mel_bins]`, and the cepstral
    /// transform as `[cepstra, mel_bins]`.
    #[doc(hidden)]
    pub fn tables(&self) -> (Vec<f64>, Vec<f32>, Vec<f32>) {
        let (bins, bands) = (self.config.transform_length() / 2 + 1, self.config.mel_bins);
        let filters = (0..bins).flat_map(|bin| {
            let power = Vec::from_iter((0..bins + LANES).map(|own| f32::from(own == bin)));
            Vec::from_iter(self.bank.energies(&power))
        });
        let rows = self.cepstral_rows.chunks(bands.next_multiple_of(LANES));
        let cepstra = rows.flat_map(|row| &row[..bands]).copied().collect();
        let window = self.window.iter().map(|&own| own.into());
        (window.collect(), filters.collect(), cepstra)
    }

    /// Validates `config` and prepares for it.
    pub fn new(config: &FeatureConfig) -> Result<Self, Error> {
        config.validate()?;
        let step = TAU / (config.window() - 1) as f64;
        let povey = |index| (0.5 - 0.5 * (step * index as f64).cos()).powf(POVEY_POWER) as f32;
        Ok(Self {
            config: config.clone(),
            window: (0..config.window()).map(povey).collect(),
            transform: RealFftPlanner::new().plan_fft_forward(config.transform_length()),
            bank: config.mel_bank(),
            cepstral_rows: match config.kind {
                FeatureKind::Mfcc => cepstral_rows(config.cepstra, config.mel_bins),
                _ => Vec::new(),
            },
        })
    }

    /// The settings.
    pub fn config(&self) -> &FeatureConfig {
        &self.config
    }

    /// Resamples if need be, and computes features **before** deltas and normalisation.
    ///
    /// Only whole windows make frames, so a clip shorter than one has none. All values are finite.
    pub fn extract(&self, audio: &Audio) -> Result<Features, Error> {
        self.compute(audio).map_err(|cause| cause.named(UNNAMED))
    }

    pub(crate) fn compute(&self, audio: &Audio) -> Result<Features, AudioError> {
        if audio.rate == self.config.sample_rate {
            return Ok(self.frames(&audio.samples, audio.full_scale, 0));
        }
        let mut stream = FeatureStream::new(self, audio.rate, audio.full_scale)?;
        let mut features = self.frames(&[], 1.0, 0);
        for block in audio.samples.chunks(1 << 16) {
            features.values.extend(stream.push(block)?.values);
        }
        features.values.extend(stream.finish()?.values);
        Ok(features)
    }

    /// The features of each whole window of `samples`, of which the first is frame `first`.
    fn frames(&self, samples: &[f32], full_scale: f32, first: u64) -> Features {
        let (config, gain) = (&self.config, Self::SAMPLE_SCALE / full_scale);
        let frames = samples.windows(self.window.len()).step_by(config.shift());
        let seed = Seed::new(config.dither_seed).named("dither");

        let width = config.raw_width();
        let mut values = Vec::with_capacity(frames.len() * width);
        if config.kind == FeatureKind::Samples {
            values.extend(frames.flatten().map(|sample| sample / full_scale));
            return Features { values, width };
        }
        let mut frame = vec![0.0; self.window.len()];
        let mut padded = self.transform.make_input_vec();
        let mut spectrum = self.transform.make_output_vec();
        let mut scratch = self.transform.make_scratch_vec();
        let mut power = vec![0.0; spectrum.len() + LANES];
        let mut log_mel = vec![0.0; config.mel_bins.next_multiple_of(LANES)];

        for (position, samples) in (first..).zip(frames) {
            for (value, sample) in frame.iter_mut().zip(samples) {
                *value = sample * gain;
            }
            if config.dither > 0.0 {
                let mut rng = seed.at(position).rng();
                for value in &mut frame {
                    *value += config.dither as f32 * rng.sample::<f32, _>(StandardNormal);
                }
            }
            let mean = sum_of(&frame, |value| value) / frame.len() as f32;
            frame.iter_mut().for_each(|value| *value -= mean);

            self.emphasise_and_window(&frame, &mut padded);
            self.transform
                .process_with_scratch(&mut padded, &mut spectrum, &mut scratch)
                .expect("the transform made its own buffers");
            for (power, bin) in power.iter_mut().zip(&spectrum) {
                *power = bin.norm_sqr();
            }
            for (value, energy) in log_mel.iter_mut().zip(self.bank.energies(&power)) {
                *value = floored_log(energy);
            }

            match config.kind {
                FeatureKind::Fbank | FeatureKind::Samples => {
                    values.extend_from_slice(&log_mel[..width])
                }
                FeatureKind::Mfcc => {
                    if config.energy {
                        values.push(floored_log(sum_of(&frame, |value| value * value)));
                    }
                    let rows = self.cepstral_rows.chunks_exact(log_mel.len());
                    let rows = rows.skip(config.energy.into());
                    values.extend(rows.map(|row| dot(row, &log_mel)));
                }
            }
        }
        Features { values, width }
    }

    /// Writes all of `padded`, which the last transform used as scratch space.
    fn emphasise_and_window(&self, frame: &[f32], padded: &mut [f32]) {
        // The window is zero at the first sample, which therefore needs no predecessor.
        padded[0] = 0.0;
        let pairs = frame[1..].iter().zip(frame);
        let outputs = padded[1..].iter_mut().zip(&self.window[1..]);
        for ((output, weight), (value, previous)) in outputs.zip(pairs) {
            *output = (value - Self::PREEMPHASIS * previous) * weight;
        }
        padded[frame.len()..].fill(0.0);
    }
}

impl fmt::Debug for Extractor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Extractor").field(&self.config).finish()
    }
}

/// Features of audio that comes in blocks. Its frames do not depend on how the audio is divided.
pub(crate) struct FeatureStream<'a> {
    extractor: &'a Extractor,
    resampler: Resampler,
    full_scale: f32,
    /// The samples that a frame may still need, after `used` that none does.
    samples: Vec<f32>,
    used: usize,
    frames: u64,
}

impl<'a> FeatureStream<'a> {
    pub fn new(extractor: &'a Extractor, rate: u32, full_scale: f32) -> Result<Self, AudioError> {
        Ok(Self {
            extractor,
            resampler: Resampler::new(rate, extractor.config.sample_rate)?,
            full_scale,
            samples: Vec::new(),
            used: 0,
            frames: 0,
        })
    }

    /// The frames that `block` completes.
    pub fn push(&mut self, block: &[f32]) -> Result<Features, AudioError> {
        self.resampler.push(block, &mut self.samples)?;
        Ok(self.take())
    }

    /// The last frames.
    pub fn finish(mut self) -> Result<Features, AudioError> {
        self.resampler.finish(&mut self.samples)?;
        Ok(self.take())
    }

    fn take(&mut self) -> Features {
        let (extractor, dropped) = (self.extractor, self.used.min(self.samples.len()));
        self.used -= self.samples.drain(..dropped).len();
        let features = extractor.frames(&self.samples, self.full_scale, self.frames);
        self.frames += features.frames() as u64;
        self.used += features.frames() * extractor.config.shift();
        features
    }
}

fn floored_log(energy: f32) -> f32 {
    energy.max(f32::EPSILON).ln()
}

fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (groups, rest) = values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for group in groups {
        for (lane, &value) in lanes.iter_mut().zip(group) {
            *lane += term(value);
        }
    }
    let rest = rest.iter().copied().map(term);
    lanes.into_iter().chain(rest).sum()
}
