//! A result that several threads write at once, and that nothing fills with zeros first.

use std::marker::PhantomData;

use crate::buffer::POISONS;
use crate::simd::Simd;

/// An array whose threads' pieces interleave, so that slices cannot split it.
pub(crate) struct Output<'a> {
    start: *mut f32,
    length: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the values are only reached through `write`, whose callers keep their ranges apart.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    /// One that overwrites `values`.
    pub fn over(values: &'a mut [f32]) -> Self {
        Self {
            start: values.as_mut_ptr(),
            length: values.len(),
            borrow: PhantomData,
        }
    }

    /// A new vector of `length` values, with what `fill` returns.
    ///
    /// # Safety
    /// `fill` must [`write`](Self::write) every value.
    pub unsafe fn fresh<R>(length: usize, fill: impl FnOnce(Output) -> R) -> (Vec<f32>, R) {
        let mut values = Vec::with_capacity(length);
        if POISONS {
            values.resize(length, f32::NAN);
        }
        let result = fill(Output {
            start: values.as_mut_ptr(),
            length,
            borrow: PhantomData,
        });
        // SAFETY: the capacity is at least `length`, and the caller has written that many values.
        unsafe { values.set_len(length) };
        (values, result)
    }

    /// Puts `values` at `start`.
    ///
    /// # Safety
    /// No other thread may be writing any of these places.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(&self, _: S, start: usize, values: &[f32]) {
        assert!(start <= self.length && values.len() <= self.length - start);
        // SAFETY: the range lies in the array, which `values` cannot borrow, and the caller has it
        // alone. Each copy lies within both.
        unsafe {
            let (source, target) = (values.as_ptr(), self.start.add(start));
            let Some(last) = values.len().checked_sub(S::LANES) else {
                return target.copy_from_nonoverlapping(source, values.len());
            };
            // Rows are a few vectors, for which a call costs more than the copy. The last vector
            // overlaps its neighbour instead of leaving a scalar tail.
            for at in (0..values.len()).step_by(S::LANES).map(|at| at.min(last)) {
                let vector = source.add(at).cast::<S::Raw>().read_unaligned();
                target.add(at).cast::<S::Raw>().write_unaligned(vector);
            }
        }
    }
}
