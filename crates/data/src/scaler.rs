//! Bringing a column to a mean of 0 and a deviation of 1, and back.

use serde::{Deserialize, Serialize};

/// Values that differ by less than this share of their size differ by rounding alone.
const CONSTANT: f64 = 1e-12;

/// The count, the mean and the spread of some values, taken one at a time. NaN is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    count: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    /// Takes in a value by Welford's update, which stays exact for values far from zero.
    pub fn add(&mut self, value: f64) {
        if !value.is_nan() {
            let surprise = value - self.mean;
            self.count += 1;
            self.mean += surprise / self.count as f64;
            self.squares += surprise * (value - self.mean);
        }
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Their mean, or 0 if there are none.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The root of their mean squared distance from the mean. It is exactly 0 for a constant.
    pub fn deviation(&self) -> f64 {
        let deviation = (self.squares / self.count.max(1) as f64).sqrt();
        let is_constant = deviation <= CONSTANT * self.mean.abs();
        if is_constant { 0.0 } else { deviation }
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

/// Whether `values` have a longer upper tail than an exponential distribution, whose skewness is 2.
pub fn is_skewed(values: &[f64]) -> bool {
    let moments = Moments::from_iter(values.iter().copied());
    let cube = |value: &f64| ((value - moments.mean()) / moments.deviation()).powi(3);
    moments.deviation() > 0.0 && values.iter().map(cube).sum::<f64>() / values.len() as f64 > 2.0
}

/// Standardises a column. A constant one becomes 0 whatever it later holds, since a model has
/// learnt nothing of it.
///
/// ```
/// use refrain_data::Scaler;
///
/// let scaler = Scaler::new([1.0, f64::NAN, 5.0].into_iter().collect());
/// assert_eq!((scaler.apply(7.0), scaler.invert(-1.0)), (2.0, 1.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaler {
    mean: f64,
    deviation: f64,
    /// Values are first replaced by `asinh(value / unit)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    asinh: Option<f64>,
}

impl Scaler {
    /// One for values with these moments.
    pub fn new(moments: Moments) -> Self {
        Self::given(moments.mean(), moments.deviation())
    }

    /// One that first takes `asinh(value / unit)`, which is linear near zero and logarithmic far
    /// from it, on both sides. The unit is the median size of the `values` that are not zero.
    pub fn with_asinh(values: &[f64]) -> Self {
        Self::with_asinh_of(values, 1.0)
    }

    /// The same with a `share` of that median as the unit.
    pub fn with_asinh_of(values: &[f64], share: f64) -> Self {
        let sizes = values.iter().map(|value| value.abs());
        let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
        sizes.sort_by(f64::total_cmp);
        let unit = share * sizes.get(sizes.len() / 2).copied().unwrap_or(1.0);
        Self {
            asinh: Some(unit),
            ..Self::new(values.iter().map(|value| (value / unit).asinh()).collect())
        }
    }

    /// One with a known mean and deviation.
    pub fn given(mean: f64, deviation: f64) -> Self {
        Self {
            mean,
            deviation,
            asinh: None,
        }
    }

    /// What is subtracted.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// What the result is divided by, or 0 for a constant.
    pub fn deviation(&self) -> f64 {
        self.deviation
    }

    /// The unit of the asinh transform, if that comes first.
    pub fn asinh_unit(&self) -> Option<f64> {
        self.asinh
    }

    /// Whether the column was constant.
    pub fn is_constant(&self) -> bool {
        self.deviation == 0.0
    }

    /// The scaled value. NaN stays NaN.
    pub fn apply(&self, value: f64) -> f64 {
        let distance = self.asinh.map_or(value, |unit| (value / unit).asinh()) - self.mean;
        if self.is_constant() {
            0.0 * distance
        } else {
            distance / self.deviation
        }
    }

    /// The value in the column's own units.
    pub fn invert(&self, scaled: f64) -> f64 {
        let value = self.mean + scaled * self.deviation;
        self.asinh.map_or(value, |unit| unit * value.sinh())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_offsets_and_constants_scale_soundly() {
        let scaler = Scaler::new([1e9 + 1.0, 1e9 + 3.0].into_iter().collect());
        assert_eq!(scaler.apply(1e9), -2.0);
        let constant = Scaler::new([0.1 + 0.2, 0.3, 0.3].into_iter().collect());
        assert_eq!(constant.apply(5.0), 0.0);
        assert!(constant.apply(f64::NAN).is_nan() && (constant.invert(9.0) - 0.3).abs() < 1e-15);
    }

    #[test]
    fn asinh_draws_in_a_long_tail_and_comes_back() {
        let values = [-3.0, 0.0, 0.5, 1.0, 2.0, 10_000.0];
        let scaler = Scaler::with_asinh(&values);
        assert_eq!(scaler.asinh, Some(2.0));
        assert!(scaler.apply(2.0) - scaler.apply(0.0) > 0.2);
        for value in values {
            assert!((scaler.invert(scaler.apply(value)) - value).abs() < 1e-9);
        }
    }
}
