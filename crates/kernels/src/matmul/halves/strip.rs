//! The inner loop: up to 32 rows stay in the L1 cache while the right factor streams past them.
//!
//! The order of its loads and products was timed on an Emerald Rapids. Change it only with a CPU
//! to time it on.

use super::instructions::{Registers, Sums, Tile};
use crate::matmul::matrix::fits;
use crate::matmul::unit::{Start, Target};

/// The tiles of each 16 rows or columns, which begin `gap` apart. Each 32 of depth has `PARTS`.
#[derive(Clone, Copy)]
pub(super) struct Strips<'a> {
    pub tiles: &'a [Tile],
    pub gap: usize,
}

impl Strips<'_> {
    /// Those from this row or column on, each without its first `skipped` tiles.
    #[inline(always)]
    pub fn from(self, first: usize, skipped: usize) -> Self {
        let tiles = &self.tiles[first / 16 * self.gap + skipped..];
        Self { tiles, ..self }
    }
}

/// A result and what it is added to, which is null for zero.
struct Place {
    target: (*mut f32, usize),
    addend: (*const f32, usize),
    shape: [usize; 2],
}

impl Place {
    /// A tile that sticks out starts from zero, and gets its addend when it ends.
    ///
    /// # Safety
    /// The target and any addend must have the shape.
    #[inline(always)]
    unsafe fn begin<const SUM: usize>(&self, unit: &mut impl Registers, row: usize, column: usize) {
        let (addend, stride) = self.addend;
        if addend.is_null() || row + 16 > self.shape[0] || column + 16 > self.shape[1] {
            return unit.zero::<SUM>();
        }
        // SAFETY: the tile lies within the shape.
        unsafe { unit.load::<SUM>(addend.add(row * stride + column), stride) }
    }

    /// # Safety
    /// As for `begin`.
    #[inline(always)]
    unsafe fn end<const SUM: usize>(&self, unit: &mut impl Registers, row: usize, column: usize) {
        #[repr(align(64))]
        struct Edge(std::mem::MaybeUninit<Sums>);

        let (rows, columns) = (self.shape[0] - row, self.shape[1].saturating_sub(column));
        let ((target, stride), (addend, addend_stride)) = (self.target, self.addend);
        // SAFETY: every access lies within the shape, or in the edge after all of it is stored.
        unsafe {
            if rows >= 16 && columns >= 16 {
                return unit.store::<SUM>(target.add(row * stride + column), stride);
            } else if columns == 0 {
                return;
            }
            let mut edge = Edge(std::mem::MaybeUninit::uninit());
            unit.store::<SUM>(edge.0.as_mut_ptr().cast(), 16);
            for (row, &sums) in (row..self.shape[0]).zip(edge.0.assume_init_ref()) {
                let (mut first, to) = ([0.0; 16], target.add(row * stride + column));
                if !addend.is_null() {
                    copy(
                        addend.add(row * addend_stride + column),
                        first.as_mut_ptr(),
                        columns,
                    );
                }
                let sums: [f32; 16] = std::array::from_fn(|at| first[at] + sums[at]);
                copy(sums.as_ptr(), to, columns);
            }
        }
    }
}

/// Copies at most 16 values. That many, which is usual, are one instruction.
///
/// # Safety
/// Both must point at that many values, and not at the same.
#[inline(always)]
unsafe fn copy(from: *const f32, to: *mut f32, count: usize) {
    // SAFETY: the caller vouches for it.
    unsafe {
        match count {
            16.. => *to.cast::<[f32; 16]>() = *from.cast(),
            _ => to.copy_from_nonoverlapping(from, count),
        }
    }
}

/// `target = start + left × right`, over the `left.gap` first tiles of each strip. With two parts,
/// that is three products: all but that of the two low halves.
#[inline(always)]
#[rustfmt::skip]
pub(super) fn multiply<const PARTS: usize>(
    unit: &mut impl Registers,
    [left, right]: [Strips; 2],
    shape @ [rows, columns]: [usize; 2],
    start: Start,
    (target, stride): Target,
) {
    let (run, last) = (left.gap, (columns - 1) / 16);
    assert!((1..=32).contains(&rows) && fits(target.len(), rows, columns, stride));
    assert!(rows.div_ceil(16) * run <= left.tiles.len() && run.is_multiple_of(PARTS));
    assert!(last * right.gap + run <= right.tiles.len());
    let target = (target.as_mut_ptr(), stride);
    let place = Place { target, addend: start.addend(target, columns), shape };
    // A strip past the end repeats the last, and its sums are dropped.
    let strip = |column: usize| right.tiles.as_ptr().wrapping_add((column / 16).min(last) * right.gap);

    macro_rules! keep { ($factor:literal, $tile:expr) => { unit.take::<$factor, false>($tile) } }
    macro_rules! pass { ($factor:literal, $tile:expr) => { unit.take::<$factor, true>($tile) } }
    macro_rules! dot { ($($sum:literal $left:literal $right:literal),*) => { $(unit.dot::<$sum, $left, $right>();)* } }
    macro_rules! sums { ($act:ident, $column:ident, $($sum:literal $down:literal $across:literal),*) => {
        $(place.$act::<$sum>(unit, $down, $column + $across);)*
    } }
    // SAFETY: the assertions cover the target and every tile, and each factor is taken up before its use.
    unsafe {
        if rows > 16 {
            for column in (0..columns).step_by(32) {
                sums!(begin, column, 0 0 0, 1 0 16, 2 16 0, 3 16 16);
                for at in (0..run).step_by(PARTS) {
                    let (upper, lower) = (left.tiles.as_ptr().add(at), left.tiles.as_ptr().add(run + at));
                    let (near, far) = (strip(column).add(at), strip(column + 16).add(at));
                    keep!(4, upper.add(PARTS - 1)); pass!(6, near); dot!(0 4 6); pass!(7, far); dot!(1 4 7);
                    keep!(5, lower.add(PARTS - 1)); dot!(2 5 6, 3 5 7);
                    if PARTS == 2 {
                        keep!(4, upper); dot!(0 4 6, 1 4 7); keep!(5, lower); dot!(2 5 6, 3 5 7);
                        pass!(6, near.add(1)); dot!(0 4 6, 2 5 6); pass!(7, far.add(1)); dot!(1 4 7, 3 5 7);
                    }
                }
                sums!(end, column, 0 0 0, 1 0 16, 2 16 0, 3 16 16);
            }
            return;
        }
        for column in (0..columns).step_by(64) {
            sums!(begin, column, 0 0 0, 1 0 16, 2 0 32, 3 0 48);
            for at in (0..run).step_by(PARTS) {
                macro_rules! across { ($($sum:literal $spare:literal),*) => {$(
                    let tile = strip(column + 16 * $sum).add(at);
                    if PARTS == 2 {
                        pass!(6, tile); dot!($sum 4 6, $sum 5 6); pass!(7, tile.add(1)); dot!($sum 4 7);
                    } else {
                        pass!($spare, tile); dot!($sum 4 $spare);
                    }
                )*} }
                keep!(4, left.tiles.as_ptr().add(at));
                if PARTS == 2 { keep!(5, left.tiles.as_ptr().add(at + 1)); }
                across!(0 6, 1 7, 2 5, 3 6);
            }
            sums!(end, column, 0 0 0, 1 0 16, 2 0 32, 3 0 48);
        }
    }
}
