//! A global allocator that keeps large freed blocks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Smaller blocks are left to the system's allocator, which keeps them itself.
const SMALLEST: usize = 16 << 10;
/// Larger blocks are data sets rather than a step's tensors, and go back at once.
const LARGEST: usize = 1 << 30;
/// A cache line, so that vector loads from large tensors never straddle two.
const ALIGNMENT: usize = 64;
/// Sizes are rounded up to one of this many classes per power of two.
const CLASSES_PER_OCTAVE: usize = 4;
const MOST_IDLE_BLOCKS: usize = 256;

/// A global allocator that hands freed tensors' memory to the next training step.
///
/// candle allocates every output and gradient anew. System allocators return large blocks to
/// the operating system, so each step pays for its page faults again. This one keeps them, up
/// to twice the most that was ever in use, and releases the oldest first.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: refrain_kernels::Recycler = refrain_kernels::Recycler::new();
/// ```
#[derive(Debug)]
pub struct Recycler(Mutex<Blocks>);

#[derive(Debug)]
struct Blocks {
    /// The first `count` are idle blocks and their sizes, oldest first.
    idle: [(*mut u8, usize); MOST_IDLE_BLOCKS],
    count: usize,
    idle_bytes: usize,
    busy_bytes: usize,
    most_busy_bytes: usize,
}

// SAFETY: the pointers are freed blocks that nothing else refers to, so any thread may own them.
unsafe impl Send for Blocks {}

impl Blocks {
    fn remove(&mut self, index: usize) -> (*mut u8, usize) {
        let block = self.idle[index];
        self.idle.copy_within(index + 1..self.count, index);
        self.count -= 1;
        self.idle_bytes -= block.1;
        block
    }

    fn release_all(&mut self) {
        while self.count > 0 {
            self.release_oldest();
        }
    }

    fn release_oldest(&mut self) {
        let (block, size) = self.remove(0);
        // SAFETY: an idle block came from `System` with this size and alignment, which `class`
        // checked, and has just left the list.
        unsafe { System.dealloc(block, Layout::from_size_align_unchecked(size, ALIGNMENT)) }
    }
}

/// The layout that is really allocated for `layout`, if it is one that we keep.
fn class(layout: Layout) -> Option<Layout> {
    if !(SMALLEST..=LARGEST).contains(&layout.size()) || layout.align() > ALIGNMENT {
        return None;
    }
    let step = (1 << layout.size().ilog2()) / CLASSES_PER_OCTAVE;
    Layout::from_size_align(layout.size().next_multiple_of(step), ALIGNMENT).ok()
}

impl Recycler {
    /// An allocator that holds nothing yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Blocks {
            idle: [(null_mut(), 0); MOST_IDLE_BLOCKS],
            count: 0,
            idle_bytes: 0,
            busy_bytes: 0,
            most_busy_bytes: 0,
        }))
    }

    fn blocks(&self) -> MutexGuard<'_, Blocks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What `ask` gets from the system. If that is nothing, it asks again without the idle blocks.
    fn insisting(&self, ask: impl Fn() -> *mut u8) -> *mut u8 {
        let block = ask();
        if !block.is_null() {
            return block;
        }
        self.blocks().release_all();
        ask()
    }
}

impl Default for Recycler {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Recycler {
    fn drop(&mut self) {
        self.blocks().release_all();
    }
}

// SAFETY: every block comes from `System`, with a layout at least as large and as aligned as the
// one asked for. `class` depends on the layout alone, so `dealloc` takes the path that `alloc`
// took. A block is in the idle list only between its `dealloc` and its next `alloc`. Nothing here
// unwinds, and the only allocation, which a `Mutex` makes on some systems, is below `SMALLEST`.
unsafe impl GlobalAlloc for Recycler {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class(layout) else {
            // SAFETY: the caller's guarantees pass through.
            return self.insisting(|| unsafe { System.alloc(layout) });
        };
        let mut blocks = self.blocks();
        let idle = &blocks.idle[..blocks.count];
        let block = match idle.iter().rposition(|&(_, size)| size == class.size()) {
            Some(index) => blocks.remove(index).0,
            None => {
                drop(blocks);
                // SAFETY: a class is never of size zero.
                let block = self.insisting(|| unsafe { System.alloc(class) });
                blocks = self.blocks();
                block
            }
        };
        if !block.is_null() {
            blocks.busy_bytes += class.size();
            blocks.most_busy_bytes = blocks.most_busy_bytes.max(blocks.busy_bytes);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class(layout) else {
            // SAFETY: a block of this layout came straight from `System`.
            return unsafe { System.dealloc(block, layout) };
        };
        let mut blocks = self.blocks();
        blocks.busy_bytes -= class.size();
        while blocks.count == MOST_IDLE_BLOCKS
            || blocks.idle_bytes + class.size() > blocks.most_busy_bytes.saturating_mul(2)
        {
            blocks.release_oldest();
        }
        let count = blocks.count;
        blocks.idle[count] = (block, class.size());
        blocks.count += 1;
        blocks.idle_bytes += class.size();
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's guarantees pass through, and make the new layout valid. A block
        // without a class came straight from `System`, which leaves it as it is on a failure. One
        // with a class has room for all its sizes. A new block holds the smaller of the two.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, layout.align());
            match (class(layout), class(new)) {
                (None, None) => self.insisting(|| System.realloc(block, layout, size)),
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees pass through, and a block that is not null has room
        // for `layout.size()` bytes.
        unsafe {
            if class(layout).is_none() {
                return self.insisting(|| System.alloc_zeroed(layout));
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_as_it_grows_and_a_failure_releases_the_idle_ones() {
        let recycler = Recycler::new();
        let layout = |size| Layout::from_size_align(size, 1).unwrap();
        // SAFETY: the block is used within its size, and passed on with its latest layout.
        unsafe {
            let mut block = recycler.alloc(layout(100));
            block.write_bytes(7, 100);
            for sizes in [100, 200, 100_000, 110_000, 900_000, 100].windows(2) {
                let old = block;
                block = recycler.realloc(old, layout(sizes[0]), sizes[1]);
                assert!(block == old || sizes[1] != 110_000);
                assert_eq!(std::slice::from_raw_parts(block, 100), [7; 100]);
            }
            assert_eq!(recycler.blocks().count, 2);
            let huge = recycler.alloc(layout(isize::MAX as usize));
            assert!(std::hint::black_box(huge).is_null());
            assert_eq!(recycler.blocks().count, 0);
            recycler.dealloc(block, layout(100));
        }
    }

    #[test]
    fn freed_blocks_come_back_zeroed_and_the_rest_is_released() {
        let recycler = Recycler::new();
        // SAFETY: each block is used within its size and freed once, with its own layout.
        unsafe {
            let layout = Layout::from_size_align(100_000, 4).unwrap();
            let first = recycler.alloc(layout);
            first.write_bytes(7, layout.size());
            recycler.dealloc(first, layout);
            let second = recycler.alloc_zeroed(layout);
            assert_eq!((second, second.addr() % ALIGNMENT), (first, 0));
            assert!(
                std::slice::from_raw_parts(second, layout.size())
                    .iter()
                    .all(|&byte| byte == 0)
            );
            recycler.dealloc(second, layout);

            for size in (1..=500).map(|step| step * 10_000) {
                let layout = Layout::from_size_align(size, 8).unwrap();
                recycler.dealloc(recycler.alloc(layout), layout);
            }
        }
        assert_eq!(recycler.blocks().busy_bytes, 0);
        assert!((5_000_000..12_500_000).contains(&recycler.blocks().idle_bytes));
    }
}
