//! Probabilities with an exponent of their own.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::Mul;

/// `fraction × 2^exponent`. Like a logarithm it cannot underflow, but it adds without `exp` and
/// `ln`, and keeps its relative precision over any number of frames.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wide {
    fraction: f64,
    exponent: i64,
}

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// A term this many binary places below a sum's largest does not change it.
const NEGLIGIBLE: i64 = -200;

/// `2^exponent`, or zero if that is negligible.
#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    let biased = if exponent < NEGLIGIBLE {
        0
    } else {
        exponent.min(BIAS) + BIAS
    };
    f64::from_bits((biased as u64) << FRACTION_BITS)
}

impl Wide {
    /// Its exponent is below any other, yet a few of them add without overflow.
    pub const ZERO: Self = Self {
        fraction: 0.0,
        exponent: i64::MIN / 8,
    };
    pub const ONE: Self = Self {
        fraction: 1.0,
        exponent: 0,
    };

    /// `exp(logarithm)`, for a logarithm that is not NaN and not much above zero.
    #[inline(always)]
    pub fn exp(logarithm: f64) -> Self {
        let binary = logarithm * LOG2_E;
        if binary < Self::ZERO.exponent as f64 {
            return Self::ZERO;
        }
        let exponent = binary as i64;
        Self {
            fraction: (binary - exponent as f64).exp2(),
            exponent,
        }
    }

    pub fn ln(self) -> f64 {
        self.fraction.ln() + self.exponent as f64 * LN_2
    }

    pub fn is_zero(self) -> bool {
        self.fraction == 0.0
    }

    /// The sum, with its fraction in `1..2` again.
    #[inline(always)]
    pub fn sum(terms: [Self; 3]) -> Self {
        let largest = terms[0]
            .exponent
            .max(terms[1].exponent)
            .max(terms[2].exponent);
        let [a, b, c] = terms.map(|term| term.fraction * power_of_two(term.exponent - largest));
        let bits = (a + b + c).to_bits();
        if bits == 0 || largest <= Self::ZERO.exponent {
            return Self::ZERO;
        }
        let fraction = bits & ((1 << FRACTION_BITS) - 1) | 1f64.to_bits();
        Self {
            fraction: f64::from_bits(fraction),
            exponent: largest + (bits >> FRACTION_BITS) as i64 - BIAS,
        }
    }

    /// `self / whole`, for a part of that whole.
    #[inline(always)]
    pub fn share_of(self, whole: Self) -> f64 {
        self.fraction / whole.fraction * power_of_two(self.exponent - whole.exponent)
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            fraction: self.fraction * other.fraction,
            exponent: self.exponent + other.exponent,
        }
    }
}
