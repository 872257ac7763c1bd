//! How well predicted labels agree with scored ones, as scikit-learn defines it.

use refrain_recipes_core::Result;
use serde::{Serialize, Serializer};

/// Writes pairs as an object, in their order.
pub(crate) fn as_object<S: Serializer, T: Serialize>(
    pairs: &[(String, T)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

/// One class against all others. A share of nothing is 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScores {
    /// The share of its predictions that are right.
    pub precision: f64,
    /// The share of its items that are found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// Its items.
    pub count: usize,
}

/// The scores of some steps or recordings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The items that have a label.
    pub count: usize,
    /// The share that is predicted right.
    pub accuracy: f64,
    /// Cohen's kappa. NaN if both sides always say the same one class.
    pub kappa: f64,
    /// The mean F1 of the classes that either side has.
    pub macro_f1: f64,
    /// Each class, in the order of `confusion`.
    #[serde(serialize_with = "as_object")]
    pub classes: Vec<(String, ClassScores)>,
    /// A row for each scored class, with the count of each predicted one.
    pub confusion: Vec<Vec<usize>>,
}

impl Metrics {
    /// The names of the [`headline`](Self::headline) scores.
    pub const NAMES: [&str; 3] = ["accuracy", "kappa", "macro_f1"];

    /// `pairs` are the scored and the predicted class of each item, as indices of `names`.
    pub(crate) fn new(names: &[String], pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut confusion = vec![vec![0; names.len()]; names.len()];
        for (scored, predicted) in pairs {
            confusion[scored][predicted] += 1;
        }
        let (mut count, mut right, mut by_chance, mut present) = (0, 0, 0.0, Vec::new());
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let of_class = |(class, name): (usize, &String)| {
            let (hits, scored) = (confusion[class][class], confusion[class].iter().sum());
            let predicted = confusion.iter().map(|row| row[class]).sum();
            let f1 = share(2 * hits, scored + predicted);
            count += scored;
            right += hits;
            by_chance += scored as f64 * predicted as f64;
            present.extend((scored + predicted > 0).then_some(f1));
            let scores = ClassScores {
                precision: share(hits, predicted),
                recall: share(hits, scored),
                f1,
                count: scored,
            };
            (name.clone(), scores)
        };
        let classes = names.iter().enumerate().map(of_class).collect();
        let (total, right) = (count as f64, right as f64);
        Self {
            count,
            accuracy: right / total,
            kappa: (total * right - by_chance) / (total * total - by_chance),
            macro_f1: present.iter().sum::<f64>() / present.len() as f64,
            classes,
            confusion,
        }
    }

    /// Accuracy, kappa and macro-F1.
    pub fn headline(&self) -> [f64; 3] {
        [self.accuracy, self.kappa, self.macro_f1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `make_metrics.py` writes a case as a line for each of these.
    #[test]
    fn the_scores_are_those_of_scikit_learn() {
        let cases: Vec<&str> = include_str!("../fixtures/metrics.txt")
            .split("\n\n")
            .collect();
        assert!(cases.len() > 10);
        for case in cases {
            let lines: Vec<Vec<f64>> = case
                .lines()
                .map(|line| {
                    line.split(' ')
                        .map(|value| value.parse().unwrap())
                        .collect()
                })
                .collect();
            let [scored, predicted, headline, classes, confusion] = &lines[..] else {
                panic!("{case}")
            };
            let names = vec![String::new(); classes.len() / 4];
            let metrics = Metrics::new(
                &names,
                scored
                    .iter()
                    .zip(predicted)
                    .map(|(&one, &other)| (one as usize, other as usize)),
            );
            let of_classes = metrics.classes.iter().flat_map(|(_, class)| {
                [class.precision, class.recall, class.f1, class.count as f64]
            });
            let found: Vec<f64> = metrics
                .headline()
                .into_iter()
                .chain(of_classes)
                .chain(
                    metrics
                        .confusion
                        .concat()
                        .into_iter()
                        .map(|count| count as f64),
                )
                .collect();
            let expected = [&headline[..], classes, confusion].concat();
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.into_iter().zip(expected) {
                assert!(
                    (found - expected).abs() < 1e-12 || found.is_nan() && expected.is_nan(),
                    "{found} and {expected} in\n{case}"
                );
            }
        }
    }
}
