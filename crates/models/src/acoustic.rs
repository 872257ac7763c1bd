//! The acoustic model: a recurrent stack and a linear layer on every frame.

use candle_core::{Result, Tensor, bail};
use candle_nn::VarBuilder;
use refrain_rnn::{Recurrent, RecurrentConfig, State};
use refrain_tensor::{CrossEntropy, Ctc, Linear, Loss, Packed, Packing, Seed, ctc, pick_rows};
use serde::{Deserialize, Serialize};

use crate::CellKind;
use crate::spectral::Spectral;
use crate::stack::encode;

const MOST_LOOK_AHEAD: usize = 1000;

/// The layers of an [`Acoustic`] model. The sizes of its input and output come from the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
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
    /// The channels of a convolutional front end along frequency, or 0 for none.
    pub channels: usize,
    /// The later frames that a unidirectional model reads before it scores a frame, at most 1000.
    /// Without any, CTC can settle on guessing a word from its first sound.
    pub look_ahead: usize,
}

impl Default for AcousticConfig {
    fn default() -> Self {
        Self {
            cell: CellKind::Lstm,
            hidden: 128,
            layers: 2,
            bidirectional: true,
            dropout: 0.1,
            channels: 0,
            look_ahead: 0,
        }
    }
}

/// Scores each frame for each class, to be trained on frame labels or with CTC.
///
/// Its parameters are `rnn.*`, as a `torch.nn` recurrent layer names them, `fc1.*`, and with
/// convolutions `conv1.*` and `conv2.*`.
/// Each method takes a seed for the dropout when training, and `None` when evaluating.
#[derive(Clone, Debug)]
pub struct Acoustic {
    convolutions: Option<Spectral>,
    rnn: Recurrent,
    head: Linear,
    look_ahead: usize,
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
        Self::with_planes(config, [1, features], classes, builder)
    }

    /// The same for rows of `[planes, bands]` values, such as stacked frames or deltas. Convolutions
    /// take the planes as channels.
    pub fn with_planes(
        config: &AcousticConfig,
        shape @ [planes, bands]: [usize; 2],
        classes: usize,
        builder: VarBuilder,
    ) -> Result<Self> {
        if config.look_ahead > MOST_LOOK_AHEAD {
            let steps = config.look_ahead;
            bail!("look_ahead must be at most {MOST_LOOK_AHEAD}, not {steps}");
        }
        let convolutions = (config.channels > 0)
            .then(|| Spectral::new(shape, config.channels, &builder))
            .transpose()?;
        let features = convolutions
            .as_ref()
            .map_or(planes.saturating_mul(bands), Spectral::outputs);
        let stack = RecurrentConfig::new(features, config.hidden)
            .layers(config.layers)
            .bidirectional(config.bidirectional)
            .dropout(config.dropout as f32);
        let rnn = Recurrent::new(config.cell.into(), stack, builder.pp("rnn"))?;
        Ok(Self {
            convolutions,
            rnn,
            head: Linear::new(stack.output(), classes, builder.pp("fc1"))?,
            look_ahead: config.look_ahead,
        })
    }

    /// What the [`head`](Self::head) reads at every frame.
    pub fn hidden(&self, frames: &Packed, training: Option<Seed>) -> Result<Packed> {
        if self.look_ahead == 0 {
            return encode(&self.rnn, &self.convolve(frames)?, training);
        }
        let longer = followed_by_zeros(frames, self.look_ahead)?;
        let late = encode(&self.rnn, &self.convolve(&longer)?, training)?;
        // Every sequence has the first steps, so they are the first rows.
        let packing = frames.packing();
        let early = self.look_ahead * packing.sequences();
        let rows = late.rows().narrow(0, early, packing.rows())?;
        Packed::new(rows, packing.clone())
    }

    /// The same for the next frames of a unidirectional model's streams, whose `state` it advances.
    /// A stream starts from `None`. Its rows come `look_ahead` steps late: drop that many at the
    /// start, and end it with as many frames of zeros.
    pub fn hidden_after(&self, frames: &Packed, state: &mut Option<State>) -> Result<Packed> {
        let output = self.rnn.forward(&self.convolve(frames)?, state.as_ref())?;
        *state = Some(output.last.carry()?);
        Ok(output.steps)
    }

    /// The layer that gives the logits.
    pub fn head(&self) -> &Linear {
        &self.head
    }

    fn convolve(&self, frames: &Packed) -> Result<Packed> {
        let frames = frames.to_device(self.head.weight().device())?;
        match &self.convolutions {
            Some(convolutions) => frames.apply(convolutions),
            None => Ok(frames),
        }
    }

    /// The logits of every frame.
    pub fn logits(&self, frames: &Packed, training: Option<Seed>) -> Result<Packed> {
        self.hidden(frames, training)?.apply(&self.head)
    }

    /// Cross-entropy against a label for each frame. The logits are never held all at once.
    pub fn frame_loss(
        &self,
        frames: &Packed,
        labels: &Packed,
        training: Option<Seed>,
    ) -> Result<Loss> {
        CrossEntropy::default().of_linear(&self.head, &self.hidden(frames, training)?, labels)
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

/// The batch with `steps` rows of zeros after each sequence.
fn followed_by_zeros(frames: &Packed, steps: usize) -> Result<Packed> {
    let (own, rows) = (frames.packing(), frames.rows());
    let lengths = own.lengths().iter().map(|length| length + steps);
    let longer = Packing::new(&Vec::from_iter(lengths));
    let mut sources = vec![own.rows(); longer.rows()];
    for sequence in 0..own.sequences() {
        for (to, from) in longer.rows_of(sequence).zip(own.rows_of(sequence)) {
            sources[to] = from;
        }
    }
    let width = rows.dim(1)?;
    let zeros = Tensor::zeros((1, width), rows.dtype(), rows.device())?;
    let rows = pick_rows(&[rows, &zeros], sources, (longer.rows(), width))?;
    Packed::new(rows, longer)
}
