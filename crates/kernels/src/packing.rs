//! The layout of a batch of sequences.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

/// Where each step of each sequence lies among the rows of a packed batch.
///
/// Rows are time-major: first step 0 of every sequence that has one, then step 1, and so on.
/// Within a step, longer sequences come first, and ties keep the caller's order. A `sequence`
/// argument is always the caller's index. Empty sequences have no rows. Clones are cheap.
///
/// ```
/// use refrain_kernels::Packing;
///
/// let packing = Packing::new(&[1, 0, 2]);
/// assert_eq!(packing.order(), [2, 0, 1]);
/// assert_eq!(packing.rows_of(2).collect::<Vec<_>>(), [0, 2]);
/// assert_eq!(packing.rows_of(0).collect::<Vec<_>>(), [1]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing(Arc<Layout>);

#[derive(Debug, PartialEq, Eq)]
struct Layout {
    lengths: Vec<usize>,
    order: Vec<usize>,
    /// The inverse of `order`.
    ranks: Vec<usize>,
    /// The first row of each step, then the number of rows.
    offsets: Vec<usize>,
}

impl Packing {
    /// The packing of sequences with these lengths, in any order.
    pub fn new(lengths: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|&sequence| Reverse(lengths[sequence]));
        let mut ranks = vec![0; lengths.len()];
        for (rank, &sequence) in order.iter().enumerate() {
            ranks[sequence] = rank;
        }
        let mut offsets = vec![0];
        let mut rows = 0;
        for (rank, &sequence) in order.iter().enumerate().rev() {
            while offsets.len() <= lengths[sequence] {
                rows += rank + 1;
                offsets.push(rows);
            }
        }
        let lengths = lengths.to_vec();
        Self(Arc::new(Layout {
            lengths,
            order,
            ranks,
            offsets,
        }))
    }

    /// The length of each sequence, in the caller's order.
    pub fn lengths(&self) -> &[usize] {
        &self.0.lengths
    }

    /// The sequences from longest to shortest, which is their order within a step.
    pub fn order(&self) -> &[usize] {
        &self.0.order
    }

    /// The number of sequences, empty ones included.
    pub fn sequences(&self) -> usize {
        self.0.lengths.len()
    }

    /// The length of the longest sequence.
    pub fn steps(&self) -> usize {
        self.0.offsets.len() - 1
    }

    /// The sum of all lengths.
    pub fn rows(&self) -> usize {
        self.0.offsets[self.steps()]
    }

    /// The rows of time step `step`. Panics unless `step < self.steps()`.
    pub fn rows_at(&self, step: usize) -> Range<usize> {
        self.0.offsets[step]..self.0.offsets[step + 1]
    }

    /// The rows of one sequence, first step first. Panics unless `sequence < self.sequences()`.
    pub fn rows_of(
        &self,
        sequence: usize,
    ) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone {
        let rank = self.0.ranks[sequence];
        let offsets = &self.0.offsets[..self.0.lengths[sequence]];
        offsets.iter().map(move |offset| offset + rank)
    }
}
