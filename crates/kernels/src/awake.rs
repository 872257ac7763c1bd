//! Keeping a pool's thread awake between the kernels of one step.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

/// Longer than candle's bookkeeping between two kernels, for which rayon's threads fall asleep.
/// Waking one again can take as long as a small kernel.
const PATIENCE: Duration = Duration::from_micros(300);

thread_local! {
    /// When this thread stops looking for work, if it is looking.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Has the calling thread of a rayon pool look for more work for a moment after its current job.
/// It yields its core meanwhile to any thread that wants it.
pub(crate) fn stay_awake() {
    let deadline = Some(Instant::now() + PATIENCE);
    if DEADLINE.get().is_some() {
        return DEADLINE.set(deadline);
    }
    let owner = thread::current().id();
    rayon::spawn(move || {
        // Another thread that takes this job has its own work to get back to.
        if thread::current().id() != owner {
            return;
        }
        DEADLINE.set(deadline);
        while DEADLINE
            .get()
            .is_some_and(|deadline| Instant::now() < deadline)
        {
            if rayon::yield_now() != Some(rayon::Yield::Executed) {
                thread::yield_now();
            }
        }
        DEADLINE.set(None);
    });
}
