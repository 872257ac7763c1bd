//! The backward pass of one part.

use std::ops::Range;

use super::cell::{Equations, MAX_KEPT, Units};
use super::forward::Record;
use super::geometry::{Geometry, LayerState, Running, Weights};
use super::partial::Partial;
use super::plan::longest;
use crate::buffer::{Buffer, LINE, spread};
use crate::crew::with_crew;
use crate::engine::Engine;
use crate::matmul::{Matrix, Panels, Start, multiply, multiply_again, multiply_packed};
use crate::output::Output;
use crate::simd::{Simd, prefetch, slice};

/// The weights of one band of a direction, packed to carry the sums' gradients back.
pub(super) struct ReturnWeights {
    input: Option<Panels>,
    hidden: Panels,
}

impl ReturnWeights {
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        geometry: &Geometry,
        weights: &Weights<&[f32]>,
        to_input: bool,
    ) -> Self {
        let [input, hidden] = geometry.blocks(weights);
        let input = if to_input {
            Some(Panels::stacked(simd, &input, geometry.width).padded::<S>())
        } else {
            None
        };
        Self {
            input,
            hidden: Panels::stacked(simd, &hidden, geometry.width).padded::<S>(),
        }
    }
}

/// What all parts of a backward pass share.
pub(super) struct Backward<'a> {
    pub engine: &'a Engine,
    pub geometry: &'a Geometry,
    pub bands: &'a [Geometry],
    /// For each direction, those of each band.
    pub weights: &'a [ReturnWeights],
    pub input: &'a [f32],
    pub d_output: Option<&'a [f32]>,
    pub d_last: LayerState<&'a [f32]>,
    /// The input's gradient from each direction, if it is wanted.
    pub d_input: Vec<Output<'a>>,
    pub to_weights: bool,
}

impl Backward<'_> {
    /// For each band, the gradient of the part's initial state, and its share of the weights'.
    ///
    /// # Safety
    /// No other record of the same pass may cover the same sequences in the same direction.
    pub unsafe fn run<S: Simd, E: Equations>(
        &self,
        simd: S,
        record: &Record,
    ) -> (Vec<Running>, Vec<Partial>) {
        let whole = self.geometry;
        let Record {
            part,
            chunks,
            tapes,
        } = record;
        let (input, most_rows) = (whole.input, longest(chunks));
        let input_stride = spread((input + 1).next_multiple_of(S::LANES));
        let weights = &self.weights[part.direction * self.bands.len()..];
        let mut bands = Vec::from_iter(self.bands.iter().zip(weights).zip(tapes).map(
            |((geometry, weights), tape)| {
                Band {
                    geometry,
                    weights,
                    tape,
                    backwards: false,
                    d_state: geometry.running(part, self.d_last),
                    d_joined: (tapes.len() > 1)
                        .then(|| Buffer::stale(part.ranks.len() * whole.width)),
                    d_sums: Buffer::stale(most_rows * geometry.sums_stride()),
                    d_inputs: Buffer::stale(
                        weights
                            .input
                            .as_ref()
                            .map_or(0, |_| most_rows * input_stride),
                    ),
                    partial: self
                        .to_weights
                        .then(|| Partial::new(geometry, chunks.is_empty())),
                }
            },
        ));
        let mut inputs = Buffer::stale(most_rows * input_stride);

        with_crew(self.engine, &mut bands, |mut crew| {
            simd.run(
                #[inline(always)]
                || {
                    for (index, chunk) in chunks.iter().rev().enumerate() {
                        let mut first = chunk.rows.len();
                        for turn in chunk.turns.clone().rev() {
                            let rows = part.rows_in(turn);
                            first -= rows.len();
                            let d_output = self.d_output.map(|all| {
                                &all[(rows.start * whole.directions + part.direction)
                                    * whole.hidden..]
                            });
                            crew.each(|band| {
                                band.step::<S, E>(
                                    simd,
                                    d_output,
                                    chunk.rows.start,
                                    first..first + rows.len(),
                                )
                            });
                            if tapes.len() > 1 {
                                exchange(simd, crew.members, rows.len(), whole.width);
                            }
                        }

                        let batch_rows = chunk.turns.clone().flat_map(|turn| part.rows_in(turn));
                        if self.to_weights {
                            // A column of ones beside the inputs gives the biases' gradient in the same product.
                            for (row, target) in batch_rows
                                .clone()
                                .zip(inputs.chunks_exact_mut(input_stride))
                            {
                                slice::copy(
                                    simd,
                                    &mut target[..input],
                                    &self.input[row * input..][..input],
                                );
                                target[input] = 1.0;
                            }
                        }
                        let inputs =
                            Matrix::strided(&inputs, chunk.rows.len(), input + 1, input_stride);
                        let previous = self.bands.iter().zip(tapes).map(|(band, tape)| {
                            let start =
                                chunk.rows.start * band.tape_stride() + E::SLOTS.kept * band.width;
                            (
                                band.first,
                                Matrix::strided(
                                    &tape[start..],
                                    chunk.rows.len(),
                                    band.units,
                                    band.tape_stride(),
                                ),
                            )
                        });
                        let start = if index == 0 {
                            Start::Zero
                        } else {
                            Start::Target
                        };
                        crew.each(|band| {
                            band.end_chunk::<S, E>(
                                simd,
                                (inputs, input_stride),
                                previous.clone(),
                                start,
                            )
                        });

                        if let (Some(d_input), [sum, others @ ..]) =
                            (self.d_input.get(part.direction), &mut *crew.members)
                        {
                            for (index, row) in batch_rows.enumerate() {
                                let d_row = &mut sum.d_inputs[index * input_stride..][..input];
                                for other in &*others {
                                    slice::add(
                                        simd,
                                        d_row,
                                        &other.d_inputs[index * input_stride..],
                                    );
                                }
                                // SAFETY: each direction has an array of its own, and in one direction only
                                // this part has this row.
                                unsafe { d_input.write(simd, row * input, d_row) };
                            }
                        }
                    }
                    for band in crew.members {
                        slice::flush(simd, &mut band.d_state.h);
                    }
                },
            )
        });
        let partials = bands
            .iter_mut()
            .filter_map(|band| band.partial.take())
            .collect();
        (
            bands.into_iter().map(|band| band.d_state).collect(),
            partials,
        )
    }
}

