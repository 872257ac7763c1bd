//! A linear layer fused with cross-entropy, which never holds all logits.
//!
//! Rows go through in tiles, lying across the vector lanes, so that the weights are read in
//! place and the softmax needs no sums across lanes. A first pass over blocks of classes stores
//! `exp(logit - peak so far)`. A second scales each block to the logits' gradient and multiplies
//! it into the three gradients while it is in the L1 cache.

use std::ops::Range;

use super::labels::Labels;
use super::summed::{Summed, optional_chunks};
use crate::Linear;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::error::{Result, check_shape};
use crate::matmul::{Blocks, Matrix, Products, Start};
use crate::ranges::ranges;
use crate::simd::{Simd, dispatch, slice};

/// Classes in a block. Every full register tile's height divides it.
const BLOCK: usize = 72;

/// Rows in a tile: a whole number of panels on every instruction set.
const TILE: usize = 64;

/// The gradients of [`linear_cross_entropy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeadGradients {
    /// `[rows, inputs]`
    pub input: Vec<f32>,
    /// `[classes, inputs]`
    pub weight: Vec<f32>,
    /// `[classes]`
    pub bias: Vec<f32>,
}

/// Cross-entropy of `linear` applied to `input`, which is `[rows, inputs]`. Memory beyond the
/// gradients is 64 rows of logits a thread. An ignored row costs nothing and may hold anything.
pub fn linear_cross_entropy(
    engine: &Engine,
    linear: Linear,
    input: &[f32],
    labels: &Labels,
    with_gradient: bool,
) -> Result<Summed<HeadGradients>> {
    let (rows, inputs) = (labels.rows.len(), linear.inputs);
    check_shape("input", input, &[rows, inputs])?;
    check_shape("weight", linear.weight, &[labels.classes, inputs])?;
    let mut d_input = with_gradient.then(|| vec![0.0; input.len()]);
    let share = engine.share(rows, 6 * (linear.outputs + 8) * inputs);
    let shares = input.chunks(share * inputs).zip(labels.rows.chunks(share));
    let results = engine.map_shares(shares.zip(optional_chunks(&mut d_input, share * inputs)), |((input, labels), d_input)| {
        dispatch!(engine.isa(), simd => Worker::new(simd, engine.products(), linear, with_gradient).run(input, labels, d_input))
    });

    let gradient = d_input.map(|input| {
        let mut all = HeadGradients {
            input,
            weight: vec![0.0; linear.weight.len()],
            bias: vec![0.0; linear.outputs],
        };
        for (_, partial) in &results {
            let (weight, bias) = partial.split_at(linear.weight.len());
            dispatch!(engine.isa(), simd => {
                slice::add(simd, &mut all.weight, weight);
                slice::add(simd, &mut all.bias, bias);
            });
        }
        all
    });
    Ok(Summed {
        sum: results.iter().map(|(sum, _)| sum).sum(),
        weight: labels.weight(),
        gradient,
    })
}

/// A row that counts.
#[derive(Clone, Copy)]
struct Scored {
    row: usize,
    class: usize,
    weight: f32,
}

/// One thread's working memory.
struct Worker<'a, S> {
    simd: S,
    products: Products,
    linear: Linear<'a>,
    /// `[TILE, inputs]`: the tile's input.
    rows: Buffer,
    /// `[TILE, inputs]`: its gradient.
    d_rows: Buffer,
    /// `[classes, TILE]`
    exponentials: Buffer,
    /// `[blocks, TILE]`: the peak that each block's exponentials are relative to.
    block_peaks: Buffer,
    /// The weight's gradient and then the bias's, summed over this thread's rows.
    partial: Buffer,
}

/// The softmax of each row of a tile, as far as the classes have been seen.
struct Softmax {
    peaks: [f32; TILE],
    totals: [f32; TILE],
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(simd: S, products: Products, linear: Linear<'a>, with_gradient: bool) -> Self {
        let gradients = linear.weight.len() + linear.outputs;
        Self {
            simd,
            products,
            linear,
            rows: Buffer::stale(TILE * linear.inputs),
            d_rows: Buffer::stale(TILE * linear.inputs),
            exponentials: Buffer::stale(linear.outputs * TILE),
            block_peaks: Buffer::stale(linear.outputs.div_ceil(BLOCK) * TILE),
            partial: Buffer::zeros(if with_gradient { gradients } else { 0 }),
        }
    }

    /// The summed loss of some rows, and their share of the weights' gradients.
    #[inline(always)]
    fn run(
        mut self,
        input: &[f32],
        labels: &[Option<(u32, f32)>],
        mut d_input: Option<&mut [f32]>,
    ) -> (f64, Buffer) {
        let inputs = self.linear.inputs;
        let scored: Vec<Scored> = (labels.iter().enumerate())
            .filter_map(|(row, label)| {
                label.map(|(class, weight)| Scored {
                    row,
                    class: class as usize,
                    weight,
                })
            })
            .collect();
        let mut sum = 0.0;
        for tile in scored.chunks(TILE) {
            for (target, scored) in self.rows.chunks_exact_mut(inputs).zip(tile) {
                slice::copy(self.simd, target, &input[scored.row * inputs..][..inputs]);
            }
            let softmax = self.forward(tile, &mut sum);
            if let Some(d_input) = &mut d_input {
                self.backward(tile, &softmax);
                for (d_row, scored) in self.d_rows.chunks_exact(inputs).zip(tile) {
                    slice::copy(
                        self.simd,
                        &mut d_input[scored.row * inputs..][..inputs],
                        d_row,
                    );
                }
            }
        }
        (sum, self.partial)
    }

