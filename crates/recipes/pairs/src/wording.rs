//! Which words duplicates may differ in, as counted from duplicates alone.
//!
//! Made-up negatives teach a network little about real near misses. But a word that duplicates
//! nearly always share, or that none has, speaks against a pair in which only one text has it.

use std::collections::{BTreeMap, BTreeSet};

use refrain_text::Normalizer;
use refrain_text::files::Pair;
use serde::{Deserialize, Serialize};

/// A word counts by its first letters, so that its forms are one.
const STEM: usize = 4;
/// A stem of at most one pair in this many names a topic, of which so many other stems are kept.
const RARE_ONE_IN: usize = 20;
const TOPIC_STEMS: usize = 16;
/// The weight that every pair is taken to share, and to differ in.
const LEAST_WEIGHT: f32 = 5.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wording {
    /// For each stem, its weight, and the share of its pairs that have each of some other stems.
    stems: BTreeMap<String, (f32, BTreeMap<String, f32>)>,
    /// The weight of any other.
    unknown: f32,
}

pub(crate) fn stems(text: &str) -> BTreeSet<String> {
    let text = Normalizer::Unicode.apply(text);
    let is_word = |own: &&str| own.contains(char::is_alphanumeric);
    let stem = |word: &str| word.chars().take(STEM).collect();
    text.split(' ').filter(is_word).map(stem).collect()
}

impl Wording {
    /// What a network's logits are multiplied by, beside this.
    pub const TRUST: f64 = 0.25;

    pub fn fit(duplicates: &[Pair]) -> Self {
        let of_pair = |own: &Pair| [stems(&own.left), stems(&own.right)];
        let all = Vec::from_iter(duplicates.iter().map(of_pair));
        let mut found = BTreeMap::<&String, Vec<_>>::new();
        for pair @ [left, right] in &all {
            left.union(right)
                .for_each(|stem| found.entry(stem).or_default().push(pair));
        }
        // How rare a stem is, times how rarely one side lacks it.
        let weight = |pairs: usize, lacking: usize| {
            ((all.len() + 1) as f32 / (pairs + 1) as f32).ln()
                * ((pairs + 2) as f32 / (lacking as f32 + 0.5)).ln()
        };
        let of_stem = |(stem, pairs): (&String, Vec<&[BTreeSet<String>; 2]>)| {
            let is_in_both =
                |own: &[BTreeSet<String>; 2]| own.iter().all(|side| side.contains(stem));
            let lacking = pairs.iter().filter(|own| !is_in_both(own)).count();
            let is_rare = pairs.len() * RARE_ONE_IN <= all.len();
            let mut topic = BTreeMap::<&String, f32>::new();
            for [left, right] in pairs.iter().filter(|_| is_rare) {
                for other in left.union(right).filter(|&other| other != stem) {
                    *topic.entry(other).or_default() += 1.0 / (pairs.len() + 2) as f32;
                }
            }
            let mut topic = Vec::from_iter(topic);
            topic.sort_by(|a, b| b.1.total_cmp(&a.1));
            topic.truncate(TOPIC_STEMS);
            let topic = topic.into_iter().map(|(own, share)| (own.clone(), share));
            let weight = weight(pairs.len(), lacking);
            (stem.clone(), (weight, topic.collect()))
        };
        Self {
            stems: found.into_iter().map(of_stem).collect(),
            unknown: weight(0, 0),
        }
    }

    /// The logit that two texts with these stems are duplicates. A stem that one lacks counts for
    /// less if it belongs to that one's topic.
    pub fn logit(&self, left: &BTreeSet<String>, right: &BTreeSet<String>) -> f32 {
        let weight = |stem: &String| Some(self.stems.get(stem)?.0);
        let lacking = |own: &BTreeSet<String>, other: &BTreeSet<String>| -> f32 {
            let cost = |stem: &String| {
                let share = |topic: &String| self.stems.get(topic)?.1.get(stem).copied();
                let most = other.iter().filter_map(share).fold(0.0, f32::max);
                weight(stem).unwrap_or(self.unknown) * (1.0 - most).powi(2)
            };
            own.difference(other).map(cost).sum()
        };
        let shared: f32 = left.intersection(right).filter_map(weight).sum();
        let differing = lacking(left, right) + lacking(right, left);
        (shared / LEAST_WEIGHT).ln_1p() - 2.0 * (differing / LEAST_WEIGHT).ln_1p()
    }
}
