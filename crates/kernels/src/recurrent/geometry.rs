//! The sizes of a layer, and of its working memory on one instruction set.

use super::cell::{Cell, Slots};
use super::plan::Part;
use crate::Isa;
use crate::buffer::{Buffer, LINE, spread};
use crate::error::{Result, check_positive, check_shape, require};
use crate::matmul::Matrix;
use crate::ranges::ranges;
use crate::simd::TINY;

/// The cell and the sizes of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerShape {
    /// The kind of cell.
    pub cell: Cell,
    /// The features of an input row.
    pub input: usize,
    /// The hidden units of one direction.
    pub hidden: usize,
}

/// The weights of one direction of a layer, or their gradients, in PyTorch's layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights<T> {
    /// `[gates × hidden, input]`
    pub weight_ih: T,
    /// `[gates × hidden, hidden]`
    pub weight_hh: T,
    /// `bias_ih` and `bias_hh`, each `[gates × hidden]`.
    pub biases: Option<[T; 2]>,
}

/// A layer's state or its gradient. Each vector is `[directions, sequences, hidden]`, with
/// sequences in the caller's order. `None` stands for zeros, and only an LSTM has a `c`.
#[derive(Clone, Copy, Debug, Default)]
pub struct LayerState<T> {
    /// The hidden vector.
    pub h: Option<T>,
    /// The cell vector.
    pub c: Option<T>,
}

/// Weights up to this many values stay in the L1 cache beside a short chunk.
const SMALL_WEIGHTS: usize = 16 << 10;
const SHORT_CHUNK: usize = 64;
/// Larger weights are streamed once a chunk, which this many rows make cheap.
const LONG_CHUNK: usize = 256;
/// Between the two, weights up to this many values stay in the L2 cache beside a chunk's tape.
const MEDIUM_WEIGHTS: usize = 96 << 10;
const MEDIUM_CHUNK: usize = 128;

/// A band has at least this many values of `weight_hh`, so that even one sequence's step pays for
/// the threads' meeting after it.
const BAND_WEIGHTS: usize = 48 << 10;
/// It also has this many units, or adding up the bands' gradients would cost more than they save.
const BAND_UNITS: usize = 64;

/// A layer, or a band of its hidden units that one thread computes.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub isa: Isa,
    pub cell: Cell,
    pub slots: Slots,
    pub input: usize,
    pub hidden: usize,
    pub directions: usize,
    /// The band's first unit, and how many it has.
    pub first: usize,
    pub units: usize,
    /// Those units in whole vectors. The extra ones have zero weights.
    pub width: usize,
}

impl Geometry {
    pub fn new(isa: Isa, shape: LayerShape, weights: &[Weights<&[f32]>]) -> Result<Self> {
        let (cell, input, hidden) = (shape.cell, shape.input, shape.hidden);
        check_positive("the input size", input)?;
        check_positive("the hidden size", hidden)?;
        let directions = weights.len();
        let rule = format_args!("a layer has 1 or 2 directions, not {directions}");
        require((1..=2).contains(&directions), rule)?;
        for weights in weights {
            let gates = cell.gates();
            check_shape("weight_ih", weights.weight_ih, &[gates, hidden, input])?;
            check_shape("weight_hh", weights.weight_hh, &[gates, hidden, hidden])?;
            for bias in weights.biases.into_iter().flatten() {
                check_shape("bias", bias, &[gates, hidden])?;
            }
        }
        let width = hidden.next_multiple_of(isa.lanes());
        Ok(Self {
            isa,
            cell,
            slots: cell.slots(),
            input,
            hidden,
            directions,
            first: 0,
            units: hidden,
            width,
        })
    }

    /// The bands for an engine of so many threads. Where weights are large, threads that owned
    /// sequences would each read all of them at every step, and one sequence would have one thread.
    pub fn bands(&self, threads: usize) -> Vec<Self> {
        let most =
            (self.gates() * self.hidden * self.hidden / BAND_WEIGHTS).min(self.hidden / BAND_UNITS);
        // A divisor leaves no thread over when the sequences are shared out as well.
        let threads = threads / self.directions;
        let count = (1..=most).rfind(|&count| threads >= count && threads.is_multiple_of(count));
        let share = self.hidden.div_ceil(count.unwrap_or(1));
        let units = share.next_multiple_of(LINE);
        let band = |units: std::ops::Range<usize>| Self {
            first: units.start,
            units: units.len(),
            width: units.len().next_multiple_of(self.isa.lanes()),
            ..*self
        };
        ranges(self.hidden, units).map(band).collect()
    }

    pub fn check_state(&self, state: LayerState<&[f32]>, sequences: usize) -> Result<()> {
        let fits = state.c.is_none() || self.slots.memory;
        require(fits, "only an LSTM's state has a cell vector")?;
        let mut vectors = [state.h, state.c].into_iter().flatten();
        vectors.try_for_each(|values| {
            check_shape("state", values, &[self.directions, sequences, self.hidden])
        })
    }

