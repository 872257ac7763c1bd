//! The cells, each as its equations on one vector of hidden units.

use crate::simd::{Simd, TINY, Vector};

/// A kind of recurrent cell. Equations and gate order are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cell {
    /// `h' = tanh(W_ih x + b_ih + W_hh h + b_hh)`
    RnnTanh,
    /// `h' = relu(W_ih x + b_ih + W_hh h + b_hh)`
    RnnRelu,
    /// Long short-term memory, with gates in the order input, forget, cell, output.
    Lstm,
    /// Gated recurrent unit, with gates in the order reset, update, new.
    Gru,
}

/// Evaluates `$body` with `$equations` naming the [`Equations`] of `$cell`.
macro_rules! with_cell {
    ($cell:expr, $equations:ident => $body:expr) => {
        with_cell!($cell, $equations, $body, RnnTanh RnnRelu Lstm Gru)
    };
    ($cell:expr, $equations:ident, $body:expr, $($name:ident)*) => {
        match $cell {
            $($crate::Cell::$name => {
                type $equations = $crate::recurrent::cell::$name;
                $body
            })*
        }
    };
}
pub(super) use with_cell;

impl Cell {
    /// How many blocks of `hidden` rows each weight matrix has.
    pub fn gates(self) -> usize {
        self.slots().input_gates.len()
    }

    /// Whether the state has a cell vector `c` beside `h`.
    pub fn has_memory(self) -> bool {
        self.slots().memory
    }

    pub(super) fn slots(self) -> Slots {
        with_cell!(self, E => E::SLOTS)
    }
}

/// How a cell uses the slots of a row on the tape. A slot is as wide as the padded hidden size.
///
/// The first `sums` slots receive the two products. The cell then replaces them by the `kept`
/// values that backward needs, and the slot after those holds the previous `h`.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    /// The gate of `weight_ih` whose product goes to each slot, from slot 0 on.
    pub input_gates: &'static [usize],
    /// The gates of `weight_hh` go, in order, to the slots from this one on.
    pub first_hidden: usize,
    pub sums: usize,
    pub kept: usize,
    pub memory: bool,
}

pub(super) const MAX_SUMS: usize = 4;
pub(super) const MAX_KEPT: usize = 6;

/// A state or its gradient. Cells without memory ignore `c`.
#[derive(Clone, Copy)]
pub(super) struct Units<S: Simd> {
    pub h: Vector<S>,
    pub c: Vector<S>,
}

type Sums<S> = [Vector<S>; MAX_SUMS];
type Kept<S> = [Vector<S>; MAX_KEPT];

/// One step of a cell. Entries past the counts in `SLOTS` are fillers that compile to nothing.
/// The driver flushes states and gradients; a cell flushes what else it keeps.
pub(super) trait Equations {
    const SLOTS: Slots;

    /// The slots whose sums the driver squashes first, and which are kept so. Each such pass is a
    /// short chain of instructions, which the CPU overlaps with the next vector's.
    const SIGMOIDS: &[usize] = &[];
    const TANHS: &[usize] = &[];

    /// From the sums, with those squashed, the values to keep and the next state.
    fn forward<S: Simd>(sums: Sums<S>, state: Units<S>) -> (Kept<S>, Units<S>);

    /// From the gradient `d` of the next state, the gradients of the sums, and that of the
    /// previous state without its path through `weight_hh`. `h` is the previous `h`.
    fn backward<S: Simd>(kept: Kept<S>, h: Vector<S>, d: Units<S>) -> (Sums<S>, Units<S>);
}

const RNN_SLOTS: Slots = Slots {
    input_gates: &[0],
    first_hidden: 0,
    sums: 1,
    kept: 1,
    memory: false,
};

pub(super) struct RnnTanh;

impl Equations for RnnTanh {
    const SLOTS: Slots = RNN_SLOTS;

    #[inline(always)]
    fn forward<S: Simd>([sum, ..]: Sums<S>, state: Units<S>) -> (Kept<S>, Units<S>) {
        let h = sum.flush().tanh();
        ([h; MAX_KEPT], Units { h, ..state })
    }

