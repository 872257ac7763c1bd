//! Cutting factors into tiles of bf16, and blocking their product for the caches.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};

use super::instructions::{Instructions, Tile};
use super::strip::{self, Strips};
use crate::buffer::Buffer;
use crate::matmul::matrix::Matrix;
use crate::matmul::unit::{Blocks, Factor, Start, Target, Unit};
use crate::ranges::{even_ranges, ranges};

/// The tiles of a strip that are used at once. Two such strips stay in the L1 cache.
const RUN: usize = 16;
/// The columns that stay in the L2 cache while several strips of rows pass them.
const BLOCK_COLUMNS: usize = 256;
/// The rows that are cut at once, which bounds a thread's memory.
const BLOCK_ROWS: usize = 1024;

thread_local! {
    /// For the two factors. Memory from the pool would often be in another core's cache.
    static SCRATCH: RefCell<[Buffer; 2]> = RefCell::new([0; 2].map(Buffer::stale));
}

/// The first `count` tiles of a buffer, which grows if it must.
fn room(buffer: &mut Buffer, count: usize) -> &mut [Tile] {
    if buffer.len() < count * 256 {
        *buffer = Buffer::stale(count * 256);
    }
    cast_slice_mut(&mut buffer[..count * 256])
}

/// Products in which each value is `PARTS` bf16.
#[derive(Clone, Copy)]
pub(super) struct Cutter<I, const PARTS: usize>(pub I);

#[inline(always)]
fn from(values: &[f32], first: usize) -> &[f32] {
    &values[first.min(values.len())..]
}

impl<I: Instructions, const PARTS: usize> Cutter<I, PARTS> {
    /// Cuts `[count, depth]`, whose rows `row` gives, as a left factor, or `turned` as a right one.
    /// Lines past the end keep what they held, since their sums are dropped.
    #[inline(always)]
    fn cut_rows<'a, 'b>(
        self,
        row: impl Fn(usize) -> &'a [f32],
        [count, depth]: [usize; 2],
        turned: bool,
        buffer: &'b mut Buffer,
    ) -> Strips<'b> {
        let gap = depth.div_ceil(32) * PARTS;
        let tiles = room(buffer, count.div_ceil(16) * gap);
        for (strip, rows) in tiles.chunks_exact_mut(gap).zip(ranges(count, 16)) {
            for index in rows {
                let mut values = row(index);
                for parts in strip.as_chunks_mut::<PARTS>().0 {
                    let halves = self.0.halves::<false>(values, from(values, 16));
                    for (tile, line) in parts.iter_mut().zip(halves) {
                        tile[index % 16] = line;
                    }
                    values = from(values, 32);
                }
            }
            if turned {
                strip.iter_mut().for_each(|tile| self.0.transpose(tile));
            }
        }
        Strips { tiles, gap }
    }

    /// Cuts `[depth, count]` as a right factor, or `turned` as a left one.
    #[inline(always)]
    fn cut_columns<'a, 'b>(
        self,
        row: impl Fn(usize) -> &'a [f32],
        [count, depth]: [usize; 2],
        turned: bool,
        buffer: &'b mut Buffer,
    ) -> Strips<'b> {
        let gap = depth.div_ceil(32) * PARTS;
        let tiles = room(buffer, count.div_ceil(16) * gap);
        for step in 0..depth.div_ceil(32) {
            let rows: [_; 32] = std::array::from_fn(|at| row(32 * step + at));
            for (index, strip) in tiles.chunks_exact_mut(gap).enumerate() {
                let parts = &mut strip.as_chunks_mut::<PARTS>().0[step];
                for (at, [a, b]) in rows.as_chunks().0.iter().enumerate() {
                    let halves = self
                        .0
                        .halves::<true>(from(a, 16 * index), from(b, 16 * index));
                    for (tile, line) in parts.iter_mut().zip(halves) {
                        tile[at] = line;
                    }
                }
                if turned {
                    parts.iter_mut().for_each(|tile| self.0.transpose(tile));
                }
            }
        }
        Strips { tiles, gap }
    }

    fn product(self, left: Matrix, right: Right, start: Start, target: Target) {
        SCRATCH.with_borrow_mut(|scratch| {
            self.0.run(
                #[inline(always)]
                || self.in_blocks(left, right, start, target, scratch),
            )
        });
    }

    #[inline(always)]
    fn in_blocks(
        self,
        left: Matrix,
        right: Right,
        start: Start,
        (target, stride): Target,
        [lefts, rights]: &mut [Buffer; 2],
    ) {
        let (Right::Cut(_, columns) | Right::Plain(Matrix { columns, .. })) = right;
        let (mut registers, mut first) = (self.0.registers(), 0);
        for strips in even_ranges(left.rows.div_ceil(32), BLOCK_ROWS / 32) {
            let left = left.rows(first..left.rows.min(32 * strips.end));
            for steps in even_ranges(left.columns.div_ceil(32), RUN / PARTS) {
                let depth = 32 * steps.start..left.columns.min(32 * steps.end);
                let (own, shape) = (left.columns(depth.clone()), [left.rows, depth.len()]);
                let cut = match own.column_stride {
                    1 => self.cut_rows(|at| own.row(at), shape, false, lefts),
                    _ => {
                        self.cut_columns(|at| own.transposed().row_or_none(at), shape, true, lefts)
                    }
                };
                for across in ranges(
                    columns,
                    if left.rows > 32 {
                        BLOCK_COLUMNS
                    } else {
                        columns
                    },
                ) {
                    let right = match right {
                        Right::Cut(all, _) => all.from(across.start, steps.start * PARTS),
                        Right::Plain(all) => {
                            let own = all.rows(depth.clone()).columns(across.clone());
                            let shape = [own.columns, own.rows];
                            self.cut_columns(|at| own.row_or_none(at), shape, false, rights)
                        }
                    };
                    for rows in ranges(left.rows, 32) {
                        strip::multiply::<PARTS>(
                            &mut registers,
                            [cut.from(rows.start, 0), right],
                            [rows.len(), across.len()],
                            start.at(across.start, depth.start),
                            (
                                &mut target[(first + rows.start) * stride + across.start..],
                                stride,
                            ),
                        );
                    }
                }
            }
            first += left.rows;
        }
    }
}

