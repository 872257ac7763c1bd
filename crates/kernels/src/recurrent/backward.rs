//! The backward pass of one part.

use std::ops::Range;

use super::cell::{Equations, MAX_KEPT, Units};
use super::forward::Record;
use super::geometry::{Geometry, LayerState, Running, Weights};
use super::partial::Partial;
use super::plan::{Chunk, longest};
use crate::buffer::{Buffer, LINE, spread};
use crate::crew::with_crew;
use crate::engine::Engine;
use crate::matmul::{Blocks, Factor, Matrix, Products, Start};
use crate::output::Output;
use crate::simd::{Simd, prefetch, slice};

/// The weights of one band of a direction, ready to carry the sums' gradients back.
pub(super) struct ReturnWeights<'a> {
    input: Option<Box<dyn Factor + 'a>>,
    hidden: Box<dyn Factor + 'a>,
}

impl<'a> ReturnWeights<'a> {
    /// `rows` are as [`Geometry::rows`] gives them.
    pub fn new(
        (products, rows): (Products, [[usize; 2]; 2]),
        band: &Geometry,
        weights: &Weights<&'a [f32]>,
        to_input: bool,
    ) -> Self {
        let prepare = |all, columns: usize, rows| {
            let columns = columns.next_multiple_of(band.isa.lanes());
            products.prepare(Blocks::stacked(all, band.width, columns), rows)
        };
        let [input, hidden] = band.blocks(weights);
        Self {
            input: to_input.then(|| prepare(input, band.input, rows[0])),
            hidden: prepare(hidden, band.hidden, rows[1]),
        }
    }
}

/// What all parts of a backward pass share.
pub(super) struct Backward<'a> {
    pub engine: &'a Engine,
    pub geometry: &'a Geometry,
    pub bands: &'a [Geometry],
    /// For each direction, those of each band.
    pub weights: &'a [ReturnWeights<'a>],
    pub input: &'a [f32],
    pub d_output: Option<&'a [f32]>,
    pub d_last: LayerState<&'a [f32]>,
    /// The input's gradient from each direction, if it is wanted.
    pub d_input: Vec<Output<'a>>,
    pub to_weights: bool,
    /// Whether the pass is one chunk, whose product for the weights is left to the [`Partial`].
    pub defers: bool,
}

impl Backward<'_> {
    /// The gradient of each band's initial state, and the part's share of the weights'.
    ///
    /// # Safety
    /// No other record of the same pass may cover the same sequences in the same direction.
    pub unsafe fn run<S: Simd, E: Equations>(
        &self,
        simd: S,
        record: &Record,
    ) -> (Vec<Running>, Partial) {
        let (whole, part, chunks) = (self.geometry, &record.part, &record.chunks);
        let (input, most_rows) = (whole.input, longest(chunks));
        let d_stride = spread(input.next_multiple_of(S::LANES));
        let (is_banded, sums_up) = (self.bands.len() > 1, self.to_weights && !self.defers);
        let weights = &self.weights[part.direction * self.bands.len()..];
        let bands = self.bands.iter().zip(weights).zip(&record.tapes);
        let mut bands = Vec::from_iter(bands.map(|((geometry, weights), tape)| Band {
            geometry,
            weights,
            tape,
            backwards: false,
            d_state: geometry.running(part, self.d_last),
            d_joined: is_banded.then(|| Buffer::stale(part.ranks.len() * whole.width)),
            d_sums: Buffer::stale(most_rows * geometry.sums_stride()),
            d_inputs: Buffer::stale(weights.input.as_ref().map_or(0, |_| most_rows * d_stride)),
            summed: sums_up.then(|| Partial::room(geometry, chunks.is_empty())),
        }));
        let mut factors = Buffer::stale(most_rows * whole.factors_stride());

        with_crew(self.engine, &mut bands, |mut crew| {
            simd.run(
                #[inline(always)]
                || {
                    for (index, chunk) in chunks.iter().rev().enumerate() {
                        let mut end = chunk.rows.len();
                        for turn in chunk.turns.clone().rev() {
                            let rows = part.rows_in(turn);
                            let first =
                                (rows.start * whole.directions + part.direction) * whole.hidden;
                            let d_output = self.d_output.map(|all| &all[first..]);
                            let (start, own) = (chunk.rows.start, end - rows.len()..end);
                            crew.each(|band| band.step::<S, E>(simd, d_output, start, own.clone()));
                            if is_banded {
                                exchange(simd, crew.members, rows.len(), whole.width);
                            }
                            end = own.start;
                        }
                        if self.to_weights {
                            self.gather_factors(simd, record, chunk, &mut factors);
                        }
                        let (columns, stride) = (input + 1 + whole.hidden, whole.factors_stride());
                        let factors = Matrix::strided(&factors, chunk.rows.len(), columns, stride);
                        let start = if index == 0 {
                            Start::Zero
                        } else {
                            Start::Target
                        };
                        crew.each(|band| band.end_chunk(self.engine, factors, start, d_stride));

                        let Some(d_input) = self.d_input.get(part.direction) else {
                            continue;
                        };
                        let [sum, others @ ..] = &mut *crew.members else {
                            continue;
                        };
                        let rows = chunk.turns.clone().flat_map(|turn| part.rows_in(turn));
                        for (index, row) in rows.enumerate() {
                            let d_row = &mut sum.d_inputs[index * d_stride..][..input];
                            for other in &*others {
                                slice::add(simd, d_row, &other.d_inputs[index * d_stride..]);
                            }
                            // SAFETY: each direction has an array of its own, and in one direction
                            // only this part has this row.
                            unsafe { d_input.write(simd, row * input, d_row) };
                        }
                    }
                    for band in crew.members {
                        slice::flush(simd, &mut band.d_state.h);
                    }
                },
            )
        });
        let results = |band: Band| (band.d_state, band.summed.unwrap_or(band.d_sums));
        let (d_states, bands) = bands.into_iter().map(results).unzip();
        let factors = self.defers.then_some(factors);
        (d_states, Partial { bands, factors })
    }

    /// Puts side by side all that the weights multiplied in a chunk, so that its sums' gradients
    /// are read once for the gradients of both weights and of the biases.
    #[inline(always)]
    fn gather_factors<S: Simd>(&self, simd: S, record: &Record, chunk: &Chunk, target: &mut [f32]) {
        let (input, stride) = (self.geometry.input, self.geometry.factors_stride());
        let rows = chunk
            .turns
            .clone()
            .flat_map(|turn| record.part.rows_in(turn));
        for (row, target) in rows.zip(target.chunks_exact_mut(stride)) {
            slice::copy(
                simd,
                &mut target[..input],
                &self.input[row * input..][..input],
            );
            target[input] = 1.0;
        }
        for (band, tape) in self.bands.iter().zip(&record.tapes) {
            for (row, target) in chunk.rows.clone().zip(target.chunks_exact_mut(stride)) {
                let h =
                    &tape[row * band.tape_stride() + band.slots.kept * band.width..][..band.units];
                slice::copy(simd, &mut target[input + 1 + band.first..][..band.units], h);
            }
        }
    }
}

