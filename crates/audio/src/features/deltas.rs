//! Time derivatives, as Kaldi's `add-deltas` computes them.

use super::Features;

/// The slope of the least-squares line through five frames.
const SLOPE: [f32; 5] = [-0.2, -0.1, 0.0, 0.1, 0.2];

impl Features {
    /// Each frame followed by its first `order` derivatives, so `order + 1` times as wide.
    ///
    /// Every order is one filter over the original frames, with the first and last repeated
    /// beyond the ends. Near the ends, that differs from taking deltas of deltas.
    #[must_use]
    pub fn with_deltas(&self, order: usize) -> Self {
        let filters = std::iter::successors(Some(vec![1.0]), |filter| Some(differentiate(filter)));
        let filters: Vec<Vec<f32>> = filters.take(order + 1).collect();
        let (frames, width) = (self.frames(), self.width * filters.len());
        let values = vec![0.0; frames * width];
        let mut output = Self { values, width };
        for (frame, row) in output.rows_mut().enumerate() {
            for (filter, derivative) in filters.iter().zip(row.chunks_exact_mut(self.width)) {
                for (tap, weight) in filter.iter().enumerate() {
                    let source = (frame + tap).saturating_sub(filter.len() / 2);
                    let values = &self.values[source.min(frames - 1) * self.width..];
                    for (sum, value) in derivative.iter_mut().zip(values) {
                        *sum += weight * value;
                    }
                }
            }
        }
        output
    }
}

fn differentiate(filter: &[f32]) -> Vec<f32> {
    let mut next = vec![0.0; filter.len() + SLOPE.len() - 1];
    for (offset, weight) in filter.iter().enumerate() {
        for (sum, slope) in next[offset..].iter_mut().zip(SLOPE) {
            *sum += weight * slope;
        }
    }
    next
}
