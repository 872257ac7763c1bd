//! The mel filter bank and the cepstral transform.

use std::f64::consts::PI;

/// Independent sums, because the compiler may not reorder one running sum to vectorise it.
pub(super) const LANES: usize = 8;
const LIFTER: f64 = 22.0;

/// Triangles of height 1, evenly spaced in mels, each reaching to its neighbours' centres.
#[derive(Clone)]
pub(super) struct MelBank(Vec<Filter>);

/// The weights of one triangle from its first bin on, filled up with zeros to whole lanes.
#[derive(Clone)]
struct Filter {
    first_bin: usize,
    weights: Vec<f32>,
}

impl MelBank {
    /// So many `filters` from `low` to `high` hertz, for a transform of `length` samples.
    pub fn new(filters: usize, [low, high]: [f64; 2], rate: f64, length: usize) -> Self {
        let mels =
            Vec::from_iter((0..length / 2).map(|bin| mel(bin as f64 * rate / length as f64)));
        let lowest = mel(low);
        let spacing = (mel(high) - lowest) / (filters + 1) as f64;
        let filter = |number: usize| {
            let centre = lowest + number as f64 * spacing;
            let first_bin = mels.partition_point(|&mel| mel <= centre - spacing);
            let is_inside = |mel: &&f64| **mel < centre + spacing;
            let inside = mels[first_bin..].iter().take_while(is_inside);
            let weight = |mel: &f64| (1.0 - (mel - centre).abs() / spacing) as f32;
            let mut weights: Vec<f32> = inside.map(weight).collect();
            weights.resize(weights.len().next_multiple_of(LANES), 0.0);
            Filter { first_bin, weights }
        };
        Self((1..=filters).map(filter).collect())
    }

    pub fn has_empty_filter(&self) -> bool {
        self.0.iter().any(|filter| filter.weights.is_empty())
    }

    /// The energy in each filter, given the power in each bin of the spectrum and [`LANES`] zeros.
    pub fn energies(&self, power: &[f32]) -> impl Iterator<Item = f32> {
        let energy = |filter: &Filter| dot(&filter.weights, &power[filter.first_bin..]);
        self.0.iter().map(energy)
    }
}

/// The first rows of the orthonormal DCT-II of `bins` values, each scaled by the lifter and
/// filled up to whole lanes.
pub(super) fn cepstral_rows(cepstra: usize, bins: usize) -> Vec<f32> {
    let weight = |row: f64, bin: f64| {
        let lifter = 1.0 + LIFTER / 2.0 * (PI * row / LIFTER).sin();
        let bins = bins as f64;
        let scale = if row == 0.0 { 1.0 } else { 2.0 };
        lifter * (scale / bins).sqrt() * (PI / bins * (bin + 0.5) * row).cos()
    };
    let mut rows = Vec::new();
    for row in 0..cepstra {
        rows.extend((0..bins).map(|bin| weight(row as f64, bin as f64) as f32));
        rows.resize(rows.len().next_multiple_of(LANES), 0.0);
    }
    rows
}

/// The dot product over the whole lanes of the shorter of the two.
pub(super) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut lanes = [0.0; LANES];
    let (left, right) = (left.as_chunks::<LANES>().0, right.as_chunks::<LANES>().0);
    for (left, right) in left.iter().zip(right) {
        for ((lane, left), right) in lanes.iter_mut().zip(left).zip(right) {
            *lane += left * right;
        }
    }
    lanes.iter().sum()
}

fn mel(hertz: f64) -> f64 {
    1127.0 * (hertz / 700.0).ln_1p()
}
