//! A filter, and each of its products forward and backward on one tile.

use std::ops::Range;

use super::pairs::{self, Pairs, TERMS, Term};
use crate::buffer::{Buffer, LINE};
use crate::matmul::{Matrix, Panels, Start, multiply, multiply_packed};
use crate::simd::{Isa, Simd, dispatch};

/// One convolution, padded with zeros to keep the number of positions.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    /// `[outputs, inputs, width]`
    pub weight: &'a [f32],
    /// `[outputs]`
    pub bias: &'a [f32],
    /// An odd number of positions.
    pub width: usize,
}

/// Which rows a product reads, and which it adds to.
enum Route {
    Direct {
        from: Range<usize>,
        to: Range<usize>,
    },
    Paired(&'static Term),
}

/// A matrix from input channels to output channels: one position of a filter, or a sum of them.
pub(super) struct Tap {
    /// The places in the filter that it is made of, each with its factor.
    pub parts: Vec<(usize, f32)>,
    route: Route,
    positions: usize,
    outputs: usize,
    forward: Panels,
    backward: Panels,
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

impl Tap {
    /// Those of a filter. A direct one has the middle first, since it alone reaches every position.
    /// Those that see nothing but padding are left out.
    pub fn all(isa: Isa, filter: Filter, inputs: usize, positions: usize) -> Vec<Self> {
        let (width, outputs) = (filter.width, filter.bias.len());
        let pack = |parts: Vec<(usize, f32)>, route| {
            let mix = |taps: &[f32]| {
                parts
                    .iter()
                    .map(|&(index, factor)| factor * taps[index])
                    .sum()
            };
            let values: Vec<f32> = filter.weight.chunks_exact(width).map(mix).collect();
            let matrix = [Matrix::dense(&values, inputs)];
            let (forward, backward) = dispatch!(isa, simd => (Panels::transposed(simd, &matrix), Panels::stacked(simd, &matrix, outputs)));
            Self {
                parts,
                route,
                positions,
                outputs,
                forward,
                backward,
            }
        };
        if pairs::pay(width, positions, [inputs, outputs]) {
            let parts = |term: &Term| {
                term.taps
                    .into_iter()
                    .enumerate()
                    .filter(|&(_, factor)| factor != 0.0)
                    .collect()
            };
            return TERMS
                .iter()
                .map(|term| pack(parts(term), Route::Paired(term)))
                .collect();
        }
        let middle = width / 2;
        let direct = |index: usize| {
            let (ahead, behind) = (index.saturating_sub(middle), middle.saturating_sub(index));
            pack(
                vec![(index, 1.0)],
                Route::Direct {
                    from: ahead..positions - behind,
                    to: behind..positions - ahead,
                },
            )
        };
        let others = (0..width).filter(|&index| (1..positions).contains(&index.abs_diff(middle)));
        [middle].into_iter().chain(others).map(direct).collect()
    }

    /// `output = start + ` this tap's product with a tile's `input`. Unless it is a filter's first,
    /// `start` is the target.
    #[inline(always)]
    pub fn forward<S: Simd>(
        &self,
        simd: S,
        input: Matrix,
        start: Start,
        (output, stride): (&mut [f32], usize),
    ) {
        let items = input.len() / self.positions;
        match &self.route {
            Route::Direct { from, to } => {
                let target = &mut output[to.start * items * stride..];
                multiply_packed(
                    simd,
                    input.rows(rows_at(from, items)),
                    &self.forward,
                    start,
                    target,
                    stride,
                );
            }
            Route::Paired(term) => {
                let weights = (&self.forward, self.outputs);
                through_pairs(
                    simd,
                    self.positions,
                    (term.reads, input),
                    weights,
                    (term.writes, start),
                    (output, stride),
                );
            }
        }
    }

    /// The same from the gradient of the output to that of the `inputs` channels.
    #[inline(always)]
    pub fn input_gradient<S: Simd>(
        &self,
        simd: S,
        d_output: Matrix,
        start: Start,
        (d_input, inputs): (&mut [f32], usize),
    ) {
        let (items, stride) = (d_output.len() / self.positions, gradient_stride(inputs));
        match &self.route {
            Route::Direct { from, to } => {
                let target = &mut d_input[from.start * items * stride..];
                multiply_packed(
                    simd,
                    d_output.rows(rows_at(to, items)),
                    &self.backward,
                    start,
                    target,
                    stride,
                );
            }
            Route::Paired(term) => {
                let weights = (&self.backward, inputs);
                through_pairs(
                    simd,
                    self.positions,
                    (term.writes, d_output),
                    weights,
                    (term.reads, start),
                    (d_input, stride),
                );
            }
        }
    }

    /// Adds to its gradient, which is `[inputs, gradient_stride(outputs)]`.
    #[inline(always)]
    pub fn add_gradient<S: Simd>(
        &self,
        simd: S,
        input: Matrix,
        d_output: Matrix,
        sums: &mut [f32],
    ) {
        let (items, stride) = (input.len() / self.positions, gradient_stride(self.outputs));
        match &self.route {
            Route::Direct { from, to } => {
                let read = input.rows(rows_at(from, items));
                let reached = d_output.rows(rows_at(to, items));
                multiply(
                    simd,
                    read.transposed(),
                    reached,
                    Start::Target,
                    sums,
                    stride,
                );
            }
            Route::Paired(term) => {
                let rows = self.positions.div_ceil(2) * items;
                let read_stride = gradient_stride(input.transposed().len());
                let [mut read, mut reached] =
                    [read_stride, stride].map(|stride| Buffer::stale(rows * stride));
                for pairs in Pairs::groups(self.positions, items, rows) {
                    let read = pairs.gather(simd, term.reads, input, (&mut read, read_stride));
                    let reached = pairs.gather(simd, term.writes, d_output, (&mut reached, stride));
                    multiply(
                        simd,
                        read.transposed(),
                        reached,
                        Start::Target,
                        sums,
                        stride,
                    );
                }
            }
        }
    }
}

/// The rows of a group of pairs: enough for a panel's trip to the L1 cache, where they stay too.
const GROUP_ROWS: usize = 24;

/// `target = start +` the sums of `source` at some places, times the weights, spread over others.
#[inline(never)]
fn through_pairs<S: Simd>(
    simd: S,
    positions: usize,
    (reads, source): (pairs::Places, Matrix),
    (weights, columns): (&Panels, usize),
    (writes, start): (pairs::Places, Start),
    (target, stride): (&mut [f32], usize),
) {
    let (items, depth) = (source.len() / positions, source.transposed().len());
    let rows = GROUP_ROWS.next_multiple_of(items);
    let [mut sums, mut products] = [depth, columns].map(|width| Buffer::stale(rows * width));
    simd.run(
        #[inline(always)]
        || {
            for row in target.chunks_mut(stride).take(source.len()) {
                match start {
                    Start::Zero => row[..columns].fill(0.0),
                    Start::Row(first) => row[..columns].copy_from_slice(first),
                    Start::Target => break,
                }
            }
            for pairs in Pairs::groups(positions, items, GROUP_ROWS) {
                let sums = pairs.gather(simd, reads, source, (&mut sums, depth));
                multiply_packed(simd, sums, weights, Start::Zero, &mut products, columns);
                pairs.scatter(
                    simd,
                    writes,
                    Matrix::dense(&products, columns),
                    (target, stride),
                );
            }
        },
    );
}
