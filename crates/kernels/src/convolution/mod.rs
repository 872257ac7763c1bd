//! A stack of one-dimensional convolutions with ReLU, on many short items.
//!
//! A tile of a few items goes through the whole stack while it is in cache. Inside a tile, rows
//! are ordered by position and then by item, with channels last. Each tap of a filter is then one
//! matrix product on a range of rows: nothing is unfolded, and the padding is never multiplied.

mod pairs;
mod stage;
mod tap;

use std::ops::Range;

use crate::Isa;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::error::{Result, check_positive, check_shape, require};
use crate::matmul::Matrix;
use crate::output::Output;
use crate::ranges::ranges;
use crate::recurrent::Wanted;
use crate::simd::{Simd, dispatch, slice};
use stage::Stage;
pub use tap::Filter;
use tap::TILE_ROWS;

/// The parts for each thread, so that one on a slow core can leave its work to the others.
const PARTS_PER_THREAD: usize = 8;

/// Stages of convolutions, each followed by ReLU. The filters of a stage read the same input, and
/// their channels are joined. It holds a packed copy of the weights.
pub struct Convolutions {
    isa: Isa,
    positions: usize,
    stages: Vec<Stage>,
}

/// The activations of a forward pass that fitted its budget.
pub struct Activations {
    items: usize,
    /// For each tile, the outputs of all stages.
    tiles: Vec<Option<Buffer>>,
}

impl Activations {
    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        let kept = self.tiles.iter().flatten();
        kept.map(|tile| size_of_val::<[f32]>(tile)).sum()
    }
}

/// The result of a backward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct ConvolutionGradients {
    /// That of the input, if it was wanted.
    pub input: Option<Vec<f32>>,
    /// Those of each filter's weight and bias, or none if they were not wanted.
    pub filters: Vec<[Vec<f32>; 2]>,
}

impl Convolutions {
    /// A stack for items of shape `[channels, positions]`.
    pub fn new(
        engine: &Engine,
        [channels, positions]: [usize; 2],
        stages: &[Vec<Filter>],
    ) -> Result<Self> {
        check_positive("a convolution's channels", channels)?;
        check_positive("a convolution's positions", positions)?;
        check_positive("the stages of convolution", stages.len())?;
        let mut packed: Vec<Stage> = Vec::new();
        for filters in stages {
            let inputs = packed.last().map_or(channels, |stage| stage.outputs);
            packed.push(Stage::new(engine.products(), inputs, positions, filters)?);
        }
        Ok(Self {
            isa: engine.isa(),
            positions,
            stages: packed,
        })
    }

    /// `[items, channels, positions]` from an input of that form. Up to `budget` bytes of
    /// activations are kept, and [`backward`](Self::backward) computes the rest again.
    pub fn forward(
        &self,
        engine: &Engine,
        input: &[f32],
        budget: usize,
    ) -> Result<(Vec<f32>, Activations)> {
        let [from, to] = self.item_sizes();
        let items = input.len() / from;
        let channels = self.stages[0].inputs;
        check_shape("input", input, &[items, channels, self.positions])?;
        let size = self.tile_rows() * self.channels();
        let tiles = items.div_ceil(self.tile_items());
        let kept = tiles.min(budget / (size * size_of::<f32>()));
        // The kept tiles are spread evenly, so that all parts recompute alike.
        let is_kept = |tile: usize| (tile + 1) * kept / tiles > tile * kept / tiles;
        let fill = |output: Output| {
            self.each_part(engine, items, |tiles| {
                let (mut spare, mut first) = (None, Buffer::stale(self.tile_items() * from));
                let mut item = vec![0.0; to];
                let one = |tile| {
                    let mut own = is_kept(tile).then(|| Buffer::stale(size));
                    let values = match &mut own {
                        Some(own) => own,
                        None => spare.get_or_insert_with(|| Buffer::stale(size)),
                    };
                    let items = self.items_of(tile, items);
                    let rows = &input[items.start * from..items.end * from];
                    self.enter(rows, &mut first, [channels; 2]);
                    dispatch!(self.isa, simd => {
                        let last = self.run(simd, items.len(), &first, values);
                        for (index, place) in items.clone().enumerate() {
                            self.leave(last, (index, items.len()), to / self.positions, &mut item);
                            // SAFETY: only this tile has this item.
                            unsafe { output.write(simd, place * to, &item) };
                        }
                    });
                    own
                };
                tiles.map(one).collect::<Vec<_>>()
            })
        };
        // SAFETY: the parts cover all tiles, and each tile writes all its items.
        let (output, parts) = unsafe { Output::fresh(items * to, fill) };
        let tiles = parts.into_iter().flatten().collect();
        Ok((output, Activations { items, tiles }))
    }

