//! One-dimensional convolutions with ReLU, fused into one operation.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_kernels::{Convolutions, Engine, Filter, Wanted};

use crate::fused::{self, gradients_of, invalid, read, try_map};
use crate::linear::uniform;
use crate::relu;

/// The positions in a chunk of the plain twin, whose graph holds kilobytes for each.
const PLAIN_POSITIONS: usize = 1 << 15;

/// The parameters of a convolution of odd width, padded with zeros to keep the number of
/// positions. They have the names, shapes and initialisation of PyTorch's `Conv1d`.
#[derive(Clone, Debug)]
pub struct Conv1d {
    weight: Tensor,
    bias: Tensor,
}

impl Conv1d {
    /// One with `weight` `[outputs, inputs, width]` and `bias` `[outputs]`.
    pub fn new(inputs: usize, outputs: usize, width: usize, builder: VarBuilder) -> Result<Self> {
        if inputs == 0 || outputs == 0 || width.is_multiple_of(2) {
            return Err(invalid(format!(
                "a convolution needs inputs, outputs and an odd width, but has {inputs}, {outputs} and {width}"
            )));
        }
        let init = uniform(inputs * width);
        Ok(Self {
            weight: builder.get_with_hints((outputs, inputs, width), "weight", init)?,
            bias: builder.get_with_hints(outputs, "bias", init)?,
        })
    }

    /// `[outputs, inputs, width]`
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// `[outputs]`
    pub fn bias(&self) -> &Tensor {
        &self.bias
    }

    /// A product with the unfolded input, since the weight gradient of candle's `conv1d` is wrong.
    fn plain(&self, input: &Tensor) -> Result<Tensor> {
        let ((items, inputs, positions), (outputs, _, width)) =
            (input.dims3()?, self.weight.dims3()?);
        let padded = input.pad_with_zeros(2, width / 2, width / 2)?;
        let shifts = try_map(0..width, |shift| padded.narrow(2, shift, positions))?;
        let unfolded = Tensor::stack(&shifts, 3)?.transpose(1, 2)?.contiguous()?;
        let rows = unfolded.reshape((items * positions, inputs * width))?;
        let product = rows.matmul(&self.weight.flatten_from(1)?.t()?)?;
        let sums = product.broadcast_add(&self.bias)?;
        sums.reshape((items, positions, outputs))?.transpose(1, 2)
    }
}

/// Stages of [`Conv1d`], each followed by ReLU. The convolutions of a stage read the same input,
/// and their channels are joined.
///
/// It takes `[items, channels, positions]` and returns `[items, channels × positions]`, ready for
/// a recurrent or linear layer. It is made for many short items, such as a soil profile on each day.
///
/// ```
/// use candle_core::{DType, Device, Module, Tensor};
/// use refrain_tensor::{Conv1d, ConvStack, Parameters};
///
/// let builder = Parameters::seeded(7).builder();
/// let stack = ConvStack::new(vec![
///     vec![Conv1d::new(9, 8, 1, builder.pp("narrow"))?, Conv1d::new(9, 8, 5, builder.pp("wide"))?],
///     vec![Conv1d::new(16, 4, 3, builder.pp("mix"))?],
/// ])?;
/// let days = Tensor::ones((365, 9, 10), DType::F32, &Device::Cpu)?;
/// assert_eq!(stack.forward(&days)?.dims(), [365, 40]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConvStack {
    stages: Vec<Vec<Conv1d>>,
    inputs: usize,
    outputs: usize,
    budget: usize,
}

impl ConvStack {
    /// The bytes of activations that a call keeps, unless it is given another [`budget`](Self::budget).
    pub const BUDGET: usize = 500_000_000;

    /// A stack in which each stage reads the channels that the one before it makes.
    pub fn new(stages: Vec<Vec<Conv1d>>) -> Result<Self> {
        if stages.is_empty() || stages.iter().any(Vec::is_empty) {
            let message = "a stack needs a stage, and each stage a convolution";
            return Err(invalid(message));
        }
        let inputs = stages[0][0].weight.dim(1)?;
        let mut outputs = inputs;
        for (index, stage) in stages.iter().enumerate() {
            if let Some(misfit) = stage.iter().find(|layer| layer.weight.dims()[1] != outputs) {
                return Err(invalid(format!(
                    "stage {index} is given {outputs} channels, but has a weight of shape {:?}",
                    misfit.weight.dims()
                )));
            }
            outputs = stage.iter().map(|layer| layer.bias.elem_count()).sum();
        }
        Ok(Self {
            stages,
            inputs,
            outputs,
            budget: Self::BUDGET,
        })
    }

