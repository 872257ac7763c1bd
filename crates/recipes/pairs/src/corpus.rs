//! The labelled pairs of a run.

use std::path::Path;

use rayon::prelude::*;
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_text::files::{Columns, Pair, PairReader};
use refrain_train::{Digest, Inventory, Overrides, Progress};

use crate::Settings;
use crate::matcher::plain;
use refrain_recipes_core::holdout::{Holdout, one_in, originals, overlapping, warn_of_overlap};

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
        match pair? {
            Pair {
                label: None, line, ..
            } => unlabelled.push(line.to_string()),
            pair => {
                labelled += 1;
                take(pair)?;
            }
        }
    }
    ensure_data!(
        labelled > 0,
        "{}: it has no pair with a label",
        path.display()
    );
    if !unlabelled.is_empty() {
        let count = counted(unlabelled.len(), "pair");
        progress.warn(&format!(
            "{}: skipping {count} without a label, on line {}",
            path.display(),
            a_few(&unlabelled)
        ));
    }
    Ok(())
}

/// The same for pairs in memory.
pub(crate) fn labelled(mut pairs: Vec<Pair>, progress: &dyn Progress) -> Result<Vec<Pair>> {
    let others = Vec::from_iter(
        pairs
            .extract_if(.., |pair| pair.label.is_none())
            .map(|pair| pair.id),
    );
    ensure_data!(!pairs.is_empty(), "no pair has a label");
    if !others.is_empty() {
        let count = counted(others.len(), "pair");
        progress.warn(&format!(
            "skipping {count} without a label: {}",
            a_few(&others)
        ));
    }
    Ok(pairs)
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(overrides: &Overrides, progress: &dyn Progress) -> Result<Self> {
        let Settings { run, text, .. } = overrides.apply(&Settings::default())?;
        let read = |paths: &[_]| {
            let mut pairs = Vec::new();
            for path in paths.iter().map(std::path::PathBuf::as_path) {
                let columns = if text.columns.is_empty() {
                    Columns::Preferred(&[])
                } else {
                    Columns::Given(&text.columns)
                };
                each_labelled(path, columns, progress, |pair| {
                    pairs.push(pair);
                    Ok(())
                })?;
            }
            Ok::<_, Error>(pairs)
        };
        let mut corpus = if run.data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic questions, generated from templates");
            Self::sample()
        } else {
            Self {
                train: read(&run.data)?,
                valid: Vec::new(),
            }
        };
        if run.valid.is_some() {
            corpus.valid = read(run.valid.as_slice())?;
        }
        Ok(corpus)
    }

    /// The embedded sample: synthetic questions, generated from templates.
    pub fn sample() -> Self {
        let mut corpus = Self::default();
        for pair in refrain_assets::question_pairs() {
            if pair.held_out {
                &mut corpus.valid
            } else {
                &mut corpus.train
            }
            .push(Pair::new(
                pair.id,
                [pair.left, pair.right],
                Some(pair.is_duplicate),
            ));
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
                inventory.add(
                    noun,
                    &pair.id,
                    &[
                        ("text", text),
                        ("label", Digest::of([u8::from(is_duplicate(pair))])),
                    ],
                );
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
        originals(
            self.train
                .par_iter()
                .chain(&self.valid)
                .map(key)
                .collect::<Vec<_>>(),
        )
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
            let original = |index: usize| {
                if settings.split.group_copies {
                    copies[index]
                } else {
                    index
                }
            };
            // Each class gives its share, unless it has only one pair.
            for label in [false, true] {
                let own = Vec::from_iter((0..copies.len()).filter(|&index| {
                    original(index) == index && is_duplicate(&self.train[index]) == label
                }));
                let drawn = Holdout::new(
                    &vec![None; own.len()],
                    &own,
                    one_in(&settings.train),
                    seed.at(own.len() as u64),
                )
                .held;
                own.iter()
                    .zip(drawn)
                    .for_each(|(&index, is_held)| held[index] = is_held && own.len() > 1);
            }
            held = (0..copies.len())
                .map(|index| held[original(index)])
                .collect();
            let mut held = held.iter();
            self.valid = self
                .train
                .extract_if(.., |_| held.next() == Some(&true))
                .collect();
            progress.note(&format!(
                "holding out {} at random",
                counted(self.valid.len(), "pair")
            ));
        }
        let shared = overlapping(copies, &held)
            .zip(&self.valid)
            .filter(|(is_shared, _)| *is_shared);
        warn_of_overlap(
            &Vec::from_iter(shared.map(|(_, pair)| pair.id.clone())),
            "pair",
            progress,
        );
        ensure_data!(
            !self.valid.is_empty(),
            "training needs at least 3 pairs that differ, so that one can be held out"
        );
        if self
            .valid
            .iter()
            .all(|pair| pair.label == self.valid[0].label)
        {
            progress.warn("the validation pairs all have one label, so there is no AUC to choose an epoch or a threshold by");
        }
        Ok(self)
    }

    pub(crate) fn training_questions(&self) -> impl Iterator<Item = &str> + Send + Clone {
        self.train
            .iter()
            .flat_map(|pair| [pair.left.as_str(), &pair.right])
    }
}
