//! What the labels of pairs say: duplicate or not, a graded score, or a class.

use std::collections::BTreeMap;

use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::a_few;
use refrain_text::files::Pair;
use serde::{Deserialize, Serialize};

/// A score is learned as its two neighbours among this many even steps (Tai et al. 2015).
const STEPS: usize = 6;
const MOST_CLASSES: usize = 50;
/// Where fewer than one label in this many is of another kind, those are slips.
const SLIPS_ONE_IN: usize = 10;

/// The kinds of label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LabelKind {
    /// Yes or no.
    Duplicates,
    /// A number.
    Scores,
    /// A name.
    Classes,
}

/// What a model says of a pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Labels {
    /// Whether its texts are duplicates.
    #[default]
    Duplicates,
    /// A score from the first of these to the second.
    Scores([f64; 2]),
    /// One of these classes. The commonest in training is the first.
    Classes(Vec<String>),
}

fn number(pair: &Pair) -> Option<f64> {
    let text = pair.grade.as_ref()?.trim_end_matches(['%', ' ']);
    let number = text.replace(',', ".").parse().ok();
    number.filter(|own: &f64| own.is_finite())
}

/// A score that is further than this from a range, such as -999, is a code or a slip.
fn is_near(score: f64, [low, high]: [f64; 2]) -> bool {
    (3.0 * low - 2.0 * high..=3.0 * high - 2.0 * low).contains(&score)
}

/// A class's name, whatever its case, and whether a whole number has decimals.
fn class(pair: &Pair) -> Option<String> {
    let answer = pair.label.map(|own| u8::from(own).to_string());
    let name = pair.grade.clone().or(answer);
    number(pair).map(|own| own.to_string()).or(name)
}

pub(crate) fn is_labelled(pair: &Pair) -> bool {
    pair.label.is_some() || pair.grade.is_some()
}

pub(crate) fn is_duplicate(pair: &Pair) -> bool {
    pair.label == Some(true)
}

pub(crate) fn is_minus_one(pair: &Pair) -> bool {
    number(pair) == Some(-1.0)
}

/// Takes -1 for no, if the other labels say yes. Beside 0, or alone, it may mark a missing label.
pub(crate) fn read_signs(pairs: &mut [Pair]) {
    let is_signed = |pair: &Pair| is_duplicate(pair) || is_minus_one(pair);
    if pairs.iter().all(is_signed) && pairs.iter().any(is_duplicate) {
        for pair in pairs {
            pair.label = Some(is_duplicate(pair));
        }
    }
}

impl LabelKind {
    /// That of these labelled pairs. Three whole numbers are classes, as in SNLI, where a few are -1.
    pub(crate) fn of(pairs: &[Pair]) -> Self {
        let is_usual = |holds: fn(&Pair) -> bool| {
            let others = pairs.iter().filter(|own| !holds(own)).count();
            SLIPS_ONE_IN * others <= pairs.len().max(SLIPS_ONE_IN)
        };
        let mut numbers = Vec::from_iter(pairs.iter().filter_map(number));
        numbers.sort_by(f64::total_cmp);
        let mut counts = Vec::from_iter(numbers.chunk_by(PartialEq::eq).map(<[_]>::len));
        counts.sort_unstable();
        let others: usize = counts.iter().rev().skip(3).sum();
        let are_whole = numbers.iter().all(|own| own.fract() == 0.0);
        match () {
            () if is_usual(|own| own.label.is_some()) => Self::Duplicates,
            () if are_whole && 50 * others <= numbers.len() => Self::Classes,
            () if is_usual(|own| number(own).is_some()) => Self::Scores,
            () => Self::Classes,
        }
    }
}

