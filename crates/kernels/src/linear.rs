//! The linear layer, `y = x Wᵀ + b`.

use crate::engine::{Engine, ranges};
use crate::error::{Result, check_positive, check_shape};
use crate::matmul::{Matrix, Panels, Start, multiply, multiply_packed};
use crate::simd::{dispatch, slice};

/// With this many outputs for each thread, threads own outputs and need no partial sums.
const OUTPUTS_PER_THREAD: usize = 48;

/// The weights of a linear layer.
#[derive(Clone, Copy, Debug)]
pub struct Linear<'a> {
    pub(crate) weight: &'a [f32],
    pub(crate) bias: Option<&'a [f32]>,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl<'a> Linear<'a> {
    /// `weight` is `[outputs, inputs]`, and `bias` is `[outputs]`.
    pub fn new(
        weight: &'a [f32],
        bias: Option<&'a [f32]>,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self> {
        check_positive("a linear layer's input size", inputs)?;
        check_positive("a linear layer's output size", outputs)?;
        check_shape("weight", weight, &[outputs, inputs])?;
        bias.map_or(Ok(()), |bias| check_shape("bias", bias, &[outputs]))?;
        Ok(Self {
            weight,
            bias,
            inputs,
            outputs,
        })
    }

    /// `[rows, outputs]` from `[rows, inputs]`.
    pub fn forward(&self, engine: &Engine, input: &[f32]) -> Result<Vec<f32>> {
        let weight = Matrix::dense(self.weight, self.inputs);
        let panels = dispatch!(engine.isa(), simd => Panels::transposed(simd, &[weight]));
        let start = self.bias.map_or(Start::Zero, Start::Row);
        project(engine, input, &panels, start, (self.inputs, self.outputs))
    }

    /// The gradient of the input, from that of the output.
    pub fn input_gradient(&self, engine: &Engine, d_output: &[f32]) -> Result<Vec<f32>> {
        let weight = Matrix::dense(self.weight, self.inputs);
        let panels =
            dispatch!(engine.isa(), simd => Panels::stacked(simd, &[weight], self.outputs));
        project(
            engine,
            d_output,
            &panels,
            Start::Zero,
            (self.outputs, self.inputs),
        )
    }

    /// The gradients of the weight and of the bias, from that of the output.
    pub fn weight_gradients(
        &self,
        engine: &Engine,
        input: &[f32],
        d_output: &[f32],
    ) -> Result<(Vec<f32>, Vec<f32>)> {
        let Self {
            inputs, outputs, ..
        } = *self;
        let rows = input.len() / inputs;
        check_shape("input", input, &[rows, inputs])?;
        check_shape("output gradient", d_output, &[rows, outputs])?;
        let (mut d_weight, mut d_bias) = (vec![0.0; self.weight.len()], vec![0.0; outputs]);
        if rows == 0 {
            return Ok((d_weight, d_bias));
        }
        let (input, d_output) = (
            Matrix::dense(input, inputs),
            Matrix::dense(d_output, outputs),
        );
        let threads = engine.threads_for(2 * rows * self.weight.len());
        let product = |d_output: Matrix, input: Matrix, target: &mut [f32]| {
            dispatch!(engine.isa(), simd => multiply(simd, d_output.transposed(), input, Start::Zero, target, inputs));
        };
        if threads == 1 || outputs >= threads * OUTPUTS_PER_THREAD {
            let share = outputs.div_ceil(threads);
            engine.map_shares(
                ranges(outputs, share).zip(d_weight.chunks_mut(share * inputs)),
                |(range, target)| {
                    product(d_output.columns(range), input, target);
                },
            );
        } else {
            let partials = engine.map_shares(ranges(rows, rows.div_ceil(threads)), |range| {
                let mut partial = vec![0.0; self.weight.len()];
                product(
                    d_output.rows(range.clone()),
                    input.rows(range),
                    &mut partial,
                );
                partial
            });
            for partial in &partials {
                dispatch!(engine.isa(), simd => slice::add(simd, &mut d_weight, partial));
            }
        }
        dispatch!(engine.isa(), simd => multiply(simd, Matrix::ones(rows), d_output, Start::Zero, &mut d_bias, outputs));
        Ok((d_weight, d_bias))
    }
}

/// `start + input × panels`, with the rows shared out between threads.
fn project(
    engine: &Engine,
    input: &[f32],
    panels: &Panels,
    start: Start,
    (from, to): (usize, usize),
) -> Result<Vec<f32>> {
    let rows = input.len() / from;
    check_shape("input", input, &[rows, from])?;
    let mut output = vec![0.0; rows * to];
    let share = engine.share(rows, 2 * from * to);
    engine.map_shares(input.chunks(share * from).zip(output.chunks_mut(share * to)), |(input, output)| {
        dispatch!(engine.isa(), simd => multiply_packed(simd, Matrix::dense(input, from), panels, start, output, to));
    });
    Ok(output)
}
