//! Connectionist temporal classification.

use candle_core::{DType, Device, Result, Tensor};
use refrain_kernels::{self as kernels, ctc_min_frames};

use super::summed::Loss;
use crate::Packed;
use crate::fused::{self, invalid, read};
use crate::values::number;

/// The plain twin's logarithm of zero. −∞ would give NaN gradients.
const IMPOSSIBLE: f64 = -1e30;

/// The result of [`ctc`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Ctc {
    /// Each sequence's loss divided by the length of its target, as in PyTorch's `mean`, and
    /// weighted by the number of sequences that were not skipped.
    pub loss: Loss,
    /// Each sequence's negative log-likelihood, or `None` if it was skipped.
    pub per_sequence: Vec<Option<f64>>,
}

impl Ctc {
    /// The sequences that have too few frames for their targets. They add nothing to the loss.
    pub fn skipped(&self) -> Vec<usize> {
        let is_skipped = |&sequence: &usize| self.per_sequence[sequence].is_none();
        (0..self.per_sequence.len()).filter(is_skipped).collect()
    }
}

/// The CTC loss of `logits`, whose rows are `[classes]`, with the softmax included.
/// `targets` holds the labels of each sequence, none of which is `blank`. Logits in `f32` go
/// through the CPU's kernel on every device.
pub fn ctc<T: AsRef<[u32]>>(logits: &Packed, targets: &[T], blank: u32) -> Result<Ctc> {
    let rows = logits.rows();
    let targets = targets.iter().map(AsRef::as_ref).collect::<Vec<_>>();
    let (_, classes) = rows.dims2()?;
    kernels::check_ctc_targets(logits.packing(), classes, &targets, blank).map_err(invalid)?;
    let _span = fused::span("ctc", &[rows]);
    if rows.dtype() != DType::F32 {
        return plain(logits, &targets, blank);
    }
    let rows = &rows.to_device(&Device::Cpu)?;
    let (engine, packing, tracked) = (fused::engine()?, logits.packing(), rows.track_op());
    let scores = (&*read(rows)?, classes);
    let result =
        kernels::ctc(&engine, packing, scores, &targets, blank, tracked).map_err(invalid)?;
    let per_sequence = result.losses;
    let pairs = per_sequence.iter().zip(&targets);
    let terms = pairs.filter_map(|(loss, target)| Some((*loss)? / target.len().max(1) as f64));
    let totals = (terms.clone().sum(), terms.count() as f64);
    let loss = Loss::fused("ctc", &[rows], totals, result.gradient)?;
    Ok(Ctc { loss, per_sequence })
}

fn plain(logits: &Packed, targets: &[&[u32]], blank: u32) -> Result<Ctc> {
    let (mut loss, mut per_sequence) = (Loss::nothing(logits.rows())?, Vec::new());
    for (logits, target) in logits.to_sequences()?.iter().zip(targets) {
        if logits.dim(0)? < ctc_min_frames(target) {
            per_sequence.push(None);
            continue;
        }
        let own = log_likelihood(logits, target, blank)?.neg()?;
        per_sequence.push(Some(number(&own)?));
        let sum = (loss.sum + own / target.len().max(1) as f64)?;
        loss = Loss::new(sum, loss.weight + 1.0)?;
    }
    Ok(Ctc { loss, per_sequence })
}

/// Graves's forward recursion over the target with a blank around every label.
fn log_likelihood(logits: &Tensor, target: &[u32], blank: u32) -> Result<Tensor> {
    let mut states = vec![blank];
    states.extend(target.iter().flat_map(|&label| [label, blank]));
    let (count, device) = (states.len(), logits.device());
    let only_where = |allowed: &dyn Fn(usize) -> bool| {
        let logarithms = (0..count).map(|state| if allowed(state) { 0.0 } else { IMPOSSIBLE });
        Tensor::from_iter(logarithms, device)?.to_dtype(logits.dtype())
    };
    let may_skip = only_where(&|state| state >= 2 && states[state] != states[state - 2])?;
    let nowhere = only_where(&|_| false)?;
    let shifted = |paths: &Tensor, by: usize| {
        Tensor::cat(&[&nowhere, &nowhere, paths], 0)?.narrow(0, 2 * count - by, count)
    };

    let mut paths = only_where(&|state| state == 0)?;
    for frame in 0..logits.dim(0)? {
        let emissions = candle_nn::ops::log_softmax(&logits.get(frame)?, 0)?
            .index_select(&Tensor::new(&states[..], device)?, 0)?;
        let (moved, skipped) = (shifted(&paths, 1)?, (shifted(&paths, 2)? + &may_skip)?);
        let ways = Tensor::stack(&[&paths, &moved, &skipped], 0)?;
        paths = (log_sum_exp(&ways)? + emissions)?;
    }
    log_sum_exp(&(paths + only_where(&|state| state + 2 >= count)?)?)
}

fn log_sum_exp(terms: &Tensor) -> Result<Tensor> {
    let peak = terms.detach().max(0)?;
    terms.broadcast_sub(&peak)?.exp()?.sum(0)?.log()? + peak
}
