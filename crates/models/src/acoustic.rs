//! The acoustic model: a recurrent stack and a linear layer on every frame.

use candle_core::{Result, Tensor, bail};
use candle_nn::VarBuilder;
use refrain_rnn::{Recurrent, RecurrentConfig, State};
use refrain_tensor::{
    CrossEntropy, Ctc, Linear, Loss, Packed, Packing, Seed, ctc, join, pick_rows,
};
use serde::{Deserialize, Serialize};

use crate::CellKind;
use crate::members::{Members, mean_loss, mean_output};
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
    /// The networks that train side by side, and whose outputs are averaged.
    pub members: usize,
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
            members: 1,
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
    members: Members<Member>,
    look_ahead: usize,
}

#[derive(Clone, Debug)]
struct Member {
    convolutions: Option<Spectral>,
    rnn: Recurrent,
    head: Linear,
}

impl Member {
    fn convolve(&self, frames: &Packed) -> Result<Packed> {
        let frames = frames.to_device(self.head.weight().device())?;
        match &self.convolutions {
            Some(convolutions) => frames.apply(convolutions),
            None => Ok(frames),
        }
    }

    fn hidden(&self, frames: &Packed, look_ahead: usize, seed: Option<Seed>) -> Result<Packed> {
        if look_ahead == 0 {
            return encode(&self.rnn, &self.convolve(frames)?, seed);
        }
        let longer = followed_by_zeros(frames, look_ahead)?;
        let late = encode(&self.rnn, &self.convolve(&longer)?, seed)?;
        // Every sequence has the first steps, so they are the first rows.
        let packing = frames.packing();
        let early = look_ahead * packing.sequences();
        let rows = late.rows().narrow(0, early, packing.rows())?;
        Packed::new(rows, packing.clone())
    }
}

/// The members' `rows` side by side.
fn side_by_side(rows: &[Tensor]) -> Result<Tensor> {
    match rows {
        [only] => Ok(only.clone()),
        all => join(all[0].dim(0)?, &Vec::from_iter(all)),
    }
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
        let members = Members::new(config.members, &builder, |builder| {
            let spectral = || Spectral::new(shape, config.channels, &builder);
            let convolutions = (config.channels > 0).then(spectral).transpose()?;
            let plain = planes.saturating_mul(bands);
            let features = convolutions.as_ref().map_or(plain, Spectral::outputs);
            let stack = RecurrentConfig::new(features, config.hidden)
                .layers(config.layers)
                .bidirectional(config.bidirectional)
                .dropout(config.dropout as f32);
            let rnn = Recurrent::new(config.cell.into(), stack, builder.pp("rnn"))?;
            let head = Linear::new(stack.output(), classes, builder.pp("fc1"))?;
            Ok(Member {
                convolutions,
                rnn,
                head,
            })
        })?;
        Ok(Self {
            members,
            look_ahead: config.look_ahead,
        })
    }

    /// What the [`head`](Self::head) reads at every frame.
    pub fn hidden(&self, frames: &Packed, training: Option<Seed>) -> Result<Packed> {
        let each = self.members.each(training, |member, seed| {
            Ok(member.hidden(frames, self.look_ahead, seed)?.rows().clone())
        })?;
        Packed::new(side_by_side(&each)?, frames.packing().clone())
    }

    /// The same for the next frames of a unidirectional model's streams, whose `state` it advances.
    /// A stream starts from `None`. Its rows come `look_ahead` steps late: drop that many at the
    /// start, and end it with as many frames of zeros.
    pub fn hidden_after(&self, frames: &Packed, state: &mut Option<State>) -> Result<Packed> {
        let advance = |member: &Member, state: Option<&State>, _| {
            let output = member.rnn.forward(&member.convolve(frames)?, state)?;
            Ok((output.steps.rows().clone(), output.last))
        };
        let (each, last) = self.members.each_from(state.as_ref(), None, advance)?;
        *state = Some(last.carry()?);
        Packed::new(side_by_side(&each)?, frames.packing().clone())
    }

    /// The layer that gives the logits, which are the mean of the members'.
    pub fn head(&self) -> Result<Linear> {
        let heads = self.members.each(None, |own, _| Ok(own.head.clone()))?;
        if let [only] = &heads[..] {
            return Ok(only.clone());
        }
        let weights = Vec::from_iter(heads.iter().map(|head| head.weight().clone()));
        let biases = Vec::from_iter(heads.iter().flat_map(|head| head.bias().cloned()));
        let weight = (side_by_side(&weights)? / heads.len() as f64)?;
        Linear::from_weights(weight, Some(mean_output(&biases)?))
    }

    /// The logits of every frame.
    pub fn logits(&self, frames: &Packed, training: Option<Seed>) -> Result<Packed> {
        self.hidden(frames, training)?.apply(&self.head()?)
    }

    /// The logits that CTC trains: each member's, and of several also their mean. Left alone, they
    /// would give a symbol at different frames, and the mean would lose it.
    pub fn each_logits(&self, frames: &Packed, training: Option<Seed>) -> Result<Vec<Packed>> {
        let mut each = self.members.each(training, |member, seed| {
            let hidden = member.hidden(frames, self.look_ahead, seed)?;
            hidden.apply(&member.head)
        })?;
        if each.len() > 1 {
            let rows = Vec::from_iter(each.iter().map(|own| own.rows().clone()));
            each.push(Packed::new(mean_output(&rows)?, frames.packing().clone())?);
        }
        Ok(each)
    }

    /// Cross-entropy against a label for each frame. The logits are never held all at once.
    pub fn frame_loss(
        &self,
        frames: &Packed,
        labels: &Packed,
        training: Option<Seed>,
    ) -> Result<Loss> {
        self.frame_loss_by(&CrossEntropy::default(), frames, labels, training)
    }

    /// The same by another `criterion`. Each member is scored on its own.
    pub fn frame_loss_by(
        &self,
        criterion: &CrossEntropy,
        frames: &Packed,
        labels: &Packed,
        training: Option<Seed>,
    ) -> Result<Loss> {
        mean_loss(&self.members.each(training, |member, seed| {
            let hidden = member.hidden(frames, self.look_ahead, seed)?;
            criterion.of_linear(&member.head, &hidden, labels)
        })?)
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