/// One thread's share of a part.
struct Band<'a> {
    geometry: &'a Geometry,
    weights: &'a ReturnWeights<'a>,
    tape: &'a [f32],
    d_state: Running,
    /// What a step adds to the gradient of all bands' previous `h`, unless this is the only band.
    d_joined: Option<Buffer>,
    /// These two have the rows of one chunk.
    d_sums: Buffer,
    d_inputs: Buffer,
    /// The weights' gradients so far, as a [`Partial`] holds them.
    summed: Option<Buffer>,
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
        let (band, width) = (self.geometry, self.geometry.width);
        let (tape_stride, stride) = (band.tape_stride(), band.sums_stride());
        let (d_h, d_c) = (&mut *self.d_state.h, &mut *self.d_state.c);
        let d_sums = &mut self.d_sums[rows.start * stride..rows.end * stride];
        let kept = &self.tape[(chunk_start + rows.start) * tape_stride..];
        simd.run(
            #[inline(always)]
            || {
                if let Some(d_output) = d_output {
                    for index in 0..rows.len() {
                        let d_row = &d_output[index * band.directions * band.hidden + band.first..];
                        slice::add(simd, &mut d_h[index * width..][..band.units], d_row);
                    }
                }
                differentiate::<S, E>(
                    simd,
                    (kept, tape_stride),
                    (d_sums, stride),
                    (d_h, d_c),
                    width,
                );
            },
        );
        let d_sums = &d_sums[E::SLOTS.first_hidden * width..];
        let d_sums = Matrix::strided(d_sums, rows.len(), band.gates() * width, stride);
        let (start, target) = match &mut self.d_joined {
            Some(all) => (
                Start::Zero,
                (&mut **all, band.hidden.next_multiple_of(S::LANES)),
            ),
            None => (Start::Target, (d_h, width)),
        };
        self.backwards ^= true;
        self.weights
            .hidden
            .again(d_sums, self.backwards, start, target);
    }

    /// The products of a chunk's sums: with its `factors` for the weights' gradients, and with the
    /// weights for the inputs'.
    fn end_chunk(&mut self, engine: &Engine, factors: Matrix, start: Start, d_stride: usize) {
        let (band, stride) = (self.geometry, self.geometry.sums_stride());
        let [first, gates, sums] =
            [band.slots.first_hidden, band.gates(), band.slots.sums].map(|slot| slot * band.width);
        let d_sums = Matrix::strided(&self.d_sums, factors.len(), sums, stride);
        let (factors, one) = (factors.transposed(), band.input);
        // A GRU has one slot that the input alone reaches, and one that the state alone does.
        let all = [
            (0..one + 1, 0..first),
            (0..factors.len(), first..gates),
            (one..factors.len(), gates..sums),
        ];
        for (rows, columns) in all.into_iter().filter(|(_, columns)| !columns.is_empty()) {
            let Some(summed) = &mut self.summed else {
                break;
            };
            let target = (&mut summed[rows.start * stride + columns.start..], stride);
            let (left, right) = (factors.rows(rows), d_sums.columns(columns));
            engine.products().multiply(left, right, start, target);
        }
        if let Some(weights) = &self.weights.input {
            let target = (&mut *self.d_inputs, d_stride);
            weights.multiply(d_sums.columns(0..gates), Start::Zero, target);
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
