//! The forward pass of one part.

use std::ops::Range;

use super::cell::{Equations, MAX_SUMS, Units};
use super::geometry::{Geometry, LayerState, Running, Weights};
use super::plan::{Chunk, Part, longest};
use crate::buffer::Buffer;
use crate::crew::with_crew;
use crate::engine::Engine;
use crate::matmul::{Blocks, Factor, Matrix, Start};
use crate::output::Output;
use crate::simd::{Simd, Vector, slice};

/// The weights of one band of a direction, transposed.
pub(super) struct PackedWeights<'a> {
    /// Those of the input and of the state.
    factors: [Box<dyn Factor + 'a>; 2],
    /// What each sum starts from: both biases, added up by slot.
    bias: Buffer,
}

impl<'a> PackedWeights<'a> {
    /// `prepare` gets the blocks of the input's weights as number 0, and the state's as 1.
    pub fn new<'b>(
        band: &Geometry,
        weights: &Weights<&'b [f32]>,
        prepare: impl Fn(usize, Blocks<'b>) -> Box<dyn Factor + 'a>,
    ) -> Self {
        let (slots, hidden) = (band.slots, band.hidden);
        let (first, units, width) = (band.first, band.units, band.width);
        let mut bias = Buffer::zeros(slots.sums * width);
        if let Some([bias_ih, bias_hh]) = weights.biases {
            for (slot, &gate) in slots.input_gates.iter().enumerate() {
                bias[slot * width..][..units]
                    .copy_from_slice(&bias_ih[gate * hidden + first..][..units]);
            }
            for (gate, values) in bias_hh.chunks_exact(hidden).enumerate() {
                let sums = bias[(slots.first_hidden + gate) * width..].iter_mut();
                sums.zip(&values[first..][..units])
                    .for_each(|(sum, value)| *sum += value);
            }
        }
        let [input, hidden] = band.blocks(weights).map(|all| Blocks::turned(all, width));
        let factors = [prepare(0, input), prepare(1, hidden)];
        Self { factors, bias }
    }
}

/// What a part remembers for backward.
pub(super) struct Record {
    pub part: Part,
    pub chunks: Vec<Chunk>,
    /// For each band, one row of slots for each row of the part. See [`super::cell::Slots`].
    pub tapes: Vec<Buffer>,
}

/// What all parts of a forward pass share.
pub(super) struct Forward<'a> {
    pub engine: &'a Engine,
    pub geometry: &'a Geometry,
    pub bands: &'a [Geometry],
    /// For each direction, those of each band.
    pub weights: &'a [PackedWeights<'a>],
    pub input: &'a [f32],
    pub initial: LayerState<&'a [f32]>,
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
    /// The part's record, and each band's final state.
    ///
    /// # Safety
    /// No other part of the same pass may cover the same sequences in the same direction.
    pub unsafe fn run<S: Simd, E: Equations>(&self, simd: S, part: Part) -> (Record, Vec<Running>) {
        let whole = self.geometry;
        let chunks = part.chunks(whole.chunk_rows());
        let rows = match chunks.last() {
            Some(last) if self.record => last.rows.end,
            _ => longest(&chunks),
        };
        let weights = &self.weights[part.direction * self.bands.len()..];
        let bands = self.bands.iter().zip(weights);
        let mut bands = Vec::from_iter(bands.map(|(geometry, weights)| Band {
            geometry,
            weights,
            tape: Buffer::stale(rows * geometry.tape_stride()),
            state: geometry.running(&part, self.initial),
            backwards: false,
        }));
        let mut inputs = Buffer::stale(longest(&chunks) * whole.input);
        let mut joined = (bands.len() > 1).then(|| whole.running(&part, self.initial).h);

        with_crew(self.engine, &mut bands, |mut crew| {
            for chunk in &chunks {
                let mut first = if self.record { chunk.rows.start } else { 0 };
                let inputs = gather_chunk(&part, chunk, self.input, whole.input, &mut inputs);
                crew.each(|band| band.project::<S, E>(simd, inputs, first));
                for turn in chunk.turns.clone() {
                    let rows = part.rows_in(turn);
                    let previous = joined
                        .as_deref()
                        .map(|h| Matrix::strided(h, rows.len(), whole.hidden, whole.width));
                    // SAFETY: bands have different units, and the caller keeps parts apart.
                    crew.each(|band| unsafe {
                        band.step::<S, E>(
                            simd,
                            previous,
                            first,
                            (&self.output, part.direction, rows.clone()),
                        )
                    });
                    if let Some(joined) = &mut joined {
                        for Band {
                            geometry, state, ..
                        } in &*crew.members
                        {
                            let rows = state.h.chunks_exact(geometry.width).take(rows.len());
                            for (target, row) in joined.chunks_exact_mut(whole.width).zip(rows) {
                                target[geometry.first..][..geometry.width].copy_from_slice(row);
                            }
                        }
                    }
                    first += rows.len();
                }
            }
        });
        let (tapes, states) = bands.into_iter().map(|own| (own.tape, own.state)).unzip();
        let record = Record {
            part,
            chunks,
            tapes,
        };
        (record, states)
    }
}

