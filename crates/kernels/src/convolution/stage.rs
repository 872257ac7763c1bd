//! The filters of one stage, forward and backward on one tile.

use std::ops::Range;

use super::Filter;
use crate::buffer::{Buffer, LINE};
use crate::error::{Error, Result, check_positive, check_shape};
use crate::matmul::{Matrix, Panels, Start, multiply, multiply_packed};
use crate::simd::{Isa, Simd, TINY, dispatch, slice};

/// One position of a filter: a matrix from input channels to output channels.
struct Tap {
    /// Its place in the filter.
    index: usize,
    /// The positions that it reads, and those that it adds to.
    from: Range<usize>,
    to: Range<usize>,
    forward: Panels,
    backward: Panels,
    /// Where its `[inputs, gradient_stride(outputs)]` gradient starts in the sums.
    sums: usize,
}

struct PackedFilter {
    /// Its channels in the stage's output.
    channels: Range<usize>,
    width: usize,
    bias: Vec<f32>,
    /// The middle one first, since it alone reaches every position. Those that see nothing but
    /// padding are left out.
    taps: Vec<Tap>,
}

pub(super) struct Stage {
    pub inputs: usize,
    pub outputs: usize,
    positions: usize,
    filters: Vec<PackedFilter>,
    /// The length of the sums: the gradients of the biases, and then of each tap.
    sums: usize,
}

/// The distance between rows of a gradient: an odd number of cache lines, so that a panel of them
/// spreads over all cache sets.
pub(super) fn gradient_stride(channels: usize) -> usize {
    (channels.div_ceil(LINE) | 1) * LINE
}

/// The rows of a tile at some positions.
fn rows_at(positions: &Range<usize>, items: usize) -> Range<usize> {
    positions.start * items..positions.end * items
}

impl Stage {
    pub fn new(isa: Isa, inputs: usize, positions: usize, filters: &[Filter]) -> Result<Self> {
        check_positive("the filters of a stage", filters.len())?;
        let outputs: usize = filters.iter().map(|filter| filter.bias.len()).sum();
        let mut stage = Self {
            inputs,
            outputs,
            positions,
            filters: Vec::new(),
            sums: outputs.next_multiple_of(LINE),
        };
        for &Filter {
            weight,
            bias,
            width,
        } in filters
        {
            check_positive("a filter's outputs", bias.len())?;
            check_shape("weight", weight, &[bias.len(), inputs, width])?;
            if width.is_multiple_of(2) {
                return Err(Error::Invalid(format!(
                    "a filter's width must be odd, not {width}"
                )));
            }
            let (middle, mut taps) = (width / 2, Vec::new());
            let others =
                (0..width).filter(|&index| (1..positions).contains(&index.abs_diff(middle)));
            for index in [middle].into_iter().chain(others) {
                let values: Vec<f32> = weight[index..].iter().step_by(width).copied().collect();
                let matrix = [Matrix::dense(&values, inputs)];
                let (ahead, behind) = (index.saturating_sub(middle), middle.saturating_sub(index));
                let (forward, backward) = dispatch!(isa, simd => (Panels::transposed(simd, &matrix), Panels::stacked(simd, &matrix, bias.len())));
                taps.push(Tap {
                    index,
                    from: ahead..positions - behind,
                    to: behind..positions - ahead,
                    forward,
                    backward,
                    sums: stage.sums,
                });
                stage.sums += inputs * gradient_stride(bias.len());
            }
            let first = stage.filters.last().map_or(0, |filter| filter.channels.end);
            stage.filters.push(PackedFilter {
                channels: first..first + bias.len(),
                width,
                bias: bias.to_vec(),
                taps,
            });
        }
        Ok(stage)
    }

    fn taps(&self) -> impl Iterator<Item = (&PackedFilter, &Tap)> {
        self.filters
            .iter()
            .flat_map(|filter| filter.taps.iter().map(move |tap| (filter, tap)))
    }

    /// The weights that a row is multiplied by.
    pub fn weights(&self) -> usize {
        self.taps()
            .map(|(filter, _)| self.inputs * filter.channels.len())
            .sum()
    }

