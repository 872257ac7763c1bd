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
    let order = roughly_sorted(lengths, batch_size, &mut rng);
    let mut batches: Vec<Vec<usize>> = order.chunks(batch_size).map(<[usize]>::to_vec).collect();
    batches.shuffle(&mut rng);
    batches
}

/// As [`length_buckets`], but the lengths of each batch add up to about `total`: long sequences
/// come in small batches. A batch exceeds that by less than one of its sequences.
pub fn even_buckets(lengths: &[usize], total: usize, seed: Seed) -> Vec<Vec<usize>> {
    let sum = lengths.iter().sum::<usize>().max(1);
    let (count, mut rng) = (sum.div_ceil(total.max(1)), seed.rng());
    let (mut batches, mut filled) = (vec![Vec::new(); count], 0);
    for index in roughly_sorted(lengths, lengths.len().div_ceil(count).max(1), &mut rng) {
        let middle = (filled + lengths[index] / 2) as u128;
        batches[((middle * count as u128 / sum as u128) as usize).min(count - 1)].push(index);
        filled += lengths[index];
    }
    batches.retain(|batch| !batch.is_empty());
    batches.shuffle(&mut rng);
    batches
}

fn roughly_sorted(lengths: &[usize], batch_size: usize, rng: &mut impl Rng) -> Vec<usize> {
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.shuffle(rng);
    order.sort_by_key(|&index| lengths[index]);
    // Noise on the rank, unlike noise on the length, changes who shares a batch however far
    // apart the lengths lie.
    let spread = (3 * batch_size).max(lengths.len() / 10) as u64;
    let blurred = |(rank, index): (u64, usize)| (rank + rng.random_range(0..spread), index);
    let mut ranked = Vec::from_iter((0..).zip(order).map(blurred));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, index)| index).collect()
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
        fn even_batches_have_every_index_and_a_bounded_sum(lengths in vec(0..50usize, 0..80), total in 0..200usize, seed: u64) {
            let batches = even_buckets(&lengths, total, Seed::new(seed));
            for batch in &batches {
                let own = || batch.iter().map(|&index| lengths[index]);
                prop_assert!(own().sum::<usize>() <= total.max(1) + own().max().unwrap());
            }
            let mut indices = batches.concat();
            indices.sort_unstable();
            prop_assert!(indices.into_iter().eq(0..lengths.len()));
        }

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
