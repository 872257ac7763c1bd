//! Stretching features along time and frequency, by linear interpolation.

use super::Features;

/// The two of `count` places around `position`, and the share of the second.
fn around(position: f64, count: usize) -> (usize, usize, f32) {
    let position = position.clamp(0.0, (count - 1) as f64);
    let first = position as usize;
    (first, (first + 1).min(count - 1), position.fract() as f32)
}

impl Features {
    /// The same speech in `frames` frames. Features without frames stay so.
    #[must_use]
    pub fn stretched(&self, frames: usize) -> Self {
        let (own, width) = (self.frames(), self.width);
        let row = |frame: usize| {
            let (first, second, share) =
                around((frame as f64 + 0.5) * own as f64 / frames as f64 - 0.5, own);
            let values = |frame: usize| &self.values[frame * width..][..width];
            let pairs = values(first).iter().zip(values(second));
            pairs.map(move |(first, second)| first + share * (second - first))
        };
        let frames = if own == 0 { 0 } else { frames };
        let mut values = Vec::with_capacity(frames * width);
        (0..frames).for_each(|frame| values.extend(row(frame)));
        Self { values, width }
    }

    /// Moves the middle of the spectrum by `share` of its width, as a longer or shorter vocal
    /// tract would. Both ends stay in place. It is for log-mel energies before deltas.
    pub fn warp(&mut self, share: f64) {
        let (width, last) = (self.width, (self.width - 1).max(1) as f64);
        let source = |bin: usize| {
            let shift = share * last * (std::f64::consts::PI * bin as f64 / last).sin();
            around(bin as f64 + shift, width)
        };
        let (sources, mut before) = (Vec::from_iter((0..width).map(source)), vec![0.0; width]);
        for row in self.rows_mut() {
            before.copy_from_slice(row);
            for (value, &(first, second, share)) in row.iter_mut().zip(&sources) {
                *value = before[first] + share * (before[second] - before[first]);
            }
        }
    }
}
