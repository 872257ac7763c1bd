//! The utterances of a run, as either loss reads them.

use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;
use refrain_audio::{Cache, Features};
use refrain_data::even_buckets;
use refrain_models::Acoustic;
use refrain_recipes_core::Result;
use refrain_tensor::{Packed, Parameters, Seed};

use crate::Settings;
use crate::augment::Augmenter;
use crate::recognizer::{Recognizer, inference_batches};
use crate::screening::Entry;

/// A training example is one entry, or two that are said one after the other. With `n` entries,
/// the pair `(a, b)` has the number `a + n × (b + 1)`. With `n` for `b`, it is the background of
/// `a` alone.
pub(crate) struct Examples {
    pub parameters: Parameters,
    pub model: Acoustic,
    /// The same model on the same memory, without a graph.
    pub recognizer: Recognizer,
    pub settings: Settings,
    pub cache: Cache,
    pub augmenter: Augmenter,
    /// Those that every epoch trains on, and then the held-out ones that a refit adds.
    pub train: Vec<Entry>,
    /// The number of the former.
    pub own: usize,
    pub valid: Vec<Entry>,
    /// Whether those were held out of the training data.
    pub is_held_out: bool,
}

impl Examples {
    fn entries(&self, example: usize) -> impl Iterator<Item = &Entry> {
        let count = self.train.len();
        [Some(example % count), (example / count).checked_sub(1)]
            .into_iter()
            .flatten()
            .filter_map(|index| self.train.get(index))
    }

    fn is_background(&self, example: usize) -> bool {
        example / self.train.len() > self.train.len()
    }

    pub fn name(&self, example: usize) -> String {
        Vec::from_iter(self.entries(example).map(Entry::name)).join(" with ")
    }

    pub fn frames(&self, example: usize) -> usize {
        self.entries(example).map(Entry::frames).sum()
    }

    pub fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.batches_of(self.own, batch_size, seed)
    }

    pub fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        self.is_held_out
            .then(|| self.batches_of(self.train.len(), batch_size, seed))
    }

    /// Each of the first `count` entries comes once.
    fn batches_of(&self, count: usize, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let (all, mut order) = (self.train.len(), Vec::from_iter(0..count));
        order.shuffle(&mut seed.named("pairs").rng());
        let (pairs, singles) =
            order.split_at(2 * (self.settings.augment.join * count as f64 / 2.0) as usize);
        let empty = if self.augmenter.has_backgrounds() {
            (self.settings.augment.empty * count as f64).ceil() as usize
        } else {
            0
        };
        let examples = Vec::from_iter(
            pairs
                .chunks_exact(2)
                .map(|pair| pair[0] + all * (pair[1] + 1))
                .chain(singles.iter().copied())
                .chain(order[..empty].iter().map(|entry| entry + all * (all + 1))),
        );
        let lengths = Vec::from_iter(examples.iter().map(|&example| self.frames(example)));
        let total = match self.settings.input.batch_frames {
            0 => lengths
                .iter()
                .sum::<usize>()
                .saturating_mul(batch_size)
                .div_ceil(count),
            frames => frames,
        };
        let mut batches = even_buckets(&lengths, total, seed);
        batches
            .iter_mut()
            .flatten()
            .for_each(|index| *index = examples[*index]);
        batches
    }

    /// A batch, augmented. `least` gives the frames that an entry needs, and `label` adds to an
    /// example's target for an entry that has come out at these frames of the example.
    pub fn load<T: Default>(
        &self,
        examples: &[usize],
        seed: Seed,
        least: impl Fn(&Entry) -> usize,
        label: impl Fn(&mut T, &Entry, Range<usize>),
    ) -> Result<(Packed, Vec<T>)> {
        let front_end = &self.recognizer.description.front_end;
        let (mut all, mut targets) = (Vec::new(), Vec::new());
        for &example in examples {
            let (seed, mut target) = (seed.at(example as u64), T::default());
            let mut rng = seed.named("variation").rng();
            let mut joined = Features::new(Vec::new(), front_end.frame_width())?;
            for (part, entry) in (0..).zip(self.entries(example)) {
                let variation = Some(rng.random_range(0..entry.cached.frames.len()))
                    .filter(|&variation| entry.cached.frames[variation] > 0);
                let raw =
                    self.cache
                        .load(&entry.utterance, &entry.cached, variation.unwrap_or(0))?;
                let raw = if self.is_background(example) {
                    self.augmenter.background(raw, &mut rng)?
                } else {
                    let (raw, spoken) = self.augmenter.distort(raw, least(entry), &mut rng)?;
                    label(
                        &mut target,
                        entry,
                        joined.frames() + spoken.start..joined.frames() + spoken.end,
                    );
                    raw
                };
                let mut frames = front_end.finish(&raw)?;
                frames.mask(
                    &self.settings.masking,
                    front_end.features.deltas,
                    seed.at(part),
                );
                joined.append(&frames)?;
            }
            all.push(joined);
            targets.push(target);
        }
        Ok((front_end.pack(all.iter())?, targets))
    }

    pub fn validation_batches(&self) -> Vec<Vec<usize>> {
        inference_batches(self.valid.iter().map(Entry::frames))
    }

    /// The frames that the model reads of a validation entry.
    pub fn held_out(&self, index: usize) -> Result<Features> {
        let Entry {
            utterance, cached, ..
        } = &self.valid[index];
        self.recognizer
            .description
            .front_end
            .finish(&self.cache.load(utterance, cached, 0)?)
    }

    /// What the model's head reads for some validation entries.
    pub fn hidden(&self, indices: &[usize]) -> Result<Packed> {
        let frames = indices
            .iter()
            .map(|&index| self.held_out(index))
            .collect::<Result<Vec<_>>>()?;
        self.recognizer.hidden(frames.iter())
    }

    pub fn save(&self, path: &std::path::Path) -> Result<()> {
        Ok(refrain_train::save_model(
            path,
            crate::APPLICATION,
            &self.recognizer.description,
            &self.parameters,
        )?)
    }
}
