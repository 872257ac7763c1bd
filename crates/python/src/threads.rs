//! Computing without the GIL, on PyTorch's own threads where they can be had.

use std::thread;

use pyo3::prelude::*;
use refrain_kernels::{Engine, Isa, Precision};

use crate::arrays::invalid;

/// The multiply-adds below which a call stays on the calling thread.
const SMALL_WORK: usize = 1_000_000;

/// Runs `body` while other Python threads may run.
pub fn detached<R: Send, E: ToString + Send>(
    py: Python,
    body: impl FnOnce() -> Result<R, E> + Send,
) -> PyResult<R> {
    #[cfg(unix)]
    let call = crate::host::Call::begin();
    py.detach(|| {
        #[cfg(unix)]
        let _call = call;
        body()
    })
    .map_err(invalid)
}

/// The most threads, and whether products may be in bf16.
pub type Hardware = (usize, bool);

/// Runs `body`, which has about so much `work`. It may use the matrix units if it `is_training`.
pub fn compute<R: Send>(
    py: Python,
    (threads, is_bf16): Hardware,
    (work, is_training): (usize, bool),
    body: impl FnOnce(&Engine) -> Result<R, refrain_kernels::Error> + Send,
) -> PyResult<R> {
    let threads = if work < SMALL_WORK { 1 } else { threads };
    let lend = |member: &(dyn Fn() + Sync)| {
        #[cfg(unix)]
        if crate::host::run_on_openmp(threads, member) {
            return;
        }
        thread::scope(|scope| {
            // The work is done all the same without a thread that cannot start.
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, member)));
            member();
        });
    };
    let precision = if is_bf16 {
        Precision::Bf16
    } else {
        Precision::F32
    };
    let body = |lent: &Engine| {
        body(
            &lent
                .clone()
                .with_precision(precision)
                .training(is_training || is_bf16),
        )
    };
    detached(py, || {
        Engine::on_lent_threads(Isa::detect()?, threads, lend, body)
    })
}

/// From now on, computes on the OpenMP threads of a loaded library. Returns whether it has any.
#[pyfunction]
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn join_openmp(library: &str) -> bool {
    #[cfg(unix)]
    return crate::host::find_openmp(library);
    #[cfg(not(unix))]
    false
}

/// Whether this CPU can multiply in bf16.
#[pyfunction]
pub fn has_bf16() -> PyResult<bool> {
    Isa::detect().map(Isa::has_bf16).map_err(invalid)
}
