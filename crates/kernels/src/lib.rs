//! Refrain's fast computation, on plain slices of `f32` and without candle.
//!
//! A batch of sequences is its rows and a [`Packing`]. A [`Layer`] runs an RNN, LSTM or GRU over
//! them, and its [`Tape`] runs backward. Every call takes an [`Engine`], which holds the
//! instruction set and the threads. The other parts of a training step are reached through
//! `refrain-tensor`.
//!
//! Each kernel is written once, for AVX-512, AVX2 with FMA, NEON and a portable fallback. None
//! stores a subnormal state, gradient or moment, and none hides a NaN. In training, large products
//! go to AMX where the CPU has it.
//!
//! Most programs use `refrain-rnn` and `refrain-tensor`, which put these kernels behind candle's
//! tensors and autograd.
//!
//! ```
//! use refrain_kernels::{Cell, Engine, Layer, LayerShape, LayerState, Packing, Weights};
//!
//! // h' = relu(x + h) sums each sequence: here [1, 2, 3] and [10].
//! let engine = Engine::current()?;
//! let shape = LayerShape { cell: Cell::RnnRelu, input: 1, hidden: 1 };
//! let weights = Weights { weight_ih: &[1.0][..], weight_hh: &[1.0][..], biases: None };
//! let layer = Layer::new(&engine, shape, &[weights])?;
//! let rows = [1.0, 10.0, 2.0, 3.0];
//! let output = layer.infer(&engine, &Packing::new(&[3, 1]), &rows, LayerState::default())?;
//! assert_eq!(output.last.h, Some(vec![6.0, 10.0]));
//! # Ok::<(), refrain_kernels::Error>(())
//! ```

#[cfg(test)]
mod agreement;

mod allocator;
mod attention;
mod buffer;
mod convolution;
mod cosines;
mod crew;
mod dropout;
mod engine;
mod error;
mod isa;
mod layer_norm;
mod linear;
mod loss;
mod matmul;
mod optimizer;
mod output;
mod packing;
mod peak;
mod pooling;
mod ranges;
mod recurrent;
mod rows;
mod seed;
mod simd;
mod team;

pub use allocator::Recycler;
pub use engine::{Engine, Precision};
pub use error::Error;
pub use isa::Isa;
pub use loss::ctc_min_frames;
pub use packing::Packing;
pub use pooling::Pooling;
pub use recurrent::{
    Cell, Layer, LayerGradients, LayerOutput, LayerShape, LayerState, Tape, Wanted, Weights,
};
pub use seed::Seed;

// What the other Refrain crates need, and no release promises.
#[doc(hidden)]
pub use {
    attention::{attention, gelu},
    convolution::{Activations, ConvolutionGradients, Convolutions, Filter},
    cosines::{LEAST_NORM, best_cosines},
    dropout::dropout,
    layer_norm::LayerNorm,
    linear::Linear,
    loss::{
        Ctc, HeadGradients, Labels, Summed, check_ctc_targets, cross_entropy, ctc,
        linear_cross_entropy, squared_error,
    },
    optimizer::{AdamStep, SgdStep, sum_of_squares},
    peak::measure_peak,
    rows::Picking,
    simd::{EXP_ERROR, SIGMOID_ERROR, TANH_ERROR, TINY},
};
