//! One recurrent layer over a packed batch, in one or both directions.
//!
//! Each thread owns a direction or some sequences for the whole pass. It works through them in
//! chunks of steps: one product with the inputs for the chunk, then a step at a time the product
//! with the state and the cell. Backward mirrors that, and ends each chunk with the products for
//! the weights' and the inputs' gradients while the chunk is still in cache. Large layers are also
//! cut into bands of units, whose threads meet after each step.

mod backward;
mod cell;
mod forward;
mod geometry;
mod partial;
mod plan;
#[cfg(test)]
mod tests;

pub use cell::Cell;
pub use geometry::{LayerShape, LayerState, Weights};

use crate::Packing;
use crate::buffer::Buffer;
use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, check_shape, require};
use crate::matmul::Products;
use crate::output::Output;
use crate::simd::{dispatch, slice};
use backward::{Backward, ReturnWeights};
use cell::with_cell;
use forward::{Forward, PackedWeights, Record};
use geometry::Geometry;
use plan::Part;

/// Each part has a gradient of all the weights to write, which fewer rows do not repay.
const LEAST_PART_ROWS: usize = 48;

/// A layer's weights, copied and packed for the forward pass.
pub struct Layer(Prepared<'static>);

struct Prepared<'a> {
    geometry: Geometry,
    bands: Vec<Geometry>,
    weights: Vec<PackedWeights<'a>>,
}

/// The result of a forward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct LayerOutput {
    /// `[rows, directions × hidden]`
    pub steps: Vec<f32>,
    /// The state after each sequence's last step. An empty sequence keeps its initial state.
    pub last: LayerState<Vec<f32>>,
}

/// The activations of a forward pass, from which any number of backward passes can start.
pub struct Tape {
    geometry: Geometry,
    bands: Vec<Geometry>,
    packing: Packing,
    records: Vec<Record>,
}

/// Which gradients a backward pass computes, beside that of the initial state.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// That of the input.
    pub input: bool,
    /// Those of the weights and biases.
    pub weights: bool,
}

/// The result of a backward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct LayerGradients {
    /// `[rows, input]`, if it was wanted.
    pub input: Option<Vec<f32>>,
    /// One for each direction, or none if they were not wanted.
    pub weights: Vec<Weights<Vec<f32>>>,
    /// That of the initial state.
    pub initial: LayerState<Vec<f32>>,
}

/// The threads for a pass over each direction's weights.
fn threads_for_weights(engine: &Engine, geometry: &Geometry) -> usize {
    engine.threads_for(geometry.directions * geometry.weight_count() * 4 * MEMORY_COST)
}

