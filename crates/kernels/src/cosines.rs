//! How near each step of a sequence comes to some step of its partner.

use crate::Packing;
use crate::engine::Engine;
use crate::error::{Result, check_positive, check_shape, require};
use crate::matmul::{Blocks, Matrix, Start};
use crate::ranges::ranges;
use crate::simd::{dispatch, slice};

/// What `torch.nn.functional.normalize` divides a shorter vector by.
pub const LEAST_NORM: f32 = 1e-12;

/// `[rows]` from `[rows, width]`: each step's highest cosine with a step of its partner, where
/// sequences `2k` and `2k + 1` are partners. It is zero if the partner is empty.
pub fn best_cosines(
    engine: &Engine,
    packing: &Packing,
    input: &[f32],
    width: usize,
) -> Result<Vec<f32>> {
    check_positive("the size of a step", width)?;
    check_shape("input", input, &[packing.rows(), width])?;
    let sequences = packing.sequences();
    let message = format_args!("{sequences} sequences do not make pairs");
    require(sequences.is_multiple_of(2), message)?;
    let unit_steps = |sequence: usize| {
        let mut steps = Vec::with_capacity(packing.lengths()[sequence] * width);
        for row in packing.rows_of(sequence) {
            let step = &input[row * width..][..width];
            let norm = dispatch!(engine.isa(), simd => slice::sum_of_squares(simd, step)).sqrt();
            let scale = 1.0 / norm.max(LEAST_NORM);
            steps.extend(step.iter().map(|value| value * scale));
        }
        steps
    };
    let cost = 4 * width * (packing.rows() / sequences.max(1)).pow(2);
    let shares = ranges(sequences / 2, engine.share(sequences / 2, cost));
    let of_pair = |pair| best_of_pair(engine, [2 * pair, 2 * pair + 1].map(unit_steps), width);
    let parts = engine.map_shares(shares, |pairs| Vec::from_iter(pairs.flat_map(of_pair)));
    let mut output = vec![0.0; packing.rows()];
    let rows = (0..sequences).flat_map(|sequence| packing.rows_of(sequence));
    rows.zip(parts.into_iter().flatten())
        .for_each(|(row, cosine)| output[row] = cosine);
    Ok(output)
}

/// For each step of the first sequence, and then of the second.
fn best_of_pair(engine: &Engine, steps: [Vec<f32>; 2], width: usize) -> Vec<f32> {
    let [left, right] = steps.each_ref().map(|steps| Matrix::dense(steps, width));
    let (rows, columns) = (left.len(), right.len());
    if rows == 0 || columns == 0 {
        return vec![0.0; rows + columns];
    }
    let mut cosines = vec![0.0; rows * columns];
    let mut best = vec![f32::NEG_INFINITY; rows + columns];
    let turned = engine.products().pack(&Blocks::transpose_of(right), rows);
    turned.multiply(left, Start::Zero, (&mut cosines, columns));
    for (row, cosines) in cosines.chunks(columns).enumerate() {
        for (column, &cosine) in cosines.iter().enumerate() {
            for step in [row, rows + column] {
                best[step] = if (cosine > best[step]) | cosine.is_nan() {
                    cosine
                } else {
                    best[step]
                };
            }
        }
    }
    best
}