    pub fn new_sums(&self) -> Buffer {
        Buffer::zeros(self.sums)
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, items: usize, input: &[f32], output: &mut [f32]) {
        let input = Matrix::dense(input, self.inputs);
        for (filter, tap) in self.taps() {
            let start = if tap.index == filter.width / 2 {
                Start::Row(&filter.bias)
            } else {
                Start::Target
            };
            let target = &mut output[tap.to.start * items * self.outputs + filter.channels.start..];
            multiply_packed(
                simd,
                input.rows(rows_at(&tap.from, items)),
                &tap.forward,
                start,
                target,
                self.outputs,
            );
        }
        slice::update(
            simd,
            [output],
            [],
            #[inline(always)]
            |[value], []| [value.at_least(simd.splat(0.0)).flush()],
        );
    }

    /// Zeroes the gradient where the output is zero, and adds the rest to that of the biases.
    #[inline(always)]
    pub fn through_relu<S: Simd>(
        &self,
        simd: S,
        output: &[f32],
        d_output: &mut [f32],
        sums: &mut [f32],
    ) {
        for (row, d_row) in output
            .chunks_exact(self.outputs)
            .zip(d_output.chunks_mut(gradient_stride(self.outputs)))
        {
            slice::update(
                simd,
                [&mut d_row[..self.outputs], &mut sums[..self.outputs]],
                [row],
                #[inline(always)]
                |[gradient, sum], [value]| {
                    let gradient = gradient.zero_where_small(value, TINY).flush();
                    [gradient, sum + gradient]
                },
            );
        }
    }

    /// The rows and the channels of `d_output` that a tap added to.
    #[inline(always)]
    fn reached<'a>(
        &self,
        items: usize,
        d_output: &'a [f32],
        (filter, tap): (&PackedFilter, &Tap),
    ) -> Matrix<'a> {
        Matrix::strided(
            d_output,
            items * self.positions,
            self.outputs,
            gradient_stride(self.outputs),
        )
        .rows(rows_at(&tap.to, items))
        .columns(filter.channels.clone())
    }

    #[inline(always)]
    pub fn input_gradient<S: Simd>(
        &self,
        simd: S,
        items: usize,
        d_output: &[f32],
        d_input: &mut [f32],
    ) {
        let (stride, mut start) = (gradient_stride(self.inputs), Start::Zero);
        for (filter, tap) in self.taps() {
            let target = &mut d_input[tap.from.start * items * stride..];
            multiply_packed(
                simd,
                self.reached(items, d_output, (filter, tap)),
                &tap.backward,
                start,
                target,
                stride,
            );
            start = Start::Target;
        }
    }

    #[inline(always)]
    pub fn add_weight_gradients<S: Simd>(
        &self,
        simd: S,
        items: usize,
        input: &[f32],
        d_output: &[f32],
        sums: &mut [f32],
    ) {
        for (filter, tap) in self.taps() {
            let read = Matrix::dense(input, self.inputs).rows(rows_at(&tap.from, items));
            let stride = gradient_stride(filter.channels.len());
            multiply(
                simd,
                read.transposed(),
                self.reached(items, d_output, (filter, tap)),
                Start::Target,
                &mut sums[tap.sums..],
                stride,
            );
        }
    }

    /// Each filter's gradients in PyTorch's layout.
    pub fn unpack(&self, sums: &[f32]) -> impl Iterator<Item = [Vec<f32>; 2]> {
        self.filters.iter().map(|filter| {
            let (outputs, width) = (filter.channels.len(), filter.width);
            let mut d_weight = vec![0.0; outputs * self.inputs * width];
            for tap in &filter.taps {
                let rows = sums[tap.sums..]
                    .chunks(gradient_stride(outputs))
                    .take(self.inputs);
                for (input, row) in rows.enumerate() {
                    let places = d_weight[input * width + tap.index..]
                        .iter_mut()
                        .step_by(self.inputs * width);
                    places.zip(row).for_each(|(place, &sum)| *place = sum);
                }
            }
            [d_weight, sums[filter.channels.clone()].to_vec()]
        })
    }
}
