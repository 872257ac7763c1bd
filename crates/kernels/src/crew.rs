//! Threads that share the steps of one loop, where a step may take a microsecond.
//!
//! A pool takes longer than that to hand out a job, so helpers spin between steps. The leader does
//! any piece that its helper has not begun, so it never waits for a thread that is not running.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::engine::Engine;
use crate::team::wait_until;

/// The round that sends the helpers home.
const DISMISSED: usize = usize::MAX;

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// The last round in which a piece was begun, and the last in which it was done.
#[derive(Default)]
#[repr(align(128))]
struct Piece {
    begun: AtomicUsize,
    done: AtomicUsize,
}

#[derive(Default)]
#[repr(align(128))]
struct Board {
    round: AtomicUsize,
    /// Points at the round's [`Task`].
    task: AtomicPtr<()>,
    pieces: Vec<Piece>,
}

/// Runs a closure when it is dropped, by a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Board {
    /// Does a piece of `round`, unless another thread has begun it.
    fn attempt(&self, index: usize, round: usize) {
        let piece = &self.pieces[index];
        if piece.begun.fetch_max(round, Ordering::AcqRel) < round {
            let _done = Finally(|| piece.done.store(round, Ordering::Release));
            // SAFETY: the leader stores the task before it announces a round, and stays in that
            // round until each piece is done. This one is not.
            unsafe { (*self.task.load(Ordering::Relaxed).cast::<Task>())(index) };
        }
    }

    fn help(&self, index: usize) {
        let mut seen = 0;
        loop {
            wait_until(|| self.round.load(Ordering::Relaxed) != seen);
            seen = self.round.load(Ordering::Acquire);
            if seen == DISMISSED {
                return;
            }
            self.attempt(index, seen);
        }
    }
}

/// The members of a crew, of which each has a thread as far as there are threads.
pub(crate) struct Crew<'a, T> {
    pub members: &'a mut [T],
    board: Option<&'a Board>,
}

impl<T: Send> Crew<'_, T> {
    /// Runs `task` on each member.
    #[inline]
    pub fn each(&mut self, task: impl Fn(&mut T) + Sync) {
        let Some(board) = self.board else {
            return self.members.iter_mut().for_each(task);
        };
        assert_eq!(self.members.len(), board.pieces.len());
        let members = AtomicPtr::new(self.members.as_mut_ptr());
        // SAFETY: the index is that of a piece, and one thread alone begins it in a round.
        let task: Task = &|index| task(unsafe { &mut *members.load(Ordering::Relaxed).add(index) });
        let round = board.round.load(Ordering::Relaxed) + 1;
        board
            .task
            .store(ptr::from_ref(&task).cast_mut().cast(), Ordering::Relaxed);
        board.round.store(round, Ordering::Release);
        // After a panic, the pieces that nobody has begun are left undone.
        let _join = Finally(|| {
            for piece in &board.pieces {
                let is_done = || piece.done.load(Ordering::Acquire) == round;
                if !is_done() && piece.begun.fetch_max(round, Ordering::AcqRel) == round {
                    wait_until(is_done);
                }
            }
        });
        (0..board.pieces.len()).for_each(|index| board.attempt(index, round));
    }
}

/// Runs `lead` with a crew of `members`.
pub(crate) fn with_crew<T: Send>(
    engine: &Engine,
    members: &mut [T],
    lead: impl FnOnce(Crew<T>) + Send,
) {
    if members.len() < 2 || engine.threads() < 2 {
        let board = None;
        return lead(Crew { members, board });
    }
    let board = &Board {
        pieces: members.iter().map(|_| Piece::default()).collect(),
        ..Board::default()
    };
    let helpers = (1..members.len().min(engine.threads())).map(Err);
    // The caller takes the first job, so the leader never queues behind a helper.
    let jobs = [Ok((lead, members))].into_iter().chain(helpers);
    engine.map_shares(jobs, |job| match job {
        Ok((lead, members)) => {
            let _dismiss = Finally(|| board.round.store(DISMISSED, Ordering::Release));
            let board = Some(board);
            lead(Crew { members, board });
        }
        Err(index) => board.help(index),
    });
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Arc;

    use super::*;
    use crate::Isa;

    fn engine(threads: usize) -> Engine {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        Engine::new(Isa::available()[0]).with_pool(Arc::new(pool))
    }

    #[test]
    fn each_member_works_once_a_round_however_many_crews_share_the_threads() {
        for threads in [1, 2, 3, 16] {
            let engine = engine(threads);
            engine.map_shares(0..4, |_| {
                with_crew(&engine, &mut [0; 5], |mut crew| {
                    for round in 1..=2000 {
                        crew.each(|count| *count += 1);
                        assert_eq!(crew.members, [round; 5]);
                    }
                });
            });
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_hangs_nobody() {
        for failing in 0..3 {
            let lead = |mut crew: Crew<usize>| {
                (0..100).for_each(|_| crew.each(|index| assert_ne!(*index, failing)))
            };
            assert!(
                catch_unwind(AssertUnwindSafe(|| with_crew(
                    &engine(3),
                    &mut [0, 1, 2],
                    lead
                )))
                .is_err()
            );
        }
    }
}
