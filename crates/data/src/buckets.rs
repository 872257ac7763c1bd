//! Random batches of similar length.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::Seed;

/// Divides the indices of `lengths` into batches of similar length, in random order.
///
/// Every index occurs once. At most one batch is smaller than `batch_size`, and a size of 0
/// counts as 1. The result depends on the arguments alone, so pass `seed.at(epoch)` for new
/// batches each epoch.
pub fn length_buckets(lengths: &[usize], batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
    let batch_size = batch_size.clamp(1, lengths.len().max(1));
    let mut rng = seed.rng();
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.shuffle(&mut rng);
    order.sort_by_key(|&index| lengths[index]);
    // Noise on the rank, unlike noise on the length, changes who shares a batch however far
    // apart the lengths lie.
    let spread = (3 * batch_size).max(lengths.len() / 10) as u64;
    let mut ranked: Vec<(u64, usize)> = (0..)
        .zip(order)
        .map(|(rank, index)| (rank + rng.random_range(0..spread), index))
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut batches: Vec<Vec<usize>> = ranked
        .chunks(batch_size)
        .map(|batch| batch.iter().map(|&(_, index)| index).collect())
        .collect();
    batches.shuffle(&mut rng);
    batches
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::{prop_assert, prop_assert_eq, proptest};

    use super::*;

    #[test]
    fn membership_changes_with_the_seed_and_lengths_stay_close() {
        let lengths: Vec<usize> = (0..960).map(|index| 1 + index * 7 % 960).collect();
        let [first, second] = [1, 2].map(|seed| {
            let batches = length_buckets(&lengths, 16, Seed::new(seed));
            let longest = |batch: &Vec<usize>| batch.iter().map(|&index| lengths[index]).max();
            let longest: Vec<usize> = batches.iter().filter_map(longest).collect();
            assert!(!longest.is_sorted());
            // Unsorted batches would pad to nearly twice the real size.
            assert!(16 * longest.iter().sum::<usize>() < lengths.iter().sum::<usize>() * 9 / 8);
            batches
                .into_iter()
                .map(BTreeSet::from_iter)
                .collect::<BTreeSet<_>>()
        });
        assert!(first.is_disjoint(&second));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn every_index_occurs_once(lengths in vec(0..50usize, 0..80), size in 0..12usize, seed: u64) {
            let batches = length_buckets(&lengths, size, Seed::new(seed));
            prop_assert_eq!(&batches, &length_buckets(&lengths, size, Seed::new(seed)));
            prop_assert_eq!(batches.len(), lengths.len().div_ceil(size.max(1)));
            prop_assert!(batches.iter().all(|batch| batch.len() <= size.max(1)));
            let mut indices = batches.concat();
            indices.sort_unstable();
            prop_assert!(indices.into_iter().eq(0..lengths.len()));
        }
    }
}
