//! How well scores tell two classes apart.

use refrain_recipes_core::interval::of_share;

/// The bins of a calibration curve.
const BINS: usize = 10;
/// As in Kaggle's log loss, a probability counts as at least this far from 0 and 1.
const LEAST_PROBABILITY: f64 = 1e-15;
/// A threshold is judged by all that lie this near, since the single best one is mostly luck.
const NEAR: usize = 10;
/// Thresholds are tried in steps of one over this.
const STEPS: usize = 200;

/// Scores from 0 to 1, each with whether its item is positive.
#[derive(Clone, Debug)]
pub(crate) struct Ranking {
    /// Highest first.
    items: Vec<(f64, bool)>,
    positives: usize,
}

/// The results of calling items positive from a threshold on.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Decisions {
    /// The share that is right.
    pub accuracy: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
    /// The share of those called positive that are. Zero if none was.
    pub precision: f64,
    /// The share of the positive that were found. Zero if there are none.
    pub recall: f64,
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn count_positives(items: &[(f64, bool)]) -> usize {
    items.iter().filter(|item| item.1).count()
}

impl Ranking {
    pub fn new(items: impl IntoIterator<Item = (f64, bool)>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let positives = count_positives(&items);
        Self { items, positives }
    }

    fn negatives(&self) -> usize {
        self.items.len() - self.positives
    }

    /// The items that reach `threshold`, and the positive ones among them.
    fn called(&self, threshold: f64) -> (usize, usize) {
        let called = &self.items[..self.items.partition_point(|item| item.0 >= threshold)];
        (called.len(), count_positives(called))
    }

    pub fn decide(&self, threshold: f64) -> Decisions {
        let (called, found) = self.called(threshold);
        let right = found + self.negatives() - (called - found);
        Decisions {
            accuracy: share(right, self.items.len()),
            f1: share(2 * found, called + self.positives),
            precision: share(found, called),
            recall: share(found, self.positives),
        }
    }

    /// The chance that a positive item scores above a negative one. NaN without both.
    pub fn auc(&self) -> f64 {
        let (mut above, mut wins) = (0, 0.0);
        for tied in self.items.chunk_by(|a, b| a.0 == b.0) {
            let positives = count_positives(tied);
            wins += (tied.len() - positives) as f64 * (above as f64 + positives as f64 / 2.0);
            above += positives;
        }
        wins / (self.positives as f64 * self.negatives() as f64)
    }

    /// Its 95% interval, as that of a share with Hanley and McNeil's variance. Where that is 0,
    /// the share is one of the rarer class.
    pub fn auc_interval(&self) -> [f64; 2] {
        let area = self.auc();
        let (positives, negatives) = (self.positives as f64, self.negatives() as f64);
        let [above, below] = [area / (2.0 - area), 2.0 * area * area / (1.0 + area)]
            .map(|chance| chance - area * area);
        let variance =
            (area * (1.0 - area) + (positives - 1.0) * above + (negatives - 1.0) * below)
                / (positives * negatives);
        match variance {
            0.0 => of_share(area, self.positives.min(self.negatives())),
            _ => of_share(area, (area * (1.0 - area) / variance) as usize),
        }
    }

    pub fn log_loss(&self) -> f64 {
        let loss = |&(score, positive): &(f64, bool)| {
            let probability = if positive { score } else { 1.0 - score };
            -probability.clamp(LEAST_PROBABILITY, 1.0).ln()
        };
        self.items.iter().map(loss).sum::<f64>() / self.items.len() as f64
    }

    /// The threshold with the best mean of the two classes' recalls. Unlike that with the best
    /// accuracy, it does not depend on how common each class is here. One half without both.
    pub fn best_threshold(&self) -> f64 {
        if self.positives == 0 || self.negatives() == 0 {
            return 0.5;
        }
        let gain = |step: usize| {
            let (called, found) = self.called(step as f64 / STEPS as f64);
            share(found, self.positives) - share(called - found, self.negatives())
        };
        let gains: Vec<f64> = (0..=STEPS).map(gain).collect();
        let near = |step: usize| {
            let near = &gains[step.saturating_sub(NEAR)..=STEPS.min(step + NEAR)];
            gains[step] / NEAR as f64 + near.iter().sum::<f64>() / near.len() as f64
        };
        let central = |step: usize| std::cmp::Reverse(step.abs_diff(STEPS / 2));
        let best = (1..STEPS).max_by(|&a, &b| {
            let by_gain = near(a).total_cmp(&near(b));
            by_gain.then(central(a).cmp(&central(b)))
        });
        best.map_or(0.5, |step| step as f64 / STEPS as f64)
    }

    /// Recall and precision as the threshold falls.
    pub fn precision_recall(&self) -> Vec<(f64, f64)> {
        let ranks = (1..=STEPS).map(|step| (step * self.items.len()).div_ceil(STEPS));
        let thresholds = ranks.filter_map(|rank| Some(self.items.get(rank.checked_sub(1)?)?.0));
        let decisions = thresholds.map(|threshold| self.decide(threshold));
        decisions.map(|at| (at.recall, at.precision)).collect()
    }

    /// For each bin of scores that has any, their mean and the share of positive items.
    pub fn calibration(&self) -> Vec<(f64, f64)> {
        let bin = |item: &(f64, bool)| ((item.0 * BINS as f64) as usize).min(BINS - 1);
        let point = |items: &[(f64, bool)]| {
            let mean = items.iter().map(|item| item.0).sum::<f64>() / items.len() as f64;
            (mean, share(count_positives(items), items.len()))
        };
        let bins = self.items.chunk_by(|a, b| bin(a) == bin(b));
        bins.map(point).rev().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_those_of_scikit_learn_with_ties() {
        let scores = [0.9, 0.8, 0.8, 0.6, 0.55, 0.3, 0.3, 0.1];
        let ranking = Ranking::new(
            scores
                .into_iter()
                .zip([1, 1, 0, 1, 0, 1, 0, 0].map(|label| label == 1)),
        );
        let Decisions {
            accuracy,
            f1,
            precision,
            recall,
        } = ranking.decide(0.55);
        assert_eq!(
            [accuracy, f1, precision, recall, ranking.auc()],
            [0.625, 2.0 / 3.0, 0.6, 0.75, 0.75]
        );
        assert!((ranking.log_loss() - 0.614_160_445_4).abs() < 1e-9);
        assert_eq!(ranking.calibration()[..2], [(0.1, 0.0), (0.3, 0.5)]);
        assert_eq!(ranking.precision_recall().last(), Some(&(1.0, 0.5)));
    }

    #[test]
    fn the_threshold_parts_the_classes_however_rare_one_is() {
        let rare = (0..1000)
            .map(|item| (f64::from(item % 20) / 100.0, false))
            .chain([(0.3, true), (0.4, true)]);
        let threshold = Ranking::new(rare).best_threshold();
        assert!(threshold > 0.19 && threshold <= 0.3, "{threshold}");
        assert_eq!(
            Ranking::new([(0.01, false), (0.99, true)]).best_threshold(),
            0.5
        );
        let one_class = Ranking::new([(0.9, true)]);
        assert!(one_class.best_threshold() == 0.5 && one_class.auc().is_nan());
    }
}