    /// The gradients, given that of the output. `input` and `kept` are those of the forward pass.
    /// They have the same bits whatever its budget was.
    pub fn backward(
        &self,
        engine: &Engine,
        input: &[f32],
        kept: &Activations,
        d_output: &[f32],
        wanted: Wanted,
    ) -> Result<ConvolutionGradients> {
        let ([from, to], items) = (self.item_sizes(), kept.items);
        check_shape("input", input, &[items, from])?;
        check_shape("output gradient", d_output, &[items, to])?;
        let size = self.tile_rows() * self.channels();
        let fits = kept.tiles.len() == items.div_ceil(self.tile_items())
            && kept.tiles.iter().flatten().all(|tile| tile.len() == size);
        require(fits, "backward needs the activations of this stack")?;
        let (lowest, highest) = (&self.stages[0], &self.stages[self.stages.len() - 1]);
        let stride = |stage: &Stage| tap::gradient_stride(stage.inputs.max(stage.outputs));
        let widest = self.stages.iter().map(stride).max().unwrap_or(0);
        let new_sums = || self.stages.iter().map(Stage::new_sums).collect::<Vec<_>>();
        let fill = |d_input: Output| {
            self.each_part(engine, items, |tiles| {
                let (mut spare, mut first) = (None, Buffer::stale(self.tile_items() * from));
                let mut gradients = [(); 2].map(|()| Buffer::stale(self.tile_rows() * widest));
                let (mut sums, mut item) = (new_sums(), vec![0.0; from]);
                for tile in tiles {
                    let items = self.items_of(tile, items);
                    self.enter(&input[items.start * from..items.end * from], &mut first, [lowest.inputs; 2]);
                    let strides = [highest.outputs, tap::gradient_stride(highest.outputs)];
                    self.enter(&d_output[items.start * to..items.end * to], &mut gradients[0], strides);
                    dispatch!(self.isa, simd => {
                        let values: &[f32] = match &kept.tiles[tile] {
                            Some(values) => values,
                            None => {
                                let values = spare.get_or_insert_with(|| Buffer::stale(size));
                                self.run(simd, items.len(), &first, values);
                                values
                            }
                        };
                        self.run_back(simd, items.len(), [&first, values], &mut gradients, &mut sums, wanted);
                        for (index, place) in items.clone().enumerate().filter(|_| wanted.input) {
                            self.leave(&gradients[0], (index, items.len()), tap::gradient_stride(lowest.inputs), &mut item);
                            // SAFETY: only this tile has this item.
                            unsafe { d_input.write(simd, place * from, &item) };
                        }
                    });
                }
                sums
            })
        };
        // SAFETY: the parts cover all tiles, and each tile writes all its items if they are wanted.
        let (d_input, parts) =
            unsafe { Output::fresh(if wanted.input { input.len() } else { 0 }, fill) };

        let mut parts = parts.into_iter();
        let mut total = parts.next().unwrap_or_else(new_sums);
        for part in parts {
            for (total, sums) in total.iter_mut().zip(&part) {
                dispatch!(self.isa, simd => slice::add(simd, total, sums));
            }
        }
        let filters = self.stages.iter().zip(&total).filter(|_| wanted.weights);
        let filters = filters.flat_map(|(stage, sums)| stage.unpack(sums));
        Ok(ConvolutionGradients {
            input: wanted.input.then_some(d_input),
            filters: filters.collect(),
        })
    }

