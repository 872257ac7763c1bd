//! Probabilities that come true as often as they say, by Platt's method.

use serde::{Deserialize, Serialize};

/// How many examples' worth of belief there is that the probabilities are right as they are.
const PRIOR: f64 = 1.0;
const LEAST_SLOPE: f64 = 0.05;

/// A straight line through the logits, which keeps their order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Odds {
    slope: f64,
    offset: f64,
}

fn logit(probability: f64) -> f64 {
    let bounded = probability.clamp(1e-7, 1.0 - 1e-7);
    (bounded / (1.0 - bounded)).ln()
}

impl Odds {
    /// From held-out probabilities, and whether each came true.
    pub fn fit(trials: &[(f64, bool)]) -> Self {
        let mut own = Self {
            slope: 1.0,
            offset: 0.0,
        };
        // Newton's method, in steps that are short enough not to overshoot.
        for _ in 0..200 {
            let mut gradient = [own.slope - 1.0, own.offset].map(|own| own * PRIOR);
            let [mut squares, mut products, mut weights] = [PRIOR, 0.0, PRIOR];
            for &(probability, is_true) in trials {
                let (given, fitted) = (logit(probability), own.apply(probability));
                let (error, weight) = (fitted - f64::from(is_true), fitted * (1.0 - fitted));
                gradient = [gradient[0] + error * given, gradient[1] + error];
                squares += weight * given * given;
                products += weight * given;
                weights += weight;
            }
            let step = (weights * gradient[0] - products * gradient[1])
                / (squares * weights - products * products);
            let step = step.clamp(-0.1, 0.1).min(own.slope - LEAST_SLOPE);
            own.slope -= step;
            own.offset -= ((gradient[1] - products * step) / weights).clamp(-0.5, 0.5);
        }
        own
    }

    /// The calibrated probability.
    pub fn apply(&self, probability: f64) -> f64 {
        1.0 / (1.0 + (-self.slope * logit(probability) - self.offset).exp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_sure_probabilities_become_the_shares_that_came_true() {
        let group = |said, tenths| (0..2000).map(move |index| (said, index % 10 < tenths));
        let odds = Odds::fit(&Vec::from_iter(group(0.9999, 8).chain(group(0.9, 3))));
        assert!((odds.apply(0.9999) - 0.8).abs() < 0.01 && (odds.apply(0.9) - 0.3).abs() < 0.01);
        let contrary = Odds::fit(&Vec::from_iter(group(0.99, 2).chain(group(0.6, 8))));
        assert!(
            contrary.apply(0.99) > contrary.apply(0.6) && (contrary.apply(0.9) - 0.5).abs() < 0.05
        );
        assert!((Odds::fit(&[]).apply(0.7) - 0.7).abs() < 1e-9);
    }
}
