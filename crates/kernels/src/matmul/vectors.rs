//! Products in `f32`, blocked for the caches around one register tile.
//!
//! The left factor is read one value at a time, so it may be transposed. The right factor is read
//! in vectors.

use super::matrix::Matrix;
use super::panels::{BLOCK_ROWS, NEAR_VALUES, Panels, compact};
use super::tile::{Run, block_depth, multiply_panel, multiply_panels, panel_ranges, panel_width};
use super::unit::{Blocks, Factor, Start, Target, Unit};
use crate::buffer::{Buffer, LINE};
use crate::ranges::{even_ranges, ranges};
use crate::simd::Simd;

/// A row stride above which the rows of a block no longer share cache lines or pages.
const FAR_STRIDE: usize = 192;

/// How often a block must be read again for a compact copy of it to pay.
const COPY_REUSE: usize = 48;

/// The rows in one strip of a copied left factor. Every full tile's height divides it.
const STRIP: usize = 24;

/// The far-apart rows of a right factor that the prefetcher follows at once.
const STREAMS: usize = 16;

impl<S: Simd> Unit for S {
    fn pack(&self, right: &Blocks) -> Box<dyn Factor> {
        self.run(
            #[inline(always)]
            || Box::new(Panels::new(*self, right)),
        )
    }

    fn multiply(&self, left: Matrix, right: Matrix, start: Start, target: Target) {
        self.run(
            #[inline(always)]
            || multiply(*self, left, right, start, target),
        )
    }
}

#[inline(always)]
fn multiply<S: Simd>(simd: S, left: Matrix, right: Matrix, start: Start, (target, stride): Target) {
    let (width, apart) = (panel_width::<S>(), right.row_stride);
    let copy_left =
        left.row_stride == 1 && left.column_stride > FAR_STRIDE && right.columns >= 4 * COPY_REUSE;
    let crowds =
        apart > FAR_STRIDE && (apart.is_multiple_of(4 * LINE) || right.rows * apart > NEAR_VALUES);
    let copy_right = crowds && left.rows >= COPY_REUSE;
    let most = if crowds && !copy_right {
        STREAMS
    } else {
        block_depth::<S>()
    };
    // The panels that the tile takes in one call, where nothing is copied.
    let regular = match copy_left || copy_right {
        true => 0,
        false => (right.columns / width)
            .saturating_sub(usize::from(!right.columns.is_multiple_of(width))),
    };
    let mut strips = copy_left.then(|| Buffer::stale(BLOCK_ROWS * block_depth::<S>()));
    let mut copied: Option<Buffer> = None;
    for rows in ranges(left.rows, BLOCK_ROWS) {
        let target = &mut target[rows.start * stride..];
        for depth in even_ranges(right.rows, most) {
            let left = left.rows(rows.clone()).columns(depth.clone());
            let (right, size) = (right.rows(depth.clone()), STRIP * depth.len());
            if let Some(strips) = &mut strips {
                for (strip, range) in strips.chunks_mut(size).zip(ranges(left.rows, STRIP)) {
                    compact(simd, left.rows(range).transposed(), strip, STRIP);
                }
            }
            if regular > 0 {
                let run = Run {
                    values: right.values,
                    stride: apart,
                    count: regular,
                    gap: width,
                };
                multiply_panels(simd, &left, run, start.at(0, depth.start), (target, stride));
            }
            for range in panel_ranges::<S>(right.columns - regular * width) {
                let (first, width) = (regular * width + range.start, range.len());
                let mut panel = right.columns(first..right.columns.min(first + width));
                let (columns, start) = (panel.columns, start.at(first, depth.start));
                if copy_right || columns < width {
                    let size = block_depth::<S>() * panel_width::<S>();
                    let copied = copied.get_or_insert_with(|| Buffer::stale(size));
                    compact(simd, panel, copied, width);
                    panel = Matrix::strided(copied, depth.len(), width, width);
                }
                let target = &mut target[first..];
                let Some(strips) = &strips else {
                    multiply_panel(simd, left, panel, start, (target, stride), columns);
                    continue;
                };
                for (strip, range) in strips.chunks(size).zip(ranges(left.rows, STRIP)) {
                    let left = Matrix::strided(strip, depth.len(), range.len(), STRIP).transposed();
                    let target = (&mut target[range.start * stride..], stride);
                    multiply_panel(simd, left, panel, start, target, columns);
                }
            }
        }
    }
}
