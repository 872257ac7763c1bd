//! The stacks under their usual names.

use std::ops::Deref;

use candle_core::Result;
use candle_nn::VarBuilder;

use crate::{Cell, Recurrent, RecurrentConfig};

macro_rules! named_stacks {
    ($($(#[$doc:meta])* $name:ident = $cell:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// Its methods are [`Recurrent`]'s.
        #[derive(Clone, Debug)]
        pub struct $name(Recurrent);

        impl $name {
            /// A stack with parameters from `builder`, named as in [`Recurrent::new`].
            pub fn new(config: RecurrentConfig, builder: VarBuilder) -> Result<Self> {
                Recurrent::new(Cell::$cell, config, builder).map(Self)
            }
        }

        impl Deref for $name {
            type Target = Recurrent;

            fn deref(&self) -> &Recurrent {
                &self.0
            }
        }
    )*};
}

named_stacks! {
    /// An Elman network, as `torch.nn.RNN`: `h' = tanh(W_ih x + b_ih + W_hh h + b_hh)`.
    Rnn = RnnTanh;
    /// Long short-term memory, as `torch.nn.LSTM`.
    ///
    /// ```text
    /// [i, f, g, o] = W_ih x + b_ih + W_hh h + b_hh
    /// c' = σ(f) c + σ(i) tanh(g)
    /// h' = σ(o) tanh(c')
    /// ```
    Lstm = Lstm;
    /// Gated recurrent units, as `torch.nn.GRU`.
    ///
    /// ```text
    /// [r_i, z_i, n_i] = W_ih x + b_ih        [r_h, z_h, n_h] = W_hh h + b_hh
    /// z = σ(z_i + z_h)        n = tanh(n_i + σ(r_i + r_h) n_h)
    /// h' = (1 - z) n + z h
    /// ```
    Gru = Gru;
}

impl Rnn {
    /// The same network with ReLU in place of `tanh`.
    pub fn relu(config: RecurrentConfig, builder: VarBuilder) -> Result<Self> {
        Recurrent::new(Cell::RnnRelu, config, builder).map(Self)
    }
}
