//! Products whose right factor and result have a few rows of thousands of columns.

use super::{Matrix, Start, multiply};
use crate::buffer::{Buffer, LINE};
use crate::engine::ranges;
use crate::output::Output;
use crate::simd::{Simd, slice};

/// The columns of a block: an odd number of cache lines, so that its rows spread over all cache sets.
const COLUMNS: usize = 11 * LINE;

/// Writes `left × right` to `output`, from `first` on and in rows that are `stride` apart.
///
/// A panel would touch one cache line in each row, which no prefetcher follows. So blocks of
/// columns are copied in and out whole.
///
/// # Safety
/// No other thread may be writing those places.
#[inline(always)]
pub(crate) unsafe fn multiply_wide<S: Simd>(
    simd: S,
    left: Matrix,
    right: Matrix,
    output: &Output,
    [first, stride]: [usize; 2],
) {
    let mut block = Buffer::stale(right.rows * COLUMNS);
    let mut product = Buffer::stale(left.rows * COLUMNS);
    for columns in ranges(right.columns, COLUMNS) {
        let (width, source) = (columns.len(), right.columns(columns.clone()));
        for (row, copy) in block.chunks_mut(COLUMNS).enumerate() {
            slice::copy(simd, &mut copy[..width], source.row(row));
        }
        multiply(
            simd,
            left,
            Matrix::strided(&block, right.rows, width, COLUMNS),
            Start::Zero,
            &mut product,
            COLUMNS,
        );
        for (row, product) in product.chunks(COLUMNS).enumerate() {
            // SAFETY: the caller has these places alone.
            unsafe {
                output.write(
                    simd,
                    first + row * stride + columns.start,
                    &product[..width],
                )
            };
        }
    }
}
