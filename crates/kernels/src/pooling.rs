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
    pub fn forward(self, packing: &Packing, input: &[f32], features: usize) -> Result<Vec<f32>> {
        check_shape("input", input, &[packing.rows(), features])?;
        let mut output = vec![0.0; packing.sequences() * features];
        self.terms(packing, input, features, |to, from, factor| {
            output[to] += input[from] * factor
        });
        Ok(output)
    }

    /// The gradient of the input, from that of the output.
    pub fn backward(
        self,
        packing: &Packing,
        input: &[f32],
        features: usize,
        d_output: &[f32],
    ) -> Result<Vec<f32>> {
        check_shape("input", input, &[packing.rows(), features])?;
        check_shape(
            "output gradient",
            d_output,
            &[packing.sequences(), features],
        )?;
        let mut d_input = vec![0.0; input.len()];
        self.terms(packing, input, features, |to, from, factor| {
            d_input[from] = d_output[to] * factor
        });
        Ok(d_input)
    }

    /// Every pooling is a weighted sum. `term` gets the output's index, the input's and the weight.
    fn terms(
        self,
        packing: &Packing,
        input: &[f32],
        features: usize,
        mut term: impl FnMut(usize, usize, f32),
    ) {
        for (sequence, &length) in packing
            .lengths()
            .iter()
            .enumerate()
            .filter(|(_, length)| **length > 0)
        {
            let (starts, to) = (
                packing.rows_of(sequence).map(|row| row * features),
                sequence * features,
            );
            if self == Self::Max {
                let mut best = vec![(f32::NEG_INFINITY, 0); features];
                for start in starts.rev() {
                    for (best, &value) in best.iter_mut().zip(&input[start..]) {
                        if value >= best.0 || value.is_nan() {
                            *best = (value, start);
                        }
                    }
                }
                (0..features)
                    .for_each(|feature| term(to + feature, best[feature].1 + feature, 1.0));
            } else {
                let factor = if self == Self::Mean {
                    1.0 / length as f32
                } else {
                    1.0
                };
                for start in starts.skip(if self == Self::Last { length - 1 } else { 0 }) {
                    (0..features).for_each(|feature| term(to + feature, start + feature, factor));
                }
            }
        }
    }
}
