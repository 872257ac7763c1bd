//! Long sequences in windows, for truncated backpropagation.

use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;

use crate::{Seed, length_buckets};

/// Numbers the windows of some sequences, and puts them in batches that can carry state.
///
/// Each place in a batch goes on where the window in that place of the batch before ended, unless
/// its window [is a first one](Window::is_first). [`batches`](Self::batches) starts all places
/// together, and [`staggered`](Self::staggered) each on its own.
///
/// ```
/// use refrain_data::{Seed, Windows};
///
/// let windows = Windows::new(vec![5], 2);
/// let batches = windows.batches(8, Seed::new(0));
/// let steps: Vec<_> = batches.iter().map(|batch| windows.get(batch[0]).steps).collect();
/// assert_eq!(steps, [0..2, 2..4, 4..5]);
/// ```
#[derive(Clone, Debug)]
pub struct Windows {
    lengths: Vec<usize>,
    window: usize,
}

/// A stretch of one sequence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The index of the sequence.
    pub sequence: usize,
    /// Its steps. Empty past its end.
    pub steps: Range<usize>,
    /// Whether it starts from a fresh state.
    pub is_first: bool,
}

impl Windows {
    /// Windows of up to `window` steps. A size of 0 counts as 1.
    pub fn new(lengths: Vec<usize>, window: usize) -> Self {
        let window = window.max(1);
        Self { lengths, window }
    }

    /// The numbers of the windows in each batch of an epoch. Sequences of similar length form a
    /// group, and go through their windows side by side, with empty ones once they have ended.
    /// Groups come in random order.
    pub fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let mut batches = Vec::new();
        for group in length_buckets(&self.lengths, batch_size, seed) {
            let longest = group.iter().map(|&sequence| self.lengths[sequence]).max();
            for index in 0..longest.unwrap_or(0).div_ceil(self.window) {
                let number = |&sequence: &usize| self.number(sequence, index, index == 0);
                batches.push(group.iter().map(number).collect());
            }
        }
        batches
    }

    /// The same, for batches whose windows lie at different times. Otherwise, sequences that
    /// share their seasons pull a model towards one season after another.
    ///
    /// The sequences are laid end to end in random order and cut into one stretch for each place
    /// in the batch, which starts at a random window and wraps around. So a few first windows lie
    /// within their sequences. Every batch is full but the last, which fills the first places.
    pub fn staggered(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let (mut order, mut rng) = (Vec::from_iter(0..self.lengths.len()), seed.rng());
        order.shuffle(&mut rng);
        let of_sequence = |sequence: usize| {
            (0..self.lengths[sequence].div_ceil(self.window)).map(move |index| (sequence, index))
        };
        let mut all: Vec<(usize, usize)> = order.into_iter().flat_map(of_sequence).collect();
        let (count, places) = (all.len(), batch_size.max(1).min(all.len()));
        let mut batches = vec![Vec::new(); count.div_ceil(places.max(1))];
        let mut rest = &mut all[..];
        for place in 0..places {
            let stretch;
            (stretch, rest) = rest.split_at_mut((count - place).div_ceil(places));
            stretch.rotate_left(rng.random_range(0..stretch.len()));
            let mut next = None;
            for (batch, &(sequence, index)) in batches.iter_mut().zip(&*stretch) {
                batch.push(self.number(sequence, index, next != Some((sequence, index))));
                next = Some((sequence, index + 1));
            }
        }
        batches
    }

    fn number(&self, sequence: usize, index: usize, is_first: bool) -> usize {
        2 * (index * self.lengths.len() + sequence) + usize::from(is_first)
    }

    /// The window that was given this number.
    pub fn get(&self, number: usize) -> Window {
        let sequences = self.lengths.len().max(1);
        let (index, sequence) = (number / 2 / sequences, number / 2 % sequences);
        let length = self.lengths.get(sequence).copied().unwrap_or(0);
        let edge = |index: usize| index.saturating_mul(self.window).min(length);
        Window {
            sequence,
            steps: edge(index)..edge(index.saturating_add(1)),
            is_first: number % 2 == 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::{prop_assert, prop_assert_eq, proptest};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn each_window_goes_on_where_the_one_in_its_place_ended(
            lengths in vec(0..30usize, 0..12), window in 0..9usize, size in 1..5usize, seed: u64
        ) {
            let windows = Windows::new(lengths.clone(), window);
            let (mut reached, mut group) = (vec![0; lengths.len()], Vec::new());
            for batch in windows.batches(size, Seed::new(seed)) {
                let batch: Vec<Window> = batch.into_iter().map(|number| windows.get(number)).collect();
                let sequences: Vec<usize> = batch.iter().map(|window| window.sequence).collect();
                prop_assert!(batch.iter().all(|window| window.is_first == (sequences != group)));
                prop_assert!(batch.iter().any(|window| !window.steps.is_empty()));
                for Window { sequence, steps, .. } in batch {
                    prop_assert!(steps.start == reached[sequence] && steps.len() <= window.max(1));
                    reached[sequence] = steps.end;
                }
                group = sequences;
            }
            prop_assert_eq!(reached, lengths);
        }

        #[test]
        fn staggered_windows_cover_each_step_once_and_go_on_or_start_afresh(
            lengths in vec(0..30usize, 0..12), window in 0..9usize, size in 0..7usize, seed: u64
        ) {
            let windows = Windows::new(lengths.clone(), window);
            let (mut seen, mut ends, mut cold) = (vec![Vec::new(); lengths.len()], vec![None; 7], 0);
            let batches = windows.staggered(size, Seed::new(seed));
            prop_assert!(batches.iter().rev().skip(1).all(|batch| batch.len() == size.max(1)));
            for (place, &number) in batches.iter().flat_map(|batch| batch.iter().enumerate()) {
                let Window { sequence, steps, is_first } = windows.get(number);
                prop_assert_eq!(is_first, ends[place] != Some((sequence, steps.start)));
                cold += usize::from(is_first && steps.start > 0);
                ends[place] = Some((sequence, steps.end));
                seen[sequence].extend(steps);
            }
            prop_assert!(cold <= 2 * size.max(1));
            for (mut steps, length) in seen.into_iter().zip(lengths) {
                steps.sort_unstable();
                prop_assert!(steps.into_iter().eq(0..length));
            }
        }
    }
}
