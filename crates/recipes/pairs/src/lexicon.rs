//! A new model's vocabulary, and the first values of its embedding.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use rand::Rng;
use rayon::prelude::*;
use refrain_recipes_core::Result;
use refrain_report::words::{a_few, counted, percent};
use refrain_tensor::Seed;
use refrain_text::files::Pair;
use refrain_text::{Normalizer, Tokenizer, Vectors};
use refrain_train::Progress;

use crate::{Settings, Units};

/// The deviation of an embedding that is learned from nothing.
const FRESH_SCALE: f64 = 0.3;
/// That of a token without a pretrained vector, against those with one. A short vector lets the
/// model see that it knows nothing of the word.
const LACKING_SCALE: f64 = 0.4;
/// Vectors that cover less of the training text than this are probably the wrong ones.
const POOR_COVERAGE: f64 = 0.5;

pub(crate) struct Lexicon {
    pub tokenizer: Tokenizer,
    pub vectors: Option<Vectors>,
}

fn count_words(pairs: &[Pair], normalizer: Normalizer) -> HashMap<String, usize> {
    let count = |mut counts: HashMap<String, usize>, text: &String| {
        for word in normalizer.apply(text).split_ascii_whitespace() {
            match counts.get_mut(word) {
                Some(count) => *count += 1,
                None => drop(counts.insert(word.to_owned(), 1)),
            }
        }
        counts
    };
    let merge = |mut all: HashMap<String, usize>, part| {
        for (word, count) in part {
            *all.entry(word).or_default() += count;
        }
        all
    };
    let pairs = pairs.par_iter();
    let texts = pairs.flat_map_iter(|pair| [&pair.left, &pair.right]);
    texts.fold(HashMap::new, count).reduce(HashMap::new, merge)
}

impl Lexicon {
    pub fn fit(pairs: &[Pair], settings: &Settings) -> Result<Self> {
        let (text, normalizer) = (&settings.text, settings.text.normalizer);
        let read_vectors = |first: usize, wanted: &HashMap<String, usize>| {
            let read =
                |path| Vectors::read(path, first, normalizer, |word| wanted.contains_key(word));
            settings.files.vectors.as_deref().map(read).transpose()
        };
        let tokenizer = match (&settings.files.tokenizer, text.units) {
            (Some(path), _) => Tokenizer::read(normalizer, path)?,
            (None, Units::Bpe) => {
                let texts = pairs.iter().flat_map(|pair| [&*pair.left, &*pair.right]);
                Tokenizer::train_bpe(normalizer, texts, text.pieces)?
            }
            (None, Units::Words) => {
                let counts = count_words(pairs, normalizer);
                let vectors = read_vectors(text.max_vectors, &counts)?;
                let mut words: Vec<(String, usize)> = counts.into_iter().collect();
                words.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
                let others = vectors.iter().flat_map(Vectors::words).cloned();
                let words = words.into_iter().map(|(word, _)| word).chain(others);
                let tokenizer = Tokenizer::of_words(normalizer, words);
                return Ok(Self { tokenizer, vectors });
            }
        };
        let pieces = (0..tokenizer.rows() as u32).filter_map(|id| Some((tokenizer.word(id)?, 0)));
        let vectors = read_vectors(0, &pieces.collect())?;
        Ok(Self { tokenizer, vectors })
    }

    fn vector(&self, id: u32) -> Option<&[f32]> {
        self.vectors.as_ref()?.get(&self.tokenizer.word(id)?)
    }

    /// `[rows, width]`: zeros for padding, and random values for a token that has no vector.
    pub fn table(&self, width: usize, seed: Seed) -> Result<Tensor> {
        let scale = match self.vectors.as_ref().map(Vectors::scale) {
            Some(scale) if scale > 0.0 => LACKING_SCALE * scale,
            _ => FRESH_SCALE,
        };
        let (bound, mut rng) = ((3f64.sqrt() * scale) as f32, seed.rng());
        let mut values = vec![0.0; self.tokenizer.rows() * width];
        for (id, row) in (0..).zip(values.chunks_mut(width)).skip(1) {
            match self.vector(id) {
                Some(vector) => row.copy_from_slice(vector),
                None => row.fill_with(|| bound * rng.random_range(-1.0..1.0)),
            }
        }
        let shape = (self.tokenizer.rows(), width);
        Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
    }

    /// Says how much of the training text has a pretrained vector.
    pub fn report_coverage<'a>(&self, ids: impl Iterator<Item = &'a u32>, progress: &dyn Progress) {
        if self.vectors.is_none() {
            return;
        }
        let mut counts = vec![0usize; self.tokenizer.rows()];
        ids.for_each(|&id| counts[id as usize] += 1);
        let used = (0..).zip(counts).filter(|(_, count)| *count > 0);
        let (covered, mut missing): (Vec<(u32, usize)>, Vec<_>) =
            used.partition(|(id, _)| self.vector(*id).is_some());
        let [found, lacking] = [&covered, &missing]
            .map(|tokens| tokens.iter().map(|(_, count)| *count).sum::<usize>() as f64);
        missing.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let names = Vec::from_iter(missing.iter().filter_map(|own| self.tokenizer.word(own.0)));
        let distinct = covered.len() + missing.len();
        let mut line = format!(
            "the vectors cover {} of the training tokens, and {} of {}",
            percent(found, found + lacking),
            percent(covered.len() as f64, distinct as f64),
            counted(distinct, "distinct one")
        );
        if !names.is_empty() {
            line += &format!("; they lack {}", a_few(&names));
        }
        match found < POOR_COVERAGE * (found + lacking) {
            true => progress.warn(&line),
            false => progress.note(&line),
        }
    }
}
