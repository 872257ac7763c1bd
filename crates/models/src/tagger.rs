//! The tagger: a recurrent stack that labels each step, or the whole sequence.

use candle_core::Result;
use candle_nn::VarBuilder;
use refrain_rnn::{Recurrent, RecurrentConfig};
use refrain_tensor::{CrossEntropy, Linear, Loss, Packed, Packing, Pooling, Seed, join};
use serde::{Deserialize, Serialize};

use crate::CellKind;
use crate::members::{Members, mean_loss, mean_output};
use crate::stack::encode;

/// What gets a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    /// Each step.
    Step,
    /// The sequence, by the maximum and the mean of the stack's outputs.
    Sequence,
}

/// The layers of a [`Tagger`]. The sizes of its input and output come from the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaggerConfig {
    /// What gets a label.
    pub per: Per,
    /// The kind of cell.
    pub cell: CellKind,
    /// The units of each layer in each direction.
    pub hidden: usize,
    /// The number of recurrent layers.
    pub layers: usize,
    /// Whether a step's label may depend on later steps.
    pub bidirectional: bool,
    /// The dropout after each recurrent layer, in training.
    pub dropout: f64,
    /// The networks that train side by side, and whose outputs are averaged.
    pub members: usize,
}

impl Default for TaggerConfig {
    fn default() -> Self {
        Self {
            per: Per::Step,
            cell: CellKind::Gru,
            hidden: 32,
            layers: 2,
            bidirectional: true,
            dropout: 0.4,
            members: 1,
        }
    }
}

/// Scores each step or each sequence for each class.
///
/// Its parameters are `gru.*`, `lstm.*` or `rnn.*`, as `torch.nn` names them, and `out.*`. Each
/// method takes a seed for the dropout when training, and `None` when evaluating. With
/// [`Per::Sequence`], logits and labels are packed as sequences of one step.
#[derive(Clone, Debug)]
pub struct Tagger {
    members: Members<(Recurrent, Linear)>,
    per: Per,
}

impl Tagger {
    /// The parameters that have a row for each class.
    pub const HEAD: [&str; 2] = ["out.weight", "out.bias"];

    /// A model from steps of `features` values to `classes` logits.
    pub fn new(
        config: &TaggerConfig,
        features: usize,
        classes: usize,
        builder: VarBuilder,
    ) -> Result<Self> {
        let stack = RecurrentConfig::new(features, config.hidden)
            .layers(config.layers)
            .bidirectional(config.bidirectional)
            .dropout(config.dropout as f32);
        let name = match config.cell {
            CellKind::Rnn | CellKind::RnnRelu => "rnn",
            CellKind::Lstm => "lstm",
            CellKind::Gru => "gru",
        };
        let width = stack.output() * if config.per == Per::Sequence { 2 } else { 1 };
        let members = Members::new(config.members, &builder, |builder| {
            let rnn = Recurrent::new(config.cell.into(), stack, builder.pp(name))?;
            Ok((rnn, Linear::new(width, classes, builder.pp("out"))?))
        })?;
        Ok(Self {
            members,
            per: config.per,
        })
    }

    /// The logits of all that gets a label.
    pub fn logits(&self, input: &Packed, training: Option<Seed>) -> Result<Packed> {
        let each = self.members.each(training, |member, seed| {
            self.encode(member, input, seed)?.apply(&member.1)
        })?;
        let rows = Vec::from_iter(each.iter().map(|own| own.rows().clone()));
        Packed::new(mean_output(&rows)?, each[0].packing().clone())
    }

    /// The `criterion` of each member's logits against `labels`.
    pub fn loss(
        &self,
        input: &Packed,
        labels: &Packed,
        criterion: &CrossEntropy,
        training: Option<Seed>,
    ) -> Result<Loss> {
        mean_loss(&self.members.each(training, |member, seed| {
            criterion.of_linear(&member.1, &self.encode(member, input, seed)?, labels)
        })?)
    }

    fn encode(
        &self,
        (rnn, head): &(Recurrent, Linear),
        input: &Packed,
        training: Option<Seed>,
    ) -> Result<Packed> {
        let input = &input.to_device(head.weight().device())?;
        let (steps, count) = (encode(rnn, input, training)?, input.lengths().len());
        if self.per == Per::Step {
            return Ok(steps);
        }
        let (largest, mean) = (steps.pool(Pooling::Max)?, steps.pool(Pooling::Mean)?);
        let pooled = join(count, &[&largest, &mean])?;
        Packed::new(pooled, Packing::new(&vec![1; count]))
    }
}
