//! The backward pass of one part.

use super::cell::{Equations, MAX_KEPT, Units};
use super::forward::Record;
use super::geometry::{Geometry, Running, Weights};
use super::plan::longest;
use crate::buffer::{Buffer, spread};
use crate::matmul::{Matrix, Panels, Start, multiply, multiply_packed};
use crate::output::Output;
use crate::simd::{Simd, slice};

/// The weights of one direction, packed to carry the sums' gradients back.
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

/// A part's share of the weight gradients, transposed, with columns in the order of the slots.
pub(super) struct Partial {
    /// `input` rows for `weight_ih`, one for the biases, and `hidden` rows for `weight_hh`.
    values: Buffer,
    stride: usize,
}

impl Partial {
    /// The gradients in PyTorch's layout, from the shares of one direction.
    #[inline(always)]
    pub fn combine<S: Simd>(
        simd: S,
        geometry: &Geometry,
        shares: Vec<Self>,
        biased: bool,
    ) -> Weights<Vec<f32>> {
        let Geometry {
            slots,
            input,
            hidden,
            width,
            ..
        } = *geometry;
        let mut shares = shares.into_iter();
        let Some(Self { mut values, stride }) = shares.next() else {
            unreachable!("every direction has a part");
        };
        for share in shares {
            slice::add(simd, &mut values, &share.values);
        }
        slice::flush(simd, &mut values);

        let all = Matrix::dense(&values, stride);
        let unpack = |rows: std::ops::Range<usize>, first_slot: usize, gates: &[usize]| {
            let mut gradient = vec![0.0; gates.len() * hidden * rows.len()];
            for (index, &gate) in gates.iter().enumerate() {
                let start = (first_slot + index) * width;
                let block = all.rows(rows.clone()).columns(start..start + hidden);
                block.transpose_into(&mut gradient[gate * hidden * rows.len()..], rows.len());
            }
            gradient
        };
        let in_order = &[0, 1, 2, 3][..geometry.gates()];
        let bias = input..input + 1;
        Weights {
            weight_ih: unpack(0..input, 0, slots.input_gates),
            weight_hh: unpack(input + 1..input + 1 + hidden, 0, in_order),
            biases: biased.then(|| {
                [
                    unpack(bias.clone(), 0, slots.input_gates),
                    unpack(bias, slots.first_hidden, in_order),
                ]
            }),
        }
    }
}

/// What all parts of a backward pass share.
pub(super) struct Backward<'a> {
    pub geometry: &'a Geometry,
    pub weights: &'a [ReturnWeights],
    pub input: &'a [f32],
    pub d_output: Option<&'a [f32]>,
    /// The input's gradient from each direction, if it is wanted.
    pub d_input: Vec<Output<'a>>,
    pub to_weights: bool,
}

impl Backward<'_> {
    /// Takes `d_state` from the gradient of the part's final state to that of its initial one.
    #[inline(always)]
    pub fn run<S: Simd, E: Equations>(
        &self,
        simd: S,
        record: &Record,
        d_state: &mut Running,
    ) -> Option<Partial> {
        let Geometry {
            input,
            hidden,
            width,
            directions,
            ..
        } = *self.geometry;
        let Record { part, chunks, tape } = record;
        let weights = &self.weights[part.direction];
        let (tape_stride, stride) = (self.geometry.tape_stride(), self.geometry.sums_stride());
        let gates = self.geometry.gates() * width;
        let input_stride = spread((input + 1).next_multiple_of(S::LANES));
        let mut d_sums = Buffer::stale(longest(chunks) * stride);
        let mut inputs = Buffer::stale(longest(chunks) * input_stride);
        let mut partial = self
            .to_weights
            .then(|| Buffer::zeros((input + hidden + 1) * stride));
        let (d_h, d_c) = (&mut *d_state.h, &mut *d_state.c);

        for chunk in chunks.iter().rev() {
            let tape = &tape[chunk.rows.start * tape_stride..chunk.rows.end * tape_stride];
            let mut first = chunk.rows.len();
            for turn in chunk.turns.clone().rev() {
                let rows = part.rows_in(turn);
                first -= rows.len();
                if let Some(d_output) = self.d_output {
                    for (index, row) in rows.clone().enumerate() {
                        let d_row = &d_output[(row * directions + part.direction) * hidden..];
                        slice::add(simd, &mut d_h[index * width..][..hidden], d_row);
                    }
                }
                let d_sums = &mut d_sums[first * stride..][..rows.len() * stride];
                let kept = (&tape[first * tape_stride..], tape_stride);
                differentiate::<S, E>(simd, kept, (d_sums, stride), (d_h, d_c), width);
                let d_sums = Matrix::strided(
                    &d_sums[E::SLOTS.first_hidden * width..],
                    rows.len(),
                    gates,
                    stride,
                );
                multiply_packed(simd, d_sums, &weights.hidden, Start::Target, d_h, width);
            }

            let rows = chunk.rows.len();
            let d_sums = Matrix::strided(&d_sums, rows, E::SLOTS.sums * width, stride);
            let of_input = d_sums.columns(0..gates);
            let batch_rows = chunk.turns.clone().flat_map(|turn| part.rows_in(turn));
            if let Some(partial) = &mut partial {
                let of_hidden =
                    d_sums.columns(E::SLOTS.first_hidden * width..E::SLOTS.sums * width);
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
                let inputs = Matrix::strided(&inputs, rows, input + 1, input_stride);
                let previous =
                    Matrix::strided(&tape[E::SLOTS.kept * width..], rows, hidden, tape_stride);
                multiply(
                    simd,
                    inputs.transposed(),
                    of_input,
                    Start::Target,
                    partial,
                    stride,
                );
                multiply(
                    simd,
                    previous.transposed(),
                    of_hidden,
                    Start::Target,
                    &mut partial[(input + 1) * stride..],
                    stride,
                );
                if E::SLOTS.sums * width > gates {
                    multiply(
                        simd,
                        Matrix::ones(rows),
                        d_sums.columns(gates..E::SLOTS.sums * width),
                        Start::Target,
                        &mut partial[input * stride + gates..],
                        stride,
                    );
                }
            }
            if let Some(panels) = &weights.input {
                multiply_packed(
                    simd,
                    of_input,
                    panels,
                    Start::Zero,
                    &mut inputs,
                    input_stride,
                );
                for (row, d_row) in batch_rows.zip(inputs.chunks_exact(input_stride)) {
                    // SAFETY: each direction has an array of its own, and in one direction only
                    // this part has this row.
                    unsafe {
                        self.d_input[part.direction].write(simd, row * input, &d_row[..input])
                    };
                }
            }
        }
        slice::flush(simd, d_h);
        partial.map(|values| Partial { values, stride })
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
    let mut at = 0;
    for (index, d_row) in S::vectors_mut(d_sums).chunks_exact_mut(stride).enumerate() {
        let row = &tape[index * tape_stride..];
        for unit in 0..width {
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
