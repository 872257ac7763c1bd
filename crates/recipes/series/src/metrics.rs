//! The scores of predictions, from sums that add up over sites and batches.

use serde::Serialize;

/// A variance below this share of the mean square is rounding.
const CONSTANT: f64 = 1e-12;

/// What makes one value of several, such as their mean.
pub(crate) type Statistic = fn(Vec<f64>) -> f64;

/// How close predictions came. A score that is not defined, as for constant observations, is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The root of the mean squared error, in the target's units.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The Nash-Sutcliffe efficiency: 1 is perfect, and the observations' own mean scores 0.
    pub nse: f64,
    /// The Kling-Gupta efficiency (Gupta et al. 2009), of correlation, spread and bias.
    pub kge: f64,
    /// The square of Pearson's correlation, which overlooks errors of level and scale.
    pub r2: f64,
    /// The mean of predicted less observed, in the target's units.
    pub bias: f64,
    /// That as a share of the observed mean: -0.1 if a tenth of the total is missing.
    pub relative_bias: f64,
}

impl Metrics {
    /// The names of [`values`](Self::values), as a table has them.
    pub const NAMES: [&str; 7] = ["RMSE", "MAE", "NSE", "KGE", "r²", "bias", "relative"];

    /// All of them.
    pub fn values(&self) -> [f64; 7] {
        [
            self.rmse,
            self.mae,
            self.nse,
            self.kge,
            self.r2,
            self.bias,
            self.relative_bias,
        ]
    }

    /// The `statistic` of each score over `all`.
    pub(crate) fn across(all: &[Self], statistic: Statistic) -> Self {
        let [rmse, mae, nse, kge, r2, bias, relative_bias] = std::array::from_fn(|score| {
            statistic(all.iter().map(|metrics| metrics.values()[score]).collect())
        });
        Self {
            rmse,
            mae,
            nse,
            kge,
            r2,
            bias,
            relative_bias,
        }
    }
}

/// The mean of the `values` that are numbers. NaN without any.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
    values.iter().sum::<f64>() / values.len() as f64
}

/// Their median likewise.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
    values.sort_by(f64::total_cmp);
    let middle = values.len().saturating_sub(1) / 2..(values.len() / 2 + 1).min(values.len());
    mean(values[middle].iter().copied())
}

/// Sums over pairs of observed and predicted values, both less a `centre` near the observations,
/// without which large values would lose their digits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sums(pub [f64; 8]);

impl Sums {
    pub fn add(&mut self, observed: f64, predicted: f64, centre: f64) {
        let (a, b, error) = (observed - centre, predicted - centre, predicted - observed);
        let terms = [1.0, a, b, a * a, b * b, a * b, error.abs(), error * error];
        self.merge(&Self(terms));
    }

    pub fn merge(&mut self, other: &Self) {
        for (sum, term) in self.0.iter_mut().zip(other.0) {
            *sum += term;
        }
    }

    pub fn count(&self) -> usize {
        self.0[0] as usize
    }

    pub fn metrics(&self, centre: f64) -> Metrics {
        let [_, observed, predicted, products @ .., mae, mse] = self.0.map(|sum| sum / self.0[0]);
        let [observed_square, predicted_square, product] = products;
        let variance = |mean: f64, square: f64| {
            Some(square - mean * mean).filter(|&variance| variance > CONSTANT * square)
        };
        let own = variance(observed, observed_square).unwrap_or(f64::NAN);
        let theirs = variance(predicted, predicted_square);
        // A constant prediction correlates with nothing.
        let correlation = theirs.map_or(0.0 * own, |theirs| {
            ((product - observed * predicted) / (own.sqrt() * theirs.sqrt())).clamp(-1.0, 1.0)
        });
        let parts = [
            correlation,
            (theirs.unwrap_or(0.0) / own).sqrt(),
            (predicted + centre) / (observed + centre),
        ];
        let squares: f64 = parts.iter().map(|part| (part - 1.0).powi(2)).sum();
        let finite = |score: f64| if score.is_finite() { score } else { f64::NAN };
        Metrics {
            rmse: mse.sqrt(),
            mae,
            nse: 1.0 - mse / own,
            kge: finite(1.0 - squares.sqrt()),
            r2: correlation * correlation,
            bias: predicted - observed,
            relative_bias: finite((predicted - observed) / (observed + centre).abs()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(observed: [f64; 3], predicted: [f64; 3]) -> [f64; 7] {
        let mut sums = Sums::default();
        observed
            .into_iter()
            .zip(predicted)
            .for_each(|(observed, predicted)| sums.add(observed, predicted, 0.7));
        sums.metrics(0.7).values()
    }

    #[test]
    fn scores_follow_their_definitions() {
        for (predicted, expected) in [
            (
                [2.0, 4.0, 6.0],
                [
                    (14f64 / 3.0).sqrt(),
                    2.0,
                    -6.0,
                    1.0 - 2f64.sqrt(),
                    1.0,
                    2.0,
                    1.0,
                ],
            ),
            (
                [2.0; 3],
                [
                    (2f64 / 3.0).sqrt(),
                    2.0 / 3.0,
                    0.0,
                    1.0 - 2f64.sqrt(),
                    0.0,
                    0.0,
                    0.0,
                ],
            ),
            (
                [1.0, 3.0, 2.0],
                [(2f64 / 3.0).sqrt(), 2.0 / 3.0, 0.0, 0.5, 0.25, 0.0, 0.0],
            ),
        ] {
            let found = scores([1.0, 2.0, 3.0], predicted);
            assert!(
                found
                    .iter()
                    .zip(expected)
                    .all(|(found, expected)| (found - expected).abs() < 1e-12),
                "{found:?}"
            );
        }
        assert_eq!(
            scores([0.1; 3], [1.0, 2.0, 3.0]).map(f64::is_nan),
            [false, false, true, true, true, false, false]
        );
    }
}
