//! Mean squared error.

use candle_core::{DType, Result, Tensor};
use refrain_kernels::squared_error;

use super::summed::Loss;
use crate::Rows;
use crate::fused::{self, invalid, read};
use crate::packed::check_aligned;
use crate::values::number;

/// The squared error of each value, weighted by their number.
pub fn mse(predictions: &impl Rows, targets: &impl Rows) -> Result<Loss> {
    check_aligned(predictions, targets)?;
    squared(predictions.tensor(), targets.tensor(), None)
}

/// [`mse`] over the values whose `mask` is not zero. The others may hold anything, NaN too.
/// All three have one shape.
pub fn masked_mse(predictions: &impl Rows, targets: &impl Rows, mask: &impl Rows) -> Result<Loss> {
    check_aligned(predictions, targets)?;
    check_aligned(predictions, mask)?;
    let mask = mask.tensor().ne(0u8)?;
    squared(predictions.tensor(), targets.tensor(), Some(&mask))
}

fn squared(predictions: &Tensor, targets: &Tensor, mask: Option<&Tensor>) -> Result<Loss> {
    let others = [("targets have", targets)].into_iter();
    for (what, other) in others.chain(mask.map(|mask| ("mask has", mask))) {
        let (dims, own) = (predictions.dims(), other.dims());
        if own != dims {
            let message = format!("the predictions have shape {dims:?}, but the {what} {own:?}");
            return Err(invalid(message));
        }
    }
    let targets = &targets.to_device(predictions.device())?;
    let _span = fused::span("mse", &[predictions, targets]);
    if !fused::applies([predictions, targets]) {
        return plain(predictions, targets, mask);
    }
    let mask = mask.map(|mask| mask.flatten_all()?.to_vec1::<u8>());
    let (mask, engine) = (mask.transpose()?, fused::engine()?);
    let tracked = predictions.track_op() || targets.track_op();
    let (found, wanted) = (read(predictions)?, read(targets)?);
    let result =
        squared_error(&engine, &found, &wanted, mask.as_deref(), tracked).map_err(invalid)?;
    let mut gradients = Vec::from_iter(result.gradient);
    if targets.track_op() {
        gradients.push(gradients[0].iter().map(|value| -value).collect());
    }
    let totals = (result.sum, result.weight);
    Loss::fused("mse", &[predictions, targets], totals, gradients)
}

fn plain(predictions: &Tensor, targets: &Tensor, mask: Option<&Tensor>) -> Result<Loss> {
    let errors = (predictions - targets)?;
    let Some(mask) = mask else {
        return Loss::new(errors.sqr()?.sum_all()?, errors.elem_count() as f64);
    };
    let weight = number(&mask.to_dtype(DType::U32)?.sum_all()?)?;
    let mask = mask.to_device(errors.device())?;
    let errors = mask.where_cond(&errors, &errors.zeros_like()?)?;
    Loss::new(errors.sqr()?.sum_all()?, weight)
}
