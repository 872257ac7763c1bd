//! The threads that take a kernel's jobs: some of a rayon pool, or those that a runtime lends.
//!
//! They poll one queue. Handing each job to rayon instead would wake a sleeping thread every time,
//! which can take as long as a small kernel.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

/// How long a pool's thread waits for the next job: longer than candle's bookkeeping between kernels.
const PATIENCE: Duration = Duration::from_micros(300);
/// How often a thread spins before it starts to yield its core.
const SPINS: usize = 200;

pub(crate) type Job<'a> = &'a mut (dyn FnMut() + Send);

/// What the jobs of one call share. It borrows nothing, so a thread may hold it after the call.
struct Call {
    left: AtomicUsize,
    /// All are kept until the end, since dropping a payload may itself panic.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// A job whose caller is waiting. It is a pointer, because a reference among a function's
/// arguments must stay valid until that function returns, and the caller may leave sooner.
struct Queued(*mut (dyn FnMut() + Send), Arc<Call>);

// SAFETY: the pointer stands for a `Job`, which is `Send`.
unsafe impl Send for Queued {}

impl Queued {
    fn run(self) {
        let Self(job, call) = self;
        // SAFETY: `run_all` made this from an exclusive borrow, and stays until it is counted off.
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| unsafe { (*job)() })) {
            lock(&call.panics).push(payload);
        }
        call.left.fetch_sub(1, Ordering::Release);
    }
}

/// Ends the process if it is dropped, for a frame that other threads may still be using.
struct Abort;

impl Drop for Abort {
    fn drop(&mut self) {
        std::process::abort();
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits without sleeping, for what is about to happen.
pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let mut spins = 0;
    while !condition() {
        spins += 1;
        if spins < SPINS {
            hint::spin_loop()
        } else {
            thread::yield_now()
        }
    }
}

#[derive(Default)]
pub(crate) struct Team {
    state: Mutex<State>,
    /// The length of the queue, to poll without the lock.
    waiting: AtomicUsize,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Queued>,
    /// The pool's threads that have been called and have not left.
    helpers: usize,
    /// The jobs of the calls in progress, apart from those that the callers began with.
    open: usize,
}

impl std::fmt::Debug for Team {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Team")
    }
}

impl Team {
    /// Does a job, unless `is_over` first. Returns whether to go on.
    fn take_job(&self, is_over: impl Fn() -> bool) -> bool {
        wait_until(|| is_over() || self.waiting.load(Ordering::Relaxed) > 0);
        if is_over() {
            return false;
        }
        let mut state = lock(&self.state);
        let job = state.queue.pop_front();
        self.waiting.store(state.queue.len(), Ordering::Relaxed);
        drop(state);
        job.into_iter().for_each(Queued::run);
        true
    }

    pub fn work_until(&self, is_over: impl Fn() -> bool) {
        while self.take_job(&is_over) {}
    }

    /// What a pool's thread does once it has been called.
    pub fn help(&self) {
        loop {
            let since = Instant::now();
            if !self.take_job(|| since.elapsed() > PATIENCE) {
                let mut state = lock(&self.state);
                if state.queue.is_empty() {
                    return state.helpers -= 1;
                }
            }
        }
    }

    /// The caller takes the first job, and then any that no other thread has. `call` is to have a
    /// thread [`help`](Self::help), of which there are at most `helpers`.
    pub fn run_all(&self, jobs: Vec<Job>, helpers: usize, call: impl Fn()) {
        let count = jobs.len();
        let shared = Arc::new(Call {
            left: count.into(),
            panics: Mutex::default(),
        });
        let mut jobs = jobs.into_iter().map(|job| {
            // SAFETY: only the lifetime changes. This function neither returns nor unwinds until
            // each job has been counted off, which happens after its last use.
            let job = unsafe { std::mem::transmute::<Job, *mut (dyn FnMut() + Send)>(job) };
            Queued(job, shared.clone())
        });
        let Some(first) = jobs.next() else { return };
        let mut state = lock(&self.state);
        state.open += count - 1;
        while state.helpers < helpers.min(state.open) {
            call();
            state.helpers += 1;
        }
        let guard = Abort;
        state.queue.extend(jobs);
        self.waiting.store(state.queue.len(), Ordering::Relaxed);
        drop(state);
        first.run();
        self.work_until(|| shared.left.load(Ordering::Acquire) == 0);
        std::mem::forget(guard);
        lock(&self.state).open -= count - 1;
        let panics = std::mem::take(&mut *lock(&shared.panics));
        if let Some(payload) = panics.into_iter().next() {
            resume_unwind(payload);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Engine, Isa};

    fn lending(count: usize) -> impl FnOnce(&(dyn Fn() + Sync)) {
        move |member| {
            thread::scope(|scope| {
                (1..count).for_each(|_| drop(scope.spawn(member)));
                member();
            })
        }
    }

    #[test]
    fn nested_work_is_done_with_all_the_threads_or_with_none() {
        for lent in [1, 2, 5] {
            let sums = Engine::on_lent_threads(Isa::available()[0], 5, lending(lent), |engine| {
                assert_eq!(engine.threads(), 5);
                engine.map_shares(0..4, |row| {
                    engine
                        .map_shares(0..9, |column| row * column)
                        .iter()
                        .sum::<i32>()
                })
            });
            assert_eq!(sums, [0, 36, 72, 108]);
        }
    }

    #[test]
    fn every_job_ends_before_a_payload_is_dropped() {
        struct Touchy;
        impl Drop for Touchy {
            fn drop(&mut self) {
                panic!("dropped");
            }
        }
        let mut is_done = false;
        let run = || {
            Team::default().run_all(
                vec![
                    &mut || resume_unwind(Box::new(Touchy)),
                    &mut || panic!("second"),
                    &mut || is_done = true,
                ],
                0,
                || (),
            )
        };
        let payload = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
        assert!(is_done && payload.is::<Touchy>());
        std::mem::forget(payload);
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let fail = |engine: &Engine| engine.map_shares(0..3, |item| assert_ne!(item, 2));
        assert!(
            catch_unwind(|| Engine::on_lent_threads(Isa::available()[0], 3, lending(3), fail))
                .is_err()
        );
    }
}
