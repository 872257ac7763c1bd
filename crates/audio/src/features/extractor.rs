//! MFCC and log-mel features, step for step as Kaldi defines them.

use std::f64::consts::TAU;
use std::fmt;
use std::sync::Arc;

use rand::Rng;
use rand_distr::StandardNormal;
use realfft::{RealFftPlanner, RealToComplex};
use refrain_data::Seed;

use super::mel::{MelBank, cepstral_rows, dot};
use super::{FeatureConfig, FeatureKind, Features};
use crate::audio::UNNAMED;
use crate::{Audio, AudioError, Error};

/// Kaldi works on samples with the range of 16-bit integers.
const SAMPLE_SCALE: f32 = 32_768.0;
const PREEMPHASIS: f32 = 0.97;
/// The Povey window is the Hann window to this power.
const POVEY_POWER: f64 = 0.85;

/// The tables for one [`FeatureConfig`]. Build it once and share it between threads.
#[derive(Clone)]
pub struct Extractor {
    config: FeatureConfig,
    window: Vec<f32>,
    transform: Arc<dyn RealToComplex<f32>>,
    bank: MelBank,
    /// `[cepstra - 1, mel_bins]` for MFCC, else empty.
    cepstral_rows: Vec<f32>,
}

impl Extractor {
    /// Validates `config` and prepares for it.
    pub fn new(config: &FeatureConfig) -> Result<Self, Error> {
        config.validate()?;
        let step = TAU / (config.window() - 1) as f64;
        let povey = |index| (0.5 - 0.5 * (step * index as f64).cos()).powf(POVEY_POWER) as f32;
        Ok(Self {
            config: config.clone(),
            window: (0..config.window()).map(povey).collect(),
            transform: RealFftPlanner::new().plan_fft_forward(config.transform_length()),
            bank: MelBank::new(config),
            cepstral_rows: match config.kind {
                FeatureKind::Mfcc => cepstral_rows(config.cepstra, config.mel_bins),
                FeatureKind::Fbank => Vec::new(),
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
        let config = &self.config;
        let samples = audio.samples_at(config.sample_rate)?;
        let frames = samples.windows(self.window.len()).step_by(config.shift());
        let seed = Seed::new(config.dither_seed)
            .named("dither")
            .at(samples.len() as u64);
        let mut rng = seed.rng();

        let width = config.raw_width();
        let mut values = Vec::with_capacity(frames.len() * width);
        let mut frame = vec![0.0; self.window.len()];
        let mut padded = self.transform.make_input_vec();
        let mut spectrum = self.transform.make_output_vec();
        let mut scratch = self.transform.make_scratch_vec();
        let mut power = vec![0.0; spectrum.len()];
        let mut log_mel = Vec::with_capacity(config.mel_bins);

        for samples in frames {
            for (value, sample) in frame.iter_mut().zip(samples) {
                *value = sample * SAMPLE_SCALE;
            }
            if config.dither > 0.0 {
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
            log_mel.clear();
            log_mel.extend(self.bank.energies(&power).map(floored_log));

            match config.kind {
                FeatureKind::Fbank => values.extend_from_slice(&log_mel),
                FeatureKind::Mfcc => {
                    values.push(floored_log(sum_of(&frame, |value| value * value)));
                    let rows = self.cepstral_rows.chunks_exact(config.mel_bins);
                    values.extend(rows.map(|row| dot(row, &log_mel)));
                }
            }
        }
        Ok(Features { values, width })
    }

    /// Writes all of `padded`, which the last transform used as scratch space.
    fn emphasise_and_window(&self, frame: &[f32], padded: &mut [f32]) {
        // The window is zero at the first sample, which therefore needs no predecessor.
        padded[0] = 0.0;
        let pairs = frame[1..].iter().zip(frame);
        for ((output, weight), (value, previous)) in
            padded[1..].iter_mut().zip(&self.window[1..]).zip(pairs)
        {
            *output = (value - PREEMPHASIS * previous) * weight;
        }
        padded[frame.len()..].fill(0.0);
    }
}

impl fmt::Debug for Extractor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Extractor")
            .field(&self.config)
            .finish()
    }
}

fn floored_log(energy: f32) -> f32 {
    energy.max(f32::EPSILON).ln()
}

/// Sums in independent lanes, because the compiler may not reorder one running sum to vectorise it.
fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (groups, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for group in groups {
        for (lane, &value) in lanes.iter_mut().zip(group) {
            *lane += term(value);
        }
    }
    lanes
        .into_iter()
        .chain(rest.iter().copied().map(term))
        .sum()
}
