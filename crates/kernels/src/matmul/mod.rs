//! Matrix products on one thread, blocked for the caches around one register tile.
//!
//! The left factor is read one value at a time, so it may be transposed. The right factor is
//! read in vectors: either from [`Panels`], for weights that many products share, or in place.

mod matrix;
mod panels;
mod tile;
mod wide;

use std::ops::Range;

pub(crate) use matrix::Matrix;
pub(crate) use panels::Panels;
pub(crate) use tile::Start;
pub(crate) use wide::multiply_wide;

use crate::buffer::{Buffer, LINE};
use crate::engine::{even_ranges, ranges};
use crate::simd::Simd;
use panels::{copy_padded, panel_ranges};
use tile::{multiply_panel, multiply_panels, panel_width};

/// Rows of the left factor that share a pass over the right one. They stay in the L2 cache.
const BLOCK_ROWS: usize = 264;

/// Rows of a panel that are used at once. They stay in the L1 cache. This alone sets the order of
/// the additions, so a row's product has the same bits whatever rows stand beside it.
const fn block_depth<S: Simd>() -> usize {
    if panel_width::<S>() <= LINE { 256 } else { 128 }
}

/// A row stride above which the rows of a block no longer share cache lines or pages.
const FAR_STRIDE: usize = 192;

/// A right factor of up to this many values is read in place from the L2 cache, unless its stride
/// crowds its rows into a few cache sets.
const NEAR_VALUES: usize = 64 << 10;

/// How often a block must be read again for a compact copy of it to pay.
const COPY_REUSE: usize = 48;

/// The rows in one strip of a copied left factor. Every full tile's height divides it.
const STRIP: usize = 24;

/// The most panels that one tile spans.
const GROUP: usize = 4;

/// `target = start + left × right`, where the rows of `target` are `stride` apart.
#[inline]
pub(crate) fn multiply_packed<S: Simd>(
    simd: S,
    left: Matrix,
    right: &Panels,
    start: Start,
    target: &mut [f32],
    stride: usize,
) {
    for rows in even_ranges(left.rows, BLOCK_ROWS) {
        let target = &mut target[rows.start * stride..];
        multiply_columns(
            simd,
            left.rows(rows),
            (right, 0..usize::MAX),
            start,
            target,
            stride,
        );
    }
}

/// The same for one of many products of a few rows with the same weights. If these take turns
/// going `backwards`, each begins with the weights that are still in cache.
#[inline]
pub(crate) fn multiply_again<S: Simd>(
    simd: S,
    left: Matrix,
    (right, backwards): (&Panels, bool),
    start: Start,
    target: &mut [f32],
    stride: usize,
) {
    if right.depth * right.columns <= NEAR_VALUES || left.rows * left.columns > NEAR_VALUES / 2 {
        return multiply_packed(simd, left, right, start, target, stride);
    }
    let groups = right.regular::<S>() / GROUP + 1;
    for group in 0..groups {
        let first = GROUP * if backwards { groups - 1 - group } else { group };
        multiply_columns(
            simd,
            left,
            (right, first..first + GROUP),
            start,
            target,
            stride,
        );
    }
}

/// The columns of some regular panels, and of all the others if the range goes past those.
#[inline(always)]
fn multiply_columns<S: Simd>(
    simd: S,
    left: Matrix,
    (right, panels): (&Panels, Range<usize>),
    start: Start,
    target: &mut [f32],
    stride: usize,
) {
    assert!(left.columns == right.depth && right.depth > 0);
    let regular = panels.start..panels.end.min(right.regular::<S>());
    let [first, end] = [regular.start, regular.end].map(|panel| panel * panel_width::<S>());
    let rest = if regular.end < panels.end {
        right.columns - end
    } else {
        0
    };
    for depth in even_ranges(right.depth, block_depth::<S>()) {
        let left = left.columns(depth.clone());
        if !regular.is_empty() {
            let panels = right.run::<S>(regular.clone(), depth.clone());
            multiply_panels(
                simd,
                &left,
                panels,
                start.at(first, depth.start),
                &mut target[first..],
                stride,
            );
        }
        for range in panel_ranges::<S>(rest) {
            let columns = range.end.min(rest) - range.start;
            let range = end + range.start..end + range.end;
            let start = start.at(range.start, depth.start);
            let target = (&mut target[range.start..], stride);
            multiply_panel(
                simd,
                left,
                right.panel(range, depth.clone()),
                start,
                target,
                columns,
            );
        }
    }
}

