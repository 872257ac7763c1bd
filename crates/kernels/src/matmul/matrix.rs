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
        assert!(self.column_stride == 1 && fits(target.len(), self.columns, self.rows, stride));
        let [rows, columns] = cfg_select! {
            target_arch = "x86_64" => match is_x86_feature_detected!("avx") {
                // SAFETY: the CPU has AVX, and the target was just checked.
                true => unsafe { self.transpose_blocks(target.as_mut_ptr(), stride) },
                false => [0; 2],
            },
            _ => [0; 2],
        };
        let first = if columns == self.columns { rows } else { 0 };
        for row in first..self.rows {
            let done = if row < rows { columns } else { 0 };
            for (column, &value) in self.row(row).iter().enumerate().skip(done) {
                target[column * stride + row] = value;
            }
        }
    }

    /// Transposes whole blocks of 8 × 4, and returns the rows and the columns that they cover.
    ///
    /// # Safety
    /// The columns must be adjacent, and `target` must have room for the transpose.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx")]
    unsafe fn transpose_blocks(self, target: *mut f32, stride: usize) -> [usize; 2] {
        use std::arch::x86_64::*;
        let (rows, columns, apart) = (self.rows / 8 * 8, self.columns / 4 * 4, self.row_stride);
        // Bands of one cache line's worth of rows fill whole lines of the target.
        for band in crate::ranges::ranges(rows, crate::buffer::LINE) {
            for column in (0..columns).step_by(4) {
                for row in band.clone().step_by(8) {
                    // SAFETY: the block lies within this matrix, and its transpose within the target.
                    unsafe {
                        let from =
                            |at: usize| self.values.as_ptr().add((row + at) * apart + column);
                        let load = |at| _mm256_loadu2_m128(from(at + 4), from(at));
                        let [a, b, c, d] = [load(0), load(1), load(2), load(3)];
                        let zip = |a, b| (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                        let ((a, b), (c, d)) = (zip(a, c), zip(b, d));
                        let ((a, b), (c, d)) = (zip(a, c), zip(b, d));
                        for (at, values) in [a, b, c, d].into_iter().enumerate() {
                            _mm256_storeu_ps(target.add((column + at) * stride + row), values);
                        }
                    }
                }
            }
        }
        [rows, columns]
    }
}

/// Whether `rows` rows of `columns` values, `stride` apart, lie within `length` values.
#[inline(always)]
pub(super) fn fits(length: usize, rows: usize, columns: usize, stride: usize) -> bool {
    rows == 0 || columns == 0 || (rows - 1).saturating_mul(stride).saturating_add(columns) <= length
}