/// The results of `pack` for each band of each direction.
fn each_band<'a, R: Send>(
    engine: &Engine,
    (geometry, bands): (&Geometry, &[Geometry]),
    weights: &[Weights<&'a [f32]>],
    pack: impl Fn(&Geometry, &Weights<&'a [f32]>) -> R + Sync,
) -> Vec<R> {
    let threads = threads_for_weights(engine, geometry);
    let all = (weights.iter()).flat_map(|weights| bands.iter().map(move |band| (band, weights)));
    engine.map(threads, all, |(band, weights)| pack(band, weights))
}

/// The threads for a forward pass, and its parts.
fn divide(
    engine: &Engine,
    whole: &Geometry,
    bands: usize,
    packing: &Packing,
) -> (usize, Vec<Part>) {
    let threads = engine.threads_for(whole.work(packing.rows()));
    let most = whole.directions * packing.rows() / LEAST_PART_ROWS;
    let parts = Part::divide(packing, whole.directions, most.min(threads / bands));
    (threads, parts)
}

impl Layer {
    /// Packs the weights of the forward direction and, if given, of the reverse one.
    /// The layer keeps the engine's instruction set.
    pub fn new(engine: &Engine, shape: LayerShape, weights: &[Weights<&[f32]>]) -> Result<Self> {
        let geometry = Geometry::new(engine.isa(), shape, weights)?;
        let bands = geometry.bands(engine.threads());
        let exact = Products::exact(engine.isa().into());
        let weights = each_band(engine, (&geometry, &bands), weights, |band, weights| {
            PackedWeights::new(band, weights, |_, blocks| exact.pack(&blocks, 0))
        });
        Ok(Self(Prepared {
            geometry,
            bands,
            weights,
        }))
    }

    /// Runs `input`, which is `[rows, input]`, without saving activations.
    pub fn infer(
        &self,
        engine: &Engine,
        packing: &Packing,
        input: &[f32],
        initial: LayerState<&[f32]>,
    ) -> Result<LayerOutput> {
        Ok(self.0.run(engine, (packing, input), initial, false)?.0)
    }

    /// Runs `input`, which is `[rows, input]`, and saves what backward needs.
    pub fn forward(
        &self,
        engine: &Engine,
        packing: &Packing,
        input: &[f32],
        initial: LayerState<&[f32]>,
    ) -> Result<(LayerOutput, Tape)> {
        self.0.run(engine, (packing, input), initial, true)
    }

    /// One pass, with the weights in whatever form suits this batch, and a tape if it is to `record`
    /// one. Reading them `in_place` is quicker for a few rows, but changes the last bits.
    #[doc(hidden)]
    pub fn once(
        engine: &Engine,
        (shape, weights): (LayerShape, &[Weights<&[f32]>]),
        batch: (&Packing, &[f32]),
        initial: LayerState<&[f32]>,
        [record, in_place]: [bool; 2],
    ) -> Result<(LayerOutput, Option<Tape>)> {
        let geometry = Geometry::new(engine.isa(), shape, weights)?;
        let (bands, products) = (geometry.bands(engine.threads()), engine.products());
        let rows = geometry.rows(divide(engine, &geometry, bands.len(), batch.0).1.iter());
        let weights = each_band(engine, (&geometry, &bands), weights, |band, weights| {
            PackedWeights::new(band, weights, |at, blocks| match in_place {
                true => products.prepare(blocks, rows[at]),
                false => products.pack(&blocks, rows[at][0]),
            })
        });
        let (output, tape) = Prepared {
            geometry,
            bands,
            weights,
        }
        .run(engine, batch, initial, record)?;
        Ok((output, record.then_some(tape)))
    }
}

impl Prepared<'_> {
    /// The tape is of no use unless it is to `record`.
    fn run(
        &self,
        engine: &Engine,
        (packing, input): (&Packing, &[f32]),
        initial: LayerState<&[f32]>,
        record: bool,
    ) -> Result<(LayerOutput, Tape)> {
        let (geometry, bands) = (&self.geometry, &self.bands[..]);
        check_shape("input", input, &[packing.rows(), geometry.input])?;
        geometry.check_state(initial, packing.sequences())?;
        let run = |output: Output| {
            let pass = Forward {
                engine,
                geometry,
                bands,
                initial,
                weights: &self.weights,
                input,
                output,
                record,
            };
            let (threads, parts) = divide(engine, geometry, bands.len(), packing);
            engine.map(threads, parts, |part| {
                with_cell!(geometry.cell, E => dispatch!(geometry.isa, simd => {
                    // SAFETY: `divide` gives each sequence to one part in each direction.
                    unsafe { pass.run::<_, E>(simd, part) }
                }))
            })
        };
        let length = packing.rows() * geometry.directions * geometry.hidden;
        // SAFETY: the parts cover each row in each direction, and write each that they cover.
        let (steps, results) = unsafe { Output::fresh(length, run) };
        let states = results.iter().map(|(own, states)| (&own.part, states));
        let last = geometry.collect(bands, packing.sequences(), states);
        let tape = Tape {
            geometry: *geometry,
            bands: bands.to_vec(),
            packing: packing.clone(),
            records: results.into_iter().map(|(record, _)| record).collect(),
        };
        Ok((LayerOutput { steps, last }, tape))
    }
}

