//! Noticing a backward pass through weights that have changed since its forward pass.
//!
//! Its gradients would mix old activations with new weights. candle's tensors have no version,
//! so our optimisers note here when they change one.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use candle_core::{Result, Tensor, TensorId};

use crate::error::invalid;

/// A point in the order of all updates.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Moment(u64);

static UPDATES: AtomicU64 = AtomicU64::new(0);

fn last_updates() -> MutexGuard<'static, HashMap<TensorId, Moment>> {
    static LAST: LazyLock<Mutex<HashMap<TensorId, Moment>>> = LazyLock::new(Mutex::default);
    LAST.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn now() -> Moment {
    Moment(UPDATES.load(Ordering::SeqCst))
}

pub(crate) fn note(parameter: &Tensor) {
    let mut last = last_updates();
    let moment = Moment(UPDATES.fetch_add(1, Ordering::SeqCst) + 1);
    last.insert(parameter.id(), moment);
}

pub(crate) fn forget(parameter: &Tensor) {
    last_updates().remove(&parameter.id());
}

pub(crate) fn check_unchanged(operation: &str, input: &Tensor, since: Moment) -> Result<()> {
    match last_updates().get(&input.id()) {
        Some(&updated) if updated > since => Err(invalid(format!(
            "the weights of a {operation} operation were updated after its forward pass; compute each loss after the last step, and `carry()` state between steps"
        ))),
        _ => Ok(()),
    }
}
