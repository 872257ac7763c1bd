//! Dividing a layer's work: into parts that threads own, and each part into chunks of steps.

use std::ops::Range;

use crate::Packing;

/// One direction of some sequences that are neighbours in length. Parts never wait for each other.
#[derive(Clone)]
pub(super) struct Part {
    /// 0 runs forward in time, and 1 backward.
    pub direction: usize,
    /// Positions in [`Packing::order`]. In every step their rows are adjacent.
    pub ranks: Range<usize>,
    pub packing: Packing,
}

/// Consecutive steps of a part, whose products with the inputs are done together.
pub(super) struct Chunk {
    /// Positions in the order in which the part takes its steps.
    pub turns: Range<usize>,
    /// The part numbers its own rows in that order too.
    pub rows: Range<usize>,
}

impl Part {
    /// Parts that cover each sequence once in each direction, with a thread's share of the work.
    /// Those of direction 0 come first. An odd thread takes a half share of each direction.
    pub fn divide(packing: &Packing, directions: usize, threads: usize) -> Vec<Self> {
        let mut starts = vec![0];
        let mut done = 0;
        for (rank, &sequence) in packing.order().iter().enumerate() {
            let length = packing.lengths()[sequence];
            // A sequence belongs to the group in whose share of the rows its middle lies.
            let middle_is_past =
                (2 * done + length) * threads > 2 * starts.len() * directions * packing.rows();
            if rank > 0 && length > 0 && middle_is_past {
                starts.push(rank);
            }
            done += length;
        }
        starts.push(packing.sequences());
        let parts = (0..directions).flat_map(|direction| {
            starts.windows(2).map(move |ends| Self {
                direction,
                ranks: ends[0]..ends[1],
                packing: packing.clone(),
            })
        });
        parts.collect()
    }

    /// The caller's indices of the part's sequences, longest first.
    pub fn sequences(&self) -> &[usize] {
        &self.packing.order()[self.ranks.clone()]
    }

    pub fn turns(&self) -> usize {
        let longest = self.sequences().first();
        longest.map_or(0, |&longest| self.packing.lengths()[longest])
    }

    /// The rows of the whole batch that the part handles in its `turn`.
    #[inline]
    pub fn rows_in(&self, turn: usize) -> Range<usize> {
        let step = if self.direction == 0 {
            turn
        } else {
            self.turns() - 1 - turn
        };
        let rows = self.packing.rows_at(step);
        rows.start + self.ranks.start..rows.end.min(rows.start + self.ranks.end)
    }

    /// Chunks of at most `most_rows` rows, or of one step where that has more.
    pub fn chunks(&self, most_rows: usize) -> Vec<Chunk> {
        let mut chunks: Vec<Chunk> = Vec::new();
        let mut done = 0;
        for turn in 0..self.turns() {
            let rows = done..done + self.rows_in(turn).len();
            done = rows.end;
            match chunks.last_mut() {
                Some(last) if last.rows.len() + rows.len() <= most_rows => {
                    (last.turns.end, last.rows.end) = (turn + 1, rows.end);
                }
                _ => chunks.push(Chunk {
                    turns: turn..turn + 1,
                    rows,
                }),
            }
        }
        chunks
    }
}

/// The rows of the longest chunk.
pub(super) fn longest(chunks: &[Chunk]) -> usize {
    let lengths = chunks.iter().map(|chunk| chunk.rows.len());
    lengths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writing to an `Output` is sound only while this holds.
    #[test]
    fn parts_cover_each_row_once_in_each_direction() {
        for lengths in [&[][..], &[0, 0], &[9], &[2, 0, 40, 3, 3, 0, 1], &[5; 16]] {
            let packing = Packing::new(lengths);
            for (directions, threads) in [(1, 1), (2, 1), (1, 2), (2, 3), (1, 7), (2, 16)] {
                let parts = Part::divide(&packing, directions, threads);
                assert!(parts.len() <= threads.next_multiple_of(directions));
                for direction in 0..directions {
                    let mut rows = Vec::new();
                    for part in parts.iter().filter(|part| part.direction == direction) {
                        let turns = part.chunks(4).into_iter().flat_map(|chunk| chunk.turns);
                        rows.extend(turns.flat_map(|turn| part.rows_in(turn)));
                    }
                    rows.sort_unstable();
                    assert_eq!(rows, (0..packing.rows()).collect::<Vec<_>>());
                }
            }
        }
    }

    #[test]
    fn an_odd_thread_takes_a_part_of_each_direction() {
        let parts = Part::divide(&Packing::new(&[10; 9]), 2, 3);
        assert!(parts.iter().map(|part| part.ranks.len()).eq([6, 3, 6, 3]));
    }

    #[test]
    fn ragged_batches_are_balanced_by_rows() {
        let parts = Part::divide(&Packing::new(&[10, 60, 20, 10, 20]), 1, 2);
        assert_eq!(
            [parts[0].sequences(), parts[1].sequences()],
            [&[1][..], &[2, 4, 0, 3]]
        );
    }
}
