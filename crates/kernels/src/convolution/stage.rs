//! The filters of one stage, forward and backward on one tile.

use std::ops::Range;

use super::tap::{Filter, Tap, gradient_stride};
use crate::buffer::{Buffer, LINE};
use crate::error::{Result, check_positive, check_shape, require};
use crate::matmul::{Matrix, Products, Start};
use crate::simd::{Simd, TINY, slice};

struct PackedFilter {
    /// Its channels in the stage's output.
    channels: Range<usize>,
    width: usize,
    bias: Vec<f32>,
    /// Each with the place where its gradient starts in the sums.
    taps: Vec<(Tap, usize)>,
}

pub(super) struct Stage {
    pub inputs: usize,
    pub outputs: usize,
    positions: usize,
    filters: Vec<PackedFilter>,
    /// The length of the sums: the gradients of the biases, and then of each tap.
    sums: usize,
}

impl Stage {
    pub fn new(
        products: Products,
        inputs: usize,
        positions: usize,
        filters: &[Filter],
    ) -> Result<Self> {
        check_positive("the filters of a stage", filters.len())?;
        let outputs: usize = filters.iter().map(|filter| filter.bias.len()).sum();
        let mut stage = Self {
            inputs,
            outputs,
            positions,
            filters: Vec::new(),
            sums: outputs.next_multiple_of(LINE),
        };
        for filter in filters {
            let (weight, bias, width) = (filter.weight, filter.bias, filter.width);
            check_positive("a filter's outputs", bias.len())?;
            check_shape("weight", weight, &[bias.len(), inputs, width])?;
            let rule = format_args!("a filter's width must be odd, not {width}");
            require(width % 2 == 1, rule)?;
            let mut taps = Vec::new();
            for tap in Tap::all(products, *filter, inputs, positions) {
                taps.push((tap, stage.sums));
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

    fn taps(&self) -> impl Iterator<Item = (&PackedFilter, &(Tap, usize))> {
        let filters = self.filters.iter();
        filters.flat_map(|filter| filter.taps.iter().map(move |tap| (filter, tap)))
    }

    /// The weights that a row is multiplied by.
    pub fn weights(&self) -> usize {
        let channels = self.taps().map(|(filter, _)| filter.channels.len());
        self.inputs * channels.sum::<usize>()
    }

    pub fn new_sums(&self) -> Buffer {
        Buffer::zeros(self.sums)
    }

    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, items: usize, input: &[f32], output: &mut [f32]) {
        let input = Matrix::dense(input, self.inputs).rows(0..items * self.positions);
        for filter in &self.filters {
            let mut start = Start::Row(&filter.bias);
            for (tap, _) in &filter.taps {
                let target = (&mut output[filter.channels.start..], self.outputs);
                tap.apply::<S, false>(simd, input, start, target);
                start = Start::Target;
            }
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

    /// A filter's channels of `d_output`.
    #[inline(always)]
    fn reached<'a>(&self, items: usize, d_output: &'a [f32], filter: &PackedFilter) -> Matrix<'a> {
        let (rows, stride) = (items * self.positions, gradient_stride(self.outputs));
        Matrix::strided(d_output, rows, self.outputs, stride).columns(filter.channels.clone())
    }

    #[inline(always)]
    pub fn input_gradient<S: Simd>(
        &self,
        simd: S,
        items: usize,
        d_output: &[f32],
        d_input: &mut [f32],
    ) {
        let mut start = Start::Zero;
        for (filter, (tap, _)) in self.taps() {
            let target = (&mut *d_input, gradient_stride(self.inputs));
            tap.apply::<S, true>(simd, self.reached(items, d_output, filter), start, target);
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
        let input = Matrix::dense(input, self.inputs).rows(0..items * self.positions);
        for (filter, (tap, first)) in self.taps() {
            let reached = self.reached(items, d_output, filter);
            tap.add_gradient(simd, input, reached, &mut sums[*first..]);
        }
    }

    /// Each filter's gradients in PyTorch's layout.
    pub fn unpack(&self, sums: &[f32]) -> impl Iterator<Item = [Vec<f32>; 2]> {
        self.filters.iter().map(|filter| {
            let (outputs, width) = (filter.channels.len(), filter.width);
            let mut d_weight = vec![0.0; outputs * self.inputs * width];
            for (tap, first) in &filter.taps {
                let rows = sums[*first..].chunks(gradient_stride(outputs));
                for (input, row) in rows.take(self.inputs).enumerate() {
                    for &(index, factor) in &tap.parts {
                        let places = d_weight[input * width + index..].iter_mut();
                        for (place, &sum) in places.step_by(self.inputs * width).zip(row) {
                            *place += factor * sum;
                        }
                    }
                }
            }
            [d_weight, sums[filter.channels.clone()].to_vec()]
        })
    }
}