/// One thread's share of a part.
struct Band<'a> {
    geometry: &'a Geometry,
    weights: &'a PackedWeights<'a>,
    tape: Buffer,
    state: Running,
    /// The order in which the last step read the weights.
    backwards: bool,
}

impl Band<'_> {
    /// Starts the sums of a chunk, whose rows on the tape begin at `first`.
    #[inline(never)]
    fn project<S: Simd, E: Equations>(&mut self, simd: S, inputs: Matrix, first: usize) {
        let (stride, width) = (self.geometry.tape_stride(), self.geometry.width);
        let PackedWeights { factors, bias } = self.weights;
        let slots = &mut self.tape[first * stride..][..inputs.len() * stride];
        factors[0].multiply(inputs, Start::Row(bias), (slots, stride));
        if E::SLOTS.first_hidden > 0 {
            let unreached = E::SLOTS.input_gates.len() * width..E::SLOTS.sums * width;
            simd.run(
                #[inline(always)]
                || {
                    for row in slots.chunks_exact_mut(stride) {
                        slice::copy(simd, &mut row[unreached.clone()], &bias[unreached.clone()]);
                    }
                },
            );
        }
    }

    /// Takes the step that has these `rows` of the output. `previous` is the state of all bands,
    /// unless this is the only one.
    ///
    /// # Safety
    /// No other thread may be writing this band's units of these rows in this direction.
    #[inline(never)]
    unsafe fn step<S: Simd, E: Equations>(
        &mut self,
        simd: S,
        previous: Option<Matrix>,
        first: usize,
        (output, direction, rows): (&Output, usize, Range<usize>),
    ) {
        let (band, stride) = (self.geometry, self.geometry.tape_stride());
        let (hidden, units, width) = (band.hidden, band.units, band.width);
        let slots = &mut self.tape[first * stride..][..rows.len() * stride];
        let (h, c) = (&mut *self.state.h, &mut *self.state.c);
        self.backwards ^= true;
        let previous = previous.unwrap_or_else(|| Matrix::strided(h, rows.len(), hidden, width));
        let sums = (&mut slots[E::SLOTS.first_hidden * width..], stride);
        self.weights.factors[1].again(previous, self.backwards, Start::Target, sums);
        simd.run(
            #[inline(always)]
            || {
                activate::<S, E>(simd, slots, stride, (h, c), width);
                for (index, row) in rows.enumerate() {
                    let start = (row * band.directions + direction) * hidden + band.first;
                    // SAFETY: the caller has these units of this row alone.
                    unsafe { output.write(simd, start, &h[index * width..][..units]) };
                }
            },
        );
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
    let slots = S::vectors_mut(slots);
    squash(
        simd,
        slots,
        [stride, width],
        E::SIGMOIDS,
        #[inline(always)]
        |sum| sum.sigmoid(),
    );
    squash(
        simd,
        slots,
        [stride, width],
        E::TANHS,
        #[inline(always)]
        |sum| sum.flush().tanh(),
    );
    let is_squashed = |slot| E::SIGMOIDS.contains(&slot) || E::TANHS.contains(&slot);
    let mut at = 0;
    for row in slots.chunks_exact_mut(stride) {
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
                if !is_squashed(slot) {
                    row[slot * width + unit] = value.raw;
                }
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

/// Applies `function` to some slots of each row.
#[inline(always)]
fn squash<S: Simd>(
    simd: S,
    rows: &mut [S::Raw],
    [stride, width]: [usize; 2],
    slots: &[usize],
    function: impl Fn(Vector<S>) -> Vector<S>,
) {
    for slot in slots {
        for row in rows.chunks_exact_mut(stride) {
            for sum in &mut row[slot * width..][..width] {
                *sum = function(simd.wrap(*sum)).raw;
            }
        }
    }
}
