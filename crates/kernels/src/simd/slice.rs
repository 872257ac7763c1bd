//! Vector loops over slices of any length.

use super::{Simd, Vector};

/// Replaces the vectors of `changed` by what `body` makes of them and of those of `read`.
/// All slices have one length. Lanes past the end hold zero and are not stored.
#[inline(always)]
pub(crate) fn update<S: Simd, const CHANGED: usize, const READ: usize>(
    simd: S,
    changed: [&mut [f32]; CHANGED],
    read: [&[f32]; READ],
    mut body: impl FnMut([Vector<S>; CHANGED], [Vector<S>; READ]) -> [Vector<S>; CHANGED],
) {
    let length = if CHANGED > 0 {
        changed[0].len()
    } else {
        read[0].len()
    };
    let whole = length - length % S::LANES;
    let (mut old, mut other) = ([simd.splat(0.0); CHANGED], [simd.splat(0.0); READ]);
    for vector in 0..length / S::LANES {
        let at = vector * S::LANES;
        for index in 0..CHANGED {
            old[index] = simd.load(&changed[index][..length][at..]);
        }
        for index in 0..READ {
            other[index] = simd.load(&read[index][..length][at..]);
        }
        let new = body(old, other);
        for index in 0..CHANGED {
            new[index].store(&mut changed[index][..length][at..]);
        }
    }
    if whole < length {
        for index in 0..CHANGED {
            old[index] = simd.load_partial(&changed[index][whole..], 0.0);
        }
        for index in 0..READ {
            other[index] = simd.load_partial(&read[index][whole..], 0.0);
        }
        let new = body(old, other);
        for index in 0..CHANGED {
            changed[index][whole..].copy_from_slice(&new[index].lanes()[..length - whole]);
        }
    }
}

/// `copy_from_slice` without a call, for rows of a few vectors.
#[inline(always)]
pub(crate) fn copy<S: Simd>(simd: S, target: &mut [f32], source: &[f32]) {
    let Some(last) = target.len().checked_sub(S::LANES) else {
        return target.copy_from_slice(source);
    };
    let mut at = 0;
    loop {
        // The last vector overlaps its neighbour instead of leaving a scalar tail.
        let start = at.min(last);
        simd.load(&source[start..]).store(&mut target[start..]);
        if start == last {
            return;
        }
        at += S::LANES;
    }
}

/// `target += source`.
#[inline(always)]
pub(crate) fn add<S: Simd>(simd: S, target: &mut [f32], source: &[f32]) {
    let source = source[..target.len()].chunks_exact(S::LANES);
    let rest = source.remainder();
    let mut target = target.chunks_exact_mut(S::LANES);
    for (target, source) in target.by_ref().zip(source) {
        (simd.load(target) + simd.load(source)).store(target);
    }
    for (target, source) in target.into_remainder().iter_mut().zip(rest) {
        *target += source;
    }
}

/// Zeroes the values below [`super::TINY`].
#[inline(always)]
pub(crate) fn flush<S: Simd>(simd: S, values: &mut [f32]) {
    update(
        simd,
        [values],
        [],
        #[inline(always)]
        |[value], []| [value.flush()],
    );
}

/// How many values are added in `f32` before the sum moves to `f64`.
pub(crate) const SUM_BLOCK: usize = 1024;

/// The sum of the squares of at most [`SUM_BLOCK`] values.
#[inline(always)]
pub(crate) fn sum_of_squares<S: Simd>(simd: S, values: &[f32]) -> f32 {
    // Four sums hide the latency of the additions.
    let mut sums = [simd.splat(0.0); 4];
    let groups = values.chunks_exact(sums.len() * S::LANES);
    update(
        simd,
        [],
        [groups.remainder()],
        #[inline(always)]
        |[], [value]| {
            sums[0] = value.mul_add(value, sums[0]);
            []
        },
    );
    for group in groups {
        for (sum, vector) in sums.iter_mut().zip(group.chunks_exact(S::LANES)) {
            *sum = simd.load(vector).mul_add(simd.load(vector), *sum);
        }
    }
    (sums[0] + sums[1] + sums[2] + sums[3]).sum()
}
