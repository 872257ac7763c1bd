//! The labelled pairs of a run.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use refrain_recipes_core::holdout::{Holdout, one_in, originals, overlapping, warn_of_overlap};
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_text::files::{Columns, Pair, PairReader};
use refrain_train::{Digest, Inventory, Overrides, Progress};

use crate::Settings;
use crate::matcher::plain;

/// Pairs with labels, to train and to validate on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Corpus {
    /// The training pairs.
    pub train: Vec<Pair>,
    /// The validation pairs. With none, part of the training ones are held out.
    pub valid: Vec<Pair>,
}

pub(crate) fn is_duplicate(pair: &Pair) -> bool {
    pair.label == Some(true)
}

/// Hands each pair of `path` that has a label to `take`. The others are named in a warning.
pub(crate) fn each_labelled(
    path: &Path,
    columns: Columns,
    progress: &dyn Progress,
    mut take: impl FnMut(Pair) -> Result<()>,
) -> Result<()> {
    let (mut labelled, mut unlabelled) = (0, Vec::new());
    for pair in PairReader::open(path, columns, true)? {
        let pair = pair?;
        if pair.label.is_none() {
            unlabelled.push(pair.line.to_string());
        } else {
            labelled += 1;
            take(pair)?;
        }
    }
    let path = path.display();
    ensure_data!(labelled > 0, "{path}: it has no pair with a label");
    if !unlabelled.is_empty() {
        let (count, lines) = (counted(unlabelled.len(), "pair"), a_few(&unlabelled));
        progress.warn(&format!(
            "{path}: skipping {count} without a label, on line {lines}"
        ));
    }
    Ok(())
}

/// The same for pairs in memory.
pub(crate) fn labelled(mut pairs: Vec<Pair>, progress: &dyn Progress) -> Result<Vec<Pair>> {
    let unlabelled = pairs.extract_if(.., |pair| pair.label.is_none());
    let others = Vec::from_iter(unlabelled.map(|pair| pair.id));
    ensure_data!(!pairs.is_empty(), "no pair has a label");
    if !others.is_empty() {
        let (count, ids) = (counted(others.len(), "pair"), a_few(&others));
        progress.warn(&format!("skipping {count} without a label: {ids}"));
    }
    Ok(pairs)
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(overrides: &Overrides, progress: &dyn Progress) -> Result<Self> {
        let Settings { run, text, .. } = overrides.apply(&Settings::default())?;
        let read = |paths: &[PathBuf]| {
            let mut pairs = Vec::new();
            for path in paths {
                let columns = match &text.columns[..] {
                    [] => Columns::Preferred(&[]),
                    given => Columns::Given(given),
                };
                each_labelled(path, columns, progress, |pair| {
                    pairs.push(pair);
                    Ok(())
                })?;
            }
            Ok::<_, Error>(pairs)
        };
        let mut corpus = Self::default();
        if run.data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic questions, generated from templates");
            corpus = Self::sample();
        } else {
            corpus.train = read(&run.data)?;
        }
        if run.valid.is_some() {
            corpus.valid = read(run.valid.as_slice())?;
        }
        Ok(corpus)
    }

    /// The embedded sample: synthetic questions, generated from templates.
    pub fn sample() -> Self {
        let mut corpus = Self::default();
        for pair in refrain_assets::question_pairs() {
            let labelled = Pair::new(pair.id, [pair.left, pair.right], Some(pair.is_duplicate));
            match pair.held_out {
                true => corpus.valid.push(labelled),
                false => corpus.train.push(labelled),
            }
        }
        corpus
    }

    pub(crate) fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        for (noun, pairs) in [
            ("training pair", &self.train),
            ("validation pair", &self.valid),
        ] {
            for pair in pairs {
                let text = Digest::of([&pair.left, "\0", &pair.right].concat());
                let label = Digest::of([u8::from(is_duplicate(pair))]);
                inventory.add(noun, &pair.id, &[("text", text), ("label", label)]);
            }
        }
        inventory
    }

    /// For each training and then each validation pair, the first with the same two texts in either order.
    pub(crate) fn originals(&self) -> Vec<usize> {
        let key = |pair: &Pair| {
            let mut texts = [plain(&pair.left), plain(&pair.right)];
            texts.sort_unstable();
            Digest::of(texts.join("\0"))
        };
        let all = self.train.par_iter().chain(&self.valid);
        originals(all.map(key).collect::<Vec<_>>())
    }

    /// This corpus with validation pairs, which are held out if it has none. `copies` are its
    /// [`originals`](Self::originals).
    pub(crate) fn with_validation(
        mut self,
        copies: &[usize],
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let duplicates = self.train.iter().filter(|pair| is_duplicate(pair)).count();
        ensure_data!(
            (1..self.train.len()).contains(&duplicates),
            "training needs pairs that are duplicates and pairs that are not, but {duplicates} of {} are duplicates",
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
                let own = Vec::from_iter((0..copies.len()).filter(|&index| {
                    original(index) == index && is_duplicate(&self.train[index]) == label
                }));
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
        let first = self.valid[0].label;
        if self.valid.iter().all(|pair| pair.label == first) {
            progress.warn("the validation pairs all have one label, so there is no AUC to choose an epoch or a threshold by");
        }
        Ok(self)
    }

    pub(crate) fn training_questions(&self) -> impl Iterator<Item = &str> + Send + Clone {
        let pairs = self.train.iter();
        pairs.flat_map(|pair| [pair.left.as_str(), &pair.right])
    }
}
