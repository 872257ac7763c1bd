//! What stands in for MPI in a build without it, where there is only ever one rank.

use crate::Error;

pub(super) fn join<T, E: From<Error>>(
    count: usize,
    _: impl FnOnce(usize) -> Result<T, E>,
) -> Result<T, E> {
    Err(Error::Launch(format!(
        "this is one of {count} processes, but the program was built without MPI; build it with `--features mpi`, or set REFRAIN_ALONE=1 to have each train a model of its own"
    ))
    .into())
}

pub(super) fn gather<T>(own: T) -> Result<Vec<T>, Error> {
    Ok(vec![own])
}

pub(super) fn sum(_: &mut [f32]) -> Result<(), Error> {
    Ok(())
}
