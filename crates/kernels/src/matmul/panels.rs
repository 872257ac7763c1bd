//! A right-hand factor, rearranged so that the tile reads it front to back.

use std::ops::Range;

use super::matrix::Matrix;
use super::tile::{Run, next_share, panel_vectors, panel_width};
use crate::buffer::Buffer;
use crate::simd::{Simd, slice};

/// A `[depth, columns]` matrix cut into panels of a few vectors, each stored row after row.
/// It belongs to the instruction set that packed it. Lanes without a column hold zero.
pub(crate) struct Panels {
    values: Buffer,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

/// The columns of each panel, in whole vectors.
#[inline(always)]
pub(super) fn panel_ranges<S: Simd>(columns: usize) -> impl Iterator<Item = Range<usize>> {
    let (mut done, vectors) = (0, columns.div_ceil(S::LANES));
    std::iter::from_fn(move || {
        let first = done;
        done += next_share(vectors - done, const { panel_vectors::<S>() });
        (done > first).then_some(first * S::LANES..done * S::LANES)
    })
}

/// Copies `source` to the start of `target` and zeroes the rest.
#[inline(always)]
pub(super) fn copy_padded<S: Simd>(simd: S, target: &mut [f32], source: &[f32]) {
    let (filled, padding) = target.split_at_mut(source.len());
    slice::copy(simd, filled, source);
    if !padding.is_empty() {
        padding.fill(0.0);
    }
}

impl Panels {
    fn stale<S: Simd>(depth: usize, columns: usize) -> Self {
        let values = Buffer::stale(depth * columns.next_multiple_of(S::LANES));
        Self {
            values,
            depth,
            columns,
        }
    }

    /// Packs `blocks`, which have one shape, below each other, each padded to `height` rows.
    #[inline(always)]
    pub fn stacked<S: Simd>(simd: S, blocks: &[Matrix], height: usize) -> Self {
        let (depth, columns) = (blocks.len() * height, blocks[0].columns);
        let mut packed = Self::stale::<S>(depth, columns);
        for range in panel_ranges::<S>(columns) {
            let panel = &mut packed.values[range.start * depth..range.end * depth];
            for (target, block) in panel.chunks_exact_mut(height * range.len()).zip(blocks) {
                let block = block.columns(range.start..range.end.min(columns));
                let (filled, padding) = target.split_at_mut(block.rows * range.len());
                for (row, target) in filled.chunks_exact_mut(range.len()).enumerate() {
                    copy_padded(simd, target, block.row(row));
                }
                padding.fill(0.0);
            }
        }
        packed
    }

    /// Packs the transposes of `blocks`, which have one shape, beside each other, each
    /// starting on a whole vector.
    pub fn transposed<S: Simd>(_: S, blocks: &[Matrix]) -> Self {
        let (depth, height) = (blocks[0].columns, blocks[0].rows);
        let width = height.next_multiple_of(S::LANES);
        let columns = blocks.len() * width - (width - height);
        let mut packed = Self::stale::<S>(depth, columns);
        for range in panel_ranges::<S>(columns) {
            let panel = &mut packed.values[range.start * depth..range.end * depth];
            for column in range.clone().step_by(S::LANES) {
                let (block, first) = (blocks[column / width], column % width);
                let source = block.rows(first..height.min(first + S::LANES));
                let target = &mut panel[column - range.start..];
                if source.rows < S::LANES {
                    target
                        .chunks_mut(range.len())
                        .for_each(|row| row[..S::LANES].fill(0.0));
                }
                source.transpose_into(target, range.len());
            }
        }
        packed
    }

    /// Counts the zero lanes of the last vector as columns, for a target that has room for them.
    pub fn padded<S: Simd>(self) -> Self {
        Self {
            columns: self.columns.next_multiple_of(S::LANES),
            ..self
        }
    }

    /// How many panels at the start are sure to be of the full width and to have no padding.
    #[inline(always)]
    pub(super) fn regular<S: Simd>(&self) -> usize {
        let whole = self.columns / panel_width::<S>();
        let rest = self.columns % panel_width::<S>();
        whole.saturating_sub(usize::from(rest > 0))
    }

    /// The rows `depth` of some [`regular`](Self::regular) panels.
    #[inline(always)]
    pub(super) fn run<S: Simd>(&self, panels: Range<usize>, depth: Range<usize>) -> Run<'_> {
        let (stride, gap) = (panel_width::<S>(), panel_width::<S>() * self.depth);
        Run {
            values: &self.values[panels.start * gap + depth.start * stride..],
            stride,
            count: panels.len(),
            gap,
        }
    }

    /// The rows `depth` of the panel that holds the columns `range`.
    #[inline(always)]
    pub(super) fn panel(&self, range: Range<usize>, depth: Range<usize>) -> Matrix<'_> {
        let values = &self.values[range.start * self.depth + depth.start * range.len()..];
        Matrix::strided(values, depth.len(), range.len(), range.len())
    }
}