/// `target = start + left × right` for a right factor whose columns are adjacent.
#[inline(never)]
pub(crate) fn multiply<S: Simd>(
    simd: S,
    left: Matrix,
    right: Matrix,
    start: Start,
    target: &mut [f32],
    stride: usize,
) {
    assert!(left.columns == right.rows && right.rows > 0 && right.column_stride == 1);
    let copy_left =
        left.row_stride == 1 && left.column_stride > FAR_STRIDE && right.columns >= 4 * COPY_REUSE;
    let crowds = right.row_stride > FAR_STRIDE
        && (right.row_stride.is_multiple_of(4 * LINE)
            || right.rows * right.row_stride > NEAR_VALUES);
    let copy_right = crowds && left.rows >= COPY_REUSE;
    let mut strips = copy_left.then(|| Buffer::stale(BLOCK_ROWS * block_depth::<S>()));
    let mut copied: Option<Buffer> = None;
    simd.run(
        #[inline(always)]
        || {
            for rows in ranges(left.rows, BLOCK_ROWS) {
                for depth in even_ranges(right.rows, block_depth::<S>()) {
                    let left = left.rows(rows.clone()).columns(depth.clone());
                    if let Some(strips) = &mut strips {
                        for (strip, range) in strips
                            .chunks_mut(STRIP * block_depth::<S>())
                            .zip(ranges(left.rows, STRIP))
                        {
                            compact(simd, left.rows(range).transposed(), strip, STRIP);
                        }
                    }
                    for range in panel_ranges::<S>(right.columns) {
                        let mut panel = right
                            .rows(depth.clone())
                            .columns(range.start..range.end.min(right.columns));
                        let columns = panel.columns;
                        if copy_right || columns < range.len() {
                            let size = block_depth::<S>() * panel_width::<S>();
                            let copied = copied.get_or_insert_with(|| Buffer::stale(size));
                            compact(simd, panel, copied, range.len());
                            panel = Matrix::strided(copied, depth.len(), range.len(), range.len());
                        }
                        let start = start.at(range.start, depth.start);
                        let target = &mut target[rows.start * stride + range.start..];
                        let Some(strips) = &strips else {
                            multiply_panel(simd, left, panel, start, (target, stride), columns);
                            continue;
                        };
                        for (strip, range) in strips
                            .chunks(STRIP * block_depth::<S>())
                            .zip(ranges(left.rows, STRIP))
                        {
                            let left = Matrix::strided(strip, depth.len(), range.len(), STRIP)
                                .transposed();
                            let target = (&mut target[range.start * stride..], stride);
                            multiply_panel(simd, left, panel, start, target, columns);
                        }
                    }
                }
            }
        },
    );
}

/// Copies the rows of `source` next to each other, each padded with zeros to `width`.
#[inline(always)]
fn compact<S: Simd>(simd: S, source: Matrix, target: &mut [f32], width: usize) {
    for (row, target) in target[..source.rows * width]
        .chunks_exact_mut(width)
        .enumerate()
    {
        copy_padded(simd, target, source.row(row));
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::Seed;
    use crate::simd::{Isa, dispatch};

    /// Small integers, whose products and sums are exact in any order.
    fn integers(count: usize, seed: u64) -> Vec<f32> {
        let mut rng = Seed::new(seed).rng();
        (0..count)
            .map(|_| rng.random_range(-4..=4) as f32)
            .collect()
    }

    #[test]
    fn every_form_of_the_product_equals_the_triple_loop() {
        let small =
            (1..=17).flat_map(|rows| [1, 7, 16, 37, 48, 64, 83].map(|columns| (rows, 5, columns)));
        for (rows, depth, columns) in small.chain([
            (30, 300, 50),
            (290, 131, 205),
            (200, 3, 256),
            (1, 300, 250),
            (2, 270, 256),
            (7, 90, 777),
        ]) {
            let (left, right) = (integers(rows * depth, 1), integers(depth * columns, 2));
            let (bias, stride) = (integers(columns, 3), columns + 3);
            let before = integers(rows * stride, 4);
            let (mut left_turned, mut right_turned) = (left.clone(), right.clone());
            let (a, b) = (Matrix::dense(&left, depth), Matrix::dense(&right, columns));
            a.transpose_into(&mut left_turned, rows);
            b.transpose_into(&mut right_turned, depth);

            for start in [Start::Zero, Start::Row(&bias), Start::Target] {
                let mut expected = before.clone();
                for (row, column) in
                    (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)))
                {
                    let product: f32 = (0..depth)
                        .map(|k| left[row * depth + k] * right[k * columns + column])
                        .sum();
                    expected[row * stride + column] = match start {
                        Start::Zero => product,
                        Start::Row(_) => product + bias[column],
                        Start::Target => product + before[row * stride + column],
                    };
                }
                for isa in Isa::available() {
                    let mut found = [(); 5].map(|()| before.clone());
                    dispatch!(isa, simd => {
                        multiply(simd, a, b, start, &mut found[0], stride);
                        multiply(simd, Matrix::dense(&left_turned, rows).transposed(), b, start, &mut found[1], stride);
                        multiply_packed(simd, a, &Panels::stacked(simd, &[b], depth), start, &mut found[2], stride);
                        let panels = Panels::transposed(simd, &[Matrix::dense(&right_turned, depth)]);
                        multiply_packed(simd, a, &panels, start, &mut found[3], stride);
                        multiply_again(simd, a, (&panels, true), start, &mut found[4], stride);
                    });
                    for (form, found) in found.iter().enumerate() {
                        assert!(
                            *found == expected,
                            "{isa:?}, form {form}, {rows} x {depth} x {columns}"
                        );
                    }
                }
            }
        }
    }
}
