//! One layer as one launch on a GPU, and one more going backward.

use candle_core::{DType, Device, Result, Tensor};
use refrain_cuda::tensors::{Layer, State, checked};
use refrain_cuda::{Gpu, Plan};
use refrain_tensor::fused::{invalid, record_tensors, try_map, uniform};
use refrain_tensor::{Gradient, Packed, Packing, Parameters};

use crate::state::Vectors;
use crate::weights::{self, LayerWeights};
use crate::{RecurrentConfig, plain};

/// Runs one layer on the GPU's kernels, or where they do not serve, on its plain twin.
pub(crate) fn forward(
    layer: &LayerWeights,
    input: &Packed,
    initial: Option<&Vectors>,
) -> Result<(Tensor, Vectors)> {
    let (rows, shape) = (input.rows(), layer.shape);
    let what = format!("a layer of {} {:?} units", shape.hidden, shape.cell);
    let applies = rows.dtype() == DType::F32 && rows.elem_count() > 0;
    let check = |gpu| sample(gpu, layer, rows.device());
    let gpu = || checked(rows.device(), &what, check);
    match applies.then(gpu).flatten() {
        Some(gpu) => launch(gpu, layer, input, initial),
        None => plain::forward(layer, input, initial),
    }
}

fn launch(
    gpu: &'static Gpu,
    layer: &LayerWeights,
    input: &Packed,
    initial: Option<&Vectors>,
) -> Result<(Tensor, Vectors)> {
    let bare = |tensor: &Tensor| tensor.detach().contiguous();
    let state = move |h: Option<&Tensor>, c: Option<&Tensor>| -> Result<State> {
        Ok([h.map(bare).transpose()?, c.map(bare).transpose()?])
    };
    let mut operands = vec![input.rows()];
    operands.extend(initial.iter().flat_map(|own| own.all()));
    let (vectors, to_input) = (operands.len() - 1, input.rows().track_op());
    operands.extend(layer.tensors());

    let plan = Plan::new(gpu, layer.shape.cell, layer.shape.hidden).map_err(invalid)?;
    let weights = try_map(&layer.directions, |own| weights::map(own, bare))?;
    let records = operands.iter().any(|operand| operand.track_op());
    let batch = (input.packing(), bare(input.rows())?);
    let kernel = Layer::new(plan, weights, batch, records)?;
    let c = initial.and_then(|own| own.c.as_ref());
    let (steps, [h, c]) = kernel.forward(&state(initial.map(|own| &own.h), c)?)?;
    let outputs = [steps].into_iter().chain(h).chain(c).collect();
    let outputs = record_tensors("recurrent", &operands, outputs, move |given| {
        let d_steps = given[0].as_ref().map(bare).transpose()?;
        let d_last = state(given[1].as_ref(), given.get(2).and_then(Option::as_ref))?;
        let (d_input, d_initial, d_weights) =
            kernel.backward(d_steps.as_ref(), &d_last, to_input)?;
        let d_weights = d_weights.into_iter().flat_map(weights::flatten).map(Some);
        let d_initial = d_initial.into_iter().take(vectors);
        let all = [d_input].into_iter().chain(d_initial).chain(d_weights);
        Ok(all.map(|dense| dense.map(Gradient::Dense)).collect())
    })?;
    Ok((outputs[0].clone(), Vectors::of(&outputs[1..])))
}

/// The outputs and gradients of a small batch through a layer of this cell and size, from the
/// kernels and from the twin.
fn sample(
    gpu: &'static Gpu,
    like: &LayerWeights,
    device: &Device,
) -> Result<Vec<(Tensor, Tensor)>> {
    let (parameters, packing) = (Parameters::seeded(0), Packing::new(&[2, 3, 0]));
    let builder = parameters.builder_on(DType::F32, device);
    let config = RecurrentConfig::new(3, like.shape.hidden).bidirectional(true);
    let layer = LayerWeights::new(like.shape.cell, &config, 0, &builder)?;
    let random = |dims: &[usize], name| builder.get_with_hints(dims, name, uniform(1));
    let input = Packed::new(random(&[packing.rows(), 3], "input")?, packing)?;
    let h = random(&[2, 3, config.hidden], "h")?;
    let c = like.shape.cell.has_memory().then(|| h.clone());
    let initial = Vectors { h, c };
    let results = |(steps, last): (Tensor, Vectors)| {
        let mut all = Vec::from_iter([&steps].into_iter().chain(last.all()).cloned());
        let losses = try_map(&all, |output| output.sqr()?.sum_all())?;
        let gradients = Tensor::stack(&losses, 0)?.sum_all()?.backward()?;
        let vars = parameters.vars();
        all.extend(vars.iter().filter_map(|var| gradients.get(var).cloned()));
        Ok::<_, candle_core::Error>(all)
    };
    let found = results(launch(gpu, &layer, &input, Some(&initial))?)?;
    let expected = results(plain::forward(&layer, &input, Some(&initial))?)?;
    Ok(found.into_iter().zip(expected).collect())
}
