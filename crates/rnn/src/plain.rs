//! The plain twin of a layer: its definition, a step at a time, in candle's own operations.

use std::ops::Range;

use candle_core::{Result, Tensor};
use refrain_kernels::{Cell, Weights};
use refrain_tensor::Packed;
use refrain_tensor::fused::{Chunk, in_chunks, invalid};

use crate::state::Vectors;
use crate::weights::{LayerWeights, borrow, flatten, unflatten};

/// The steps that one graph spans.
const CHUNK_STEPS: usize = 16;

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
            let c = layer.shape.cell.has_memory().then(|| h.clone());
            Vectors { h, c }
        }
    };
    if packing.rows() == 0 {
        return Ok((zeros(&[0, layer.directions.len() * hidden])?, initial));
    }

    // Within a step, rows are sorted by length, so the state is too until the end.
    let mut ranks = vec![0; packing.sequences()];
    for (rank, &sequence) in (0u32..).zip(packing.order()) {
        ranks[sequence] = rank;
    }
    let order = packing.order().iter().map(|&sequence| sequence as u32);
    let order = Tensor::from_iter(order, rows.device())?;
    let ranks = Tensor::new(ranks, rows.device())?;
    let (mut outputs, mut finals) = (Vec::new(), Vec::new());
    for (direction, weights) in layer.directions.iter().enumerate() {
        let state = initial.map(|all| all.get(direction)?.contiguous()?.index_select(&order, 0))?;
        let mut turns = Vec::from_iter((0..packing.steps()).map(|step| packing.rows_at(step)));
        if direction == 1 {
            turns.reverse();
        }
        let (steps, state) = one_direction(layer.shape.cell, weights, rows, turns, &state)?;
        outputs.push(steps);
        finals.push(state.map(|all| all.contiguous()?.index_select(&ranks, 0)?.unsqueeze(0))?);
    }
    Ok((Tensor::cat(&outputs, 1)?, Vectors::join(&finals)?))
}

/// `turns` has the rows of each step, in the order of running.
fn one_direction(
    cell: Cell,
    weights: &Weights<Tensor>,
    rows: &Tensor,
    turns: Vec<Range<usize>>,
    state: &Vectors,
) -> Result<(Tensor, Vectors)> {
    let span = |turns: &[Range<usize>]| {
        let (first, last) = (&turns[0], &turns[turns.len() - 1]);
        first.start.min(last.start)..first.end.max(last.end)
    };
    let ranges = turns.chunks(CHUNK_STEPS).map(span).collect();
    let twin = move |chunk: &Chunk| {
        let own =
            &turns[chunk.index * CHUNK_STEPS..turns.len().min((chunk.index + 1) * CHUNK_STEPS)];
        let (weights, first) = (unflatten(&chunk.weights), span(own).start);
        let (mut state, mut steps) = (Vectors::of(&chunk.state), Vec::new());
        for range in own {
            let (active, idle) = (range.len(), state.h.dim(0)? - range.len());
            let x = chunk.rows.narrow(0, range.start - first, active)?;
            let running = state.map(|all| all.narrow(0, 0, active))?;
            let next = step(cell, &weights, &x.contiguous()?, &running)?;
            steps.push(next.h.clone());
            state = match idle {
                0 => next,
                _ => Vectors::join(&[next, state.map(|all| all.narrow(0, active, idle))?])?,
            };
        }
        if own[0].start > first {
            steps.reverse();
        }
        Ok((Tensor::cat(&steps, 0)?, state.all().cloned().collect()))
    };
    let state = Vec::from_iter(state.all());
    let weights = Vec::from_iter(flatten(borrow(weights)));
    let (steps, state) = in_chunks("recurrent", rows, ranges, &state, &weights, twin)?;
    Ok((steps, Vectors::of(&state)))
}

fn step(cell: Cell, weights: &Weights<Tensor>, x: &Tensor, state: &Vectors) -> Result<Vectors> {
    let mut from_input = x.matmul(&weights.weight_ih.t()?)?;
    let mut from_state = state.h.matmul(&weights.weight_hh.t()?)?;
    if let Some([bias_ih, bias_hh]) = &weights.biases {
        from_input = from_input.broadcast_add(bias_ih)?;
        from_state = from_state.broadcast_add(bias_hh)?;
    }
    let from_input = from_input.chunk(cell.gates(), 1)?;
    let from_state = from_state.chunk(cell.gates(), 1)?;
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
