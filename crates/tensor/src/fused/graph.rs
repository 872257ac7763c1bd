//! An operation with any number of inputs and outputs, as a few of candle's nodes.
//!
//! A custom node has three inputs and one output. So the inputs hang on a chain of nodes that
//! pass a one-element token along, and each output is a node on the last of them, the hub.
//! candle visits a node only after all that use it. Hence the outputs leave their gradients
//! first, the hub then runs the real backward, and the chain hands out its results.
//!
//! On every edge, candle fills a tensor with zeros and adds the gradient to it. To spare large
//! tensors that, an operation whose input comes from another of ours hangs on that one's hub,
//! and leaves the gradient with it directly.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, DType, Device, Layout, MetalStorage, Result, Shape, Tensor,
    TensorId,
};

use crate::error::{invalid, try_map};
use crate::gradients::{Gradient, collect, uncollected};
use crate::profile::Label;
use crate::updates::{self, Moment};

type Backward = dyn Fn(&[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> + Send + Sync;

/// The hub of each living output, and where its gradient goes.
static ORIGINS: LazyLock<Mutex<HashMap<TensorId, (Tensor, Output)>>> =
    LazyLock::new(Mutex::default);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
    let outputs = try_map(outputs, |(values, shape)| match values.len() {
        count if count == shape.elem_count() => Ok(Finished::Values(values, shape)),
        count => Err(invalid(format!(
            "{name} gave {count} values for shape {shape:?}"
        ))),
    })?;
    link(name, inputs, outputs, Box::new(backward))
}

/// [`record`] for outputs without a graph, of any type and on the inputs' device.
pub fn record_tensors(
    name: &'static str,
    inputs: &[&Tensor],
    outputs: Vec<Tensor>,
    backward: impl Fn(&[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> + Send + Sync + 'static,
) -> Result<Vec<Tensor>> {
    let outputs = outputs.into_iter().map(Finished::Tensor).collect();
    link(name, inputs, outputs, Box::new(backward))
}

/// An output that is not in the graph yet.
enum Finished {
    Values(Vec<f32>, Shape),
    Tensor(Tensor),
}

fn link(
    name: &'static str,
    inputs: &[&Tensor],
    outputs: Vec<Finished>,
    backward: Box<Backward>,
) -> Result<Vec<Tensor>> {
    let tracked = (0..inputs.len()).filter(|&index| inputs[index].track_op());
    let mut edges = Vec::from_iter(tracked.map(|index| Edge::to_input(index, inputs[index])));
    if edges.is_empty() {
        return try_map(outputs, |output| match output {
            Finished::Values(values, shape) => Tensor::from_vec(values, shape, &Device::Cpu),
            Finished::Tensor(tensor) => Ok(tensor),
        });
    }

    let operation = Arc::new(Operation {
        name,
        label: Label::new(name, inputs),
        outputs: outputs.len(),
        backward,
        token: Tensor::new(0f32, edges[0].argument.device())?,
        recorded: updates::now(),
        passes: Mutex::default(),
    });
    while edges.len() > 3 {
        let link = operation.node(edges.split_off(edges.len() - 3), Role::Link)?;
        edges.push(Edge::to_token(&link));
    }
    let hub = operation.node(edges, Role::Hub)?;
    let output = |(index, finished)| {
        let mut edges = vec![Edge::to_token(&hub)];
        let value = match finished {
            Finished::Values(values, shape) => Some((values, shape)),
            Finished::Tensor(tensor) => {
                edges.push(Edge::to_token(&tensor.force_contiguous()?));
                None
            }
        };
        let output = Output {
            operation: Arc::clone(&operation),
            index,
        };
        let id = Arc::default();
        let role = Role::Output {
            output: output.clone(),
            value: Mutex::new(value),
            id: Arc::clone(&id),
        };
        let tensor = operation.node(edges, role)?;
        lock(&ORIGINS).insert(*id.get_or_init(|| tensor.id()), (hub.clone(), output));
        Ok(tensor)
    };
    outputs.into_iter().enumerate().map(output).collect()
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
    label: Label,
    outputs: usize,
    backward: Box<Backward>,
    /// A constant that fills unused arguments and serves as a token's gradient.
    token: Tensor,
    recorded: Moment,
    /// Two threads may go backward through one graph at once.
    passes: Mutex<HashMap<ThreadId, Pass>>,
}

/// Gradients on their way through the nodes.
#[derive(Default)]
struct Pass {
    d_outputs: Vec<Option<Tensor>>,
    d_inputs: Vec<Option<Gradient>>,
}

/// One output of an operation.
#[derive(Clone)]
struct Output {
    operation: Arc<Operation>,
    index: usize,
}

impl Output {
    fn add_gradient(&self, gradient: Tensor) -> Result<()> {
        let Self { operation, index } = self;
        let earlier = operation.with_pass(|pass| pass.d_outputs[*index].take());
        let total = earlier.map_or(Ok(gradient.clone()), |earlier| earlier + gradient)?;
        operation.with_pass(|pass| pass.d_outputs[*index] = Some(total));
        Ok(())
    }
}

/// An argument of a node.
struct Edge {
    /// What candle sees: the input itself, or a token.
    argument: Tensor,
    input: Option<(usize, Tensor)>,
    /// Set if the input comes from one of our operations.
    origin: Option<Output>,
}

impl Edge {
    fn to_token(token: &Tensor) -> Self {
        Self {
            argument: token.clone(),
            input: None,
            origin: None,
        }
    }

    fn to_input(index: usize, input: &Tensor) -> Self {
        let (hub, origin) = lock(&ORIGINS).get(&input.id()).cloned().unzip();
        Self {
            argument: hub.unwrap_or_else(|| input.clone()),
            input: Some((index, input.clone())),
            origin,
        }
    }
}

enum Role {
    Link,
    Hub,
    Output {
        output: Output,
        /// The finished result, until candle asks for it. Without one, the second argument is.
        value: Mutex<Option<(Vec<f32>, Shape)>>,
        /// The key in `ORIGINS`, once the tensor exists.
        id: Arc<OnceLock<TensorId>>,
    },
}

struct Node {
    operation: Arc<Operation>,
    edges: Vec<Edge>,
    role: Role,
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Role::Output { id, .. } = &self.role {
            // The entry may own other nodes, so it is dropped after the lock is released.
            let _entry = id.get().and_then(|id| lock(&ORIGINS).remove(id));
        }
    }
}

impl Operation {
    fn node(self: &Arc<Self>, edges: Vec<Edge>, role: Role) -> Result<Tensor> {
        let argument = |at: usize| edges.get(at).map_or(&self.token, |edge| &edge.argument);
        let [a, b, c] = [0, 1, 2].map(|at| argument(at).clone());
        let node = Node {
            operation: Arc::clone(self),
            edges,
            role,
        };
        a.apply_op3(&b, &c, node)
    }

    fn with_pass<R>(&self, body: impl FnOnce(&mut Pass) -> R) -> R {
        let mut passes = lock(&self.passes);
        let pass = passes.entry(std::thread::current().id()).or_default();
        pass.d_outputs.resize(self.outputs, None);
        body(pass)
    }

    /// What candle is to add to the gradient of the edge's argument.
    fn hand_out(&self, edge: &Edge) -> Result<Option<Tensor>> {
        if let Some((index, input)) = &edge.input {
            updates::check_unchanged(self.name, input, self.recorded)?;
            let gradient = self.with_pass(|pass| pass.d_inputs.get_mut(*index)?.take());
            let gradient = gradient.map_or_else(|| input.zeros_like().map(Gradient::Dense), Ok)?;
            match &edge.origin {
                Some(origin) => origin.add_gradient(gradient.to_dense(input)?)?,
                None => return collect(input, gradient),
            }
        }
        Ok(Some(self.token.clone()))
    }
}

impl Node {
    /// A copy of its second argument for an output, and a token for any other node.
    fn result<S: BackendStorage<Device: BackendDevice<Storage = S>>>(
        &self,
        second: &S,
        layout: &Layout,
    ) -> Result<(S, Shape)> {
        if let Role::Output { .. } = self.role {
            return Ok((second.try_clone(layout)?, layout.shape().clone()));
        }
        let token = second.device().zeros_impl(&().into(), DType::F32)?;
        Ok((token, ().into()))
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
        second: &CpuStorage,
        layout: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        match &self.role {
            Role::Output { value, .. } if let Some((values, shape)) = lock(value).take() => {
                Ok((CpuStorage::F32(values), shape))
            }
            _ => self.result(second, layout),
        }
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        second: &CudaStorage,
        layout: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.result(second, layout)
    }

    fn metal_fwd(
        &self,
        _: &MetalStorage,
        _: &Layout,
        second: &MetalStorage,
        layout: &Layout,
        _: &MetalStorage,
        _: &Layout,
    ) -> Result<(MetalStorage, Shape)> {
        self.result(second, layout)
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let operation = &self.operation;
        match &self.role {
            Role::Link => (),
            Role::Output { output, .. } => {
                output.add_gradient(gradient.clone())?;
                return Ok((Some(operation.token.clone()), None, None));
            }
            Role::Hub => {
                let _span = operation.label.start(true);
                let d_outputs = operation.with_pass(|pass| std::mem::take(&mut pass.d_outputs));
                let d_inputs = uncollected(|| (operation.backward)(&d_outputs))?;
                operation.with_pass(|pass| pass.d_inputs = d_inputs);
            }
        }
        let hand_out = |edge| operation.hand_out(edge);
        let edge = |at: usize| self.edges.get(at).map_or(Ok(None), hand_out);
        Ok((edge(0)?, edge(1)?, edge(2)?))
    }
}