    #[inline(always)]
    fn backward<S: Simd>([next, ..]: Kept<S>, h: Vector<S>, d: Units<S>) -> (Sums<S>, Units<S>) {
        (
            [d.h * (1.0 - next * next); MAX_SUMS],
            Units {
                h: h.simd.splat(0.0),
                ..d
            },
        )
    }
}

pub(super) struct RnnRelu;

impl Equations for RnnRelu {
    const SLOTS: Slots = RNN_SLOTS;

    #[inline(always)]
    fn forward<S: Simd>([sum, ..]: Sums<S>, state: Units<S>) -> (Kept<S>, Units<S>) {
        let h = sum.at_least(sum.simd.splat(0.0)).flush();
        ([h; MAX_KEPT], Units { h, ..state })
    }

    #[inline(always)]
    fn backward<S: Simd>([next, ..]: Kept<S>, h: Vector<S>, d: Units<S>) -> (Sums<S>, Units<S>) {
        (
            [d.h.zero_where_small(next, TINY); MAX_SUMS],
            Units {
                h: h.simd.splat(0.0),
                ..d
            },
        )
    }
}

/// ```text
/// i, f, o = σ(sums)    g = tanh(sum)    c' = f c + i g    h' = o tanh(c')
/// ```
pub(super) struct Lstm;

impl Equations for Lstm {
    const SLOTS: Slots = Slots {
        input_gates: &[0, 1, 2, 3],
        first_hidden: 0,
        sums: 4,
        kept: 6,
        memory: true,
    };

    const SIGMOIDS: &[usize] = &[0, 1, 3];
    const TANHS: &[usize] = &[2];

    #[inline(always)]
    fn forward<S: Simd>([i, f, g, o]: Sums<S>, state: Units<S>) -> (Kept<S>, Units<S>) {
        let c = f.mul_add(state.c, i * g).flush();
        let squashed = c.tanh();
        (
            [i, f, g, o, squashed, state.c],
            Units { h: o * squashed, c },
        )
    }

    #[inline(always)]
    fn backward<S: Simd>(kept: Kept<S>, h: Vector<S>, d: Units<S>) -> (Sums<S>, Units<S>) {
        let [i, f, g, o, squashed, previous_c] = kept;
        let through_o = (d.h * o).flush();
        let d_c = through_o.mul_add(1.0 - squashed * squashed, d.c);
        let (through_i, through_f) = ((d_c * i).flush(), (d_c * f).flush());
        let sums = [
            through_i * g * (1.0 - i),
            through_f * previous_c * (1.0 - f),
            through_i * (1.0 - g * g),
            through_o * squashed * (1.0 - o),
        ];
        (
            sums,
            Units {
                h: h.simd.splat(0.0),
                c: through_f,
            },
        )
    }
}

/// ```text
/// r, z = σ(sums)    n = tanh(n_input + r n_hidden)    h' = (1 - z) n + z h
/// ```
/// The slots are `n_input, r, z, n_hidden`, so that each product writes three adjacent ones.
pub(super) struct Gru;

impl Equations for Gru {
    const SLOTS: Slots = Slots {
        input_gates: &[2, 0, 1],
        first_hidden: 1,
        sums: 4,
        kept: 4,
        memory: false,
    };

    const SIGMOIDS: &[usize] = &[1, 2];

    #[inline(always)]
    fn forward<S: Simd>(
        [n_input, r, z, n_hidden]: Sums<S>,
        state: Units<S>,
    ) -> (Kept<S>, Units<S>) {
        let reset = (r * n_hidden).flush();
        let n = (n_input + reset).flush().tanh();
        (
            [n, r, z, reset, n, n],
            Units {
                h: z.mul_add(state.h - n, n),
                ..state
            },
        )
    }

    #[inline(always)]
    fn backward<S: Simd>(
        [n, r, z, reset, ..]: Kept<S>,
        h: Vector<S>,
        d: Units<S>,
    ) -> (Sums<S>, Units<S>) {
        let (through_z, not_z) = ((d.h * z).flush(), 1.0 - z);
        let d_n = d.h * not_z * (1.0 - n * n);
        let sums = [
            d_n,
            d_n * reset * (1.0 - r),
            through_z * (h - n) * not_z,
            d_n * r,
        ];
        (sums, Units { h: through_z, ..d })
    }
}
