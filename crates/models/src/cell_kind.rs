//! A cell as configurations name it.

use refrain_rnn::Cell;
use serde::{Deserialize, Serialize};

/// A recurrent cell, written in lower case in files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CellKind {
    /// The plain RNN with `tanh`.
    Rnn,
    /// Long short-term memory.
    Lstm,
    /// Gated recurrent units.
    Gru,
    /// The plain RNN with ReLU, written `rnn-relu`.
    RnnRelu,
}

impl From<CellKind> for Cell {
    fn from(kind: CellKind) -> Self {
        match kind {
            CellKind::Rnn => Self::RnnTanh,
            CellKind::RnnRelu => Self::RnnRelu,
            CellKind::Lstm => Self::Lstm,
            CellKind::Gru => Self::Gru,
        }
    }
}
