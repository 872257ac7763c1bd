//! Which examples are whose.

use std::cmp::Reverse;

use super::Ranks;

impl Ranks {
    /// The places of each rank's examples in a batch of these `sizes`, ascending. The largest
    /// example goes first, each to the rank with the least so far. A rank may get none.
    pub(crate) fn slices(self, sizes: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(sizes.map(Reverse).zip(0..));
        order.sort_unstable();
        let mut slices = vec![(0, Vec::new()); self.count];
        for (Reverse(size), place) in order {
            if let Some((work, places)) = slices.iter_mut().min_by_key(|(work, _)| *work) {
                *work += size.max(1);
                places.push(place);
            }
        }
        slices
            .iter_mut()
            .for_each(|(_, places)| places.sort_unstable());
        slices.into_iter().map(|(_, places)| places).collect()
    }

    /// This rank's part of each batch, when examples are dealt out in turn.
    pub(crate) fn deal(self, mut batches: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        let mut turns = (0..self.count).cycle();
        batches
            .iter_mut()
            .for_each(|batch| batch.retain(|_| turns.next() == Some(self.rank)));
        batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_have_about_equal_work_and_every_example_once() {
        let ranks = |rank, count| Ranks { rank, count };
        assert_eq!(
            ranks(0, 2).slices([10, 90, 30, 20, 30].into_iter()),
            [vec![1], vec![0, 2, 3, 4]]
        );
        assert_eq!(
            ranks(0, 3).slices([0, 0].into_iter()),
            [vec![0], vec![1], vec![]]
        );
        assert_eq!(
            ranks(1, 2).deal(vec![vec![7], vec![8], vec![1, 2, 3]]),
            [vec![], vec![8], vec![2]]
        );
    }
}