impl Labels {
    pub(crate) fn fit(kind: LabelKind, pairs: &[Pair]) -> Result<Self> {
        Ok(match kind {
            LabelKind::Duplicates => Self::Duplicates,
            LabelKind::Scores => {
                let mut all = Vec::from_iter(pairs.iter().filter_map(number));
                all.sort_by(f64::total_cmp);
                let usual = [1, 19]
                    .map(|twentieths| all.get(all.len() * twentieths / 20).copied().unwrap_or(0.0));
                all.retain(|&own| usual[0] == usual[1] || is_near(own, usual));
                let range = [all.first(), all.last()].map(|own| own.copied().unwrap_or(0.0));
                ensure_data!(
                    range[0] < range[1],
                    "training needs scores that are numbers, and that differ"
                );
                Self::Scores(range)
            }
            LabelKind::Classes => {
                let mut counts = BTreeMap::new();
                for name in pairs.iter().filter_map(class) {
                    let (_, count) = counts.entry(name.to_lowercase()).or_insert((name, 0usize));
                    *count += 1;
                }
                let mut counts = Vec::from_iter(counts.into_values());
                counts.sort_by_key(|own| std::cmp::Reverse(own.1));
                let names = Vec::from_iter(counts.into_iter().map(|own| own.0));
                ensure_data!(
                    (2..=MOST_CLASSES.min(pairs.len() / 2)).contains(&names.len()),
                    "the labels have {} different values, such as {}, but classes must be from 2 to {MOST_CLASSES} and have several pairs; check `text.columns`, and write 0 for pairs that differ",
                    names.len(),
                    a_few(&names)
                );
                Self::Classes(names)
            }
        })
    }

    pub(crate) fn kind(&self) -> LabelKind {
        match self {
            Self::Duplicates => LabelKind::Duplicates,
            Self::Scores(_) => LabelKind::Scores,
            Self::Classes(_) => LabelKind::Classes,
        }
    }

    pub(crate) fn are_duplicates(&self) -> bool {
        *self == Self::Duplicates
    }

    pub(crate) fn are_classes(&self) -> bool {
        matches!(self, Self::Classes(_))
    }

    pub(crate) fn outputs(&self) -> usize {
        match self {
            Self::Duplicates => 2,
            Self::Scores(_) => STEPS,
            Self::Classes(names) => names.len(),
        }
    }

    /// A pair's label as a number: 0 or 1, its score, or the place of its class.
    pub(crate) fn value(&self, pair: &Pair) -> Result<f64> {
        let (value, expected) = match self {
            Self::Duplicates => (pair.label.map(f64::from), "1 or 0".into()),
            Self::Scores(range @ [low, high]) => (
                number(pair).filter(|&own| is_near(own, *range)),
                format!("a number like the others, from {low} to {high}"),
            ),
            Self::Classes(names) => {
                let own = class(pair).unwrap_or_default().to_lowercase();
                let place = names.iter().position(|name| name.to_lowercase() == own);
                let expected = format!("one of the classes {}", a_few(names));
                (place.map(|own| own as f64), expected)
            }
        };
        let found = pair.grade.as_deref().unwrap_or_default();
        let (id, line) = (&pair.id, pair.line);
        let cause = || format!("its label {found:?} is not {expected}");
        value.ok_or_else(|| fault!(Data, "pair {id} on line {line}: {}", cause()))
    }

    /// The probability that each output should have for that.
    pub(crate) fn target(&self, value: f64) -> Vec<f32> {
        let place = match self {
            Self::Scores([low, high]) => {
                ((value - low) / (high - low)).clamp(0.0, 1.0) * (STEPS - 1) as f64
            }
            _ => value,
        };
        let share = |output: usize| (1.0 - (place - output as f64).abs()).max(0.0) as f32;
        (0..self.outputs()).map(share).collect()
    }

    /// From the probability of each output: a share from 0 to 1, and a [value](Self::value). The share
    /// is the probability of a duplicate or of the likeliest class, or the score's place in its range.
    pub(crate) fn read(&self, shares: &[f64]) -> [f64; 2] {
        match self {
            Self::Duplicates => [shares[1]; 2],
            Self::Scores([low, high]) => {
                let steps = (0u8..).zip(shares).map(|(at, own)| f64::from(at) * own);
                let share = steps.sum::<f64>() / (STEPS - 1) as f64;
                [share, low + share * (high - low)]
            }
            Self::Classes(_) => {
                let classes = shares.iter().enumerate().rev();
                let best = classes.max_by(|a, b| a.1.total_cmp(b.1));
                best.map_or([f64::NAN; 2], |(class, &share)| [share, class as f64])
            }
        }
    }
}