    pub fn gates(&self) -> usize {
        self.slots.input_gates.len()
    }

    /// The weights of one direction, padding included.
    pub fn weight_count(&self) -> usize {
        self.gates() * self.width * (self.input + self.hidden)
    }

    /// The floating-point operations of a forward pass, with the activations' rough cost.
    pub fn work(&self, rows: usize) -> usize {
        let row = 2 * self.weight_count() + 40 * self.slots.kept * self.width;
        // Fetching the weights costs as much as a few rows.
        row.saturating_mul((rows + 8) * self.directions)
    }

    pub fn chunk_rows(&self) -> usize {
        if self.weight_count() <= SMALL_WEIGHTS {
            SHORT_CHUNK
        } else if self.weight_count() <= MEDIUM_WEIGHTS {
            MEDIUM_CHUNK
        } else {
            LONG_CHUNK
        }
    }

    /// For the products with the inputs and with the state: the rows of one, and of all.
    pub fn rows<'a>(
        &self,
        parts: impl ExactSizeIterator<Item = &'a Part> + Clone,
    ) -> [[usize; 2]; 2] {
        let rows = parts.clone().next().map_or(0, |part| part.packing.rows());
        let turns: usize = parts.clone().map(Part::turns).sum();
        let step = rows * self.directions / turns.max(1);
        let all = rows * self.directions / parts.len();
        [[all.min(self.chunk_rows()), rows], [step, rows]]
    }

    /// The distance between rows of a chunk's factors: an input, a one, and the previous `h`.
    pub fn factors_stride(&self) -> usize {
        spread((self.input + 1 + self.hidden).next_multiple_of(LINE))
    }

    /// The distance between rows of the tape.
    pub fn tape_stride(&self) -> usize {
        spread((self.slots.kept + 1) * self.width)
    }

    /// The distance between rows of the sums' gradients.
    pub fn sums_stride(&self) -> usize {
        spread(self.slots.sums * self.width)
    }

    /// The gate blocks of `weight_ih` and of `weight_hh`, each in the order of their slots.
    pub fn blocks<'a>(&self, weights: &Weights<&'a [f32]>) -> [Vec<Matrix<'a>>; 2] {
        let block = |values, columns, gate: usize| {
            let start = gate * self.hidden + self.first;
            Matrix::dense(values, columns).rows(start..start + self.units)
        };
        let of_input = |&gate: &usize| block(weights.weight_ih, self.input, gate);
        let of_hidden = |gate| block(weights.weight_hh, self.hidden, gate);
        let input = self.slots.input_gates.iter().map(of_input).collect();
        [input, (0..self.gates()).map(of_hidden).collect()]
    }

    /// The part's rows of `state`, longest sequence first, padded to `width`.
    pub fn running(&self, part: &Part, state: LayerState<&[f32]>) -> Running {
        let gather = |source: Option<&[f32]>| {
            let mut rows = Buffer::zeros(part.ranks.len() * self.width);
            if let Some(source) = source {
                for (row, &sequence) in rows.chunks_exact_mut(self.width).zip(part.sequences()) {
                    let source = &source[self.state_at(part, sequence)..][..self.units];
                    for (target, &value) in row.iter_mut().zip(source) {
                        *target = if value.abs() < TINY { 0.0 } else { value };
                    }
                }
            }
            rows
        };
        let (h, c) = (gather(state.h), gather(state.c));
        Running { h, c }
    }

    /// The state in the caller's order, from what each band of the parts ended with.
    pub fn collect<'a>(
        &self,
        bands: &[Self],
        sequences: usize,
        parts: impl Iterator<Item = (&'a Part, &'a Vec<Running>)>,
    ) -> LayerState<Vec<f32>> {
        let zeros = || vec![0.0; self.directions * sequences * self.hidden];
        let (h, c) = (Some(zeros()), self.slots.memory.then(zeros));
        let mut state = LayerState { h, c };
        let all =
            parts.flat_map(|(part, states)| bands.iter().zip(states).map(move |band| (part, band)));
        for (part, (band, running)) in all {
            for (target, rows) in [(&mut state.h, &running.h), (&mut state.c, &running.c)] {
                let Some(target) = target else { continue };
                for (row, &sequence) in rows.chunks_exact(band.width).zip(part.sequences()) {
                    target[band.state_at(part, sequence)..][..band.units]
                        .copy_from_slice(&row[..band.units]);
                }
            }
        }
        state
    }

    fn state_at(&self, part: &Part, sequence: usize) -> usize {
        (part.direction * part.packing.sequences() + sequence) * self.hidden + self.first
    }
}

/// A part's state, or its gradient, as `[sequences, width]`. A step updates the rows of the
/// sequences that it reaches, which are always the first ones. So in either direction a sequence
/// starts from its initial state and is left with its final one.
pub(super) struct Running {
    pub h: Buffer,
    pub c: Buffer,
}
