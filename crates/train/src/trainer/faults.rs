//! Steps that are not finite, and the examples that made them so.

use candle_core::{DType, Result, Tensor};
use refrain_report::words::a_few;
use refrain_tensor::{Gradients, Optimizer, Seed};

use crate::run::Tensors;
use crate::{Step, Task, TaskResult};

/// Why a step was skipped, as the end of a sentence. It tries each example alone, with the seed of
/// its batch.
pub(super) fn culprits(
    task: &impl Task,
    optimizer: &Optimizer,
    total: &Gradients,
    load_seed: Seed,
    examples: impl Iterator<Item = (usize, Seed)> + Clone,
) -> String {
    let is_finite = |&(example, seed): &(usize, Seed)| -> TaskResult<bool> {
        let (batch, carried) = (task.load(&[example], load_seed)?, &mut Tensors::new());
        let gradients = task.loss(batch, &mut Step { seed, carried })?.backward()?;
        Ok(gradients.sum().is_finite() && optimizer.gradient_norm(&gradients)?.is_finite())
    };
    let name = |(example, _)| task.name(example);
    let is_guilty = |example: &_| is_finite(example).is_ok_and(|finite| !finite);
    let guilty: Vec<String> = examples.clone().filter(is_guilty).map(name).collect();
    let what = match total.sum().is_finite() {
        true => "gradient",
        false => "loss",
    };
    match guilty.is_empty() {
        true => format!(
            "the {what} is not finite for these together: {}",
            a_few(&examples.map(name).collect::<Vec<_>>())
        ),
        false if guilty.len() > 2 && guilty.len() == examples.count() => format!(
            "the {what} is not finite for any of its examples, so the weights have probably grown too large"
        ),
        false => format!("the {what} is not finite for {}", a_few(&guilty)),
    }
}

/// Zero where `tensor` is finite, and NaN elsewhere.
fn flaws(tensor: &Tensor) -> Result<Tensor> {
    tensor.sub(tensor)
}

pub(super) fn not_finite(tensor: &Tensor) -> Result<bool> {
    let sum = flaws(tensor)?.sum_all()?.to_dtype(DType::F64)?;
    Ok(sum.to_scalar::<f64>()?.is_nan())
}

/// `tensor` with zeros for the values that are not finite. One bad sequence thus restarts, and
/// the others of its batch keep their state.
pub(super) fn finite_part(tensor: &Tensor) -> Result<Tensor> {
    let zeros = tensor.zeros_like()?;
    flaws(tensor)?.eq(&zeros)?.where_cond(tensor, &zeros)
}
