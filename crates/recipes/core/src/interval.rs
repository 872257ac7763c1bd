//! The 95% interval of a score.

use rand::Rng;
use refrain_tensor::Seed;

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_964;
/// Student's, for 1 to 4 degrees of freedom.
const FEW: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
const RESAMPLES: usize = 1000;

/// Wilson's interval for a `share` of `count` independent items.
pub fn of_share(share: f64, count: usize) -> [f64; 2] {
    let (share, weight) = (share.min(1.0), Z * Z / count as f64);
    let margin = (weight * share * (1.0 - share) + weight * weight / 4.0).sqrt();
    [-margin, margin]
        .map(|margin| ((share + weight / 2.0 + margin) / (1.0 + weight)).clamp(0.0, 1.0))
}

/// The bootstrap's interval for the `score` of some independent `units`, such as recordings, whose
/// own items may be alike. Few units give too narrow a one, so it is widened as Student's is. It is
/// NaN for a single unit.
pub fn resampled<T>(units: &[T], score: impl Fn(&[&T]) -> f64) -> [f64; 2] {
    let (count, mut rng) = (units.len(), Seed::new(0).rng());
    let draw = |_| {
        let drawn = (0..count).map(|_| &units[rng.random_range(0..count)]);
        score(&Vec::from_iter(drawn))
    };
    let mut scores = Vec::from_iter((0..RESAMPLES).map(draw).filter(|score| score.is_finite()));
    if count < 2 || scores.is_empty() {
        return [f64::NAN; 2];
    }
    scores.sort_by(f64::total_cmp);
    let freedom = (count - 1) as f64;
    let for_many = Z + 2.37 / freedom + 3.4 / freedom.powi(2);
    let student = FEW.get(count - 2).copied().unwrap_or(for_many);
    let value = score(&Vec::from_iter(units));
    let factor = student / Z * (count as f64 / freedom).sqrt();
    let [low, high] = [scores.len() / 40, scores.len() - 1 - scores.len() / 40]
        .map(|rank| value + factor * (scores[rank] - value));
    [low.min(value), high.max(value)]
}

/// The interval that holds both. The bootstrap alone has no width where no item is wrong.
pub fn widest(one: [f64; 2], other: [f64; 2]) -> [f64; 2] {
    [one[0].min(other[0]), one[1].max(other[1])]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilsons_interval_has_its_published_values() {
        // Newcombe 1998, table II.
        for (hits, count, expected) in [(81, 263, [0.2553, 0.3662]), (0, 20, [0.0, 0.1611])] {
            let found = of_share(f64::from(hits) / count as f64, count);
            assert!(
                (0..2).all(|end| (found[end] - expected[end]).abs() < 1e-4),
                "{found:?}"
            );
        }
    }

    #[test]
    fn the_bootstrap_covers_a_mean_as_often_as_it_says() {
        let mut rng = Seed::new(1).rng();
        for count in [3, 6, 30] {
            let covers = |_: &usize| {
                let units = Vec::from_iter(
                    (0..count).map(|_| rng.sample::<f64, _>(rand_distr::StandardNormal)),
                );
                let [low, high] = resampled(&units, |units| {
                    units.iter().copied().sum::<f64>() / units.len() as f64
                });
                (low..high).contains(&0.0)
            };
            let covered = (0..300).filter(covers).count();
            assert!(
                (273..=296).contains(&covered),
                "{covered} of 300 with {count}"
            );
        }
    }
}
