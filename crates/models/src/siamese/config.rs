//! The kinds of Siamese model, and their sizes.

use serde::{Deserialize, Serialize};

/// The id that stands for no token.
pub(super) const PADDING: u32 = 0;

/// How a [`Siamese`](crate::Siamese) model brings its two questions together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SiameseKind {
    /// An LSTM runs through each question and its padding. All outputs and both final states go
    /// side by side into three linear layers.
    Concat,
    /// A BiLSTM and pooling make a vector of each question alone, and the two are contrasted.
    Pooled,
    /// As `Pooled`, but each token is first told how well it matches the other question.
    Aligned,
}

impl SiameseKind {
    /// Whether [`compare`](crate::Siamese::compare) can score a pair from its two encodings.
    pub fn compares_encodings(self) -> bool {
        self == Self::Pooled
    }
}

/// The layers of a [`Siamese`](crate::Siamese) model. Its embedding has the vocabulary's rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SiameseConfig {
    /// The kind of model.
    pub kind: SiameseKind,
    /// The values in a token's vector.
    pub embedding: usize,
    /// The LSTM's units in each direction.
    pub hidden: usize,
    /// Its layers.
    pub layers: usize,
    /// The dropout on what the linear layers read of the LSTM, in training. Half of it applies
    /// between them, and between the LSTM's layers.
    pub dropout: f64,
    /// Longer questions are cut. `Concat` pads shorter ones.
    pub max_tokens: usize,
    /// Whether `Concat`, outside training, takes the mean of the logits of both orders of a pair.
    /// The other kinds are symmetric anyway.
    pub both_orders: bool,
    /// How many networks are trained side by side, each with an embedding of its own. The model
    /// predicts with the mean of their logits. `Pooled` has one, so that it can compare encodings.
    pub members: usize,
}

impl SiameseConfig {
    /// The usual sizes of this kind.
    pub fn of(kind: SiameseKind) -> Self {
        let (hidden, max_tokens) = match kind {
            SiameseKind::Concat => (100, 35),
            _ => (80, 64),
        };
        Self {
            kind,
            embedding: 64,
            hidden,
            layers: 1,
            dropout: 0.2,
            max_tokens,
            both_orders: true,
            members: 1,
        }
    }
}

impl Default for SiameseConfig {
    fn default() -> Self {
        Self::of(SiameseKind::Pooled)
    }
}

/// What a [`Siamese`](crate::Siamese) model takes from its data.
#[derive(Clone, Copy, Debug)]
pub struct SiameseShape {
    /// The logits of a pair.
    pub outputs: usize,
    /// Whether they may depend on which text is the first.
    pub is_ordered: bool,
    /// The values of a token that a frozen encoder gives, or 0 for a model of ids.
    pub encoder: usize,
    /// The values of a pair that the head reads too.
    pub likenesses: usize,
}

impl SiameseShape {
    /// That of a model that tells duplicates by their ids.
    pub const PLAIN: Self = Self {
        outputs: 2,
        is_ordered: false,
        encoder: 0,
        likenesses: 0,
    };
}
