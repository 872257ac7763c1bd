//! The acoustic model: a recurrent stack and a linear layer on every frame.

use candle_core::Result;
use candle_nn::VarBuilder;
use refrain_rnn::{Recurrent, RecurrentConfig};
use refrain_tensor::{CrossEntropy, Ctc, Linear, Loss, Packed, Seed, ctc};
use serde::{Deserialize, Serialize};

use crate::CellKind;
use crate::stack::encode;

/// The layers of an [`Acoustic`] model. The sizes of its input and output come from the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AcousticConfig {
    /// The kind of cell.
    pub cell: CellKind,
    /// The units of each layer in each direction.
    pub hidden: usize,
    /// The number of recurrent layers.
    pub layers: usize,
    /// Whether a frame's output may depend on later frames.
    pub bidirectional: bool,
    /// The dropout after each recurrent layer, in training.
    pub dropout: f64,
}

impl Default for AcousticConfig {
    fn default() -> Self {
        Self {
            cell: CellKind::Lstm,
            hidden: 128,
            layers: 2,
            bidirectional: true,
            dropout: 0.1,
        }
    }
}

/// Scores each frame for each class, to be trained on frame labels or with CTC.
///
/// Its parameters are `rnn.*`, as a `torch.nn` recurrent layer names them, and `fc1.*`.
/// Each method takes a seed for the dropout when training, and `None` when evaluating.
#[derive(Clone, Debug)]
pub struct Acoustic {
    rnn: Recurrent,
    head: Linear,
}

impl Acoustic {
    /// CTC's blank.
    pub const BLANK: u32 = 0;

    /// A model from frames of `features` values to `classes` logits.
    pub fn new(
        config: &AcousticConfig,
        features: usize,
        classes: usize,
        builder: VarBuilder,
    ) -> Result<Self> {
        let stack = RecurrentConfig::new(features, config.hidden)
            .layers(config.layers)
            .bidirectional(config.bidirectional)
            .dropout(config.dropout as f32);
        let rnn = Recurrent::new(config.cell.into(), stack, builder.pp("rnn"))?;
        Ok(Self {
            rnn,
            head: Linear::new(stack.output(), classes, builder.pp("fc1"))?,
        })
    }

    /// The logits of every frame.
    pub fn logits(&self, frames: &Packed, training: Option<Seed>) -> Result<Packed> {
        encode(&self.rnn, frames, training)?.apply(&self.head)
    }

    /// Cross-entropy against a label for each frame. The logits are never held all at once.
    pub fn frame_loss(
        &self,
        frames: &Packed,
        labels: &Packed,
        training: Option<Seed>,
    ) -> Result<Loss> {
        CrossEntropy::default().of_linear(&self.head, &encode(&self.rnn, frames, training)?, labels)
    }

    /// The CTC loss against each sequence's labels, none of which is [`BLANK`](Self::BLANK).
    pub fn ctc_loss<T: AsRef<[u32]>>(
        &self,
        frames: &Packed,
        targets: &[T],
        training: Option<Seed>,
    ) -> Result<Ctc> {
        ctc(&self.logits(frames, training)?, targets, Self::BLANK)
    }
}
