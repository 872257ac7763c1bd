//! How well graded scores and classes are predicted.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::labels::Labels;

/// The scores of a model of graded scores or of classes. It is the object that `eval --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Grades {
    /// The number of pairs.
    pub count: usize,
    /// `pearson`, `spearman` and `rmse`; or `accuracy` and `macro_f1`.
    #[serde(flatten)]
    pub scores: BTreeMap<String, f64>,
    /// The figures of each class.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub classes: BTreeMap<String, ClassScores>,
    /// The same `scores` of `word_overlap` or the `majority` class, and of any `encoder` alone.
    pub baselines: BTreeMap<String, BTreeMap<String, f64>>,
}

/// The figures of one class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScores {
    /// The pairs that have it.
    pub count: usize,
    /// The share of those called so that have it.
    pub precision: f64,
    /// The share of those that have it that are called so.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
}

fn pearson([one, other]: [Vec<f64>; 2]) -> f64 {
    let [one, other] = [one, other].map(|all| {
        let mean = all.iter().sum::<f64>() / all.len() as f64;
        Vec::from_iter(all.iter().map(|own| own - mean))
    });
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    dot(&one, &other) / (dot(&one, &one) * dot(&other, &other)).sqrt()
}

/// Equal values have the mean of their ranks.
fn ranks(values: Vec<f64>) -> Vec<f64> {
    let mut sorted = values.clone();
    sorted.sort_by(f64::total_cmp);
    let rank = |&value: &f64| {
        let below = sorted.partition_point(|&own| own < value);
        (below + sorted.partition_point(|&own| own <= value)) as f64 / 2.0
    };
    values.iter().map(rank).collect()
}

impl ClassScores {
    /// `None` if no pair has the class or is called so.
    fn of(class: f64, pairs: &[[f64; 2]]) -> Option<Self> {
        let having = |side: usize| pairs.iter().filter(|own| own[side] == class).count();
        let (called, count) = (having(0), having(1));
        let right = pairs.iter().filter(|own| **own == [class; 2]).count();
        let share = |all: usize| 2.0 * right as f64 / all.max(1) as f64;
        (called + count > 0).then(|| Self {
            count,
            precision: share(2 * called),
            recall: share(2 * count),
            f1: share(called + count),
        })
    }
}

impl Grades {
    /// From the predicted and the true [value](Labels::value) of each pair.
    pub(crate) fn of(labels: &Labels, pairs: &[[f64; 2]]) -> Self {
        let (count, mut classes, mut scores) = (pairs.len(), BTreeMap::new(), BTreeMap::new());
        let mean = |of: fn(&[f64; 2]) -> f64| pairs.iter().map(of).sum::<f64>() / count as f64;
        let mut add = |name: &str, score: f64| scores.insert(name.into(), score);
        if let Labels::Classes(names) = labels {
            for (class, name) in names.iter().enumerate() {
                classes.extend(ClassScores::of(class as f64, pairs).map(|own| (name.clone(), own)));
            }
            let total: f64 = classes.values().map(|own| own.f1).sum();
            add("accuracy", mean(|own| f64::from(own[0] == own[1])));
            add("macro_f1", total / classes.len() as f64);
        } else {
            let sides = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|own| own[side])));
            add("pearson", pearson(sides.clone()));
            add("spearman", pearson(sides.map(ranks)));
            add("rmse", mean(|own| (own[0] - own[1]).powi(2)).sqrt());
        }
        Self {
            count,
            scores,
            classes,
            baselines: BTreeMap::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlations_take_ties_and_classes_count_alike() {
        let pairs = [[0.0, 0.0], [1.0, 1.0], [1.0, 2.0], [6.0, 3.0]];
        let scores = Grades::of(&Labels::Scores([0.0, 6.0]), &pairs).scores;
        assert!(
            (scores["pearson"] - 9.0 / 110f64.sqrt()).abs() < 1e-12
                && (scores["spearman"] - 0.9f64.sqrt()).abs() < 1e-12
        );
        let classes = Grades::of(
            &Labels::Classes(["a", "b", "c"].map(String::from).into()),
            &pairs[..3],
        );
        assert_eq!(
            (classes.classes["b"].precision, classes.classes["b"].recall),
            (0.5, 1.0)
        );
        assert!((classes.scores["macro_f1"] - 5.0 / 9.0).abs() < 1e-12);
    }
}
