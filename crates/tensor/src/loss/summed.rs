//! A loss as a differentiable sum and its weight.

use candle_core::{Device, Result, Tensor};

use crate::fused::{self, invalid, try_map};
use crate::gradients::{Gradient, Gradients, reciprocal};
use crate::values::number;

/// A differentiable sum over some items, and the weight of those items.
///
/// Training minimises the sum divided by the weight. A loss cannot be cloned or added to, and
/// stepping consumes it, so a running total cannot keep old graphs alive.
#[derive(Debug)]
#[must_use]
pub struct Loss {
    pub(super) sum: Tensor,
    pub(super) weight: f64,
}

impl Loss {
    /// A loss of your own, from a scalar tensor. If that is a mean already, its weight is 1.
    pub fn new(sum: Tensor, weight: f64) -> Result<Self> {
        if sum.rank() != 0 || !(weight.is_finite() && weight >= 0.0) {
            return Err(invalid(format!(
                "a loss is a scalar with a weight of 0 or more, but this has shape {:?} and weight {weight}",
                sum.dims()
            )));
        }
        Ok(Self { sum, weight })
    }

    /// The sum, as a scalar tensor.
    pub fn sum(&self) -> &Tensor {
        &self.sum
    }

    /// What the sum is divided by.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean as a scalar tensor, for candle's optimisers or as a term of another loss.
    pub fn mean(&self) -> Result<Tensor> {
        // A factor of zero would cut the graph.
        let weight = if self.weight == 0.0 { 1.0 } else { self.weight };
        self.sum.affine(1.0 / weight, 0.0)
    }

    /// The mean as a number, or zero if nothing counted.
    pub fn value(&self) -> Result<f32> {
        Ok((number(&self.sum)? * reciprocal(self.weight)) as f32)
    }

    /// The gradients of the sum. The graph is freed.
    pub fn backward(self) -> Result<Gradients> {
        Gradients::of(&self.sum, number(&self.sum)?, self.weight)
    }

    /// A loss from a kernel that has computed the gradients of its `inputs` already.
    pub(super) fn fused(
        name: &'static str,
        inputs: &[&Tensor],
        (sum, weight): (f64, f64),
        gradients: impl IntoIterator<Item = Vec<f32>>,
    ) -> Result<Self> {
        let gradients = try_map(inputs.iter().zip(gradients), |(input, values)| {
            Tensor::from_vec(values, input.shape(), &Device::Cpu)
        })?;
        let sum = fused::record_one(name, inputs, (vec![sum as f32], ().into()), move |d_sum| {
            let factor = f64::from(d_sum.to_scalar::<f32>()?);
            let scaled = |gradient: &Tensor| match factor {
                1.0 => Ok(gradient.clone()),
                _ => gradient * factor,
            };
            try_map(&gradients, |own| Ok(Some(Gradient::Dense(scaled(own)?))))
        })?;
        Ok(Self { sum, weight })
    }

    /// The loss of a plain twin in which nothing counted.
    pub(super) fn nothing(like: &Tensor) -> Result<Self> {
        Self::new(Tensor::zeros((), like.dtype(), like.device())?, 0.0)
    }
}
