//! The linear layer.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};
use refrain_kernels as kernels;

use crate::fused::{self, gradients_of, invalid, read};

/// `y = x Wᵀ + b` on the last dimension, with PyTorch's names and initialisation.
#[derive(Clone, Debug)]
pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// A layer with `weight` `[outputs, inputs]` and `bias` `[outputs]`.
    pub fn new(inputs: usize, outputs: usize, builder: VarBuilder) -> Result<Self> {
        let layer = Self::without_bias(inputs, outputs, builder.clone())?;
        let bias = Some(builder.get_with_hints(outputs, "bias", uniform(inputs))?);
        Ok(Self { bias, ..layer })
    }

    /// A layer with a `weight` alone.
    pub fn without_bias(inputs: usize, outputs: usize, builder: VarBuilder) -> Result<Self> {
        if inputs == 0 || outputs == 0 {
            return Err(invalid(format!(
                "a linear layer needs inputs and outputs, but has {inputs} and {outputs}"
            )));
        }
        let weight = builder.get_with_hints((outputs, inputs), "weight", uniform(inputs))?;
        Ok(Self { weight, bias: None })
    }

    /// A layer with this `[outputs, inputs]` weight and `[outputs]` bias.
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Result<Self> {
        let (outputs, inputs) = weight.dims2()?;
        let (dims, of_bias) = (weight.dims(), bias.as_ref().map(Tensor::dims));
        if inputs == 0 || outputs == 0 || of_bias.is_some_and(|own| own != [outputs]) {
            return Err(invalid(format!(
                "a weight of shape {dims:?} and a bias of {of_bias:?} make no linear layer"
            )));
        }
        Ok(Self { weight, bias })
    }

    /// `[outputs, inputs]`
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// `[outputs]`
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// `input`, the weight and the bias, in the order of their gradients.
    pub(crate) fn operands<'a>(&'a self, input: &'a Tensor) -> Vec<&'a Tensor> {
        Vec::from_iter([input, &self.weight].into_iter().chain(&self.bias))
    }

    pub(crate) fn with_kernel<R>(
        &self,
        body: impl FnOnce(kernels::Linear) -> std::result::Result<R, kernels::Error>,
    ) -> Result<R> {
        let (outputs, inputs) = self.weight.dims2()?;
        let weight = read(&self.weight)?;
        let bias = self.bias.as_ref().map(read).transpose()?;
        let kernel = kernels::Linear::new(&weight, bias.as_deref(), inputs, outputs);
        kernel.and_then(body).map_err(invalid)
    }

    fn plain(&self, input: &Tensor) -> Result<Tensor> {
        let inputs = self.weight.dim(1)?;
        let rows = input.reshape((input.elem_count() / inputs, inputs))?;
        let product = rows.contiguous()?.matmul(&self.weight.t()?)?;
        let biased = self.bias.as_ref().map(|bias| product.broadcast_add(bias));
        biased.unwrap_or(Ok(product))
    }
}

/// PyTorch's initialisation: uniform within `±1/√inputs`.
pub fn uniform(inputs: usize) -> Init {
    let up = 1.0 / (inputs as f64).sqrt();
    Init::Uniform { lo: -up, up }
}

impl Module for Linear {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (outputs, inputs) = self.weight.dims2()?;
        let shape = fused::map_features("the linear layer", input, inputs, outputs)?;
        let operands = self.operands(input);
        let _span = fused::span("linear", &operands);
        if !fused::applies(operands.iter().copied()) {
            return self.plain(input)?.reshape(shape);
        }
        let (engine, values) = (fused::engine_for(&operands)?, read(input)?);
        let output = self.with_kernel(|kernel| kernel.forward(&engine, &values))?;
        let (layer, input) = (self.clone(), input.clone());
        fused::record_one("linear", &operands, (output, shape), move |d_output| {
            let (operands, values, d_output) =
                (layer.operands(&input), read(&input)?, read(d_output)?);
            let gradients = layer.with_kernel(|kernel| {
                let d_input = || kernel.input_gradient(&engine, &d_output);
                let d_input = input.track_op().then(d_input);
                let trainable = operands[1..].iter().any(|operand| operand.track_op());
                let d_weights =
                    trainable.then(|| kernel.weight_gradients(&engine, &values, &d_output));
                let (d_weight, d_bias) = d_weights.transpose()?.unzip();
                Ok([d_input.transpose()?, d_weight, d_bias])
            })?;
            gradients_of(operands, gradients)
        })
    }
}
