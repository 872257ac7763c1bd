//! The plain twin of a layer: its definition, a step at a time, in candle's own operations.

use candle_core::{Result, Tensor};
use refrain_kernels::{Cell, Weights};
use refrain_tensor::Packed;
use refrain_tensor::fused::invalid;

use crate::state::Vectors;
use crate::weights::LayerWeights;

pub(crate) fn forward(
    layer: &LayerWeights,
    input: &Packed,
    initial: Option<&Vectors>,
) -> Result<(Tensor, Vectors)> {
    let (rows, packing, hidden) = (input.rows(), input.packing(), layer.shape.hidden);
    let zeros = |dims: &[usize]| Tensor::zeros(dims, rows.dtype(), rows.device());
    let initial = match initial {
        Some(initial) => initial.clone(),
        None => {
            let h = zeros(&[layer.directions.len(), packing.sequences(), hidden])?;
            Vectors {
                c: layer.shape.cell.has_memory().then(|| h.clone()),
                h,
            }
        }
    };
    if packing.rows() == 0 {
        return Ok((zeros(&[0, layer.directions.len() * hidden])?, initial));
    }

    // Within a step, rows are sorted by length, so the state is too until the end.
    let order = Tensor::from_iter(
        packing.order().iter().map(|&sequence| sequence as u32),
        rows.device(),
    )?;
    let ranks = order.arg_sort_last_dim(true)?;
    let (mut outputs, mut finals) = (Vec::new(), Vec::new());
    for (direction, weights) in layer.directions.iter().enumerate() {
        let mut state =
            initial.map(|all| all.get(direction)?.contiguous()?.index_select(&order, 0))?;
        let mut steps = Vec::new();
        for turn in 0..packing.steps() {
            let range = packing.rows_at(if direction == 0 {
                turn
            } else {
                packing.steps() - 1 - turn
            });
            let (active, idle) = (range.len(), packing.sequences() - range.len());
            let x = rows.narrow(0, range.start, active)?.contiguous()?;
            let next = step(
                layer.shape.cell,
                weights,
                &x,
                &state.map(|all| all.narrow(0, 0, active))?,
            )?;
            steps.push(next.h.clone());
            state = if idle == 0 {
                next
            } else {
                Vectors::join(&[next, state.map(|all| all.narrow(0, active, idle))?])?
            };
        }
        if direction == 1 {
            steps.reverse();
        }
        outputs.push(Tensor::cat(&steps, 0)?);
        finals.push(state.map(|all| all.contiguous()?.index_select(&ranks, 0)?.unsqueeze(0))?);
    }
    Ok((Tensor::cat(&outputs, 1)?, Vectors::join(&finals)?))
}

fn step(cell: Cell, weights: &Weights<Tensor>, x: &Tensor, state: &Vectors) -> Result<Vectors> {
    let mut from_input = x.matmul(&weights.weight_ih.t()?)?;
    let mut from_state = state.h.matmul(&weights.weight_hh.t()?)?;
    if let Some([bias_ih, bias_hh]) = &weights.biases {
        (from_input, from_state) = (
            from_input.broadcast_add(bias_ih)?,
            from_state.broadcast_add(bias_hh)?,
        );
    }
    let (from_input, from_state) = (
        from_input.chunk(cell.gates(), 1)?,
        from_state.chunk(cell.gates(), 1)?,
    );
    let sum = |gate: usize| &from_input[gate] + &from_state[gate];
    let sigmoid = |gate: usize| candle_nn::ops::sigmoid(&sum(gate)?);

    let (h, c) = match (cell, &state.c) {
        (Cell::RnnTanh, _) => (sum(0)?.tanh()?, None),
        (Cell::RnnRelu, _) => {
            // candle's own ReLU has a gradient of 1 at zero, where PyTorch's has 0.
            let sum = sum(0)?;
            (sum.le(0.0)?.where_cond(&sum.zeros_like()?, &sum)?, None)
        }
        (Cell::Lstm, Some(c)) => {
            let (i, f, g, o) = (sigmoid(0)?, sigmoid(1)?, sum(2)?.tanh()?, sigmoid(3)?);
            let c = ((f * c)? + (i * g)?)?;
            ((o * c.tanh()?)?, Some(c))
        }
        (Cell::Gru, _) => {
            let (r, z) = (sigmoid(0)?, sigmoid(1)?);
            let n = (&from_input[2] + (r * &from_state[2])?)?.tanh()?;
            ((((1.0 - &z)? * n)? + (z * &state.h)?)?, None)
        }
        _ => return Err(invalid(format!("{cell:?} needs f32 on the CPU"))),
    };
    Ok(Vectors { h, c })
}
