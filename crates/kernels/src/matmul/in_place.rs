//! Weights that are read where they lie, by too few rows to repay packing them.

use super::matrix::Matrix;
use super::unit::{Blocks, Factor, Start, Target, Unit};
use crate::ranges::ranges;
use crate::simd::{MAX_LANES, Simd};

/// The rows of the weights that are read at once, for two rows. More would not fit 16 registers.
const UNITS: usize = 4;

/// The depth is at least one vector.
pub(super) struct InPlace<'a, S>(pub S, pub Blocks<'a>);

impl<S: Simd> Factor for InPlace<'_, S> {
    fn multiply(&self, left: Matrix, start: Start, target: Target) {
        self.again(left, false, start, target);
    }

    fn again(&self, left: Matrix, backwards: bool, start: Start, (target, stride): Target) {
        let (simd, right) = (self.0, &self.1);
        start.write((target, stride), [left.rows, right.columns]);
        for index in 0..right.all.len() {
            let index = if backwards {
                right.all.len() - 1 - index
            } else {
                index
            };
            let (block, first) = (right.all[index], index * right.height);
            if right.is_turned {
                simd.run(
                    #[inline(always)]
                    || add_dots(simd, left, block, (&mut target[first..], stride)),
                );
            } else {
                let left = left.columns(first..first + block.rows);
                simd.multiply(left, block, Start::Target, (target, stride));
            }
        }
    }
}

/// `target += left × weightsᵀ`
#[inline(always)]
fn add_dots<S: Simd>(simd: S, left: Matrix, weights: Matrix, (target, stride): Target) {
    for units in ranges(weights.rows, UNITS) {
        let weights = weights.rows(units.clone());
        for rows in ranges(left.rows, 2) {
            let target = (&mut target[rows.start * stride + units.start..], stride);
            match rows.len() {
                1 => add_tile::<S, 1>(simd, left.rows(rows), weights, target),
                _ => add_tile::<S, 2>(simd, left.rows(rows), weights, target),
            }
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const ROWS: usize>(simd: S, left: Matrix, weights: Matrix, target: Target) {
    let depth = left.columns;
    let rows: [_; ROWS] = std::array::from_fn(|row| left.row(row));
    let units: [_; UNITS] =
        std::array::from_fn(|at| &weights.row(at.min(weights.rows - 1))[..depth]);
    let mut sums = [[simd.splat(0.0); UNITS]; ROWS];
    macro_rules! advance {
        ($at:expr, |$value:ident| $kept:expr) => {
            for (row, sums) in rows.iter().zip(&mut sums) {
                let $value = simd.load(&row[$at..]);
                for (unit, sum) in units.iter().zip(sums) {
                    *sum = $kept.mul_add(simd.load(&unit[$at..]), *sum);
                }
            }
        };
    }
    for vector in 0..depth / S::LANES {
        advance!(vector * S::LANES, |value| value);
    }
    if !depth.is_multiple_of(S::LANES) {
        // The last vector overlaps its neighbour, whose lanes it leaves out.
        let fresh = [[0.0; MAX_LANES], [1.0; MAX_LANES]].as_flattened();
        let fresh = simd.load(&fresh[MAX_LANES - S::LANES + depth % S::LANES..]);
        advance!(depth - S::LANES, |value| value.zero_where_small(fresh, 0.5));
    }
    for (row, sums) in target.0.chunks_mut(target.1).zip(sums) {
        for (value, sum) in row[..weights.rows].iter_mut().zip(sums) {
            *value += sum.sum();
        }
    }
}
