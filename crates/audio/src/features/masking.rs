//! SpecAugment's time and frequency masks.

use std::ops::Range;

use rand::Rng;
use refrain_data::Seed;
use serde::{Deserialize, Serialize};

use super::Features;

/// How much of an utterance to hide during training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Masking {
    /// The number of stretches of time to hide.
    pub time_masks: usize,
    /// The longest stretch, as a fraction of the frames.
    pub time_fraction: f64,
    /// The number of bands to hide.
    pub frequency_masks: usize,
    /// The widest band, as a fraction of the columns before deltas.
    pub frequency_fraction: f64,
}

impl Default for Masking {
    fn default() -> Self {
        Self {
            time_masks: 2,
            time_fraction: 0.1,
            frequency_masks: 2,
            frequency_fraction: 0.15,
        }
    }
}

impl Features {
    /// Sets random stretches and bands to zero, which is the mean once features are normalised.
    ///
    /// `deltas` is the order of the deltas that the features have, so that a band is hidden in
    /// each derivative too. Fractions are held to the range from 0 to 1.
    pub fn mask(&mut self, masking: &Masking, deltas: usize, seed: Seed) {
        let mut rng = seed.rng();
        let (frames, width) = (self.frames(), self.width);
        for _ in 0..masking.time_masks {
            let stretch = random_range(frames, masking.time_fraction, &mut rng);
            self.values[stretch.start * width..stretch.end * width].fill(0.0);
        }
        let raw_width = (width / deltas.saturating_add(1)).max(1);
        for _ in 0..masking.frequency_masks {
            let band = random_range(raw_width, masking.frequency_fraction, &mut rng);
            for row in self.rows_mut() {
                for derivative in row.chunks_exact_mut(raw_width) {
                    derivative[band.clone()].fill(0.0);
                }
            }
        }
    }
}

fn random_range(total: usize, fraction: f64, rng: &mut impl Rng) -> Range<usize> {
    let longest = ((total as f64 * fraction) as usize).min(total);
    let length = rng.random_range(0..=longest);
    let start = rng.random_range(0..=total - length);
    start..start + length
}