/// One thread's share of a part.
struct Band<'a> {
    geometry: &'a Geometry,
    weights: &'a ReturnWeights,
    tape: &'a [f32],
    d_state: Running,
    /// What a step adds to the gradient of all bands' previous `h`, unless this is the only band.
    d_joined: Option<Buffer>,
    /// These two have the rows of one chunk.
    d_sums: Buffer,
    d_inputs: Buffer,
    partial: Option<Partial>,
    /// The order in which the last step read the weights.
    backwards: bool,
}

impl Band<'_> {
    /// Goes back over the step that has these `rows` of the chunk at `chunk_start`.
    #[inline(never)]
    fn step<S: Simd, E: Equations>(
        &mut self,
        simd: S,
        d_output: Option<&[f32]>,
        chunk_start: usize,
        rows: Range<usize>,
    ) {
        let Geometry {
            hidden,
            first,
            units,
            width,
            directions,
            ..
        } = *self.geometry;
        let (tape_stride, stride) = (self.geometry.tape_stride(), self.geometry.sums_stride());
        let (d_h, d_c) = (&mut *self.d_state.h, &mut *self.d_state.c);
        self.backwards ^= true;
        let d_sums = &mut self.d_sums[rows.start * stride..rows.end * stride];
        let kept = (
            &self.tape[(chunk_start + rows.start) * tape_stride..],
            tape_stride,
        );
        simd.run(
            #[inline(always)]
            || {
                if let Some(d_output) = d_output {
                    for index in 0..rows.len() {
                        let d_row = &d_output[index * directions * hidden + first..];
                        slice::add(simd, &mut d_h[index * width..][..units], d_row);
                    }
                }
                differentiate::<S, E>(simd, kept, (d_sums, stride), (d_h, d_c), width);
                let gates = E::SLOTS.input_gates.len() * width;
                let d_sums = Matrix::strided(
                    &d_sums[E::SLOTS.first_hidden * width..],
                    rows.len(),
                    gates,
                    stride,
                );
                let (start, target, stride) = match &mut self.d_joined {
                    Some(d_joined) => (
                        Start::Zero,
                        &mut **d_joined,
                        hidden.next_multiple_of(S::LANES),
                    ),
                    None => (Start::Target, d_h, width),
                };
                multiply_again(
                    simd,
                    d_sums,
                    (&self.weights.hidden, self.backwards),
                    start,
                    target,
                    stride,
                );
            },
        );
    }

    /// The products of a chunk's sums: with its `inputs` and each band's `previous` states for the
    /// weights' gradients, and with the weights for the inputs'.
    #[inline(never)]
    fn end_chunk<'a, S: Simd, E: Equations>(
        &mut self,
        simd: S,
        (inputs, input_stride): (Matrix, usize),
        previous: impl Iterator<Item = (usize, Matrix<'a>)>,
        start: Start,
    ) {
        let Geometry { input, width, .. } = *self.geometry;
        let stride = self.geometry.sums_stride();
        let gates = self.geometry.gates() * width;
        let sums = E::SLOTS.sums * width;
        let d_sums = Matrix::strided(&self.d_sums, inputs.len(), sums, stride);
        let of_input = d_sums.columns(0..gates);
        if let Some(Partial(partial)) = &mut self.partial {
            multiply(simd, inputs.transposed(), of_input, start, partial, stride);
            for (first, previous) in previous {
                let target = &mut partial[(input + 1 + first) * stride..];
                multiply(
                    simd,
                    previous.transposed(),
                    d_sums.columns(sums - gates..sums),
                    start,
                    target,
                    stride,
                );
            }
            if sums > gates {
                let target = &mut partial[input * stride + gates..];
                multiply(
                    simd,
                    Matrix::ones(inputs.len()),
                    d_sums.columns(gates..sums),
                    start,
                    target,
                    stride,
                );
            }
        }
        if let Some(panels) = &self.weights.input {
            multiply_packed(
                simd,
                of_input,
                panels,
                Start::Zero,
                &mut self.d_inputs,
                input_stride,
            );
        }
    }
}

