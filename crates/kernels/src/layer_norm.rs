//! Normalisation of each row to zero mean and unit variance, with a learned scale and shift.

use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, check_positive, check_shape};
use crate::simd::{Simd, dispatch, slice};

/// The weights of a layer normalisation.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    weight: &'a [f32],
    bias: &'a [f32],
    epsilon: f32,
}

impl<'a> LayerNorm<'a> {
    /// `weight` and `bias` are `[features]`, and `epsilon` is added to the variance.
    pub fn new(weight: &'a [f32], bias: &'a [f32], epsilon: f32) -> Result<Self> {
        check_positive("the number of features", weight.len())?;
        check_shape("bias", bias, &[weight.len()])?;
        Ok(Self {
            weight,
            bias,
            epsilon,
        })
    }

    /// Normalises `input`, which is `[rows, features]`.
    pub fn forward(&self, engine: &Engine, input: &[f32]) -> Result<Vec<f32>> {
        let (features, share) = (self.weight.len(), self.share(engine, input)?);
        let mut output = input.to_vec();
        engine.map_shares(output.chunks_mut(share), |rows| {
            dispatch!(engine.isa(), simd => for row in rows.chunks_exact_mut(features) {
                self.standardise(simd, row);
                slice::update(simd, [row], [self.weight, self.bias], #[inline(always)] |[unit], [weight, bias]| [unit.mul_add(weight, bias)]);
            });
        });
        Ok(output)
    }

    /// The gradients of the input, the weight and the bias, from that of the output.
    pub fn backward(
        &self,
        engine: &Engine,
        input: &[f32],
        d_output: &[f32],
    ) -> Result<[Vec<f32>; 3]> {
        let (features, share) = (self.weight.len(), self.share(engine, input)?);
        check_shape("output gradient", d_output, &[input.len()])?;
        let mut d_input = input.to_vec();
        let partials = engine.map_shares(d_input.chunks_mut(share).zip(d_output.chunks(share)), |(rows, d_rows)| {
            let (mut d_weight, mut d_bias) = (vec![0.0; features], vec![0.0; features]);
            dispatch!(engine.isa(), simd => for (row, d_row) in rows.chunks_exact_mut(features).zip(d_rows.chunks_exact(features)) {
                let scale = self.standardise(simd, row);
                let (mut along_ones, mut along_row) = (simd.splat(0.0), simd.splat(0.0));
                slice::update(simd, [&mut d_weight, &mut d_bias], [row, d_row, self.weight], #[inline(always)] |[d_weight, d_bias], [unit, d, weight]| {
                    along_ones = d.mul_add(weight, along_ones);
                    along_row = (d * weight).mul_add(unit, along_row);
                    [d.mul_add(unit, d_weight), d_bias + d]
                });
                // Shifting or stretching a row changes nothing, so those parts are taken out.
                let (shift, stretch) = (along_ones.sum() / features as f32, along_row.sum() / features as f32);
                slice::update(simd, [row], [d_row, self.weight], #[inline(always)] |[unit], [d, weight]| {
                    [((d * weight - shift - unit * stretch) * scale).flush()]
                });
            });
            [d_weight, d_bias]
        });
        let total = |which: usize| {
            let sum = |at: usize| partials.iter().map(|partial| partial[which][at]).sum();
            (0..features).map(sum).collect()
        };
        Ok([d_input, total(0), total(1)])
    }

    /// The values that each thread takes.
    fn share(&self, engine: &Engine, input: &[f32]) -> Result<usize> {
        let (rows, features) = (input.len() / self.weight.len(), self.weight.len());
        check_shape("input", input, &[rows, features])?;
        Ok(engine.share(rows, 2 * MEMORY_COST * features) * features)
    }

    /// Gives `row` zero mean and unit variance, and returns what it was multiplied by.
    #[inline(always)]
    fn standardise<S: Simd>(&self, simd: S, row: &mut [f32]) -> f32 {
        let mut total = simd.splat(0.0);
        slice::update(
            simd,
            [],
            [row],
            #[inline(always)]
            |[], [value]| {
                total = total + value;
                []
            },
        );
        let mean = total.sum() / row.len() as f32;
        row.iter_mut().for_each(|value| *value -= mean);
        let scale =
            1.0 / (slice::sum_of_squares(simd, row) / row.len() as f32 + self.epsilon).sqrt();
        row.iter_mut().for_each(|value| *value *= scale);
        scale
    }
}
