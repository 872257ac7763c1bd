//! The utterances of a run, as either loss reads them.

use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;
use refrain_audio::{Cache, Features};
use refrain_data::even_buckets;
use refrain_models::Acoustic;
use refrain_recipes_core::odds::Odds;
use refrain_recipes_core::{Description as _, Result};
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
        let indices = [Some(example % count), (example / count).checked_sub(1)];
        indices.into_iter().filter_map(|own| self.train.get(own?))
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

    /// Each of the first `count` entries comes once, but for negatives beyond the length of the others.
    fn batches_of(&self, count: usize, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let (all, mut order) = (self.train.len(), Vec::from_iter(0..count));
        order.shuffle(&mut seed.named("pairs").rng());
        let negatives = self.train[..count].iter().filter(|entry| entry.is_negative);
        let rejected: usize = negatives.clone().map(Entry::frames).sum();
        let spoken = self.train[..count].iter().map(Entry::frames).sum::<usize>() - rejected;
        let mut allowed = 0..(negatives.count() * spoken).div_ceil(rejected.max(1));
        order.retain(|&entry| {
            let is_negative = self.train[entry].is_negative;
            !is_negative || allowed.next().is_some()
        });
        let (augment, count) = (&self.settings.augment, order.len());
        let (pairs, singles) = order.split_at(2 * (augment.join * count as f64 / 2.0) as usize);
        let pairs = pairs.chunks_exact(2);
        let mut examples = Vec::from_iter(pairs.map(|pair| pair[0] + all * (pair[1] + 1)));
        examples.extend(singles);
        if self.augmenter.has_backgrounds() {
            let empty = (augment.empty * count as f64).ceil() as usize;
            examples.extend(order[..empty].iter().map(|entry| entry + all * (all + 1)));
        }
        let lengths = Vec::from_iter(examples.iter().map(|&example| self.frames(example)));
        let all_frames: usize = lengths.iter().sum();
        let total = match self.settings.input.batch_frames {
            0 => all_frames.saturating_mul(batch_size).div_ceil(count),
            frames => frames,
        };
        let mut batches = even_buckets(&lengths, total, seed);
        for index in batches.iter_mut().flatten() {
            *index = examples[*index];
        }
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
                let cached = &entry.cached;
                let drawn = rng.random_range(0..cached.frames.len());
                let variation = if cached.frames[drawn] > 0 { drawn } else { 0 };
                let raw = self.cache.load(&entry.utterance, cached, variation)?;
                let raw = if self.is_background(example) {
                    self.augmenter.background(raw, &mut rng)?
                } else {
                    let (raw, spoken) = self.augmenter.distort(raw, least(entry), &mut rng)?;
                    let before = joined.frames();
                    let span = before + spoken.start..before + spoken.end;
                    label(&mut target, entry, span);
                    raw
                };
                let mut frames = front_end.finish(&raw)?;
                let deltas = front_end.features.deltas;
                frames.mask(&self.settings.masking, deltas, seed.at(part));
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
        let entry = &self.valid[index];
        let raw = self.cache.load(&entry.utterance, &entry.cached, 0)?;
        self.recognizer.description.front_end.finish(&raw)
    }

    /// What the model's head reads for some validation entries.
    pub fn hidden(&self, indices: &[usize]) -> Result<Packed> {
        let frames = indices.iter().map(|&index| self.held_out(index));
        let frames: Vec<_> = frames.collect::<Result<_>>()?;
        self.recognizer.hidden(frames.iter())
    }

    pub fn save(&self, path: &std::path::Path, odds: Option<Odds>) -> Result<()> {
        let mut description = self.recognizer.description.clone();
        description.odds = odds;
        description.save(path, &self.parameters)
    }
}
