//! Running a plain twin a chunk at a time.
//!
//! A twin that is unrolled over a whole sequence makes a graph as deep as the sequence is long,
//! which overflows the stack, and each step's `narrow` has a gradient of the sequence's size, which
//! takes quadratic time. Here a graph never spans more than one chunk.

use std::ops::Range;

use candle_core::backprop::GradStore;
use candle_core::{Result, Tensor, Var};

use super::graph::record_tensors;
use crate::Gradient;
use crate::error::{invalid, try_map};

/// What a twin reads of one chunk.
#[non_exhaustive]
pub struct Chunk {
    /// Its place in the order of running.
    pub index: usize,
    /// Its rows of the input.
    pub rows: Tensor,
    /// What the chunk before it left.
    pub state: Vec<Tensor>,
    /// What all chunks share.
    pub weights: Vec<Tensor>,
}

/// A row of output for each row of input, and the state to go on from.
type Results = (Tensor, Vec<Tensor>);

/// Runs `twin` on each of the `ranges` of `rows` in turn, as one operation in the graph. Forward
/// keeps only the state between chunks, and backward computes each chunk again.
///
/// The ranges cover the rows, in any order. The twin must read its tensors from its [`Chunk`].
pub fn in_chunks(
    name: &'static str,
    rows: &Tensor,
    ranges: Vec<Range<usize>>,
    state: &[&Tensor],
    weights: &[&Tensor],
    twin: impl Fn(&Chunk) -> Result<Results> + Send + Sync + 'static,
) -> Result<Results> {
    let inputs = [&[rows], state, weights].concat();
    let tracked = Vec::from_iter(inputs.iter().map(|input| input.track_op()));
    let detached = |all: &[&Tensor]| Vec::from_iter(all.iter().map(|tensor| tensor.detach()));
    let (rows, mut state, weights) = (rows.detach(), detached(state), detached(weights));
    let (mut chunks, mut pieces) = (Vec::new(), Vec::new());
    for (index, range) in ranges.iter().enumerate() {
        let chunk = Chunk {
            index,
            rows: rows.narrow(0, range.start, range.len())?,
            state,
            weights: weights.clone(),
        };
        let piece;
        (piece, state) = twin(&chunk)?;
        if [&piece].into_iter().chain(&state).any(Tensor::track_op) {
            return Err(invalid(format!(
                "{name} reads a trainable tensor that is not in its chunk"
            )));
        }
        pieces.push((range.start, piece));
        chunks.extend(tracked.contains(&true).then_some(chunk));
    }
    let outputs = [in_order(pieces)?].into_iter().chain(state).collect();
    let tape = Tape {
        twin,
        ranges,
        chunks,
        tracked,
    };
    let backward = move |d_outputs: &[Option<Tensor>]| tape.backward(d_outputs);
    let mut outputs = record_tensors(name, &inputs, outputs, backward)?;
    Ok((outputs.remove(0), outputs))
}

/// Pieces, each with its first row, as one tensor.
fn in_order(mut pieces: Vec<(usize, Tensor)>) -> Result<Tensor> {
    pieces.sort_by_key(|(start, _)| *start);
    Tensor::cat(&Vec::from_iter(pieces.iter().map(|(_, piece)| piece)), 0)
}

struct Tape<F> {
    twin: F,
    ranges: Vec<Range<usize>>,
    chunks: Vec<Chunk>,
    /// Whether the rows, each state and each weight need a gradient.
    tracked: Vec<bool>,
}

impl<F: Fn(&Chunk) -> Result<Results>> Tape<F> {
    fn backward(&self, d_outputs: &[Option<Tensor>]) -> Result<Vec<Option<Gradient>>> {
        let leaf = |tensor: &Tensor, is_wanted: bool| match is_wanted {
            true => Var::from_tensor(tensor).map(Var::into_inner),
            false => Ok(tensor.clone()),
        };
        let wanted = &self.tracked[d_outputs.len()..];
        let weights = self.chunks[0].weights.iter().zip(wanted);
        let weights = try_map(weights, |(weight, &wanted)| leaf(weight, wanted))?;
        let mut d_state = d_outputs[1..].to_vec();
        let mut d_weights = vec![None; weights.len()];
        let mut d_pieces = Vec::new();
        for (saved, range) in self.chunks.iter().zip(&self.ranges).rev() {
            let chunk = Chunk {
                index: saved.index,
                rows: leaf(&saved.rows, self.tracked[0])?,
                state: try_map(&saved.state, |vector| leaf(vector, true))?,
                weights: weights.clone(),
            };
            let (piece, state) = (self.twin)(&chunk)?;
            let narrow = |all: &Tensor| all.narrow(0, range.start, range.len());
            let d_piece = d_outputs[0].as_ref().map(narrow).transpose()?;
            let outputs = [&piece].into_iter().chain(&state);
            let store = pull_back(outputs.zip([&d_piece].into_iter().chain(&d_state)))?;
            let gradient = |leaf: &Tensor| {
                let found = store.as_ref()?.get(leaf)?;
                leaf.is_variable().then(|| found.detach())
            };
            d_state = chunk.state.iter().map(gradient).collect();
            for (total, weight) in d_weights.iter_mut().zip(&weights) {
                *total = sum(total.take(), gradient(weight))?;
            }
            if self.tracked[0] {
                let d_rows = gradient(&chunk.rows).map_or_else(|| chunk.rows.zeros_like(), Ok)?;
                d_pieces.push((range.start, d_rows));
            }
        }
        let d_rows = self.tracked[0].then(|| in_order(d_pieces)).transpose()?;
        let all = [d_rows].into_iter().chain(d_state).chain(d_weights);
        Ok(all.map(|dense| dense.map(Gradient::Dense)).collect())
    }
}

/// Goes backward from some outputs, each with its gradient.
fn pull_back<'a>(
    outputs: impl Iterator<Item = (&'a Tensor, &'a Option<Tensor>)>,
) -> Result<Option<GradStore>> {
    let mut total = None;
    for (output, gradient) in outputs {
        if let Some(gradient) = gradient {
            total = sum(total, Some((output * gradient.detach())?.sum_all()?))?;
        }
    }
    total.map(|total| total.backward()).transpose()
}

fn sum(a: Option<Tensor>, b: Option<Tensor>) -> Result<Option<Tensor>> {
    match (a, b) {
        (Some(a), Some(b)) => (a + b).map(Some),
        (a, b) => Ok(a.or(b)),
    }
}