impl Tape {
    /// The gradients, given those of the output's `steps` and `last`, where `None` is zero.
    /// `weights` and `input` are those of the forward pass.
    pub fn backward(
        &self,
        engine: &Engine,
        weights: &[Weights<&[f32]>],
        input: &[f32],
        d_steps: Option<&[f32]>,
        d_last: LayerState<&[f32]>,
        wanted: Wanted,
    ) -> Result<LayerGradients> {
        let (geometry, packing) = (&self.geometry, &self.packing);
        let (isa, cell) = (geometry.isa, geometry.cell);
        let (hidden, directions) = (geometry.hidden, geometry.directions);
        let shape = LayerShape {
            cell,
            input: geometry.input,
            hidden,
        };
        let fits = Geometry::new(isa, shape, weights)?.directions == directions;
        require(fits, "backward needs the weights of the forward pass")?;
        check_shape("input", input, &[packing.rows(), geometry.input])?;
        if let Some(d_steps) = d_steps {
            let dims = [packing.rows(), directions, hidden];
            check_shape("output gradient", d_steps, &dims)?;
        }
        geometry.check_state(d_last, packing.sequences())?;

        let weight_threads = threads_for_weights(engine, geometry);
        let parts = self.records.iter().map(|record| &record.part);
        let uses = (engine.products(), geometry.rows(parts.clone()));
        let packed = each_band(engine, (geometry, &self.bands), weights, |band, weights| {
            ReturnWeights::new(uses, band, weights, wanted.input)
        });
        let mut d_reverse = (wanted.input && directions == 2).then(|| Buffer::stale(input.len()));
        let threads = engine.threads_for(2 * geometry.work(packing.rows()));
        let run = |d_forward: Output| {
            let d_reverse = d_reverse.as_deref_mut().map(Output::over);
            let d_forward = wanted.input.then_some(d_forward);
            let pass = Backward {
                engine,
                geometry,
                bands: &self.bands,
                d_last,
                weights: &packed,
                input,
                d_output: d_steps,
                d_input: d_forward.into_iter().chain(d_reverse).collect(),
                to_weights: wanted.weights,
                defers: parts.len() == directions
                    && self.records.iter().all(|own| own.chunks.len() == 1),
            };
            engine.map(threads, &self.records, |record| {
                with_cell!(cell, E => dispatch!(isa, simd => {
                    // SAFETY: the records have the parts of one forward pass, which do not overlap.
                    unsafe { pass.run::<_, E>(simd, record) }
                }))
            })
        };
        // SAFETY: the parts of the forward direction cover each row, and write it if it is wanted.
        let (d_input, results) =
            unsafe { Output::fresh(if wanted.input { input.len() } else { 0 }, run) };
        let mut d_input = wanted.input.then_some(d_input);
        let (d_states, partials): (Vec<_>, Vec<_>) = results.into_iter().unzip();

        if let (Some(d_input), Some(d_reverse)) = (&mut d_input, &d_reverse) {
            let share = engine.share(d_input.len(), MEMORY_COST);
            let shares = d_input.chunks_mut(share).zip(d_reverse.chunks(share));
            engine.map_shares(
                shares,
                |(sum, other)| dispatch!(isa, simd => slice::add(simd, sum, other)),
            );
        }
        let of_directions = partials.chunks(partials.len() / directions);
        let shares = of_directions.zip(weights).filter(|_| wanted.weights);
        let weights = engine.map(weight_threads, shares, |(parts, weights)| {
            partial::combine(engine, &self.bands, parts, weights.biases.is_some())
        });
        let initial = geometry.collect(&self.bands, packing.sequences(), parts.zip(&d_states));
        Ok(LayerGradients {
            input: d_input,
            weights,
            initial,
        })
    }
}
