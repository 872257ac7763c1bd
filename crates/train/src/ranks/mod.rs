//! Training in several processes at once, on MPI.
//!
//! Every rank runs the same program on the same data, and so makes the same plan. It loads and
//! computes its slice of each batch, and all take the same step with the summed gradients.

#[cfg(not(feature = "mpi"))]
mod alone;
mod carried;
mod gradients;
#[cfg(feature = "mpi")]
mod open_mpi;
mod slices;

use std::fmt::Display;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(not(feature = "mpi"))]
use alone as link;
#[cfg(feature = "mpi")]
use open_mpi as link;

use crate::Error;

static JOINED: OnceLock<Ranks> = OnceLock::new();

/// This process's place among those that train one model. Without [`join`](Self::join), it is the
/// only one.
///
/// ```
/// use refrain_train::{Error, Ranks};
///
/// Ranks::join(|| -> Result<(), Error> {
///     // Open the run and train here, as one process would.
///     if Ranks::current().is_first() {
///         println!("trained on {} ranks", Ranks::current().count());
///     }
///     Ok(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranks {
    rank: usize,
    count: usize,
}

fn variable(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.parse().ok()
}

/// The processes that `mpirun`, `mpiexec` or `srun --mpi=pmix` says it has started.
fn launched() -> usize {
    if std::env::var_os("REFRAIN_ALONE").is_some_and(|value| !value.is_empty() && value != "0") {
        return 1;
    }
    variable("OMPI_COMM_WORLD_SIZE")
        .or_else(|| variable("PMI_SIZE"))
        .or_else(|| variable("PMIX_RANK").and(variable("SLURM_STEP_NUM_TASKS")))
        .unwrap_or(1)
}

impl Ranks {
    /// Runs `body` as one of the processes that an MPI launcher has started, or alone if there are
    /// no others. Call it once, and train on the calling thread.
    ///
    /// An error in any rank's body becomes one in all, so none waits for ever, and a panic ends
    /// the job. Without the `mpi` feature, being one of several is an error.
    pub fn join<T, E: Display + From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        match launched() {
            0 | 1 => body(),
            count => link::join(count, |rank| {
                JOINED.get_or_init(|| Self { rank, count });
                body()
            }),
        }
    }

    /// This process's place.
    pub fn current() -> Self {
        JOINED.get().copied().unwrap_or(Self { rank: 0, count: 1 })
    }

    /// The ranks that share this machine's cores, if Open MPI's `mpirun` says so. It is known before
    /// joining.
    #[doc(hidden)]
    pub fn on_this_machine() -> usize {
        variable("OMPI_COMM_WORLD_LOCAL_SIZE").unwrap_or(1).max(1)
    }

    /// Its number, from 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.count
    }

    /// Whether it is rank 0, which alone writes and prints.
    pub fn is_first(self) -> bool {
        self.rank == 0
    }

    /// The sum of every rank's `own`. It returns once all have called it.
    pub fn total(self, own: usize) -> Result<usize, Error> {
        Ok(self.gather(own)?.into_iter().sum())
    }

    /// Each rank's `own`, in their order. All must call this at the same point.
    pub(crate) fn gather<T: Serialize + DeserializeOwned>(self, own: T) -> Result<Vec<T>, Error> {
        match self.count {
            1 => Ok(vec![own]),
            _ => link::gather(own),
        }
    }

    /// Whether it holds on any rank.
    pub(crate) fn any(self, holds: bool) -> Result<bool, Error> {
        match self.count {
            1 => Ok(holds),
            _ => Ok(self.gather(holds)?.contains(&true)),
        }
    }

    /// Fails on all ranks unless each has the same value for each name.
    pub(crate) fn agree<const N: usize>(
        self,
        values: impl FnOnce() -> Result<[(&'static str, crate::Digest); N], Error>,
    ) -> Result<(), Error> {
        if self.count == 1 {
            return Ok(());
        }
        let values = values()?;
        let all = self.gather(Vec::from_iter(values.iter().map(|(_, digest)| *digest)))?;
        for (rank, digests) in all.iter().enumerate() {
            if let Some(index) = (0..N).find(|&index| digests.get(index) != all[0].get(index)) {
                let cause = format!(
                    "its {} are not those of rank 0; give every rank the same program, flags and files",
                    values[index].0
                );
                return Err(Error::Rank { rank, cause });
            }
        }
        Ok(())
    }
}
