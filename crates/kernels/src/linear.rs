//! The linear layer, `y = x Wᵀ + b`.

use crate::buffer::{Buffer, LINE};
use crate::engine::Engine;
use crate::error::{Result, check_positive, check_shape};
use crate::matmul::{Blocks, Matrix, Start};
use crate::output::Output;
use crate::ranges::ranges;
use crate::simd::{dispatch, slice};

/// With this many outputs for each thread, threads own outputs and need no partial sums.
const OUTPUTS_PER_THREAD: usize = 48;

/// Up to this many rows, a large weight is read in place: packing it would cost as much as the
/// product. The sums have the same bits either way.
const FEW_ROWS: usize = 128;
/// The values in a weight that counts as large.
const LARGE_WEIGHT: usize = 1 << 16;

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
        let rows = input.len() / self.inputs;
        if self.reads_in_place(rows) {
            check_shape("input", input, &[rows, self.inputs])?;
            return Ok(self.forward_transposed(engine, Matrix::dense(input, self.inputs)));
        }
        let start = self.bias.map_or(Start::Zero, Start::Row);
        let sizes = (self.inputs, self.outputs);
        project(engine, input, &Blocks::transpose_of(weight), start, sizes)
    }

    fn reads_in_place(&self, rows: usize) -> bool {
        (1..=FEW_ROWS).contains(&rows) && self.weight.len() >= LARGE_WEIGHT
    }

    /// `yᵀ = W xᵀ + b`, in which threads own outputs.
    fn forward_transposed(&self, engine: &Engine, input: Matrix) -> Vec<f32> {
        let (rows, weight) = (input.len(), Matrix::dense(self.weight, self.inputs));
        let bias = |output: usize| self.bias.map_or(0.0, |bias| bias[output]);
        let starts = |output| std::iter::repeat_n(bias(output), rows);
        let mut turned = Vec::from_iter((0..self.outputs).flat_map(starts));
        let share = engine.share(self.outputs, 2 * rows * self.inputs);
        let input = engine.products().pack(&Blocks::transpose_of(input), share);
        let shares = ranges(self.outputs, share).zip(turned.chunks_mut(share * rows));
        engine.map_shares(shares, |(outputs, target)| {
            input.multiply(weight.rows(outputs), Start::Target, (target, rows));
        });
        let mut output = vec![0.0; turned.len()];
        Matrix::dense(&turned, rows).transpose_into(&mut output, self.outputs);
        output
    }

    /// The gradient of the input, from that of the output.
    pub fn input_gradient(&self, engine: &Engine, d_output: &[f32]) -> Result<Vec<f32>> {
        let weight = Matrix::dense(self.weight, self.inputs);
        let rows = d_output.len() / self.outputs;
        if self.reads_in_place(rows) {
            check_shape("output gradient", d_output, &[rows, self.outputs])?;
            let d_output = Matrix::dense(d_output, self.outputs);
            return Ok(wide_product(engine, d_output, weight));
        }
        let sizes = (self.outputs, self.inputs);
        project(engine, d_output, &Blocks::of(weight), Start::Zero, sizes)
    }

    /// The gradients of the weight and of the bias, from that of the output.
    pub fn weight_gradients(
        &self,
        engine: &Engine,
        input: &[f32],
        d_output: &[f32],
    ) -> Result<(Vec<f32>, Vec<f32>)> {
        let (inputs, outputs) = (self.inputs, self.outputs);
        let rows = input.len() / inputs;
        check_shape("input", input, &[rows, inputs])?;
        check_shape("output gradient", d_output, &[rows, outputs])?;
        let mut d_bias = vec![0.0; outputs];
        if rows == 0 {
            return Ok((vec![0.0; self.weight.len()], d_bias));
        }
        let input = Matrix::dense(input, inputs);
        let d_output = Matrix::dense(d_output, outputs);
        let (products, ones) = (engine.products(), Matrix::ones(rows));
        products.multiply(ones, d_output, Start::Zero, (&mut d_bias, outputs));
        if self.reads_in_place(rows) {
            return Ok((wide_product(engine, d_output.transposed(), input), d_bias));
        }
        let mut d_weight = vec![0.0; self.weight.len()];
        let threads = engine.threads_for(2 * rows * self.weight.len());
        let product = |d_output: Matrix, input: Matrix, target: &mut [f32]| {
            products.multiply(d_output.transposed(), input, Start::Zero, (target, inputs));
        };
        if threads == 1 || outputs >= threads * OUTPUTS_PER_THREAD {
            let share = outputs.div_ceil(threads);
            let shares = ranges(outputs, share).zip(d_weight.chunks_mut(share * inputs));
            engine.map_shares(shares, |(range, target)| {
                product(d_output.columns(range), input, target);
            });
        } else {
            let partials = engine.map_shares(ranges(rows, rows.div_ceil(threads)), |range| {
                let mut partial = vec![0.0; self.weight.len()];
                let own = d_output.rows(range.clone());
                product(own, input.rows(range), &mut partial);
                partial
            });
            for partial in &partials {
                dispatch!(engine.isa(), simd => slice::add(simd, &mut d_weight, partial));
            }
        }
        Ok((d_weight, d_bias))
    }
}

/// `start + input × right`, with the rows shared out between threads.
fn project(
    engine: &Engine,
    input: &[f32],
    right: &Blocks,
    start: Start,
    (from, to): (usize, usize),
) -> Result<Vec<f32>> {
    let rows = input.len() / from;
    check_shape("input", input, &[rows, from])?;
    let mut output = vec![0.0; rows * to];
    let share = engine.share(rows, 2 * from * to);
    let right = engine.products().pack(right, share);
    let shares = std::iter::zip(input.chunks(share * from), output.chunks_mut(share * to));
    engine.map_shares(shares, |(input, output)| {
        right.multiply(Matrix::dense(input, from), start, (output, to));
    });
    Ok(output)
}

/// `left × right` for a right factor of few rows, whose columns the threads share out.
///
/// A panel would touch one cache line in each row, which no prefetcher follows. So blocks of
/// columns are copied in and out whole.
fn wide_product(engine: &Engine, left: Matrix, right: Matrix) -> Vec<f32> {
    /// An odd number of cache lines, so that a block's rows spread over all cache sets.
    const COLUMNS: usize = 11 * LINE;
    let (width, depth) = (right.transposed().len(), right.len());
    let cost = 2 * left.len() * depth;
    let share = engine.share(width, cost).next_multiple_of(LINE);
    let fill = |output: Output| {
        engine.map_shares(ranges(width, share), |own| {
            let [mut block, mut sums] =
                [depth, left.len()].map(|rows| Buffer::stale(rows * COLUMNS));
            dispatch!(engine.isa(), simd => for first in own.clone().step_by(COLUMNS) {
                let count = COLUMNS.min(own.end - first);
                for (row, copy) in block.chunks_mut(COLUMNS).enumerate() {
                    slice::copy(simd, &mut copy[..count], &right.row(row)[first..][..count]);
                }
                let block = Matrix::strided(&block, depth, count, COLUMNS);
                engine.products().multiply(left, block, Start::Zero, (&mut sums, COLUMNS));
                for (row, sums) in sums.chunks(COLUMNS).enumerate() {
                    // SAFETY: only this thread has these columns.
                    unsafe { output.write(simd, row * width + first, &sums[..count]) };
                }
            });
        })
    };
    // SAFETY: the shares cover all columns, and write every row of their own.
    unsafe { Output::fresh(left.len() * width, fill).0 }
}
