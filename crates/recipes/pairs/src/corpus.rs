//! The labelled pairs of a run.

use std::path::Path;

use rayon::prelude::*;
use refrain_data::Readable;
use refrain_recipes_core::holdout::{Holdout, one_in, originals, overlapping, warn_of_overlap};
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_text::files::{Columns, Pair, PairReader};
use refrain_train::{Digest, Inventory, Overrides, Progress};

use crate::Settings;
use crate::encoder::Memory;
use crate::labels::{LabelKind, Labels, is_labelled};
use crate::matcher::{plain, texts_of};
use crate::negatives::Strangers;
use refrain_pretrained::Bert;
use refrain_text::{Normalizer, Tokenizer};

/// What the id of a made-up validation pair ends with.
pub(crate) const LOOK_ALIKE: &str = " with a look-alike";

/// Pairs with labels, to train and to validate on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Corpus {
    /// The training pairs.
    pub train: Vec<Pair>,
    /// The validation pairs. With none, part of the training ones are held out.
    pub valid: Vec<Pair>,
    /// What a run has found the labels to be, its encoder with its tokenizer, and the texts that this has encoded.
    pub(crate) labels: Labels,
    pub(crate) encoder: Option<(Bert, Tokenizer)>,
    pub(crate) memory: Memory,
    /// Whether the user has chosen the kind of network.
    pub(crate) is_kind_given: bool,
}

pub(crate) fn is_duplicate(pair: &Pair) -> bool {
    pair.label == Some(true)
}

/// Fails unless a pair of the file at `path` has a label of this kind.
fn check(pair: &Pair, labels: &Labels, path: &Path, reader: &PairReader) -> Result<()> {
    match labels.value(pair) {
        Err(_) if labels.are_duplicates() => Err(reader.refusal(pair).into()),
        value => value.map(drop).map_err(|error| error.at(path.display())),
    }
}

/// Hands each pair of `data` that has a label to `take`. The others are named in a warning.
pub(crate) fn each_labelled(
    data: &impl Readable,
    columns: Columns,
    labels: &Labels,
    progress: &dyn Progress,
    mut take: impl FnMut(Pair) -> Result<()>,
) -> Result<()> {
    let (mut reader, path) = (PairReader::open_any(data, columns, false)?, data.path());
    reader.keeps_none = matches!(labels, Labels::Classes(names) if names.iter().any(|own| own.eq_ignore_ascii_case("none")));
    each_in(&mut reader, path, progress, |pair, reader| {
        check(&pair, labels, path, reader)?;
        take(pair)
    })
}

/// The pairs of a file without a column of labels are duplicates.
fn each_in(
    reader: &mut PairReader,
    path: &Path,
    progress: &dyn Progress,
    mut take: impl FnMut(Pair, &PairReader) -> Result<()>,
) -> Result<()> {
    let (mut labelled, mut unlabelled, is_bare) = (0, Vec::new(), reader.label_column().is_none());
    while let Some(mut pair) = reader.next().transpose()? {
        pair.label = pair.label.or(is_bare.then_some(true));
        if is_labelled(&pair) {
            labelled += 1;
            take(pair, reader)?;
        } else {
            unlabelled.push(pair.line.to_string());
        }
    }
    if is_bare {
        progress.warn(&format!(
            "{}: it has no column of labels, so every pair is taken for a duplicate",
            path.display()
        ));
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
    let unlabelled = pairs.extract_if(.., |pair| !is_labelled(pair));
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
        let run = overrides.run()?;
        Self::read_from(&run.data, run.valid.as_slice(), overrides, progress)
    }

    /// The same for these files or tables.
    pub fn read_from<R: Readable>(
        data: &[R],
        valid: &[R],
        overrides: &Overrides,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let text = overrides.apply(&Settings::default())?.text;
        let columns = match &text.columns[..] {
            [] => Columns::Preferred(&[]),
            given => Columns::Given(given),
        };
        let mut files = Vec::new();
        let mut read = |paths: &[R], is_valid: bool| {
            let mut pairs = Vec::new();
            for path in paths {
                let (mut reader, first) = (PairReader::open_any(path, columns, true)?, pairs.len());
                reader.keeps_none = text.labels == Some(LabelKind::Classes);
                each_in(&mut reader, path.path(), progress, |pair, _| {
                    pairs.push(pair);
                    Ok(())
                })?;
                files.push((path.path().to_owned(), reader, is_valid, first..pairs.len()));
            }
            Ok::<_, Error>(pairs)
        };
        let mut corpus = Self::default();
        if data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic questions, generated from templates");
            corpus = Self::sample();
        } else {
            corpus.train = read(data, false)?;
        }
        if !valid.is_empty() {
            corpus.valid = read(valid, true)?;
        }
        // The files are at hand here, so a label of another kind is named with its place.
        let labels = Labels::fit(
            text.labels.unwrap_or_else(|| LabelKind::of(&corpus.train)),
            &corpus.train,
        )?;
        for (path, reader, is_valid, own) in files {
            let pairs = if is_valid {
                &corpus.valid
            } else {
                &corpus.train
            };
            pairs[own]
                .iter()
                .try_for_each(|pair| check(pair, &labels, &path, &reader))?;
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
                let label = match pair
                    .grade
                    .as_ref()
                    .filter(|_| !self.labels.are_duplicates())
                {
                    Some(grade) => Digest::of(grade),
                    None => Digest::of([u8::from(is_duplicate(pair))]),
                };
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
                let own = Vec::from_iter((0..copies.len()).filter(|&index| {
                    original(index) == index
                        && (is_binary && is_duplicate(&self.train[index])) == label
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
        if is_bare && self.valid.iter().all(is_duplicate) {
            self.valid.extend(self.look_alikes(&self.valid));
        }
        let first = self.valid[0].label;
        if is_binary && self.valid.iter().all(|pair| pair.label == first) {
            progress.warn("the validation pairs all have one label, so there is no AUC to choose an epoch or a threshold by");
        }
        Ok(self)
    }

    pub(crate) fn has_only_duplicates(&self) -> bool {
        self.labels.are_duplicates() && self.train.iter().all(is_duplicate)
    }

    /// For each of some held-out duplicates, a pair that is taken to differ: its first text, and the
    /// text that shares the most rare words with it and is not known to be its duplicate.
    pub(crate) fn look_alikes(&self, held: &[Pair]) -> Vec<Pair> {
        let texts = [texts_of(held), texts_of(&self.train)].concat();
        let words = Tokenizer::of_words(Normalizer::Unicode, []);
        let ids = Vec::from_iter(
            texts
                .iter()
                .map(|text| words.encode(text).unwrap_or_default()),
        );
        let ids = Vec::from_iter(ids.iter().map(Vec::as_slice));
        let strangers = Strangers::new(
            &ids,
            std::iter::repeat_n(true, ids.len() / 2),
            0.5,
            Seed::new(0),
        );
        let unlike = |(index, pair): (usize, &Pair)| {
            let other = strangers
                .alike(2 * index)
                .next()
                .or_else(|| strangers.draw(2 * index, false, &mut Seed::new(index as u64).rng()))?;
            Some(Pair::new(
                &format!("{}{LOOK_ALIKE}", pair.id),
                [&pair.left, texts[other]],
                Some(false),
            ))
        };
        held.iter().enumerate().filter_map(unlike).collect()
    }

    pub(crate) fn training_questions(&self) -> impl Iterator<Item = &str> + Send + Clone {
        let pairs = self.train.iter();
        pairs.flat_map(|pair| [pair.left.as_str(), &pair.right])
    }
}
