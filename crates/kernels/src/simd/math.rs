//! `exp`, `sigmoid` and `tanh` on vectors. Each keeps NaN and never returns a subnormal.

use super::{Simd, Vector};

/// States, gradients and first moments of a smaller magnitude are stored as zero.
///
/// The product of two values that pass is still a normal number. Subnormal operands slow some
/// CPUs a hundredfold, and Rust does not allow turning them off in the floating-point mode.
pub const TINY: f32 = 1e-18;

/// The largest relative error of the kernels' `exp`, for arguments within ±43.
pub const EXP_ERROR: f32 = 3e-7;

/// The largest relative error of the kernels' sigmoid, for results above [`TINY`].
pub const SIGMOID_ERROR: f32 = 4e-7;

/// The largest relative error of the kernels' `tanh`, for results above [`TINY`] in magnitude.
pub const TANH_ERROR: f32 = 5e-7;

/// `exp(-43)` is a fifth of [`TINY`], so clamping there changes nothing that is kept.
const EXP_LIMIT: f32 = 43.0;

/// Minimax fit of `exp` for relative error on `±ln(2)/2`, constant term first.
const EXP_TERMS: [f32; 6] = [
    1.0,
    0.999_999_7,
    0.499_991_48,
    0.166_676_37,
    0.041_898_098,
    0.008_290_283,
];

/// Minimax fit of `tanh(x)/x` as a ratio of polynomials in `x²`, for `|x| <= 9`.
const TANH_NUMERATOR: [f32; 5] = [
    1.0,
    0.133_839_8,
    0.003_498_996,
    2.066_126_6e-5,
    1.341_982_6e-8,
];
const TANH_DENOMINATOR: [f32; 5] = [1.0, 0.467_173, 0.025_890_207, 3.291_038_7e-4, 7.804_731e-7];
const TANH_LIMIT: f32 = 9.0;

impl<S: Simd> Vector<S> {
    /// Zero where the magnitude is below [`TINY`].
    #[inline(always)]
    pub fn flush(self) -> Self {
        self.zero_where_small(self, TINY)
    }

    /// `exp` of a value that is at most `EXP_LIMIT`. Results stop falling at `exp(-EXP_LIMIT)`.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let [fraction, power] = self.at_least(self.simd.splat(-EXP_LIMIT)).exp_factors(1.0);
        fraction * power
    }

    /// Two factors of `exp(sign × self)`, for a value within the limit and a `sign` of ±1.
    #[inline(always)]
    fn exp_factors(self, sign: f32) -> [Self; 2] {
        // Adding 1.5 * 2^23 rounds to an integer, which then lies in the lowest bits. The 127
        // is the exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // ln(2) in two parts, of which the first has so few bits that its multiples are exact.
        const LN_2_HIGH: f32 = 355.0 / 512.0;
        const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

        let simd = self.simd;
        let rounded = self.mul_add(
            simd.splat(sign * std::f32::consts::LOG2_E),
            simd.splat(ROUNDER),
        );
        let power = rounded - ROUNDER;
        let rest = power.mul_add(simd.splat(-sign * LN_2_HIGH), self);
        let rest = power.mul_add(simd.splat(-sign * LN_2_LOW), rest);
        let [a, b, c, d, e, f] = EXP_TERMS;
        [
            rest.polynomial([a, sign * b, c, sign * d, e, sign * f]),
            simd.wrap(simd.low_bits_to_exponent(rounded.raw)),
        ]
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let simd = self.simd;
        let limited = self
            .at_most(simd.splat(EXP_LIMIT))
            .at_least(simd.splat(-EXP_LIMIT));
        let [fraction, power] = limited.exp_factors(-1.0);
        1.0 / fraction.mul_add(power, simd.splat(1.0))
    }

    /// Past the limit the ratio stays constant and the result grows, so the final clamp gives
    /// exactly ±1 and a gradient of exactly zero.
    #[inline(always)]
    pub fn tanh(self) -> Self {
        let simd = self.simd;
        let square = (self * self).at_most(simd.splat(TANH_LIMIT * TANH_LIMIT));
        let ratio = self * square.polynomial(TANH_NUMERATOR) / square.polynomial(TANH_DENOMINATOR);
        ratio.at_most(simd.splat(1.0)).at_least(simd.splat(-1.0))
    }

    #[inline(always)]
    fn polynomial<const N: usize>(self, terms: [f32; N]) -> Self {
        let mut value = self.simd.splat(terms[N - 1]);
        for &term in terms[..N - 1].iter().rev() {
            value = value.mul_add(self, self.simd.splat(term));
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;
    use crate::simd::dispatch;

    /// `exp`, sigmoid and `tanh` of `x`.
    fn evaluate(isa: Isa, x: f32) -> [f32; 3] {
        dispatch!(isa, simd => {
            let x = simd.splat(x);
            [x.exp().lanes()[0], x.sigmoid().lanes()[0], x.tanh().lanes()[0]]
        })
    }

    #[test]
    fn errors_stay_within_the_stated_bounds() {
        let magnitudes = (2e-18f32.to_bits()..41f32.to_bits())
            .step_by(997)
            .map(f32::from_bits);
        for isa in Isa::available() {
            for x in magnitudes.clone().flat_map(|x| [x, -x]) {
                let wide = f64::from(x);
                let exact = [wide.exp(), 1.0 / (1.0 + (-wide).exp()), wide.tanh()];
                let bounds = [EXP_ERROR, SIGMOID_ERROR, TANH_ERROR];
                for ((found, exact), bound) in evaluate(isa, x).into_iter().zip(exact).zip(bounds) {
                    let error = (f64::from(found) / exact - 1.0).abs();
                    assert!(error <= bound.into(), "{isa:?} at {x}: {error} > {bound}");
                }
            }
        }
    }

    #[test]
    fn extremes_saturate_and_nan_stays() {
        for isa in Isa::available() {
            for large in [10.0, 1e4, f32::MAX, f32::INFINITY] {
                assert_eq!(evaluate(isa, large)[2], 1.0);
                assert_eq!(evaluate(isa, -large)[2], -1.0);
            }
            for large in [1e4, f32::MAX, f32::INFINITY] {
                assert_eq!(evaluate(isa, large)[1], 1.0);
                let [exp, sigmoid, _] = evaluate(isa, -large);
                assert!(
                    [exp, sigmoid]
                        .iter()
                        .all(|value| value.is_normal() && *value < TINY)
                );
            }
            assert_eq!(evaluate(isa, 0.0), [1.0, 0.5, 0.0]);
            assert!(evaluate(isa, f32::NAN).iter().all(|value| value.is_nan()));
        }
    }
}
