//! Cutting a count into ranges.

use std::ops::Range;

/// `0..count` in ranges of `size`, of which the last may be shorter.
pub(crate) fn ranges(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let starts = (0..count).step_by(size);
    starts.map(move |start| start..count.min(start + size))
}

/// `0..count` in the fewest ranges of at most `size`, all about equally long.
pub(crate) fn even_ranges(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let even = if count <= size {
        size
    } else {
        count.div_ceil(count.div_ceil(size))
    };
    ranges(count, even)
}