    /// The values of an item before and after the stack.
    fn item_sizes(&self) -> [usize; 2] {
        let (lowest, highest) = (&self.stages[0], &self.stages[self.stages.len() - 1]);
        [lowest.inputs, highest.outputs].map(|channels| channels * self.positions)
    }

    /// The outputs of all stages.
    fn channels(&self) -> usize {
        self.stages.iter().map(|stage| stage.outputs).sum()
    }

    fn tile_items(&self) -> usize {
        (TILE_ROWS / self.positions).max(1)
    }

    fn tile_rows(&self) -> usize {
        self.tile_items() * self.positions
    }

    fn items_of(&self, tile: usize, items: usize) -> Range<usize> {
        tile * self.tile_items()..items.min((tile + 1) * self.tile_items())
    }

    /// The results of `task` on ranges of tiles that cover all items, in order.
    fn each_part<R: Send>(
        &self,
        engine: &Engine,
        items: usize,
        task: impl Fn(Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        let work: usize = self.stages.iter().map(|stage| 2 * stage.weights()).sum();
        let threads = engine.threads_for(work.saturating_mul(items * self.positions));
        let tiles = items.div_ceil(self.tile_items());
        let parts = threads * if threads > 1 { PARTS_PER_THREAD } else { 1 };
        engine.map(threads, ranges(tiles, tiles.div_ceil(parts).max(1)), task)
    }

    /// Turns items of shape `[channels, positions]` into a tile's rows, which are `stride` apart.
    fn enter(&self, items: &[f32], rows: &mut [f32], [channels, stride]: [usize; 2]) {
        let count = items.len() / (channels * self.positions);
        for (index, item) in items.chunks_exact(channels * self.positions).enumerate() {
            Matrix::dense(item, self.positions)
                .transpose_into(&mut rows[index * stride..], count * stride);
        }
    }

    /// The reverse, for item `index` of `count`.
    fn leave(&self, rows: &[f32], (index, count): (usize, usize), stride: usize, item: &mut [f32]) {
        let (own, channels) = (&rows[index * stride..], item.len() / self.positions);
        let turned = Matrix::strided(own, self.positions, channels, count * stride);
        turned.transpose_into(item, self.positions);
    }

    /// Fills `values` with each stage's output for a tile of `items`, and returns the last.
    #[inline(always)]
    fn run<'a, S: Simd>(
        &self,
        simd: S,
        items: usize,
        mut input: &'a [f32],
        mut values: &'a mut [f32],
    ) -> &'a [f32] {
        for stage in &self.stages {
            let output;
            (output, values) = values.split_at_mut(items * self.positions * stage.outputs);
            stage.forward(simd, items, input, output);
            input = output;
        }
        input
    }

    /// Takes `gradients[0]` from that of a tile's output to that of its input, if that is wanted.
    #[inline(always)]
    fn run_back<S: Simd>(
        &self,
        simd: S,
        items: usize,
        [first, values]: [&[f32]; 2],
        gradients: &mut [Buffer; 2],
        sums: &mut [Buffer],
        wanted: Wanted,
    ) {
        let rows = items * self.positions;
        let mut end = rows * self.channels();
        for (index, stage) in self.stages.iter().enumerate().rev() {
            let start = end - rows * stage.outputs;
            let input = if index == 0 {
                first
            } else {
                &values[start - rows * stage.inputs..start]
            };
            let [d_output, d_input] = gradients;
            stage.through_relu(simd, &values[start..end], d_output, &mut sums[index]);
            if index > 0 || wanted.input {
                stage.input_gradient(simd, items, d_output, d_input);
            }
            if wanted.weights {
                stage.add_weight_gradients(simd, items, input, d_output, &mut sums[index]);
            }
            gradients.swap(0, 1);
            end = start;
        }
    }
}
