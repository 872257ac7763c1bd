//! The mel filter bank and the cepstral transform.

use std::f64::consts::PI;

use super::FeatureConfig;

const LOWEST_HERTZ: f64 = 20.0;
const LIFTER: f64 = 22.0;

/// Triangles of height 1, evenly spaced in mels, each reaching to its neighbours' centres.
#[derive(Clone)]
pub(super) struct MelBank(Vec<Filter>);

/// The weights of one triangle, without the zeros on either side.
#[derive(Clone)]
struct Filter {
    first_bin: usize,
    weights: Vec<f32>,
}

impl MelBank {
    pub fn new(config: &FeatureConfig) -> Self {
        let (rate, length) = (f64::from(config.sample_rate), config.transform_length());
        let mels: Vec<f64> = (0..length / 2)
            .map(|bin| mel(bin as f64 * rate / length as f64))
            .collect();
        let lowest = mel(LOWEST_HERTZ);
        let spacing = (mel(rate / 2.0) - lowest) / (config.mel_bins + 1) as f64;
        let filter = |number: usize| {
            let centre = lowest + number as f64 * spacing;
            let first_bin = mels.partition_point(|&mel| mel <= centre - spacing);
            let inside = mels[first_bin..]
                .iter()
                .take_while(|&&mel| mel < centre + spacing);
            let weights = inside
                .map(|mel| (1.0 - (mel - centre).abs() / spacing) as f32)
                .collect();
            Filter { first_bin, weights }
        };
        Self((1..=config.mel_bins).map(filter).collect())
    }

    pub fn has_empty_filter(&self) -> bool {
        self.0.iter().any(|filter| filter.weights.is_empty())
    }

    /// The energy in each filter, given the power in each bin of the spectrum.
    pub fn energies(&self, power: &[f32]) -> impl Iterator<Item = f32> {
        self.0
            .iter()
            .map(|filter| dot(&filter.weights, &power[filter.first_bin..]))
    }
}

/// Rows `1..cepstra` of the orthonormal DCT-II of `bins` values, each scaled by the lifter.
/// Row 0 is left out, since log energy takes its place.
pub(super) fn cepstral_rows(cepstra: usize, bins: usize) -> Vec<f32> {
    let weight = |row: f64, bin: f64| {
        let lifter = 1.0 + LIFTER / 2.0 * (PI * row / LIFTER).sin();
        let bins = bins as f64;
        lifter * (2.0 / bins).sqrt() * (PI / bins * (bin + 0.5) * row).cos()
    };
    (1..cepstra)
        .flat_map(|row| (0..bins).map(move |bin| weight(row as f64, bin as f64) as f32))
        .collect()
}

/// The dot product over the shorter of the two.
pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}

fn mel(hertz: f64) -> f64 {
    1127.0 * (hertz / 700.0).ln_1p()
}
