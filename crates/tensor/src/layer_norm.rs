//! Layer normalisation.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};
use refrain_kernels as kernels;

use crate::fused::{self, gradients_of, invalid, read};

/// What is added to the variance: PyTorch's default.
const EPSILON: f64 = 1e-5;

/// Normalises the last dimension, then scales by `weight` and shifts by `bias`.
///
/// Use it in place of candle's, whose fused form passes no gradient.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
}

impl LayerNorm {
    /// A layer that starts as the plain normalisation.
    pub fn new(features: usize, builder: VarBuilder) -> Result<Self> {
        let weight = builder.get_with_hints(features, "weight", Init::Const(1.0))?;
        let bias = builder.get_with_hints(features, "bias", Init::Const(0.0))?;
        Ok(Self { weight, bias })
    }

    fn with_kernel<R>(
        &self,
        body: impl FnOnce(kernels::LayerNorm) -> std::result::Result<R, kernels::Error>,
    ) -> Result<R> {
        let (weight, bias) = (read(&self.weight)?, read(&self.bias)?);
        let kernel = kernels::LayerNorm::new(&weight, &bias, EPSILON as f32);
        kernel.and_then(body).map_err(invalid)
    }

    fn plain(&self, input: &Tensor) -> Result<Tensor> {
        let centred = input.broadcast_sub(&input.mean_keepdim(D::Minus1)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(D::Minus1)? + EPSILON)?.sqrt()?;
        let normal = centred.broadcast_div(&deviation)?;
        let scaled = normal.broadcast_mul(&self.weight)?;
        scaled.broadcast_add(&self.bias)
    }
}

impl Module for LayerNorm {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let features = self.weight.elem_count();
        let shape = fused::map_features("the layer norm", input, features, features)?;
        let operands = [input, &self.weight, &self.bias];
        let _span = fused::span("layer-norm", &operands);
        if !fused::applies(operands) {
            return self.plain(input);
        }
        let (engine, values) = (fused::engine()?, read(input)?);
        let output = self.with_kernel(|kernel| kernel.forward(&engine, &values))?;
        let (layer, input) = (self.clone(), input.clone());
        fused::record_one("layer-norm", &operands, (output, shape), move |d_output| {
            let (values, d_output) = (read(&input)?, read(d_output)?);
            let gradients =
                layer.with_kernel(|kernel| kernel.backward(&engine, &values, &d_output))?;
            gradients_of([&input, &layer.weight, &layer.bias], gradients)
        })
    }
}
