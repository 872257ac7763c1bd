//! An operation with any number of inputs and outputs, as a few of candle's nodes.
//!
//! A custom node has three inputs and one output. So the inputs hang on a chain of nodes that
//! pass a one-element token along, and each output is a node on the last of them, the hub.
//! candle visits a node only after all that use it. Hence the outputs leave their gradients
//! first, the hub then runs the real backward, and the chain hands out its results.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::ThreadId;

use candle_core::{CpuStorage, CustomOp3, Device, Layout, Result, Shape, Tensor};

use super::invalid;
use crate::gradients::{Gradient, collect};

type Backward = dyn Fn(&[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> + Send + Sync;

/// Makes tensors of `outputs` that depend on `inputs`.
///
/// `backward` gets the gradient of each output, or `None` if the loss did not use it. It returns
/// that of each input, where `None` is zero. If no input needs one, no graph is made.
pub fn record(
    name: &'static str,
    inputs: &[&Tensor],
    outputs: Vec<(Vec<f32>, Shape)>,
    backward: impl Fn(&[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> + Send + Sync + 'static,
) -> Result<Vec<Tensor>> {
    if let Some((values, shape)) = outputs
        .iter()
        .find(|(values, shape)| values.len() != shape.elem_count())
    {
        return Err(invalid(format!(
            "{name} gave {} values for shape {shape:?}",
            values.len()
        )));
    }
    let tracked = inputs
        .iter()
        .enumerate()
        .filter(|(_, input)| input.track_op());
    let mut waiting: Vec<_> = tracked
        .map(|(index, &input)| (input.clone(), Argument::Input(index)))
        .collect();
    if waiting.is_empty() {
        return outputs
            .into_iter()
            .map(|(values, shape)| Tensor::from_vec(values, shape, &Device::Cpu))
            .collect();
    }

    let operation = Arc::new(Operation {
        name,
        outputs: outputs.len(),
        backward: Box::new(backward),
        token: Tensor::new(0f32, &Device::Cpu)?,
        passes: Mutex::default(),
    });
    while waiting.len() > 3 {
        let link = operation.node(&waiting.split_off(waiting.len() - 3), false, None)?;
        waiting.push((link, Argument::Token));
    }
    // A single output is its own hub.
    let single = outputs.len() == 1;
    if !single {
        waiting = vec![(operation.node(&waiting, true, None)?, Argument::Token)];
    }
    outputs
        .into_iter()
        .enumerate()
        .map(|output| operation.node(&waiting, single, Some(output)))
        .collect()
}

/// [`record`] for an operation with one output.
pub fn record_one(
    name: &'static str,
    inputs: &[&Tensor],
    output: (Vec<f32>, Shape),
    backward: impl Fn(&Tensor) -> Result<Vec<Option<Gradient>>> + Send + Sync + 'static,
) -> Result<Tensor> {
    let backward =
        move |d_outputs: &[Option<Tensor>]| d_outputs[0].as_ref().map_or(Ok(Vec::new()), &backward);
    Ok(record(name, inputs, vec![output], backward)?.remove(0))
}

struct Operation {
    name: &'static str,
    outputs: usize,
    backward: Box<Backward>,
    /// A constant that fills unused arguments and serves as a token's gradient.
    token: Tensor,
    /// Two threads may go backward through one graph at once.
    passes: Mutex<HashMap<ThreadId, Pass>>,
}

/// Gradients on their way through the nodes.
#[derive(Default)]
struct Pass {
    d_outputs: Vec<Option<Tensor>>,
    d_inputs: Vec<Option<Gradient>>,
}

#[derive(Clone, Copy)]
enum Argument {
    Input(usize),
    Token,
    Unused,
}

struct Node {
    operation: Arc<Operation>,
    arguments: [Argument; 3],
    is_hub: bool,
    output: Option<usize>,
    /// The finished result, until candle asks for it.
    value: Mutex<Option<(Vec<f32>, Shape)>>,
}

impl Operation {
    fn node(
        self: &Arc<Self>,
        arguments: &[(Tensor, Argument)],
        is_hub: bool,
        output: Option<(usize, (Vec<f32>, Shape))>,
    ) -> Result<Tensor> {
        let tensor = |at: usize| arguments.get(at).map_or(&self.token, |(tensor, _)| tensor);
        let arguments = [0, 1, 2].map(|at| {
            arguments
                .get(at)
                .map_or(Argument::Unused, |(_, kind)| *kind)
        });
        let (output, value) = output.unzip();
        let node = Node {
            operation: Arc::clone(self),
            arguments,
            is_hub,
            output,
            value: Mutex::new(value),
        };
        tensor(0).apply_op3(tensor(1), tensor(2), node)
    }

    fn with_pass<R>(&self, body: impl FnOnce(&mut Pass) -> R) -> R {
        let mut passes = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        let pass = passes.entry(std::thread::current().id()).or_default();
        pass.d_outputs.resize(self.outputs, None);
        body(pass)
    }

    /// What candle is to add to the gradient of `tensor`.
    fn hand_out(&self, tensor: &Tensor, argument: Argument) -> Result<Option<Tensor>> {
        match argument {
            Argument::Unused => Ok(None),
            Argument::Token => Ok(Some(self.token.clone())),
            Argument::Input(index) => {
                match self.with_pass(|pass| pass.d_inputs.get_mut(index)?.take()) {
                    Some(gradient) => collect(tensor, gradient),
                    None => tensor.zeros_like().map(Some),
                }
            }
        }
    }
}

impl CustomOp3 for Node {
    fn name(&self) -> &'static str {
        self.operation.name
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let value = self
            .value
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let (values, shape) = value.unwrap_or_else(|| (vec![0.0], ().into()));
        Ok((CpuStorage::F32(values), shape))
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        third: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let operation = &self.operation;
        if let Some(index) = self.output {
            operation.with_pass(|pass| pass.d_outputs[index] = Some(gradient.clone()));
        }
        if self.is_hub {
            let d_outputs = operation.with_pass(|pass| std::mem::take(&mut pass.d_outputs));
            let d_inputs = (operation.backward)(&d_outputs)?;
            operation.with_pass(|pass| pass.d_inputs = d_inputs);
        }
        let [a, b, c] = self.arguments;
        Ok((
            operation.hand_out(first, a)?,
            operation.hand_out(second, b)?,
            operation.hand_out(third, c)?,
        ))
    }
}
