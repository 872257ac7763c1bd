//! The collective operations, on the `mpi` crate.
//!
//! Every exchange begins with a roll call, and a rank that has failed or finished answers one too.
//! So wherever the ranks' paths part, they meet in the same operation, and all learn of it.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use mpi::{Count, Threading};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// The values in one all-reduce, whose count has 32 bits.
const MOST_VALUES: usize = 1 << 28;

/// Set once a rank has left, with the first failure if there was one. No exchange follows.
static ENDED: OnceLock<Option<(usize, String)>> = OnceLock::new();

/// Ends the job during a panic, when the others may be anywhere.
struct Abort;

impl Drop for Abort {
    fn drop(&mut self) {
        if std::thread::panicking() {
            SimpleCommunicator::world().abort(101);
        }
    }
}

/// `body` is given this process's rank.
pub(super) fn join<T, E: Display + From<Error>>(
    launched: usize,
    body: impl FnOnce(usize) -> Result<T, E>,
) -> Result<T, E> {
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
        .ok_or_else(|| Error::Launch("MPI has been started already".into()))?;
    let (universe, world) = (ManuallyDrop::new(universe), SimpleCommunicator::world());
    let (rank, count) = (world.rank() as usize, world.size() as usize);
    let result = if count == launched {
        let _abort = Abort;
        body(rank)
    } else {
        Err(Error::Launch(format!("{launched} processes were started, but MPI joins {count}; use the mpirun of the MPI that the program was built with")).into())
    };
    let failure = result.as_ref().err().map(|error| format!("{error:#}"));
    // This fails by design: what it learns is in `ENDED`.
    let _ = roll_call(true, failure.unwrap_or_default().as_bytes());
    drop(ManuallyDrop::into_inner(universe));
    match (result, ENDED.get()) {
        (Ok(_), Some(Some((rank, cause)))) => Err(Error::Rank {
            rank: *rank,
            cause: cause.clone(),
        }
        .into()),
        (result, _) => result,
    }
}

/// Each rank's bytes, unless one is leaving. Its bytes are then its error, if it has one.
fn roll_call(is_leaving: bool, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let ended = |failure: &Option<(usize, String)>| match failure.clone() {
        Some((rank, cause)) => Error::Rank { rank, cause },
        None => Error::Launch(
            "a rank has finished before the others; give every rank the same program and flags"
                .into(),
        ),
    };
    if let Some(failure) = ENDED.get() {
        return Err(ended(failure));
    }
    let world = SimpleCommunicator::world();
    let mut answers = vec![0u64; 2 * world.size() as usize];
    world.all_gather_into(
        &[u64::from(is_leaving), bytes.len() as u64][..],
        &mut answers[..],
    );
    let answers = answers.as_chunks::<2>().0;

    let total: u64 = answers.iter().map(|[_, length]| length).sum();
    if total > Count::MAX as u64 {
        return Err(ended(ENDED.get_or_init(|| Some((0, "the ranks have over 2 GB to exchange at once; use smaller batches or less validation data".into())))));
    }
    let counts = Vec::from_iter(answers.iter().map(|[_, length]| *length as Count));
    let starts = Vec::from_iter(counts.iter().scan(0, |next, count| {
        Some(std::mem::replace(next, *next + count))
    }));
    let mut joined = vec![0u8; total as usize];
    if total > 0 {
        world.all_gather_varcount_into(
            bytes,
            &mut PartitionMut::new(&mut joined[..], &counts[..], &starts[..]),
        );
    }
    let all = Vec::from_iter(
        starts
            .iter()
            .zip(&counts)
            .map(|(&start, &count)| joined[start as usize..][..count as usize].to_vec()),
    );

    let mut leaving = (0..all.len())
        .filter(|&rank| answers[rank][0] == 1)
        .peekable();
    if leaving.peek().is_none() {
        return Ok(all);
    }
    let failed = leaving.find(|&rank| !all[rank].is_empty());
    Err(ended(ENDED.get_or_init(|| {
        failed.map(|rank| (rank, String::from_utf8_lossy(&all[rank]).into_owned()))
    })))
}

pub(super) fn gather<T: Serialize + DeserializeOwned>(own: T) -> Result<Vec<T>, Error> {
    let garbled = |error| {
        Error::Launch(format!(
            "the ranks do not understand each other ({error}); give all the same program"
        ))
    };
    let all = roll_call(false, &postcard::to_allocvec(&own).map_err(garbled)?)?;
    all.iter()
        .map(|bytes| postcard::from_bytes(bytes).map_err(garbled))
        .collect()
}

/// Replaces each value by its sum over the ranks.
pub(super) fn sum(values: &mut [f32]) -> Result<(), Error> {
    roll_call(false, &[])?;
    for part in values.chunks_mut(MOST_VALUES) {
        SimpleCommunicator::world().all_reduce_into(
            &part.to_vec()[..],
            part,
            SystemOperation::sum(),
        );
    }
    Ok(())
}
