//! Where kernels run: an instruction set and a thread pool.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

use crate::Isa;
use crate::error::Result;
use crate::matmul::Products;
use crate::team::{Job, Team, lock};

/// The least work, in floating-point operations, that pays for waking one more thread.
const WORK_PER_THREAD: usize = 2_000_000;

/// What a pass over one value in memory counts as, in floating-point operations.
pub(crate) const MEMORY_COST: usize = 32;

thread_local! {
    static SCOPED: RefCell<Option<Engine>> = const { RefCell::new(None) };
}

/// What the factors of training's products are. Weights, sums and states are always `f32`, and so
/// is all of prediction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// `f32`, or on AMX two bf16 each, which stays within the same tolerance.
    #[default]
    F32,
    /// Rounded to bf16 wherever that is faster. It is `f32` unless the CPU [has it](Isa::has_bf16).
    Bf16,
}

/// The instruction set and the threads that a kernel call uses.
///
/// Work is divided by shape and thread count alone, and partial sums are combined in index
/// order, so the same engine on the same machine always gives the same bytes.
#[derive(Clone, Debug)]
pub struct Engine {
    isa: Isa,
    threads: Threads,
    precision: Precision,
    is_training: bool,
}

#[derive(Clone, Debug)]
enum Threads {
    Current,
    Pool(Arc<ThreadPool>, Arc<Team>),
    Lent(usize, Arc<Team>),
}

/// The team of every engine without threads of its own.
static SHARED: LazyLock<Team> = LazyLock::new(Team::default);

impl Engine {
    /// An engine on the rayon pool that is current at each call.
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            threads: Threads::Current,
            precision: Precision::F32,
            is_training: false,
        }
    }

    /// The same engine, training in this precision.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The same engine for an operation that `is_training`, or else one whose rows must have the
    /// same bits in any batch.
    #[doc(hidden)]
    #[must_use]
    pub fn training(mut self, is_training: bool) -> Self {
        self.is_training = is_training;
        self
    }

    pub(crate) fn products(&self) -> Products {
        let tiles = self.isa.tiles.filter(|_| self.is_training);
        Products::exact(self.isa.into()).with(tiles, self.precision == Precision::Bf16)
    }

    /// The same engine on a pool of its own.
    #[must_use]
    pub fn with_pool(self, pool: Arc<ThreadPool>) -> Self {
        let threads = Threads::Pool(pool, Arc::default());
        Self { threads, ..self }
    }

    /// Runs `body` with an engine on the threads of another runtime, such as OpenMP, so that two
    /// pools do not compete for the cores.
    ///
    /// `lend` is to call its argument on the calling thread and on `threads - 1` others at once,
    /// and to return when they have. With fewer, the results are the same. The argument never
    /// unwinds.
    #[doc(hidden)]
    pub fn on_lent_threads<R: Send>(
        isa: Isa,
        threads: usize,
        lend: impl FnOnce(&(dyn Fn() + Sync)),
        body: impl FnOnce(&Self) -> R + Send,
    ) -> R {
        let (team, is_over) = (Arc::<Team>::default(), AtomicBool::new(false));
        let engine = Self {
            threads: Threads::Lent(threads.max(1), team.clone()),
            ..Self::new(isa)
        };
        let caller = std::thread::current().id();
        let body = Mutex::new(Some(body));
        let result = Mutex::new(None);
        let member = || {
            if std::thread::current().id() != caller {
                team.work_until(|| is_over.load(Ordering::Relaxed));
            } else if let Some(body) = lock(&body).take() {
                *lock(&result) = Some(catch_unwind(AssertUnwindSafe(|| body(&engine))));
                is_over.store(true, Ordering::Relaxed);
            }
        };
        if threads > 1 {
            lend(&member);
        }
        member();
        let result = lock(&result).take().expect("this thread has run the body");
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// The engine of the enclosing [`scope`](Self::scope), or else one on [`Isa::detect`].
    pub fn current() -> Result<Self> {
        match SCOPED.with_borrow(Clone::clone) {
            Some(engine) => Ok(engine),
            None => Isa::detect().map(Self::new),
        }
    }

    /// Runs `body` with this as the calling thread's [`current`](Self::current) engine.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Engine>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0.take());
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self.clone())));
        body()
    }

    /// The instruction set.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The most threads that a call uses.
    pub fn threads(&self) -> usize {
        match &self.threads {
            Threads::Current => rayon::current_num_threads(),
            Threads::Pool(pool, _) => pool.current_num_threads(),
            Threads::Lent(threads, _) => *threads,
        }
    }

    /// How many threads `work` floating-point operations deserve.
    pub(crate) fn threads_for(&self, work: usize) -> usize {
        match work / WORK_PER_THREAD {
            0 | 1 => 1,
            deserved => deserved.min(self.threads()),
        }
    }

    /// How many of `items` each thread takes, when one costs `cost` operations. Never zero.
    pub(crate) fn share(&self, items: usize, cost: usize) -> usize {
        let threads = self.threads_for(items.saturating_mul(cost));
        items.div_ceil(threads).max(1)
    }

    /// The results of `task` on each item, in order. With more than one thread, the caller
    /// takes the first item and the pool the others.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        threads: usize,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let items: Vec<T> = items.into_iter().collect();
        if threads < 2 || items.len() < 2 {
            return items.into_iter().map(task).collect();
        }
        let mut slots: Vec<_> = items.into_iter().map(|item| (Some(item), None)).collect();
        let task = &task;
        let mut jobs: Vec<_> = (slots.iter_mut())
            .map(|(item, result)| move || *result = item.take().map(task))
            .collect();
        self.run_all(jobs.iter_mut().map(|job| job as Job).collect());
        slots.into_iter().filter_map(|(_, result)| result).collect()
    }

    /// [`map`](Self::map) for items that were cut to one a thread with [`share`](Self::share).
    pub(crate) fn map_shares<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        self.map(usize::MAX, items, task)
    }

    fn run_all(&self, jobs: Vec<Job>) {
        let helpers = self.threads() - 1;
        match &self.threads {
            Threads::Current => SHARED.run_all(jobs, helpers, || rayon::spawn(|| SHARED.help())),
            Threads::Pool(pool, team) => team.run_all(jobs, helpers, || {
                let team = team.clone();
                pool.spawn(move || team.help());
            }),
            Threads::Lent(_, team) => team.run_all(jobs, 0, || ()),
        }
    }
}
