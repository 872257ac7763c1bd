//! Long sequences in windows, for truncated backpropagation.

use std::ops::Range;

use crate::{Seed, length_buckets};

/// Numbers the windows of some sequences, and puts them in batches that can carry state.
///
/// Sequences of similar length form a group, whose windows follow each other in order. Each
/// sequence keeps its place in every batch of its group, with empty windows once it has ended. So
/// the final state of one batch is the initial state of the next, until a batch
/// [starts](Window::is_first) a new group.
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
    /// Whether its batch starts from a fresh state.
    pub is_first: bool,
}

impl Windows {
    /// Windows of up to `window` steps. A size of 0 counts as 1.
    pub fn new(lengths: Vec<usize>, window: usize) -> Self {
        Self {
            lengths,
            window: window.max(1),
        }
    }

    /// The numbers of the windows in each batch of an epoch. Groups come in random order.
    pub fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let mut batches = Vec::new();
        for group in length_buckets(&self.lengths, batch_size, seed) {
            let longest = group.iter().map(|&sequence| self.lengths[sequence]).max();
            for index in 0..longest.unwrap_or(0).div_ceil(self.window) {
                let first = index * self.lengths.len();
                batches.push(group.iter().map(|sequence| first + sequence).collect());
            }
        }
        batches
    }

    /// The window that [`batches`](Self::batches) gave this number.
    pub fn get(&self, number: usize) -> Window {
        let sequences = self.lengths.len().max(1);
        let (index, sequence) = (number / sequences, number % sequences);
        let length = self.lengths.get(sequence).copied().unwrap_or(0);
        let edge = |index: usize| index.saturating_mul(self.window).min(length);
        Window {
            sequence,
            steps: edge(index)..edge(index.saturating_add(1)),
            is_first: index == 0,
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
    }
}
