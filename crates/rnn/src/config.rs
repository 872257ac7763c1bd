//! The shape of a stack of recurrent layers.

use candle_core::Result;
use refrain_tensor::fused::invalid;

/// Far above any layer that fits in memory, and low enough that no product of sizes overflows.
const LARGEST: usize = 1 << 28;

/// The sizes and options of a stack of recurrent layers. Defaults are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecurrentConfig {
    /// The features of an input row.
    pub input: usize,
    /// The hidden units of each layer in each direction.
    pub hidden: usize,
    /// The number of layers.
    pub layers: usize,
    /// Whether each layer also runs from the end of a sequence to its start.
    pub bidirectional: bool,
    /// Whether the layers have `bias_ih` and `bias_hh`.
    pub bias: bool,
    /// The dropout on the output of each layer but the last, in training.
    pub dropout: f32,
}

/// The configuration of an [`Rnn`](crate::Rnn).
pub type RnnConfig = RecurrentConfig;
/// The configuration of an [`Lstm`](crate::Lstm).
pub type LstmConfig = RecurrentConfig;
/// The configuration of a [`Gru`](crate::Gru).
pub type GruConfig = RecurrentConfig;

impl RecurrentConfig {
    /// One layer in one direction, with biases.
    pub fn new(input: usize, hidden: usize) -> Self {
        Self {
            input,
            hidden,
            layers: 1,
            bidirectional: false,
            bias: true,
            dropout: 0.0,
        }
    }

    /// Sets the number of layers.
    #[must_use]
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Sets whether each layer runs in both directions.
    #[must_use]
    pub fn bidirectional(mut self, bidirectional: bool) -> Self {
        self.bidirectional = bidirectional;
        self
    }

    /// Sets whether the layers have biases.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Sets the dropout between layers, which [`forward_train`](crate::Recurrent::forward_train) applies.
    #[must_use]
    pub fn dropout(self, dropout: f32) -> Self {
        Self { dropout, ..self }
    }

    /// 1 or 2.
    pub fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    /// The features of an output row: the forward direction's, then the reverse one's.
    pub fn output(&self) -> usize {
        self.hidden.saturating_mul(self.directions())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let sizes = [self.input, self.hidden, self.layers];
        for (name, size) in ["input", "hidden", "layers"].into_iter().zip(sizes) {
            if !(1..=LARGEST).contains(&size) {
                return Err(invalid(format!(
                    "a recurrent layer's `{name}` must be at least 1 and at most {LARGEST}, not {size}"
                )));
            }
        }
        if !(0.0..1.0).contains(&self.dropout) {
            let dropout = self.dropout;
            let message = format!("dropout is {dropout}, but must be at least 0 and below 1");
            return Err(invalid(message));
        }
        Ok(())
    }
}
