//! A filter, and each of its products forward and backward on one tile.

use std::ops::Range;

use super::pairs::{self, Pairs, TERMS, Term};
use crate::buffer::{Buffer, LINE};
use crate::matmul::{Blocks, Factor, Matrix, Products, Start, Target};
use crate::simd::Simd;

/// The rows of a tile, unless one item has more: the depth of the weight gradients' products.
pub(super) const TILE_ROWS: usize = 240;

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
    products: Products,
    /// Its outputs and its inputs, with the factor that leads to them.
    factors: [(usize, Box<dyn Factor>); 2],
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
    pub fn all(products: Products, filter: Filter, inputs: usize, positions: usize) -> Vec<Self> {
        let (width, outputs) = (filter.width, filter.bias.len());
        let pack = |parts: Vec<(usize, f32)>, route| {
            let mix = |taps: &[f32]| {
                let terms = parts.iter().map(|&(index, factor)| factor * taps[index]);
                terms.sum()
            };
            let values: Vec<f32> = filter.weight.chunks_exact(width).map(mix).collect();
            let matrix = Matrix::dense(&values, inputs);
            // With 16 bits, forward would tip a hundred times as many ReLUs over zero.
            let turned = Blocks::transpose_of(matrix);
            let forward = products.uncut().pack(&turned, TILE_ROWS);
            let backward = products.pack(&Blocks::of(matrix), TILE_ROWS);
            Self {
                parts,
                route,
                positions,
                products,
                factors: [(outputs, forward), (inputs, backward)],
            }
        };
        // On tiles, the few rows of a group of pairs would waste what pairs save.
        let is_tiled = products.are_tiled([TILE_ROWS, inputs, outputs]);
        if !is_tiled && pairs::pay(width, positions, [inputs, outputs]) {
            let paired = |term: &'static Term| {
                let taps = term.taps.into_iter().enumerate();
                let parts = taps.filter(|&(_, factor)| factor != 0.0);
                pack(parts.collect(), Route::Paired(term))
            };
            return TERMS.iter().map(paired).collect();
        }
        let middle = width / 2;
        let direct = |index: usize| {
            let (ahead, behind) = (index.saturating_sub(middle), middle.saturating_sub(index));
            let (from, to) = (ahead..positions - behind, behind..positions - ahead);
            pack(vec![(index, 1.0)], Route::Direct { from, to })
        };
        let others = (0..width).filter(|&index| (1..positions).contains(&index.abs_diff(middle)));
        [middle].into_iter().chain(others).map(direct).collect()
    }

    /// `target = start +` this tap's product with a tile's input, or going `BACK` with the gradient
    /// of its output. Unless it is a filter's first, `start` is the target.
    #[inline(never)]
    pub fn apply<S: Simd, const BACK: bool>(
        &self,
        simd: S,
        source: Matrix,
        start: Start,
        (target, stride): Target,
    ) {
        let (items, depth) = (source.len() / self.positions, source.transposed().len());
        let (columns, ref factor) = self.factors[usize::from(BACK)];
        let (reads, writes) = match &self.route {
            Route::Direct { from, to } => {
                let (from, to) = if BACK { (to, from) } else { (from, to) };
                let target = (&mut target[to.start * items * stride..], stride);
                return factor.multiply(source.rows(rows_at(from, items)), start, target);
            }
            Route::Paired(term) if BACK => (term.writes, term.reads),
            Route::Paired(term) => (term.reads, term.writes),
        };
        let rows = GROUP_ROWS.next_multiple_of(items);
        let [mut sums, mut products] = [depth, columns].map(|width| Buffer::stale(rows * width));
        start.write((target, stride), [source.len(), columns]);
        simd.run(
            #[inline(always)]
            || {
                for pairs in Pairs::groups(self.positions, items, GROUP_ROWS) {
                    let sums = pairs.gather(simd, reads, source, (&mut sums, depth));
                    factor.multiply(sums, Start::Zero, (&mut products, columns));
                    let products = Matrix::dense(&products, columns);
                    pairs.scatter(simd, writes, products, (target, stride));
                }
            },
        );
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
        let [stride, read_stride] = [0, 1].map(|side| gradient_stride(self.factors[side].0));
        let (items, products) = (input.len() / self.positions, self.products);
        let mut add = |read: Matrix, reached: Matrix| {
            products.multiply(read.transposed(), reached, Start::Target, (sums, stride));
        };
        match &self.route {
            Route::Direct { from, to } => {
                add(
                    input.rows(rows_at(from, items)),
                    d_output.rows(rows_at(to, items)),
                );
            }
            Route::Paired(term) => {
                let rows = self.positions.div_ceil(2) * items;
                let [mut read, mut reached] =
                    [read_stride, stride].map(|stride| Buffer::stale(rows * stride));
                for pairs in Pairs::groups(self.positions, items, rows) {
                    add(
                        pairs.gather(simd, term.reads, input, (&mut read, read_stride)),
                        pairs.gather(simd, term.writes, d_output, (&mut reached, stride)),
                    );
                }
            }
        }
    }
}

/// The rows of a group of pairs: enough for a panel's trip to the L1 cache, where they stay too.
const GROUP_ROWS: usize = 24;
