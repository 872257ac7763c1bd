//! One row for each sequence of a packed batch.

use crate::Packing;
use crate::error::{Result, check_shape};

/// How the steps of a sequence become one row. An empty sequence gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The sum over the steps.
    Sum,
    /// The mean over the steps.
    Mean,
    /// The largest value of each feature. The first step that has it takes the gradient.
    Max,
    /// The last step.
    Last,
}

impl Pooling {
    /// `[sequences, features]` in the caller's order, from `[rows, features]`.
    #[doc(hidden)]
    pub fn forward(self, packing: &Packing, input: &[f32], features: usize) -> Result<Vec<f32>> {
        check_shape("input", input, &[packing.rows(), features])?;
        let mut output = vec![0.0; packing.sequences() * features];
        if self == Self::Max {
            for (sequence, best) in output.chunks_mut(features.max(1)).enumerate() {
                maximum(packing, sequence, input, best);
            }
            return Ok(output);
        }
        self.terms(packing, features, |to, from, factor| {
            output[to..][..features]
                .iter_mut()
                .zip(&input[from..])
                .for_each(|(sum, value)| *sum += value * factor);
        });
        Ok(output)
    }

    /// The gradient of the input, from that of the output.
    #[doc(hidden)]
    pub fn backward(
        self,
        packing: &Packing,
        input: &[f32],
        features: usize,
        d_output: &[f32],
    ) -> Result<Vec<f32>> {
        check_shape("input", input, &[packing.rows(), features])?;
        let sequences = packing.sequences();
        check_shape("output gradient", d_output, &[sequences, features])?;
        let mut d_input = vec![0.0; input.len()];
        if self == Self::Max {
            let mut best = vec![0.0; features];
            for (sequence, d_output) in d_output.chunks(features.max(1)).enumerate() {
                maximum(packing, sequence, input, &mut best);
                let mut unclaimed = d_output.to_vec();
                for start in packing.rows_of(sequence).map(|row| row * features) {
                    let steps = d_input[start..][..features].iter_mut().zip(&input[start..]);
                    for ((d_value, &value), (unclaimed, &best)) in
                        steps.zip(unclaimed.iter_mut().zip(&best))
                    {
                        let is_best = (value == best) | value.is_nan();
                        (*d_value, *unclaimed) = if is_best {
                            (*unclaimed, 0.0)
                        } else {
                            (0.0, *unclaimed)
                        };
                    }
                }
            }
            return Ok(d_input);
        }
        self.terms(packing, features, |to, from, factor| {
            d_input[from..][..features]
                .iter_mut()
                .zip(&d_output[to..])
                .for_each(|(d_value, d_sum)| *d_value = d_sum * factor);
        });
        Ok(d_input)
    }

    /// All but the maximum are weighted sums of rows. `term` gets where the output's row starts,
    /// where the input's does, and the weight.
    fn terms(self, packing: &Packing, features: usize, mut term: impl FnMut(usize, usize, f32)) {
        for (sequence, &length) in packing.lengths().iter().enumerate() {
            let (factor, skipped) = match self {
                Self::Mean => (1.0 / length as f32, 0),
                Self::Last => (1.0, length.saturating_sub(1)),
                Self::Sum | Self::Max => (1.0, 0),
            };
            for row in packing.rows_of(sequence).skip(skipped) {
                term(sequence * features, row * features, factor);
            }
        }
    }
}

/// Writes the largest value of each feature of a sequence to `best`, unless it is empty.
fn maximum(packing: &Packing, sequence: usize, input: &[f32], best: &mut [f32]) {
    for (step, row) in packing.rows_of(sequence).enumerate() {
        let values = &input[row * best.len()..];
        for (best, &value) in best.iter_mut().zip(values) {
            *best = if (step == 0) | (value > *best) | value.is_nan() {
                value
            } else {
                *best
            };
        }
    }
}
