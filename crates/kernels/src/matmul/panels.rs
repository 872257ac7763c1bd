//! A right-hand factor, rearranged so that the register tile reads it front to back.

use std::ops::Range;

use super::matrix::Matrix;
use super::tile::{Run, block_depth, multiply_panel, multiply_panels, panel_ranges, panel_width};
use super::unit::{Blocks, Factor, Start, Target};
use crate::buffer::Buffer;
use crate::ranges::even_ranges;
use crate::simd::{Simd, slice};

/// Rows of the left factor that share a pass over the right one. They stay in the L2 cache.
pub(super) const BLOCK_ROWS: usize = 264;

/// A right factor of up to this many values stays in the L2 cache.
pub(super) const NEAR_VALUES: usize = 64 << 10;

/// The most panels that one tile spans.
const GROUP: usize = 4;

/// A `[depth, columns]` matrix cut into panels of a few vectors, each stored row after row.
/// Lanes without a column hold zero.
pub(super) struct Panels<S> {
    simd: S,
    values: Buffer,
    depth: usize,
    columns: usize,
}

impl<S: Simd> Panels<S> {
    #[inline(always)]
    pub fn new(simd: S, right: &Blocks) -> Self {
        let (depth, columns, height) = (right.depth, right.columns, right.height);
        let mut values = Buffer::stale(depth * columns.next_multiple_of(S::LANES));
        for range in panel_ranges::<S>(columns) {
            let (panel, width) = (
                &mut values[range.start * depth..range.end * depth],
                range.len(),
            );
            if right.is_turned {
                for column in range.clone().step_by(S::LANES) {
                    let (block, first) = (right.all[column / height], column % height);
                    let source = block.rows(first..block.rows.min(first + S::LANES));
                    let target = &mut panel[column - range.start..];
                    if source.rows < S::LANES {
                        Start::Zero.write((target, width), [depth, S::LANES]);
                    }
                    source.transpose_into(target, width);
                }
                continue;
            }
            for (target, block) in panel.chunks_exact_mut(height * width).zip(&right.all) {
                let block = block.columns(range.start..range.end.min(block.columns));
                compact(simd, block, target, width);
                target[block.rows * width..].fill(0.0);
            }
        }
        Self {
            simd,
            values,
            depth,
            columns,
        }
    }

    /// How many panels at the start are sure to be of the full width and to have no padding.
    fn regular(&self) -> usize {
        let is_ragged = !self.columns.is_multiple_of(panel_width::<S>());
        (self.columns / panel_width::<S>()).saturating_sub(usize::from(is_ragged))
    }

    /// The columns of some regular panels, and of all the others if the range goes past those.
    #[inline(always)]
    fn multiply_some(&self, left: Matrix, panels: Range<usize>, start: Start, target: Target) {
        assert!(left.columns == self.depth && self.depth > 0);
        let (simd, width, (target, stride)) = (self.simd, panel_width::<S>(), target);
        let regular = panels.start..panels.end.min(self.regular());
        let (first, end) = (regular.start * width, regular.end * width);
        let rest = usize::from(regular.end < panels.end) * (self.columns - end);
        for depth in even_ranges(self.depth, block_depth::<S>()) {
            let left = left.columns(depth.clone());
            let from = |column, width| &self.values[column * self.depth + depth.start * width..];
            if !regular.is_empty() {
                let run = Run {
                    values: from(first, width),
                    stride: width,
                    count: regular.len(),
                    gap: width * self.depth,
                };
                let start = start.at(first, depth.start);
                multiply_panels(simd, &left, run, start, (&mut target[first..], stride));
            }
            for range in panel_ranges::<S>(rest) {
                let (first, width) = (end + range.start, range.len());
                let panel = Matrix::strided(from(first, width), depth.len(), width, width);
                let (start, target) = (start.at(first, depth.start), &mut target[first..]);
                let columns = width.min(self.columns - first);
                multiply_panel(simd, left, panel, start, (target, stride), columns);
            }
        }
    }
}

impl<S: Simd> Factor for Panels<S> {
    fn multiply(&self, left: Matrix, start: Start, (target, stride): Target) {
        for rows in even_ranges(left.rows, BLOCK_ROWS) {
            let target = (&mut target[rows.start * stride..], stride);
            self.multiply_some(left.rows(rows), 0..usize::MAX, start, target);
        }
    }

    fn again(&self, left: Matrix, backwards: bool, start: Start, (target, stride): Target) {
        if self.depth * self.columns <= NEAR_VALUES || left.rows * left.columns > NEAR_VALUES / 2 {
            return self.multiply(left, start, (target, stride));
        }
        let groups = self.regular() / GROUP + 1;
        for group in 0..groups {
            let first = GROUP * if backwards { groups - 1 - group } else { group };
            self.multiply_some(left, first..first + GROUP, start, (target, stride));
        }
    }
}

/// Copies the rows of `source` next to each other, each padded with zeros to `width`.
#[inline(always)]
pub(super) fn compact<S: Simd>(simd: S, source: Matrix, target: &mut [f32], width: usize) {
    let rows = target[..source.rows * width].chunks_exact_mut(width);
    for (row, target) in rows.enumerate() {
        let (filled, padding) = target.split_at_mut(source.columns);
        slice::copy(simd, filled, source.row(row));
        if !padding.is_empty() {
            padding.fill(0.0);
        }
    }
}
