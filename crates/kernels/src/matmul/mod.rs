//! Matrix products on one thread. [`Products`] gives each to the unit that suits its shape: the
//! vector registers in `f32`, or tiles of bf16.

mod halves;
mod in_place;
mod matrix;
mod panels;
#[cfg(test)]
mod tests;
mod tile;
mod unit;
mod vectors;

pub(crate) use halves::Tiles;
pub(crate) use matrix::Matrix;
pub(crate) use unit::{Blocks, Factor, Start, Target};

use crate::simd::{Vectors, dispatch};
use halves::Halves;
use unit::Unit;

/// Weights are read in place by at most this many rows in all.
const FEW_ROWS: usize = 64;
/// The depth whose packing costs as much as one row's sums across lanes.
const DEPTH_PER_ROW: usize = 8;

/// The units that a kernel may use.
#[derive(Clone, Copy)]
pub(crate) struct Products {
    vectors: Vectors,
    halves: Option<Halves>,
}

impl Products {
    /// All in `f32`, so that a row's product has the same bits whatever rows stand beside it.
    pub fn exact(vectors: Vectors) -> Self {
        let halves = None;
        Self { vectors, halves }
    }

    /// Also on `tiles`, with each value rounded to bf16 if `is_rounded`, and else cut in two.
    pub fn with(self, tiles: Option<Tiles>, is_rounded: bool) -> Self {
        let halves = tiles.and_then(|tiles| Halves::new(tiles, is_rounded));
        Self { halves, ..self }
    }

    /// Without tiles, unless bf16 was asked for.
    pub fn uncut(self) -> Self {
        let halves = self.halves.filter(|halves| halves.is_rounded);
        Self { halves, ..self }
    }

    /// Whether tiles take a product of these rows, depth and columns.
    pub fn are_tiled(self, shape: [usize; 3]) -> bool {
        self.halves.is_some_and(|halves| halves.pay(shape))
    }

    fn on<R>(self, is_tiled: bool, body: impl FnOnce(&dyn Unit) -> R) -> R {
        match self.halves {
            Some(halves) if is_tiled => halves.with_unit(body),
            _ => dispatch!(self.vectors, simd => body(&simd)),
        }
    }

    /// A copy of `right`, laid out for products of about so many `rows`.
    pub fn pack(self, right: &Blocks, rows: usize) -> Box<dyn Factor> {
        let is_tiled = self.are_tiled([rows, right.depth, right.columns]);
        self.on(is_tiled, |unit| unit.pack(right))
    }

    /// The same, unless the rows of `all` its products are too few to repay a copy.
    pub fn prepare<'a>(self, right: Blocks<'a>, [rows, all]: [usize; 2]) -> Box<dyn Factor + 'a> {
        let is_tiled = all >= FEW_ROWS / 2 && self.are_tiled([rows, right.depth, right.columns]);
        if is_tiled || all > FEW_ROWS || all.max(2) * DEPTH_PER_ROW > right.depth {
            return self.pack(&right, rows);
        }
        dispatch!(self.vectors, simd => Box::new(in_place::InPlace(simd, right)))
    }

    /// `target = start + left × right`, for a right factor whose columns are adjacent.
    pub fn multiply(self, left: Matrix, right: Matrix, start: Start, target: Target) {
        assert!(left.columns == right.rows && right.rows > 0 && right.column_stride == 1);
        // Fewer rows would not repay the cutting of the right factor.
        let is_tiled = left.rows >= 16 && self.are_tiled([left.rows, right.rows, right.columns]);
        self.on(is_tiled, |unit| unit.multiply(left, right, start, target));
    }
}
