//! The weights' gradients, from the form in which parts add them up to PyTorch's.

use super::geometry::{Geometry, Weights};
use crate::buffer::{Buffer, LINE};
use crate::engine::Engine;
use crate::matmul::{Blocks, Matrix, Start};
use crate::output::Output;
use crate::ranges::ranges;
use crate::simd::{Simd, dispatch, slice};

/// The side of a block that is added up and transposed in cache. It is an odd number of lines.
const BLOCK: usize = 5 * LINE;
/// The units whose gradients are one product, where that was deferred.
const UNITS: usize = 96;

/// One part's share of the weights' gradients.
pub(super) struct Partial {
    /// Each band's gradients, transposed, with columns in the order of the slots: `input` rows for
    /// `weight_ih`, one for the biases, and `hidden` rows for `weight_hh`.
    pub bands: Vec<Buffer>,
    /// With these, the bands hold their sums' gradients instead. The product of the two is yet to
    /// be taken, and can then come out in PyTorch's layout at once.
    pub factors: Option<Buffer>,
}

impl Partial {
    /// The first chunk overwrites a band's, so only a part without any needs zeros.
    pub fn room(band: &Geometry, zeroed: bool) -> Buffer {
        let size = (band.input + 1 + band.hidden) * band.sums_stride();
        if zeroed {
            Buffer::zeros(size)
        } else {
            Buffer::stale(size)
        }
    }
}

/// The gradients of one direction, from its parts' partials.
pub(super) fn combine(
    engine: &Engine,
    bands: &[Geometry],
    parts: &[Partial],
    biased: bool,
) -> Weights<Vec<f32>> {
    let (whole, slots, input) = (&bands[0], bands[0].slots, bands[0].input);
    let unpack = |[first_row, rows]: [usize; 2], first_slot: usize, gates: &[usize]| {
        let factor = parts[0].factors.as_ref().map(|all| {
            let all = Matrix::dense(all, whole.factors_stride());
            let own = Blocks::of(all.columns(first_row..first_row + rows));
            let packed = engine.products().pack(&own, whole.units.min(UNITS));
            (packed, all.len())
        });
        let fill = |output: Output| {
            engine.map(rows, bands.iter().enumerate(), |(index, band)| {
                let stride = band.sums_stride();
                for (slot, gate) in (first_slot..).zip(gates) {
                    let place = (gate * band.hidden + band.first) * rows;
                    let Some((factor, depth)) = &factor else {
                        let shares = parts.iter().map(|part| &part.bands[index][first_row * stride..]);
                        let shares = Vec::from_iter(shares);
                        dispatch!(band.isa, simd => {
                            // SAFETY: only this band has these units.
                            unsafe { unpack_gate(simd, band, &shares, (slot, rows), (&output, place)) }
                        });
                        continue;
                    };
                    let [mut left, mut sums] = [*depth, rows].map(|size| Buffer::stale(UNITS * size));
                    for units in ranges(band.units, UNITS) {
                        let d_sums = &parts[0].bands[index][slot * band.width + units.start..];
                        Matrix::strided(d_sums, *depth, units.len(), stride).transpose_into(&mut left, *depth);
                        let sums = &mut sums[..units.len() * rows];
                        let left = Matrix::dense(&left, *depth).rows(0..units.len());
                        factor.multiply(left, Start::Zero, (sums, rows));
                        dispatch!(band.isa, simd => {
                            slice::flush(simd, sums);
                            // SAFETY: only this band has these units.
                            unsafe { output.write(simd, place + units.start * rows, sums) }
                        });
                    }
                }
            });
        };
        // SAFETY: the bands cover all units, and each writes its units of every gate.
        unsafe { Output::fresh(gates.len() * whole.hidden * rows, fill).0 }
    };
    let in_order = &[0, 1, 2, 3][..slots.input_gates.len()];
    let of_input = |rows| unpack(rows, 0, slots.input_gates);
    let of_hidden = |rows| unpack(rows, slots.first_hidden, in_order);
    Weights {
        weight_ih: of_input([0, input]),
        weight_hh: of_hidden([input + 1, whole.hidden]),
        biases: biased.then(|| [of_input([input, 1]), of_hidden([input, 1])]),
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
