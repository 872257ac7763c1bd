//! The forward pass of one part.

use super::cell::{Equations, MAX_SUMS, Units};
use super::geometry::{Geometry, Running, Weights};
use super::plan::{Chunk, Part, longest};
use crate::buffer::Buffer;
use crate::matmul::{Matrix, Panels, Start, multiply_packed};
use crate::output::Output;
use crate::simd::{Simd, slice};

/// The weights of one direction, transposed and packed for the tile.
pub(super) struct PackedWeights {
    input: Panels,
    hidden: Panels,
    /// What each sum starts from: both biases, added up by slot.
    bias: Buffer,
}

impl PackedWeights {
    pub fn new<S: Simd>(simd: S, geometry: &Geometry, weights: &Weights<&[f32]>) -> Self {
        let Geometry {
            slots,
            hidden,
            width,
            ..
        } = *geometry;
        let mut bias = Buffer::zeros(slots.sums * width);
        if let Some([bias_ih, bias_hh]) = weights.biases {
            for (slot, &gate) in slots.input_gates.iter().enumerate() {
                bias[slot * width..][..hidden].copy_from_slice(&bias_ih[gate * hidden..][..hidden]);
            }
            for (gate, values) in bias_hh.chunks_exact(hidden).enumerate() {
                let sums = bias[(slots.first_hidden + gate) * width..].iter_mut();
                sums.zip(values).for_each(|(sum, value)| *sum += value);
            }
        }
        let [input, hidden] = geometry
            .blocks(weights)
            .map(|blocks| Panels::transposed(simd, &blocks).padded::<S>());
        Self {
            input,
            hidden,
            bias,
        }
    }
}

/// What a part remembers for backward.
pub(super) struct Record {
    pub part: Part,
    pub chunks: Vec<Chunk>,
    /// One row of slots for each row of the part. See [`super::cell::Slots`].
    pub tape: Buffer,
}

/// What all parts of a forward pass share.
pub(super) struct Forward<'a> {
    pub geometry: &'a Geometry,
    pub weights: &'a [PackedWeights],
    pub input: &'a [f32],
    pub output: Output<'a>,
    /// Without it, one chunk's worth of tape is used over and over.
    pub record: bool,
}

/// Copies the chunk's rows of `input` to `target`, in the part's order.
#[inline(always)]
fn gather_chunk<'a>(
    part: &Part,
    chunk: &Chunk,
    input: &[f32],
    features: usize,
    target: &'a mut [f32],
) -> Matrix<'a> {
    let mut filled = 0;
    for turn in chunk.turns.clone() {
        let rows = part.rows_in(turn);
        let values = &input[rows.start * features..rows.end * features];
        target[filled..][..values.len()].copy_from_slice(values);
        filled += values.len();
    }
    Matrix::strided(target, chunk.rows.len(), features, features)
}

impl Forward<'_> {
    /// Takes `state` from the part's initial state to its final one. No other part of the same
    /// pass may cover the same sequences in the same direction.
    #[inline(always)]
    pub fn run<S: Simd, E: Equations>(&self, simd: S, part: Part, state: &mut Running) -> Record {
        let Geometry {
            input,
            hidden,
            width,
            directions,
            ..
        } = *self.geometry;
        let weights = &self.weights[part.direction];
        let stride = self.geometry.tape_stride();
        let chunks = part.chunks(self.geometry.chunk_rows());
        let all_rows = chunks.last().map_or(0, |chunk| chunk.rows.end);
        let mut tape = Buffer::stale(
            stride
                * if self.record {
                    all_rows
                } else {
                    longest(&chunks)
                },
        );
        let mut inputs = Buffer::stale(longest(&chunks) * input);
        let (h, c) = (&mut *state.h, &mut *state.c);

        for chunk in &chunks {
            let first = if self.record { chunk.rows.start } else { 0 };
            let mut slots = &mut tape[first * stride..][..chunk.rows.len() * stride];
            let inputs = gather_chunk(&part, chunk, self.input, input, &mut inputs);
            multiply_packed(
                simd,
                inputs,
                &weights.input,
                Start::Row(&weights.bias),
                slots,
                stride,
            );
            if E::SLOTS.first_hidden > 0 {
                let unreached = E::SLOTS.input_gates.len() * width..E::SLOTS.sums * width;
                for row in slots.chunks_exact_mut(stride) {
                    slice::copy(
                        simd,
                        &mut row[unreached.clone()],
                        &weights.bias[unreached.clone()],
                    );
                }
            }

            for turn in chunk.turns.clone() {
                let rows = part.rows_in(turn);
                let previous = Matrix::strided(h, rows.len(), hidden, width);
                let sums = &mut slots[E::SLOTS.first_hidden * width..];
                multiply_packed(simd, previous, &weights.hidden, Start::Target, sums, stride);
                activate::<S, E>(
                    simd,
                    &mut slots[..rows.len() * stride],
                    stride,
                    (h, c),
                    width,
                );
                for (index, row) in rows.clone().enumerate() {
                    let start = (row * directions + part.direction) * hidden;
                    // SAFETY: only this part has this row in this direction.
                    unsafe {
                        self.output
                            .write(simd, start, &h[index * width..][..hidden])
                    };
                }
                slots = &mut slots[rows.len() * stride..];
            }
        }
        Record { part, chunks, tape }
    }
}

/// Applies the cell to one step's sums, replacing them by what it keeps and advancing the state.
#[inline(always)]
fn activate<S: Simd, E: Equations>(
    simd: S,
    slots: &mut [f32],
    stride: usize,
    (h, c): (&mut [f32], &mut [f32]),
    width: usize,
) {
    let (h, c) = (S::vectors_mut(h), S::vectors_mut(c));
    let (stride, width) = (stride / S::LANES, width / S::LANES);
    let mut at = 0;
    for row in S::vectors_mut(slots).chunks_exact_mut(stride) {
        for unit in 0..width {
            let mut sums = [simd.splat(0.0); MAX_SUMS];
            for (slot, sum) in sums[..E::SLOTS.sums].iter_mut().enumerate() {
                *sum = simd.wrap(row[slot * width + unit]);
            }
            let previous = Units {
                h: simd.wrap(h[at]),
                c: simd.wrap(c[at]),
            };
            let (kept, next) = E::forward(sums, previous);
            for (slot, value) in kept[..E::SLOTS.kept].iter().enumerate() {
                row[slot * width + unit] = value.raw;
            }
            row[E::SLOTS.kept * width + unit] = previous.h.raw;
            h[at] = next.h.flush().raw;
            if E::SLOTS.memory {
                c[at] = next.c.raw;
            }
            at += 1;
        }
    }
}
