//! A filter of width 3 on two positions at once, in four products instead of six (Winograd's F(2, 3)).
//!
//! Each product is between a sum of input rows and a sum of taps, and goes to one or both outputs.

use std::ops::Range;

use crate::matmul::Matrix;
use crate::ranges::ranges;
use crate::simd::{Simd, slice};

/// Positions relative to the first of a pair, each with its sign.
pub(super) type Places = &'static [(isize, f32)];

/// One of the four products.
pub(super) struct Term {
    pub reads: Places,
    /// What each tap is multiplied by.
    pub taps: [f32; 3],
    pub writes: Places,
}

pub(super) const TERMS: [Term; 4] = [
    Term {
        reads: &[(0, 1.0), (1, 1.0)],
        taps: [0.5, 0.5, 0.5],
        writes: &[(0, 1.0), (1, 1.0)],
    },
    Term {
        reads: &[(0, -1.0), (1, 1.0)],
        taps: [0.5, -0.5, 0.5],
        writes: &[(0, 1.0), (1, -1.0)],
    },
    Term {
        reads: &[(-1, 1.0), (1, -1.0)],
        taps: [1.0, 0.0, 0.0],
        writes: &[(0, 1.0)],
    },
    Term {
        reads: &[(0, -1.0), (2, 1.0)],
        taps: [0.0, 0.0, 1.0],
        writes: &[(1, 1.0)],
    },
];

/// What summing a channel's rows costs, in multiply-adds.
const SUMMING_COST: usize = 16;

/// Whether the products that pairs save are worth more than their sums.
pub(super) fn pay(width: usize, positions: usize, [inputs, outputs]: [usize; 2]) -> bool {
    let saved = (3 * positions - 2).saturating_sub(4 * positions.div_ceil(2));
    width == 3 && saved * inputs * outputs > SUMMING_COST * positions * (inputs + outputs)
}

/// Some pairs of a tile's positions. Their own rows are ordered by pair and then by item.
pub(super) struct Pairs {
    range: Range<usize>,
    positions: usize,
    items: usize,
}

impl Pairs {
    /// All pairs, in groups of at least `rows` rows, as far as there are so many.
    pub fn groups(positions: usize, items: usize, rows: usize) -> impl Iterator<Item = Self> {
        ranges(positions.div_ceil(2), rows.div_ceil(items)).map(move |range| Self {
            range,
            positions,
            items,
        })
    }

    /// The tile's first row at a place of a pair, unless that is padding.
    #[inline(always)]
    fn first_row(&self, pair: usize, offset: isize) -> Option<usize> {
        let position = (2 * pair).checked_add_signed(offset)?;
        (position < self.positions).then_some(position * self.items)
    }

    /// The signed sum of each pair's `places` in `source`, in rows of `target` that are `stride` apart.
    #[inline(always)]
    pub fn gather<'a, S: Simd>(
        &self,
        simd: S,
        places: Places,
        source: Matrix,
        (target, stride): (&'a mut [f32], usize),
    ) -> Matrix<'a> {
        let columns = source.transposed().len();
        for (pair, rows) in self
            .range
            .clone()
            .zip(target.chunks_mut(self.items * stride))
        {
            let mut present = places
                .iter()
                .filter_map(|&(offset, sign)| Some((self.first_row(pair, offset)?, sign)));
            let terms = [present.next(), present.next()];
            for (item, row) in rows.chunks_mut(stride).enumerate() {
                let row = &mut row[..columns];
                match terms {
                    [Some((one, a)), Some((other, b))] => {
                        let read = [source.row(one + item), source.row(other + item)];
                        slice::update(
                            simd,
                            [row],
                            read,
                            #[inline(always)]
                            |_, [one, other]| [one.mul_add(simd.splat(a), other * b)],
                        );
                    }
                    [Some((one, a)), None] => slice::update(
                        simd,
                        [row],
                        [source.row(one + item)],
                        #[inline(always)]
                        |_, [one]| [one * a],
                    ),
                    _ => row.fill(0.0),
                }
            }
        }
        Matrix::strided(target, self.range.len() * self.items, columns, stride)
    }

    /// The reverse: adds each pair's rows of `source` to its `places` in `target`.
    #[inline(always)]
    pub fn scatter<S: Simd>(
        &self,
        simd: S,
        places: Places,
        source: Matrix,
        (target, stride): (&mut [f32], usize),
    ) {
        for (index, pair) in self.range.clone().enumerate() {
            for &(offset, sign) in places {
                let Some(first) = self.first_row(pair, offset) else {
                    continue;
                };
                for item in 0..self.items {
                    let values = source.row(index * self.items + item);
                    let row = &mut target[(first + item) * stride..][..values.len()];
                    slice::update(
                        simd,
                        [row],
                        [values],
                        #[inline(always)]
                        |[sum], [value]| [value.mul_add(simd.splat(sign), sum)],
                    );
                }
            }
        }
    }
}