    /// Keeps at most `bytes` of activations for the backward pass, which computes the rest again.
    /// The results are the same to the bit.
    #[must_use]
    pub fn budget(mut self, bytes: usize) -> Self {
        self.budget = bytes;
        self
    }

    /// The channels of the last stage.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// `input`, and then each weight and its bias: the order of their gradients.
    fn operands<'a>(&'a self, input: &'a Tensor) -> Vec<&'a Tensor> {
        let layers = self.stages.iter().flatten();
        let parameters = layers.flat_map(|layer| [&layer.weight, &layer.bias]);
        [input].into_iter().chain(parameters).collect()
    }

    fn kernel(&self, engine: &Engine, positions: usize) -> Result<Convolutions> {
        let values = try_map(&self.stages, |stage| {
            try_map(stage, |Conv1d { weight, bias }| {
                Ok((read(weight)?, read(bias)?, weight.dim(2)?))
            })
        })?;
        let stages = Vec::from_iter(values.iter().map(|stage| {
            Vec::from_iter(stage.iter().map(|(weight, bias, width)| Filter {
                weight,
                bias,
                width: *width,
            }))
        }));
        Convolutions::new(engine, [self.inputs, positions], &stages).map_err(invalid)
    }

    fn plain(&self, input: &Tensor) -> Result<Tensor> {
        let (items, _, positions) = input.dims3()?;
        let stages = Vec::from_iter(self.stages.iter().map(Vec::len));
        let twin = move |chunk: &fused::Chunk| {
            let mut layers = chunk.weights.chunks(2).map(|own| Conv1d {
                weight: own[0].clone(),
                bias: own[1].clone(),
            });
            let mut values = chunk.rows.clone();
            for &count in &stages {
                let parts = try_map(layers.by_ref().take(count), |layer| layer.plain(&values))?;
                values = relu(&Tensor::cat(&parts, 1)?)?;
            }
            Ok((values.flatten_from(1)?, Vec::new()))
        };
        let size = PLAIN_POSITIONS.div_ceil(positions);
        let range = |start| start..items.min(start + size);
        let ranges = (0..items).step_by(size).map(range).collect();
        let weights = &self.operands(input)[1..];
        Ok(fused::in_chunks("convolutions", input, ranges, &[], weights, twin)?.0)
    }
}

impl Module for ConvStack {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (dims, inputs) = (input.dims(), self.inputs);
        let (items, positions) = match *dims {
            [items, channels, positions] if channels == inputs && positions > 0 => {
                (items, positions)
            }
            _ => {
                return Err(invalid(format!(
                    "the convolutions take [items, {inputs}, positions], but their input has shape {dims:?}"
                )));
            }
        };
        let (operands, shape) = (self.operands(input), (items, self.outputs * positions));
        let _span = fused::span("convolutions", &operands);
        if !fused::applies(operands.iter().copied()) {
            return match items {
                0 => Tensor::zeros(shape, input.dtype(), input.device()),
                _ => self.plain(input),
            };
        }
        let wanted = Wanted {
            input: input.track_op(),
            weights: operands[1..].iter().any(|operand| operand.track_op()),
        };
        let engine = fused::engine_for(&operands)?;
        let kernel = self.kernel(&engine, positions)?;
        let is_tracked = wanted.input || wanted.weights;
        let budget = if is_tracked { self.budget } else { 0 };
        let result = kernel.forward(&engine, &read(input)?, budget);
        let (output, kept) = result.map_err(invalid)?;
        let saved: Vec<Tensor> = operands.iter().copied().cloned().collect();
        let backward = move |d_output: &Tensor| {
            let (input, d_output) = (read(&saved[0])?, read(d_output)?);
            let result = kernel.backward(&engine, &input, &kept, &d_output, wanted);
            let gradients = result.map_err(invalid)?;
            let of_parameters = gradients.filters.into_iter().flatten().map(Some);
            gradients_of(&saved, [gradients.input].into_iter().chain(of_parameters))
        };
        fused::record_one("convolutions", &operands, (output, shape.into()), backward)
    }
}
