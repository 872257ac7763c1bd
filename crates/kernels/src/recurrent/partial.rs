//! The weights' gradients, from the form in which parts add them up to PyTorch's.

use super::geometry::{Geometry, Weights};
use crate::buffer::{Buffer, LINE};
use crate::engine::{Engine, ranges};
use crate::matmul::Matrix;
use crate::output::Output;
use crate::simd::{Simd, dispatch, slice};

/// The side of a block that is added up and transposed in cache. It is an odd number of lines.
const BLOCK: usize = 5 * LINE;

/// One part's share of a band's gradients, transposed, with columns in the order of the slots:
/// `input` rows for `weight_ih`, one for the biases, and `hidden` rows for `weight_hh`.
pub(super) struct Partial(pub Buffer);

impl Partial {
    /// The first chunk overwrites it, so only a part without any needs zeros.
    pub fn new(band: &Geometry, zeroed: bool) -> Self {
        let size = (band.input + 1 + band.hidden) * band.sums_stride();
        Self(if zeroed {
            Buffer::zeros(size)
        } else {
            Buffer::stale(size)
        })
    }
}

/// The gradients of one direction, from each of its parts' partials for each band.
pub(super) fn combine(
    engine: &Engine,
    bands: &[Geometry],
    parts: &[Vec<Partial>],
    biased: bool,
) -> Weights<Vec<f32>> {
    let Geometry {
        isa,
        slots,
        input,
        hidden,
        ..
    } = bands[0];
    let unpack = |[first_row, rows]: [usize; 2], first_slot: usize, gates: &[usize]| {
        let fill = |output: Output| {
            engine.map(rows, bands.iter().enumerate(), |(index, band)| {
                let shares = Vec::from_iter(
                    parts
                        .iter()
                        .map(|part| &part[index].0[first_row * band.sums_stride()..]),
                );
                for (slot, gate) in (first_slot..).zip(gates) {
                    let place = (gate * hidden + band.first) * rows;
                    dispatch!(isa, simd => {
                        // SAFETY: only this band has these units.
                        unsafe { unpack_gate(simd, band, &shares, (slot, rows), (&output, place)) }
                    });
                }
            });
        };
        // SAFETY: the bands cover all units, and each writes its units of every gate.
        unsafe { Output::fresh(gates.len() * hidden * rows, fill).0 }
    };
    let in_order = &[0, 1, 2, 3][..slots.input_gates.len()];
    Weights {
        weight_ih: unpack([0, input], 0, slots.input_gates),
        weight_hh: unpack([input + 1, hidden], 0, in_order),
        biases: biased.then(|| {
            [
                unpack([input, 1], 0, slots.input_gates),
                unpack([input, 1], slots.first_hidden, in_order),
            ]
        }),
    }
}

/// Writes the transposed sum of the first `rows` rows of a slot as `[units, rows]`, from `place` on.
///
/// # Safety
/// No other thread may be writing those places.
#[inline(always)]
unsafe fn unpack_gate<S: Simd>(
    simd: S,
    band: &Geometry,
    shares: &[&[f32]],
    (slot, rows): (usize, usize),
    (output, place): (&Output, usize),
) {
    let [mut sums, mut turned] =
        [rows, band.units].map(|side| Buffer::stale(side.min(BLOCK) * BLOCK));
    for units in ranges(band.units, BLOCK) {
        let width = units.len().next_multiple_of(S::LANES);
        for block in ranges(rows, BLOCK) {
            for (row, sum) in block.clone().zip(sums.chunks_exact_mut(BLOCK)) {
                let sum = &mut sum[..width];
                let start = row * band.sums_stride() + slot * band.width + units.start;
                slice::copy(simd, sum, &shares[0][start..][..width]);
                for share in &shares[1..] {
                    slice::add(simd, sum, &share[start..]);
                }
                slice::flush(simd, sum);
            }
            Matrix::strided(&sums, block.len(), units.len(), BLOCK)
                .transpose_into(&mut turned, BLOCK);
            for (unit, row) in units.clone().zip(turned.chunks_exact(BLOCK)) {
                // SAFETY: the caller has these places alone.
                unsafe {
                    output.write(simd, place + unit * rows + block.start, &row[..block.len()])
                };
            }
        }
    }
}
