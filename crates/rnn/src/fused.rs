//! One layer as one fused operation.

use candle_core::{Result, Shape, Tensor};
use refrain_kernels::{Engine, Layer, LayerOutput, LayerState, Tape, Wanted, Weights};
use refrain_tensor::fused::{self, gradients_of, invalid, read};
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
    let (engine, packing) = (fused::engine()?, input.packing());
    let layer = match packed {
        Some(layer) => layer,
        None => &pack(&engine, weights)?,
    };
    let call = Call {
        engine,
        weights: weights.clone(),
        input: input.rows().clone(),
        initial: initial.cloned(),
    };
    let operands = call.operands();

    let rows = read(input.rows())?;
    let (output, tape) = with_state(
        initial.map(|state| &state.h),
        initial.and_then(|state| state.c.as_ref()),
        |initial| {
            if operands.iter().any(|operand| operand.track_op()) {
                layer
                    .forward(&call.engine, packing, &rows, initial)
                    .map(|(output, tape)| (output, Some(tape)))
            } else {
                layer
                    .infer(&call.engine, packing, &rows, initial)
                    .map(|output| (output, None))
            }
            .map_err(invalid)
        },
    )?;

    let LayerOutput { steps, last, .. } = output;
    let (directions, hidden) = (weights.directions.len(), weights.shape.hidden);
    let state_shape = Shape::from((directions, packing.sequences(), hidden));
    let mut outputs = vec![(steps, (packing.rows(), directions * hidden).into())];
    outputs.extend(
        [last.h, last.c]
            .into_iter()
            .flatten()
            .map(|values| (values, state_shape.clone())),
    );
    let saved = call.clone();
    let outputs = fused::record("recurrent", &operands, outputs, move |d_outputs| {
        tape.as_ref()
            .map_or(Ok(Vec::new()), |tape| saved.backward(tape, d_outputs))
    })?;
    Ok((
        outputs[0].clone(),
        Vectors {
            h: outputs[1].clone(),
            c: outputs.get(2).cloned(),
        },
    ))
}

/// candle cannot say when a weight changed, so training packs them anew on each call.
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
        [&self.input]
            .into_iter()
            .chain(self.initial.iter().flat_map(Vectors::all))
            .chain(self.weights.tensors())
            .collect()
    }

    /// `d_outputs` belong to the steps, `h` and, for an LSTM, `c`.
    fn backward(&self, tape: &Tape, d_outputs: &[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> {
        let wanted = Wanted {
            input: self.input.track_op(),
            weights: self.weights.tensors().any(Tensor::track_op),
        };
        let input = read(&self.input)?;
        let d_steps = d_outputs[0].as_ref().map(read).transpose()?;
        let gradients = with_weights(&self.weights, |weights| {
            with_state(
                d_outputs[1].as_ref(),
                d_outputs.get(2).and_then(Option::as_ref),
                |d_last| {
                    tape.backward(
                        &self.engine,
                        weights,
                        &input,
                        d_steps.as_deref(),
                        d_last,
                        wanted,
                    )
                    .map_err(invalid)
                },
            )
        })?;

        let mut values = vec![gradients.input];
        let vectors = self.initial.iter().flat_map(Vectors::all).count();
        values.extend(
            [gradients.initial.h, gradients.initial.c]
                .into_iter()
                .take(vectors),
        );
        values.extend(
            gradients
                .weights
                .into_iter()
                .flat_map(weights::flatten)
                .map(Some),
        );
        gradients_of(self.operands(), values)
    }
}

fn with_weights<R>(
    layer: &LayerWeights,
    body: impl FnOnce(&[Weights<&[f32]>]) -> Result<R>,
) -> Result<R> {
    let values = layer
        .directions
        .iter()
        .map(|tensors| weights::map(tensors, read))
        .collect::<Result<Vec<_>>>()?;
    body(
        &values
            .iter()
            .map(|values| weights::map(values, |values| Ok(&**values)))
            .collect::<Result<Vec<_>>>()?,
    )
}

fn with_state<R>(
    h: Option<&Tensor>,
    c: Option<&Tensor>,
    body: impl FnOnce(LayerState<&[f32]>) -> Result<R>,
) -> Result<R> {
    let (h, c) = (h.map(read).transpose()?, c.map(read).transpose()?);
    body(LayerState {
        h: h.as_deref(),
        c: c.as_deref(),
    })
}
