//! Pairs that nobody labelled, but that are most likely no duplicates.
//!
//! Labelled pairs are nearly all about one topic. A model that has seen no others takes any two
//! questions of the same form for duplicates.

use std::collections::HashMap;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rayon::prelude::*;
use refrain_tensor::Seed;

use crate::words::{WordIndex, highest};

/// Look-alikes are sought within lists of this many questions. That bounds the time, and the chance
/// that the nearest question is a duplicate after all.
const LIST: usize = 2000;
/// The look-alikes that are kept for each question.
const NEAREST: usize = 5;

/// The questions of some pairs. Pair `p` has the questions `2p` and `2p + 1`.
pub(crate) struct Strangers {
    /// The same for all questions that a chain of duplicates joins.
    families: Vec<usize>,
    /// For each question, those of other families that share the most rare words with it.
    alike: Vec<Vec<u32>>,
}

fn root(parents: &mut [usize], mut item: usize) -> usize {
    while parents[item] != item {
        parents[item] = parents[parents[item]];
        item = parents[item];
    }
    item
}

impl Strangers {
    /// `duplicates` has each pair's label. A look-alike's TF-IDF cosine is at most `most_alike`.
    pub fn new(
        questions: &[&[u32]],
        duplicates: impl Iterator<Item = bool>,
        most_alike: f64,
        seed: Seed,
    ) -> Self {
        let mut first = HashMap::new();
        let first_copy = |(index, ids)| *first.entry(ids).or_insert(index);
        let mut parents = Vec::from_iter(questions.iter().copied().enumerate().map(first_copy));
        for (pair, is_duplicate) in duplicates.enumerate() {
            if is_duplicate {
                let [left, right] = [0, 1].map(|side| root(&mut parents, 2 * pair + side));
                parents[left] = right;
            }
        }
        let families =
            Vec::from_iter((0..questions.len()).map(|question| root(&mut parents, question)));

        let mut order = Vec::from_iter(0..questions.len());
        let mut alike = vec![Vec::new(); questions.len()];
        order.shuffle(&mut seed.rng());
        let lists = questions.len().div_ceil(LIST).max(1);
        for list in order.chunks(questions.len().div_ceil(lists).max(1)) {
            let listed = Vec::from_iter(list.iter().map(|&question| questions[question]));
            let index = WordIndex::new(&listed);
            let nearest = |(own, &question): (usize, &usize)| {
                let most = most_alike as f32 * index.norm(own);
                let is_stranger = |place: usize| families[list[place]] != families[question];
                let all = index.similarities(questions[question]);
                let others = all.filter(|&(place, alike)| alike <= most && is_stranger(place));
                Vec::from_iter(highest(others, NEAREST).map(|place| list[place] as u32))
            };
            let found: Vec<_> = list.par_iter().enumerate().map(nearest).collect();
            for (&question, found) in list.iter().zip(found) {
                alike[question] = found;
            }
        }
        Self { families, alike }
    }

    pub fn alike(&self, question: usize) -> impl Iterator<Item = usize> {
        self.alike[question].iter().map(|&other| other as usize)
    }

    /// A question of another family: one that looks alike if it `is_mined`, and else any.
    pub fn draw(&self, question: usize, is_mined: bool, rng: &mut impl Rng) -> Option<usize> {
        let mined = self.alike[question].choose(rng).filter(|_| is_mined);
        let any = || rng.random_range(0..self.families.len());
        let other = mined.map_or_else(any, |&other| other as usize);
        (self.families[other] != self.families[question]).then_some(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_duplicates_is_never_a_negative() {
        // The first two pairs share a question, and the third is no duplicate.
        let questions: [&[u32]; 6] = [&[1, 2], &[1, 3], &[1, 3], &[1, 4], &[1, 2, 9], &[8]];
        let strangers = Strangers::new(
            &questions,
            [true, true, false].into_iter(),
            1.0,
            Seed::new(0),
        );
        assert!(strangers.alike(0).eq([4]));
        let mut rng = Seed::new(1).rng();
        let drawn = std::collections::BTreeSet::from_iter(
            (0..99).filter_map(|_| strangers.draw(3, false, &mut rng)),
        );
        assert!(drawn.into_iter().eq([4, 5]));
    }
}