    #[inline(always)]
    fn forward(&mut self, tile: &[Scored], sum: &mut f64) -> Softmax {
        let simd = self.simd;
        let Linear {
            weight,
            bias,
            inputs,
            outputs,
        } = self.linear;
        let rows = Matrix::strided(&self.rows, tile.len(), inputs, inputs);
        let rows = Blocks::turned(vec![rows], tile.len().next_multiple_of(S::LANES));
        let rows = self.products.pack(&rows, outputs.min(BLOCK));
        // A finite start keeps a block of logits that are all −∞ from giving NaN.
        let mut softmax = Softmax {
            peaks: [f32::MIN; TILE],
            totals: [0.0; TILE],
        };
        let mut labelled = [0.0; TILE];

        for (block, classes) in ranges(outputs, BLOCK).enumerate() {
            let logits = &mut self.exponentials[classes.start * TILE..classes.end * TILE];
            let bias = bias.map_or(&[0.0; BLOCK][..], |bias| &bias[classes.clone()]);
            let weight = Matrix::dense(weight, inputs).rows(classes.clone());
            rows.multiply(weight, Start::Zero, (logits, TILE));
            for (lane, class, _) in labelled_in(tile, &classes) {
                labelled[lane] = logits[class * TILE + lane] + bias[class];
            }
            for lane in (0..tile.len()).step_by(S::LANES) {
                let old_peak = simd.load(&softmax.peaks[lane..]);
                let mut peak = old_peak;
                for (row, &bias) in logits.chunks_exact(TILE).zip(bias) {
                    peak = peak.at_least(simd.load(&row[lane..]) + bias);
                }
                let mut total = simd.splat(0.0);
                for (row, &bias) in logits.chunks_exact_mut(TILE).zip(bias) {
                    let exponential = (simd.load(&row[lane..]) + bias - peak).exp();
                    exponential.store(&mut row[lane..]);
                    total = total + exponential;
                }
                let totals = &mut softmax.totals[lane..];
                simd.load(totals)
                    .mul_add((old_peak - peak).exp(), total)
                    .store(totals);
                peak.store(&mut softmax.peaks[lane..]);
                peak.store(&mut self.block_peaks[block * TILE + lane..]);
            }
        }
        for (lane, scored) in tile.iter().enumerate() {
            let loss = f64::from(softmax.peaks[lane] - labelled[lane])
                + f64::from(softmax.totals[lane].ln());
            *sum += f64::from(scored.weight) * loss;
        }
        softmax
    }

    #[inline(always)]
    fn backward(&mut self, tile: &[Scored], softmax: &Softmax) {
        let (simd, products, linear) = (self.simd, self.products, self.linear);
        let (weight, inputs, outputs) = (linear.weight, linear.inputs, linear.outputs);
        let (d_weight, d_bias) = self.partial.split_at_mut(weight.len());
        let rows = Matrix::strided(&self.rows, tile.len(), inputs, inputs);
        let width = tile.len().next_multiple_of(S::LANES);
        let mut row_scales = [0.0; TILE];
        for (lane, scored) in tile.iter().enumerate() {
            row_scales[lane] = scored.weight / softmax.totals[lane];
        }

        // The last blocks are the likeliest to be in cache still.
        for block in (0..outputs.div_ceil(BLOCK)).rev() {
            let classes = block * BLOCK..outputs.min((block + 1) * BLOCK);
            let d_logits = &mut self.exponentials[classes.start * TILE..classes.end * TILE];
            let mut scales = [0.0; TILE];
            for lane in (0..width).step_by(S::LANES) {
                let fall = simd.load(&self.block_peaks[block * TILE + lane..])
                    - simd.load(&softmax.peaks[lane..]);
                (fall.exp().flush() * simd.load(&row_scales[lane..]))
                    .flush()
                    .store(&mut scales[lane..]);
            }
            scales[tile.len()..].fill(0.0);
            for (row, d_bias) in d_logits
                .chunks_exact_mut(TILE)
                .zip(&mut d_bias[classes.clone()])
            {
                let mut total = simd.splat(0.0);
                for (values, scale) in row[..width]
                    .chunks_exact_mut(S::LANES)
                    .zip(scales.chunks_exact(S::LANES))
                {
                    let probability = (simd.load(values) * simd.load(scale)).flush();
                    probability.store(values);
                    total = total + probability;
                }
                *d_bias += total.sum();
            }
            for (lane, class, weight) in labelled_in(tile, &classes) {
                d_logits[class * TILE + lane] -= weight;
                d_bias[classes.start + class] -= weight;
            }

            let d_logits = Matrix::strided(d_logits, classes.len(), tile.len(), TILE);
            let target = (&mut d_weight[classes.start * inputs..], inputs);
            products.multiply(d_logits, rows, Start::Target, target);
            let start = if classes.end == outputs {
                Start::Zero
            } else {
                Start::Target
            };
            let weight = Matrix::dense(weight, inputs).rows(classes);
            products.multiply(
                d_logits.transposed(),
                weight,
                start,
                (&mut self.d_rows, inputs),
            );
        }
    }
}

/// The lane, the class within the block, and the weight of each row labelled with one of `classes`.
fn labelled_in(
    tile: &[Scored],
    classes: &Range<usize>,
) -> impl Iterator<Item = (usize, usize, f32)> {
    (tile.iter().enumerate())
        .filter(|(_, scored)| classes.contains(&scored.class))
        .map(|(lane, scored)| (lane, scored.class - classes.start, scored.weight))
}
