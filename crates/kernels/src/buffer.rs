//! Aligned working memory that is handed from one call to the next.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use crate::team::lock;

/// The `f32` in a cache line, which is also the alignment of the widest vector.
pub(crate) const LINE: usize = 16;

/// Whether memory that is not yet written holds NaN, so that a kernel which reads it or leaves a
/// hole fails its tests. Those of other crates see only the debug assertions.
pub(crate) const POISONS: bool = cfg!(any(test, debug_assertions));

/// Smaller buffers go straight back to the allocator, which is quick at that size.
const SMALLEST_KEPT: usize = 4096;

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    busy: 0,
    most_busy: 0,
});

/// Idle buffers, oldest first. They hold at most twice what was ever in use at one time, so
/// memory levels off however the shapes vary.
struct Pool {
    idle: Vec<Vec<f32>>,
    busy: usize,
    most_busy: usize,
}

impl Pool {
    fn take(&mut self, size: usize) -> Option<Vec<f32>> {
        let fitting = self.idle.iter().enumerate().rev();
        let fitting = fitting.filter(|(_, idle)| (size..=2 * size).contains(&idle.len()));
        let best = fitting.min_by_key(|(_, idle)| idle.len());
        let best = best.map(|(index, _)| index);
        let found = best.map(|index| self.idle.remove(index));
        self.busy += found.as_ref().map_or(size, Vec::len);
        self.most_busy = self.most_busy.max(self.busy);
        found
    }

    fn give(&mut self, storage: Vec<f32>) {
        self.busy -= storage.len();
        self.idle.push(storage);
        let mut held: usize = self.idle.iter().map(Vec::len).sum();
        while held > 2 * self.most_busy {
            held -= self.idle.remove(0).len();
        }
    }
}

/// A slice that starts on a cache line.
pub(crate) struct Buffer {
    storage: Vec<f32>,
    start: usize,
    length: usize,
}

impl Buffer {
    /// A buffer that holds whatever its last user left in it.
    pub fn stale(length: usize) -> Self {
        let size = length + LINE;
        let reused = (size >= SMALLEST_KEPT).then(|| lock(&POOL).take(size));
        let mut storage = reused.flatten().unwrap_or_else(|| vec![0.0; size]);
        if POISONS {
            storage.fill(f32::NAN);
        }
        let start = storage.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE;
        Self {
            storage,
            start,
            length,
        }
    }

    pub fn zeros(length: usize) -> Self {
        let mut buffer = Self::stale(length);
        buffer.fill(0.0);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.storage.len() >= SMALLEST_KEPT {
            let storage = std::mem::take(&mut self.storage);
            lock(&POOL).give(storage);
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.length]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.length]
    }
}

/// A row stride of at least `width` at which rows do not crowd into a few cache sets.
pub(crate) fn spread(width: usize) -> usize {
    if width.is_multiple_of(8 * LINE) {
        width + LINE
    } else {
        width
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_reuses_buffers_and_stays_bounded() {
        let mut pool = Pool {
            idle: Vec::new(),
            busy: 0,
            most_busy: 0,
        };
        for size in 1..=500 {
            assert!(pool.take(size).is_none());
            pool.give(vec![0.0; size]);
            assert!(pool.idle.iter().map(Vec::len).sum::<usize>() <= 2 * size);
        }
        assert_eq!(pool.take(400).map(|found| found.len()), Some(499));
    }
}
