//! Strided views of slices, and their transposition.

use std::ops::Range;

/// A matrix whose every element lies inside `values`, which the register tile relies on.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Rows of `columns` values that follow each other without gaps.
    #[inline(always)]
    pub fn dense(values: &'a [f32], columns: usize) -> Self {
        Self::strided(values, values.len() / columns, columns, columns)
    }

    /// Rows that start `row_stride` values apart.
    #[inline(always)]
    pub fn strided(values: &'a [f32], rows: usize, columns: usize, row_stride: usize) -> Self {
        assert!(fits(values.len(), rows, columns, row_stride));
        Self {
            values,
            rows,
            columns,
            row_stride,
            column_stride: 1,
        }
    }

    /// One row of ones: a product with it sums the rows of the other factor.
    #[inline(always)]
    pub fn ones(columns: usize) -> Self {
        Self {
            values: &[1.0],
            rows: 1,
            columns,
            row_stride: 0,
            column_stride: 0,
        }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    #[inline(always)]
    pub fn rows(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.rows);
        let values = match range.is_empty() || self.columns == 0 {
            true => &[],
            false => &self.values[range.start * self.row_stride..],
        };
        Self {
            values,
            rows: range.len(),
            ..self
        }
    }

    #[inline(always)]
    pub fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    /// One row of a matrix whose columns are adjacent.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        debug_assert_eq!(self.column_stride, 1);
        &self.values[row * self.row_stride..][..self.columns]
    }

    /// The same, or nothing past the last row.
    #[inline(always)]
    pub fn row_or_none(self, row: usize) -> &'a [f32] {
        if row < self.rows { self.row(row) } else { &[] }
    }

    /// Writes column `c` of this matrix, whose columns are adjacent, to `target[c * stride..]`.
    pub fn transpose_into(self, target: &mut [f32], stride: usize) {
        // Bands of one cache line's worth of rows fill whole lines of the target.
        for band in crate::ranges::ranges(self.rows, crate::buffer::LINE) {
            let blocked_rows = band.start..band.end - band.len() % 4;
            let blocked_columns = self.columns - self.columns % 4;
            for column in (0..blocked_columns).step_by(4) {
                for row in blocked_rows.clone().step_by(4) {
                    let source = &self.values[row * self.row_stride + column..];
                    transpose_block(
                        source,
                        self.row_stride,
                        &mut target[column * stride + row..],
                        stride,
                    );
                }
            }
            for row in band {
                let done = if blocked_rows.contains(&row) {
                    blocked_columns
                } else {
                    0
                };
                for (column, &value) in self.row(row).iter().enumerate().skip(done) {
                    target[column * stride + row] = value;
                }
            }
        }
    }
}

/// Whether `rows` rows of `columns` values, `stride` apart, lie within `length` values.
#[inline(always)]
pub(super) fn fits(length: usize, rows: usize, columns: usize, stride: usize) -> bool {
    rows == 0 || columns == 0 || (rows - 1).saturating_mul(stride).saturating_add(columns) <= length
}

/// Transposes four rows of four values.
#[inline(always)]
fn transpose_block(source: &[f32], source_stride: usize, target: &mut [f32], target_stride: usize) {
    let source = &source[..3 * source_stride + 4];
    let target = &mut target[..3 * target_stride + 4];
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and the slices were just cut to hold all four rows.
    unsafe {
        use std::arch::x86_64::{_MM_TRANSPOSE4_PS, _mm_loadu_ps, _mm_storeu_ps};
        let load = |row: usize| _mm_loadu_ps(source.as_ptr().add(row * source_stride));
        let (mut a, mut b, mut c, mut d) = (load(0), load(1), load(2), load(3));
        _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
        for (row, values) in [a, b, c, d].into_iter().enumerate() {
            _mm_storeu_ps(target.as_mut_ptr().add(row * target_stride), values);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    for row in 0..4 {
        for column in 0..4 {
            target[column * target_stride + row] = source[row * source_stride + column];
        }
    }
}