#[derive(Clone, Copy)]
enum Right<'a> {
    /// With its columns.
    Cut(Strips<'a>, usize),
    Plain(Matrix<'a>),
}

impl<I: Instructions, const PARTS: usize> Unit for Cutter<I, PARTS> {
    fn pack(&self, right: &Blocks) -> Box<dyn Factor> {
        let (mut tiles, shape) = (Buffer::stale(0), [right.columns, right.depth]);
        self.0.run(
            #[inline(always)]
            || match right.is_turned {
                true => {
                    self.cut_rows(|at| right.row(at), shape, true, &mut tiles)
                        .gap
                }
                false => {
                    self.cut_columns(|at| right.row(at), shape, false, &mut tiles)
                        .gap
                }
            },
        );
        Box::new(Cut(*self, tiles, shape))
    }

    fn multiply(&self, left: Matrix, right: Matrix, start: Start, target: Target) {
        self.product(left, Right::Plain(right), start, target);
    }
}

/// A right factor in tiles, with its columns and depth.
struct Cut<I, const PARTS: usize>(Cutter<I, PARTS>, Buffer, [usize; 2]);

impl<I: Instructions, const PARTS: usize> Factor for Cut<I, PARTS> {
    fn multiply(&self, left: Matrix, start: Start, target: Target) {
        let Self(cutter, tiles, [columns, depth]) = self;
        assert_eq!(left.columns, *depth);
        let (tiles, gap) = (cast_slice(tiles), depth.div_ceil(32) * PARTS);
        cutter.product(
            left,
            Right::Cut(Strips { tiles, gap }, *columns),
            start,
            target,
        );
    }
}
