//! Seeded dropout.

use candle_core::{Result, Tensor};
use refrain_kernels::{self as kernels, Seed};

use crate::fused::{self, gradients_of, invalid, read};

/// Zeroes each value with `probability`, and scales the others to keep the mean.
///
/// The mask depends on `seed` and on each value's position alone. Give each step and each layer
/// a seed of its own, and do not call this when evaluating.
pub fn dropout(input: &Tensor, probability: f32, seed: Seed) -> Result<Tensor> {
    if probability == 0.0 {
        return Ok(input.clone());
    }
    let _span = fused::span("dropout", &[input]);
    let engine = fused::engine()?;
    let masked =
        move |values: &[f32]| kernels::dropout(&engine, values, probability, seed).map_err(invalid);
    if !fused::applies([input]) {
        let mask = masked(&vec![1.0; input.elem_count()])?;
        let mask = Tensor::from_vec(mask, input.shape(), input.device())?;
        return input * mask.to_dtype(input.dtype())?;
    }
    let output = (masked(&read(input)?)?, input.shape().clone());
    let backward = move |d_output: &Tensor| gradients_of([d_output], [masked(&read(d_output)?)?]);
    fused::record_one("dropout", &[input], output, backward)
}
