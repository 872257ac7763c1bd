//! Vectors as plain arrays, which the compiler maps to whatever the target always has.
//!
//! pulp's own fallback emulates a fused multiply-add through a library call per lane.

use super::Simd;

/// `LANES` lanes, with tiles sized for `REGISTERS` registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable<const LANES: usize, const REGISTERS: usize>;

macro_rules! lane_wise {
    ($($name:ident($first:ident $(, $rest:ident)*) $value:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $first: Self::Raw $(, $rest: Self::Raw)*) -> Self::Raw {
            let mut result = $first;
            for lane in 0..LANES {
                let $first = $first[lane];
                $(let $rest = $rest[lane];)*
                result[lane] = $value;
            }
            result
        }
    )*};
}

impl<const LANES: usize, const REGISTERS: usize> Simd for Portable<LANES, REGISTERS>
where
    [f32; LANES]: bytemuck::Pod,
{
    type Raw = [f32; LANES];
    const REGISTERS: usize = REGISTERS;

    #[inline(always)]
    fn run<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn raw_splat(self, value: f32) -> Self::Raw {
        [value; LANES]
    }

    #[inline(always)]
    fn sum(self, a: Self::Raw) -> f32 {
        a.iter().sum()
    }

    lane_wise! {
        add(a, b) a + b;
        sub(a, b) a - b;
        mul(a, b) a * b;
        div(a, b) a / b;
        mul_add(a, b, c) a * b + c;
        sqrt(a) a.sqrt();
        abs(a) a.abs();
        at_least(a, floor) if a < floor { floor } else { a };
        at_most(a, ceiling) if a > ceiling { ceiling } else { a };
        zero_where_less(a, test, limit) if test < limit { 0.0 } else { a };
        low_bits_to_exponent(a) f32::from_bits(a.to_bits() << (f32::MANTISSA_DIGITS - 1));
    }
}
