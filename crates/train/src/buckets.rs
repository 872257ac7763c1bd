//! A series of any length in bounded memory.

/// Consecutive values, merged into buckets of equal width. When there are too many, neighbours
/// merge and the width doubles.
#[derive(Debug)]
pub(crate) struct Buckets<T> {
    buckets: Vec<T>,
    most: usize,
    width: usize,
    /// The values that the last bucket still takes.
    room: usize,
    merge: fn(&mut T, &T),
}

impl<T: Clone> Buckets<T> {
    /// `most` is even.
    pub fn new(most: usize, merge: fn(&mut T, &T)) -> Self {
        Self {
            buckets: Vec::new(),
            most,
            width: 1,
            room: 0,
            merge,
        }
    }

    /// Returns whether `value` filled its bucket.
    pub fn push(&mut self, value: T) -> bool {
        match self.buckets.last_mut() {
            Some(last) if self.room > 0 => (self.merge)(last, &value),
            _ => {
                if self.buckets.len() == self.most {
                    let pairs = self.buckets.chunks(2);
                    self.buckets = pairs.map(|pair| self.merged(pair)).collect();
                    self.width *= 2;
                }
                self.buckets.push(value);
                self.room = self.width;
            }
        }
        self.room -= 1;
        self.room == 0
    }

    /// One or more buckets as one.
    pub fn merged(&self, buckets: &[T]) -> T {
        let mut all = buckets[0].clone();
        for next in &buckets[1..] {
            (self.merge)(&mut all, next);
        }
        all
    }

    pub fn all(&self) -> &[T] {
        &self.buckets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_double_and_nothing_is_lost() {
        let mut sums = Buckets::new(4, |sum: &mut u32, more| *sum += more);
        let filled: Vec<u32> = (1..=13).filter(|&value| sums.push(value)).collect();
        assert_eq!(
            (sums.all(), &filled[..]),
            (&[10, 26, 42, 13][..], &[1, 2, 3, 4, 6, 8, 12][..])
        );
    }
}
