//! AVX-512, AVX2 and NEON, on pulp's checked tokens.

use super::Simd;

/// The methods that pulp already has in the same form for every instruction set.
macro_rules! through_pulp {
    () => {
        type Raw = <Self as pulp::Simd>::f32s;
        const REGISTERS: usize = <Self as pulp::Simd>::REGISTER_COUNT;

        #[inline(always)]
        fn run<R>(self, body: impl FnOnce() -> R) -> R {
            Self::vectorize(self, body)
        }

        through_pulp!(raw_splat splat_f32s (value: f32) Self::Raw);
        through_pulp!(add add_f32s (a: Self::Raw, b: Self::Raw) Self::Raw);
        through_pulp!(sub sub_f32s (a: Self::Raw, b: Self::Raw) Self::Raw);
        through_pulp!(mul mul_f32s (a: Self::Raw, b: Self::Raw) Self::Raw);
        through_pulp!(div div_f32s (a: Self::Raw, b: Self::Raw) Self::Raw);
        through_pulp!(mul_add mul_add_f32s (a: Self::Raw, b: Self::Raw, c: Self::Raw) Self::Raw);
        through_pulp!(sqrt sqrt_f32s (a: Self::Raw) Self::Raw);
        through_pulp!(sum reduce_sum_f32s (a: Self::Raw) f32);

        // pulp's own `abs` is not always inlined, and then costs a call and every register.
        #[inline(always)]
        fn abs(self, a: Self::Raw) -> Self::Raw {
            let all_but_sign = pulp::Simd::splat_u32s(self, u32::MAX >> 1);
            pulp::cast(pulp::Simd::and_u32s(self, pulp::cast(a), all_but_sign))
        }

#[inline(always)]
        fn low_bits_to_exponent(self, a: Self::Raw) -> Self::Raw {
            let shift = pulp::Simd::splat_u32s(self, f32::MANTISSA_DIGITS - 1);
            pulp::cast(pulp::Simd::wrapping_dyn_shl_u32s(self, pulp::cast(a), shift))
        }
    };
    ($name:ident $theirs:ident ($($argument:ident: $kind:ty),*) $result:ty) => {
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            pulp::Simd::$theirs(self, $($argument),*)
        }
    };
}

/// Zero where `less`, and `a` elsewhere. With AVX2 this would take two instructions instead of one.
#[inline(always)]
fn selected<S: pulp::Simd>(simd: S, less: S::m32s, a: S::u32s) -> S::u32s {
    simd.select_u32s(less, simd.splat_u32s(0), a)
}

/// pulp leaves the NaN behaviour of its own `max` open, so the instructions are named. x86's
/// return their second operand when either is NaN, and NEON's return NaN.
macro_rules! instruction_set {
    ($token:ty, $feature:ident, $max:ident, $min:ident, |$simd:ident, $less:ident, $a:ident| $zeroed:expr) => {
        impl Simd for $token {
            through_pulp!();

            #[inline(always)]
            fn zero_where_less(
                self,
                $a: Self::Raw,
                test: Self::Raw,
                limit: Self::Raw,
            ) -> Self::Raw {
                let ($simd, $less) = (self, pulp::Simd::less_than_f32s(self, test, limit));
                pulp::cast($zeroed)
            }

            #[inline(always)]
            fn at_least(self, a: Self::Raw, floor: Self::Raw) -> Self::Raw {
                pulp::cast(self.$feature.$max(pulp::cast(floor), pulp::cast(a)))
            }

            #[inline(always)]
            fn at_most(self, a: Self::Raw, ceiling: Self::Raw) -> Self::Raw {
                pulp::cast(self.$feature.$min(pulp::cast(ceiling), pulp::cast(a)))
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
instruction_set!(
    pulp::x86::V4,
    avx512f,
    _mm512_max_ps,
    _mm512_min_ps,
    |simd, less, a| selected(simd, less, pulp::cast(a))
);
#[cfg(target_arch = "x86_64")]
instruction_set!(
    pulp::x86::V3,
    avx,
    _mm256_max_ps,
    _mm256_min_ps,
    |simd, less, a| simd.avx._mm256_andnot_ps(pulp::cast(less), pulp::cast(a))
);
#[cfg(target_arch = "aarch64")]
instruction_set!(
    pulp::aarch64::Neon,
    neon,
    vmaxq_f32,
    vminq_f32,
    |simd, less, a| selected(simd, less, pulp::cast(a))
);
