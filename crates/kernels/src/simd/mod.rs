//! One vector type over all instruction sets, so that each kernel is written once.
//!
//! A value of a [`Simd`] type proves that the CPU has its instructions. Generic code only
//! compiles to them when it is inlined into [`Simd::run`], so every function and closure that
//! touches a [`Vector`] is `#[inline(always)]`.

mod math;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod native;
mod portable;
pub(crate) mod slice;
mod vectors;

use std::ops::{Add, Div, Mul, Sub};

pub use math::{EXP_ERROR, SIGMOID_ERROR, TANH_ERROR, TINY};
pub(crate) use vectors::{Vectors, dispatch};

/// The lanes of the widest vector.
pub(crate) const MAX_LANES: usize = 16;

/// The operations that differ between instruction sets.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type Raw: bytemuck::Pod;
    const LANES: usize = size_of::<Self::Raw>() / size_of::<f32>();
    /// The number of vector registers, which sets the size of a product's tile.
    const REGISTERS: usize;

    /// Runs `body` with this instruction set enabled.
    fn run<R>(self, body: impl FnOnce() -> R) -> R;
    fn raw_splat(self, value: f32) -> Self::Raw;
    fn add(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn sub(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn mul(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn div(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// `a * b + c`, fused where the CPU can.
    fn mul_add(self, a: Self::Raw, b: Self::Raw, c: Self::Raw) -> Self::Raw;
    fn sqrt(self, a: Self::Raw) -> Self::Raw;
    fn abs(self, a: Self::Raw) -> Self::Raw;
    /// The larger value, or NaN if `a` is NaN.
    fn at_least(self, a: Self::Raw, floor: Self::Raw) -> Self::Raw;
    /// The smaller value, or NaN if `a` is NaN.
    fn at_most(self, a: Self::Raw, ceiling: Self::Raw) -> Self::Raw;
    /// Zero where `test < limit`, and `a` elsewhere.
    fn zero_where_less(self, a: Self::Raw, test: Self::Raw, limit: Self::Raw) -> Self::Raw;
    /// Moves the lowest bits of each lane into its exponent field.
    fn low_bits_to_exponent(self, a: Self::Raw) -> Self::Raw;
    fn sum(self, a: Self::Raw) -> f32;

    #[inline(always)]
    fn wrap(self, raw: Self::Raw) -> Vector<Self> {
        Vector { raw, simd: self }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        self.wrap(self.raw_splat(value))
    }

    /// The first `LANES` values.
    #[inline(always)]
    fn load(self, values: &[f32]) -> Vector<Self> {
        self.wrap(bytemuck::pod_read_unaligned(bytemuck::cast_slice(
            &values[..Self::LANES],
        )))
    }

    /// A whole number of vectors in a [`Buffer`](crate::buffer::Buffer), from a vector's start.
    #[inline(always)]
    fn vectors(values: &[f32]) -> &[Self::Raw] {
        bytemuck::cast_slice(values)
    }

    /// The same as [`vectors`](Self::vectors), to change them.
    #[inline(always)]
    fn vectors_mut(values: &mut [f32]) -> &mut [Self::Raw] {
        bytemuck::cast_slice_mut(values)
    }

    /// At most `LANES` values, followed by `filler`.
    #[inline(always)]
    fn load_partial(self, values: &[f32], filler: f32) -> Vector<Self> {
        let mut lanes = [filler; MAX_LANES];
        lanes[..values.len()].copy_from_slice(values);
        self.load(&lanes)
    }
}

/// A register of `f32` lanes.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd> {
    pub raw: S::Raw,
    pub simd: S,
}

impl<S: Simd> Vector<S> {
    /// Overwrites the first `LANES` values.
    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        values[..S::LANES].copy_from_slice(self.lanes());
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[f32] {
        bytemuck::cast_slice(std::slice::from_ref(&self.raw))
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.simd
            .wrap(self.simd.mul_add(self.raw, factor.raw, addend.raw))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.simd.wrap(self.simd.sqrt(self.raw))
    }

    /// The larger value, or NaN where `self` is NaN.
    #[inline(always)]
    pub fn at_least(self, floor: Self) -> Self {
        self.simd.wrap(self.simd.at_least(self.raw, floor.raw))
    }

    /// The smaller value, or NaN where `self` is NaN.
    #[inline(always)]
    pub fn at_most(self, ceiling: Self) -> Self {
        self.simd.wrap(self.simd.at_most(self.raw, ceiling.raw))
    }

    /// Zero where the magnitude of `test` is below `limit`. A NaN is not below anything.
    #[inline(always)]
    pub fn zero_where_small(self, test: Self, limit: f32) -> Self {
        let simd = self.simd;
        simd.wrap(simd.zero_where_less(self.raw, simd.abs(test.raw), simd.raw_splat(limit)))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.sum(self.raw)
    }
}

macro_rules! operator {
    ($($name:ident $method:ident),*) => {$(
        impl<S: Simd> $name for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.simd.wrap(self.simd.$method(self.raw, other.raw))
            }
        }

        impl<S: Simd> $name<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                $name::$method(self, self.simd.splat(other))
            }
        }

        impl<S: Simd> $name<Vector<S>> for f32 {
            type Output = Vector<S>;
            #[inline(always)]
            fn $method(self, other: Vector<S>) -> Vector<S> {
                $name::$method(other.simd.splat(self), other)
            }
        }
    )*};
}

operator!(Add add, Sub sub, Mul mul, Div div);

/// Has a cache line on its way before it is needed.
#[inline(always)]
pub(crate) fn prefetch(_address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
    }
}
