//! The global allocator that the applications use.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// A global allocator that hands freed tensors' memory to the next training step.
///
/// candle allocates every output and gradient anew. System allocators return large blocks to
/// the operating system, so each step pays for its page faults again. This is mimalloc, which keeps
/// them for a while.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: refrain_kernels::Recycler = refrain_kernels::Recycler::new();
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recycler;

impl Recycler {
    /// The allocator, for a `static`.
    pub const fn new() -> Self {
        Self
    }
}

// SAFETY: every call goes to mimalloc unchanged.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees pass through.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees pass through.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's guarantees pass through, and the block is mimalloc's.
        unsafe { MiMalloc.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's guarantees pass through, and the block is mimalloc's.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
