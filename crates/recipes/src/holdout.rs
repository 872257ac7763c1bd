//! Choosing validation examples when the user gave none.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;
use refrain_tensor::Seed;

/// One group or example in this many is held out. Fewer groups than this are not split by.
pub(crate) const ONE_IN: usize = 10;

/// A seeded division of some examples.
pub(crate) struct Holdout<'a> {
    /// For each example, whether it is held out.
    pub held: Vec<bool>,
    /// The groups that are held out whole. Empty if single examples were drawn.
    pub groups: Vec<&'a str>,
}

impl<'a> Holdout<'a> {
    /// `groups` has each example's speaker, site or subject. If enough are named, whole groups are
    /// held out, and examples without one stay in training.
    pub fn new(groups: &[Option<&'a str>], seed: Seed) -> Self {
        let distinct: BTreeSet<&str> = groups.iter().flatten().copied().collect();
        match Some(distinct).filter(|distinct| distinct.len() >= ONE_IN) {
            Some(distinct) => {
                let chosen = draw(distinct.into_iter().collect(), seed);
                let held = groups
                    .iter()
                    .map(|group| group.is_some_and(|group| chosen.contains(group)));
                Self {
                    held: held.collect(),
                    groups: chosen.into_iter().collect(),
                }
            }
            None => {
                let chosen = draw((0..groups.len()).collect(), seed);
                Self {
                    held: (0..groups.len())
                        .map(|example| chosen.contains(&example))
                        .collect(),
                    groups: Vec::new(),
                }
            }
        }
    }
}

fn draw<T: Ord>(mut items: Vec<T>, seed: Seed) -> BTreeSet<T> {
    items.shuffle(&mut seed.rng());
    items.truncate(((items.len() + ONE_IN / 2) / ONE_IN).max(1));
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
            let holdout = Holdout::new(&groups, Seed::new(seed));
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
        let holdout = Holdout::new(&one_unnamed, Seed::new(1));
        assert_eq!((holdout.groups.len(), holdout.held[10]), (1, false));
    }
}
