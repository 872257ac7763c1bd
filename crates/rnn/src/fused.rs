//! One layer as one fused operation.

use candle_core::{Result, Shape, Tensor};
use refrain_kernels::{Engine, Layer, LayerOutput, LayerState, Tape, Wanted, Weights};
use refrain_tensor::fused::{self, gradients_of, invalid, read, try_map};
use refrain_tensor::{Gradient, Packed};

use crate::state::Vectors;
use crate::weights::{self, LayerWeights};

/// Runs one layer. `packed` is what [`pack`] made of `weights`, if the caller has kept that.
pub(crate) fn forward(
    weights: &LayerWeights,
    packed: Option<&Layer>,
    input: &Packed,
    initial: Option<&Vectors>,
) -> Result<(Tensor, Vectors)> {
    let mut call = Call {
        engine: fused::engine()?,
        weights: weights.clone(),
        input: input.rows().clone(),
        initial: initial.cloned(),
    };
    let is_training = call.operands().iter().any(|operand| operand.track_op());
    call.engine = call.engine.training(is_training);
    let (engine, packing, operands) = (&call.engine, input.packing(), call.operands());

    let rows = read(input.rows())?;
    let h = initial.map(|state| &state.h);
    let c = initial.and_then(|state| state.c.as_ref());
    let infer = |layer: &Layer| {
        with_state(h, c, |initial| {
            Ok((layer.infer(engine, packing, &rows, initial)?, None))
        })
    };
    let (output, tape) = match packed {
        _ if is_training => with_weights(weights, |slices| {
            let (layer, batch) = ((weights.shape, slices), (packing, &*rows));
            with_state(h, c, |initial| {
                Layer::once(engine, layer, batch, initial, [true, false])
            })
        }),
        Some(layer) => infer(layer),
        None => infer(&pack(engine, weights)?),
    }?;

    let LayerOutput { steps, last, .. } = output;
    let (directions, hidden) = (weights.directions.len(), weights.shape.hidden);
    let state_shape = Shape::from((directions, packing.sequences(), hidden));
    let mut outputs = vec![(steps, (packing.rows(), directions * hidden).into())];
    let vectors = [last.h, last.c].into_iter().flatten();
    outputs.extend(vectors.map(|values| (values, state_shape.clone())));
    let saved = call.clone();
    let outputs = fused::record("recurrent", &operands, outputs, move |d_outputs| {
        tape.as_ref()
            .map_or(Ok(Vec::new()), |tape| saved.backward(tape, d_outputs))
    })?;
    Ok((outputs[0].clone(), Vectors::of(&outputs[1..])))
}

/// candle cannot say when a weight changed, so only a frozen layer keeps this.
pub(crate) fn pack(engine: &Engine, weights: &LayerWeights) -> Result<Layer> {
    with_weights(weights, |slices| {
        Layer::new(engine, weights.shape, slices).map_err(invalid)
    })
}

#[derive(Clone)]
struct Call {
    engine: Engine,
    weights: LayerWeights,
    input: Tensor,
    initial: Option<Vectors>,
}

impl Call {
    /// The input, the initial state and the weights.
    fn operands(&self) -> Vec<&Tensor> {
        let mut operands = vec![&self.input];
        operands.extend(self.initial.iter().flat_map(Vectors::all));
        operands.extend(self.weights.tensors());
        operands
    }

    /// `d_outputs` belong to the steps, `h` and, for an LSTM, `c`.
    fn backward(&self, tape: &Tape, d_outputs: &[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> {
        let wanted = Wanted {
            input: self.input.track_op(),
            weights: self.weights.tensors().any(Tensor::track_op),
        };
        let input = read(&self.input)?;
        let d_steps = d_outputs[0].as_ref().map(read).transpose()?;
        let d_steps = d_steps.as_deref();
        let d_c = d_outputs.get(2).and_then(Option::as_ref);
        let gradients = with_weights(&self.weights, |weights| {
            with_state(d_outputs[1].as_ref(), d_c, |d_last| {
                tape.backward(&self.engine, weights, &input, d_steps, d_last, wanted)
            })
        })?;

        let mut values = vec![gradients.input];
        let vectors = self.initial.iter().flat_map(Vectors::all).count();
        let d_initial = [gradients.initial.h, gradients.initial.c];
        values.extend(d_initial.into_iter().take(vectors));
        let d_weights = gradients.weights.into_iter().flat_map(weights::flatten);
        values.extend(d_weights.map(Some));
        gradients_of(self.operands(), values)
    }
}

fn with_weights<R>(
    layer: &LayerWeights,
    body: impl FnOnce(&[Weights<&[f32]>]) -> Result<R>,
) -> Result<R> {
    let values = try_map(&layer.directions, |tensors| weights::map(tensors, read))?;
    let slices = try_map(&values, |own| weights::map(own, |values| Ok(&**values)))?;
    body(&slices)
}

fn with_state<R>(
    h: Option<&Tensor>,
    c: Option<&Tensor>,
    body: impl FnOnce(LayerState<&[f32]>) -> std::result::Result<R, refrain_kernels::Error>,
) -> Result<R> {
    let (h, c) = (h.map(read).transpose()?, c.map(read).transpose()?);
    let (h, c) = (h.as_deref(), c.as_deref());
    body(LayerState { h, c }).map_err(invalid)
}