/// Hands each band what all of them add to the gradient of its previous `h`.
#[inline(always)]
fn exchange<S: Simd>(simd: S, bands: &mut [Band], rows: usize, stride: usize) {
    for from in 0..bands.len() {
        let d_joined = bands[from].d_joined.take();
        for Band {
            geometry, d_state, ..
        } in &mut *bands
        {
            let sources = d_joined
                .iter()
                .flat_map(|all| all.chunks_exact(stride).take(rows));
            for (d_row, source) in d_state.h.chunks_exact_mut(geometry.width).zip(sources) {
                slice::add(simd, d_row, &source[geometry.first..]);
            }
        }
        bands[from].d_joined = d_joined;
    }
}

/// Turns the gradient of one step's state into those of its sums and of the previous state.
#[inline(always)]
fn differentiate<S: Simd, E: Equations>(
    simd: S,
    (tape, tape_stride): (&[f32], usize),
    (d_sums, stride): (&mut [f32], usize),
    (d_h, d_c): (&mut [f32], &mut [f32]),
    width: usize,
) {
    let (tape, d_h, d_c) = (S::vectors(tape), S::vectors_mut(d_h), S::vectors_mut(d_c));
    let (tape_stride, stride, width) =
        (tape_stride / S::LANES, stride / S::LANES, width / S::LANES);
    let (mut at, ahead) = (0, d_sums.len() / S::LANES / stride * tape_stride);
    for (index, d_row) in S::vectors_mut(d_sums).chunks_exact_mut(stride).enumerate() {
        let row = &tape[index * tape_stride..];
        for unit in 0..width {
            // The tape is read backwards, and is rarely in cache.
            if (unit * S::LANES).is_multiple_of(LINE) {
                for slot in 0..=E::SLOTS.kept {
                    prefetch(
                        row.as_ptr()
                            .wrapping_add(slot * width + unit)
                            .wrapping_sub(ahead)
                            .cast(),
                    );
                }
            }
            let mut kept = [simd.splat(0.0); MAX_KEPT];
            for (slot, value) in kept[..E::SLOTS.kept].iter_mut().enumerate() {
                *value = simd.wrap(row[slot * width + unit]);
            }
            let h = simd.wrap(row[E::SLOTS.kept * width + unit]);
            let d_next = Units {
                h: simd.wrap(d_h[at]),
                c: simd.wrap(d_c[at]),
            };
            let (sums, d_previous) = E::backward(kept, h, d_next);
            for (slot, value) in sums[..E::SLOTS.sums].iter().enumerate() {
                d_row[slot * width + unit] = value.flush().raw;
            }
            d_h[at] = d_previous.h.raw;
            if E::SLOTS.memory {
                d_c[at] = d_previous.c.raw;
            }
            at += 1;
        }
    }
}
