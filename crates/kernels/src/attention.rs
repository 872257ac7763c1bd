//! The forward pass of a transformer's attention and activation, for frozen encoders.

use crate::engine::Engine;
use crate::error::{Result, check_positive, check_shape};
use crate::matmul::{Blocks, Matrix, Start};
use crate::simd::{Simd, dispatch, slice};

/// Abramowitz and Stegun's 7.1.26, which is within 2e-7 of `erf`. The highest power is first.
const ERF_TERMS: [f32; 5] = [
    1.061_405_4,
    -1.453_152_1,
    1.421_413_8,
    -0.284_496_72,
    0.254_829_6,
];

/// `x Φ(x)`, in place.
pub fn gelu(engine: &Engine, values: &mut [f32]) {
    engine.map_shares(values.chunks_mut(engine.share(values.len(), 40)), |values| {
        dispatch!(engine.isa(), simd => slice::update(simd, [values], [], #[inline(always)] |[x], []| {
            let size = x.at_least(0.0 - x);
            let (step, mut sum) = (1.0 / (size * 0.231_641_9 + 1.0), simd.splat(0.0));
            for term in ERF_TERMS {
                sum = (sum + term) * step;
            }
            [(x.at_least(simd.splat(0.0)) - size * sum * (x * x * -0.5).exp() * 0.5).flush()]
        }));
    });
}

/// Scaled dot-product attention within each sequence. The queries, keys and values are
/// `[rows, heads × size]`, with sequences of these `lengths` one after the other.
pub fn attention(
    engine: &Engine,
    parts: [&[f32]; 3],
    heads: usize,
    lengths: &[usize],
) -> Result<Vec<f32>> {
    let rows: usize = lengths.iter().sum();
    let size = parts[0].len() / rows.max(1) / heads.max(1);
    check_positive("the size of a head", size)?;
    let (width, scale) = (heads * size, 1.0 / (size as f32).sqrt());
    for part in parts {
        check_shape("the input of attention", part, &[rows, width])?;
    }
    let (mut blocks, mut first) = (Vec::new(), 0);
    for &length in lengths.iter().filter(|&&length| length > 0) {
        blocks.extend((0..heads).map(|head| (first * width + head * size, length)));
        first += length;
    }
    let attend = |&(start, length): &(usize, usize)| {
        let [query, key, value] =
            parts.map(|own| Matrix::strided(&own[start..], length, size, width));
        let (mut scores, mut mixed) = (vec![0.0; length * length], vec![0.0; length * size]);
        let keys = engine.products().pack(&Blocks::transpose_of(key), length);
        keys.multiply(query, Start::Zero, (&mut scores, length));
        dispatch!(engine.isa(), simd => for row in scores.chunks_exact_mut(length) {
            let top = row.iter().copied().fold(f32::MIN, f32::max);
            slice::update(simd, [&mut *row], [], #[inline(always)] |[score], []| {
                [((score - top) * scale).at_most(simd.splat(0.0)).exp().flush()]
            });
            let share = 1.0 / row.iter().sum::<f32>();
            row.iter_mut().for_each(|own| *own *= share);
        });
        let values = engine.products().pack(&Blocks::of(value), length);
        let weights = Matrix::dense(&scores, length);
        values.multiply(weights, Start::Zero, (&mut mixed, size));
        mixed
    };
    let share = engine.share(blocks.len(), 4 * size * (rows / lengths.len()).pow(2));
    let all = engine.map_shares(blocks.chunks(share), |own| {
        Vec::from_iter(own.iter().map(attend))
    });
    let mut output = vec![0.0; rows * width];
    for (&(start, _), mixed) in blocks.iter().zip(all.iter().flatten()) {
        for (target, row) in output[start..].chunks_mut(width).zip(mixed.chunks(size)) {
            target[..size].copy_from_slice(row);
        }
    }
    Ok(output)
}
