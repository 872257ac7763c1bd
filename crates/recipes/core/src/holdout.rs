//! Choosing validation examples when the user gave none, and what they may decide.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use rand::seq::SliceRandom;
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Keep, Progress, Schedule, TrainSettings};
use serde::{Deserialize, Serialize};

/// One group or example in this many is held out. Fewer groups than this are not split by.
pub const ONE_IN: usize = 10;
/// One in this many is, where a refit gives them back.
const ONE_IN_BEFORE_REFIT: usize = 5;
/// Fewer held-out examples would choose an epoch by luck: a share of this many is known to 10 points.
pub const ENOUGH: usize = 100;
/// The default for `train.refit` then.
const REFIT: f64 = 0.34;

/// How examples are held out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HoldoutSettings {
    /// Whether an example that the data repeats stays on one side. A new run sets it.
    pub group_copies: bool,
    /// The parts of a cross-validation, or 0 for none. The tagger has `tagging.folds` instead.
    #[serde(skip_serializing_if = "is_zero")]
    pub folds: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Sets the defaults of a run whose validation data is too little to choose an epoch. If that data
/// `is_held_out` of the training data, the run gets it back for its last epochs. Neither applies
/// where the settings that were `asked` for make validation steer the run.
pub(crate) fn fit_to_few(defaults: &mut TrainSettings, asked: &TrainSettings, is_held_out: bool) {
    if asked.patience == 0 && asked.schedule != Schedule::Plateau {
        defaults.keep = Keep::Last;
        // Under other schedules a run has no set end, and may be extended.
        let has_end = asked.schedule == Schedule::Cosine && asked.stop_at.is_none();
        if is_held_out && has_end && REFIT * asked.epochs as f64 >= 1.0 {
            defaults.refit = REFIT;
        }
    }
}

/// One example in this many is held out under these settings.
pub fn one_in(settings: &TrainSettings) -> usize {
    match settings.refit > 0.0 {
        true => ONE_IN_BEFORE_REFIT,
        false => ONE_IN,
    }
}

/// For each of some examples' `keys`, the index of the first that is equal to it.
pub fn originals<K: Hash + Eq>(keys: impl IntoIterator<Item = K>) -> Vec<usize> {
    let mut first = HashMap::new();
    let original = |(index, key)| *first.entry(key).or_insert(index);
    keys.into_iter().enumerate().map(original).collect()
}

/// The number of different examples.
pub fn distinct(originals: &[usize]) -> usize {
    let is_original = |&index: &usize| originals[index] == index;
    (0..originals.len()).filter(is_original).count()
}

/// For each example that is `held` out, whether training has a copy of it.
pub fn overlapping(originals: &[usize], held: &[bool]) -> impl Iterator<Item = bool> {
    let side = |is_held| {
        let examples = originals.iter().zip(held);
        examples.filter_map(move |(original, &held)| (held == is_held).then_some(original))
    };
    let trained = HashSet::<_>::from_iter(side(false));
    side(true).map(move |original| trained.contains(original))
}

/// Names the validation examples that training has too.
pub fn warn_of_overlap(names: &[String], noun: &str, progress: &dyn Progress) {
    if !names.is_empty() {
        progress.warn(&format!(
            "the validation data overlaps the training data in {}, so its scores flatter the model: {}",
            counted(names.len(), noun),
            a_few(names)
        ));
    }
}

/// A seeded division of some examples.
pub struct Holdout<'a> {
    /// For each example, whether it is held out.
    pub held: Vec<bool>,
    /// The groups that are held out whole. Empty if single examples were drawn.
    pub groups: Vec<&'a str>,
}

impl<'a> Holdout<'a> {
    /// `groups` has each example's speaker, site or subject. If enough are named, whole groups are
    /// held out, and examples without one stay in training. Examples with the same entry in
    /// [`originals`] stay together in any case.
    pub fn new(groups: &[Option<&'a str>], originals: &[usize], one_in: usize, seed: Seed) -> Self {
        let named: BTreeSet<&str> = groups.iter().flatten().copied().collect();
        let (drawn, groups) = if named.len() >= ONE_IN {
            let chosen = draw(named, one_in, seed);
            let examples = groups.iter().zip(originals);
            let own = examples.filter(|(group, _)| group.is_some_and(|own| chosen.contains(own)));
            (own.map(|(_, &original)| original).collect(), chosen)
        } else {
            let all = originals.iter().copied().collect();
            (draw(all, one_in, seed), BTreeSet::new())
        };
        Self {
            held: originals.iter().map(|own| drawn.contains(own)).collect(),
            groups: groups.into_iter().collect(),
        }
    }
}

/// One of `items` in `one_in`, and at least one.
pub fn draw<T: Ord>(items: BTreeSet<T>, one_in: usize, seed: Seed) -> BTreeSet<T> {
    let mut items = Vec::from_iter(items);
    items.shuffle(&mut seed.rng());
    items.truncate(((items.len() + one_in / 2) / one_in).max(1));
    items.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_groups_are_held_out_whole_and_nine_are_not() {
        let names: Vec<String> = (0..10).map(|group| group.to_string()).collect();
        let split = |count: usize, seed| {
            let groups: Vec<_> = (0..200)
                .map(|example| Some(names[example % count].as_str()))
                .collect();
            let holdout = Holdout::new(&groups, &originals(0..200), ONE_IN, Seed::new(seed));
            let held: Vec<usize> = (0..200).filter(|&example| holdout.held[example]).collect();
            let touched: BTreeSet<_> = held.iter().map(|example| example % count).collect();
            (held, touched.len(), holdout.groups.len())
        };
        assert!(matches!(split(10, 1), (held, 1, 1) if held.len() == 20));
        assert!(matches!(split(9, 1), (held, 2.., 0) if held.len() == 20));
        assert_eq!(split(9, 1), split(9, 1));
        assert_ne!(split(9, 1), split(9, 2));

        let one_unnamed: Vec<_> = names
            .iter()
            .map(|name| Some(name.as_str()))
            .chain([None])
            .collect();
        let holdout = Holdout::new(&one_unnamed, &originals(0..11), ONE_IN, Seed::new(1));
        assert_eq!((holdout.groups.len(), holdout.held[10]), (1, false));
    }

    #[test]
    fn copies_stay_together_even_under_other_names() {
        let names = Vec::from_iter((0..300).map(|example| (example / 10).to_string()));
        let copies = originals((0..300).map(|example| example % 100));
        let named = Vec::from_iter(names.iter().map(|name| Some(name.as_str())));
        for (groups, most) in [(vec![None; 300], 30), (named, 90)] {
            let held = Holdout::new(&groups, &copies, ONE_IN, Seed::new(1)).held;
            assert!((30..=most).contains(&held.iter().filter(|held| **held).count()));
            assert!((0..300).all(|example| held[example] == held[example % 100]));
        }
    }
}
