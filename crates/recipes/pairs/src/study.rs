//! The pairs of a run, and which of them it holds out.

use rayon::prelude::*;
use refrain_pretrained::Bert;
use refrain_recipes_core::holdout::{Holdout, one_in, originals, overlapping, warn_of_overlap};
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::counted;
use refrain_tensor::Seed;
use refrain_text::files::Pair;
use refrain_text::{Normalizer, Tokenizer};
use refrain_train::{Digest, Inventory, Progress};

use crate::Settings;
use crate::encoder::Memory;
use crate::labels::{Labels, is_duplicate};
use crate::matcher::{plain, texts_of};
use crate::negatives::Strangers;

/// What the id of a made-up validation pair ends with.
pub(crate) const LOOK_ALIKE: &str = " with a look-alike";

/// A corpus as a run has read it.
#[derive(Clone)]
pub(crate) struct Study {
    pub train: Vec<Pair>,
    pub valid: Vec<Pair>,
    pub labels: Labels,
    pub encoder: Option<(Bert, Tokenizer)>,
    /// The texts that this has encoded.
    pub memory: Memory,
}

impl Study {
    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        for (side, pairs) in [("training", &self.train), ("validation", &self.valid)] {
            let noun = format!("{side} pair");
            for pair in pairs {
                let text = Digest::of([&pair.left, "\0", &pair.right].concat());
                let label = match &pair.grade {
                    Some(grade) if !self.labels.are_duplicates() => Digest::of(grade),
                    _ => Digest::of([u8::from(is_duplicate(pair))]),
                };
                inventory.add(&noun, &pair.id, &[("text", text), ("label", label)]);
            }
        }
        inventory
    }

    /// For each training and then each validation pair, the first with the same two texts in either order.
    pub fn originals(&self) -> Vec<usize> {
        let key = |pair: &Pair| {
            let mut texts = [plain(&pair.left), plain(&pair.right)];
            texts.sort_unstable();
            Digest::of(texts.join("\0"))
        };
        let all = self.train.par_iter().chain(&self.valid);
        originals(all.map(key).collect::<Vec<_>>())
    }

    /// Holds out validation pairs, if it has none. `copies` are its [`originals`](Self::originals).
    pub fn hold_out(
        &mut self,
        copies: &[usize],
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (is_binary, is_bare) = (self.labels.are_duplicates(), self.has_only_duplicates());
        ensure_data!(
            !is_binary || self.train.iter().any(is_duplicate),
            "training needs pairs that are duplicates, but 0 of {} are duplicates",
            self.train.len()
        );
        let mut held = Vec::from_iter((0..copies.len()).map(|index| index >= self.train.len()));
        if self.valid.is_empty() {
            let seed = Seed::new(settings.train.seed).named("holdout");
            let original = |index: usize| match settings.split.group_copies {
                true => copies[index],
                false => index,
            };
            // Each class gives its share, unless it has only one pair.
            for label in [false, true] {
                let has_label =
                    |index: usize| (is_binary && is_duplicate(&self.train[index])) == label;
                let firsts = (0..copies.len()).filter(|&index| original(index) == index);
                let own = Vec::from_iter(firsts.filter(|&index| has_label(index)));
                let (groups, seed) = (vec![None; own.len()], seed.at(own.len() as u64));
                let drawn = Holdout::new(&groups, &own, one_in(&settings.train), seed).held;
                for (&index, is_held) in own.iter().zip(drawn) {
                    held[index] = is_held && own.len() > 1;
                }
            }
            held = Vec::from_iter((0..copies.len()).map(|index| held[original(index)]));
            let mut held = held.iter();
            self.valid = Vec::from_iter(self.train.extract_if(.., |_| held.next() == Some(&true)));
            let count = counted(self.valid.len(), "pair");
            progress.note(&format!("holding out {count} at random"));
        }
        let marked = overlapping(copies, &held).zip(&self.valid);
        let shared = marked.filter(|(is_shared, _)| *is_shared);
        let ids = Vec::from_iter(shared.map(|(_, pair)| pair.id.clone()));
        warn_of_overlap(&ids, "pair", progress);
        ensure_data!(
            !self.valid.is_empty(),
            "training needs at least 3 pairs that differ, so that one can be held out"
        );
        if is_bare && self.valid.iter().all(is_duplicate) {
            self.valid.extend(self.look_alikes(&self.valid));
        }
        let first = self.valid[0].label;
        if is_binary && self.valid.iter().all(|pair| pair.label == first) {
            progress.warn("the validation pairs all have one label, so there is no AUC to choose an epoch or a threshold by");
        }
        Ok(())
    }

    pub fn has_only_duplicates(&self) -> bool {
        self.labels.are_duplicates() && self.train.iter().all(is_duplicate)
    }

    /// For each of some held-out duplicates, a pair that is taken to differ: its first text, and the
    /// text that shares the most rare words with it and is not known to be its duplicate.
    pub fn look_alikes(&self, held: &[Pair]) -> Vec<Pair> {
        let texts = [texts_of(held), texts_of(&self.train)].concat();
        let words = Tokenizer::of_words(Normalizer::Unicode, []);
        let encode = |text: &&str| words.encode(text).unwrap_or_default();
        let ids = Vec::from_iter(texts.iter().map(encode));
        let ids = Vec::from_iter(ids.iter().map(Vec::as_slice));
        let duplicates = std::iter::repeat_n(true, ids.len() / 2);
        let strangers = Strangers::new(&ids, duplicates, 0.5, Seed::new(0));
        let unlike = |(index, pair): (usize, &Pair)| {
            let any = || strangers.draw(2 * index, false, &mut Seed::new(index as u64).rng());
            let other = strangers.alike(2 * index).next().or_else(any)?;
            let id = format!("{}{LOOK_ALIKE}", pair.id);
            Some(Pair::new(&id, [&pair.left, texts[other]], Some(false)))
        };
        held.iter().enumerate().filter_map(unlike).collect()
    }
}
