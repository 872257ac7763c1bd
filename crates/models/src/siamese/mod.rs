//! Whether two questions ask the same, by one LSTM that reads them both.

mod concat;
mod marks;
mod pooled;

use candle_core::{Device, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_tensor::fused::invalid;
use refrain_tensor::{Embedding, Packed, Packing, Pooling, Seed, dropout};
use serde::{Deserialize, Serialize};

use concat::Concat;
use pooled::Pooled;

/// How a [`Siamese`] model brings its two questions together.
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
    /// Whether [`Siamese::compare`] can score a pair from its two encodings.
    pub fn compares_encodings(self) -> bool {
        self == Self::Pooled
    }
}

/// The layers of a [`Siamese`] model. The rows of its embedding come from the vocabulary.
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
}

impl SiameseConfig {
    /// The usual sizes of this kind.
    pub fn of(kind: SiameseKind) -> Self {
        let (hidden, max_tokens) = if kind == SiameseKind::Concat {
            (100, 35)
        } else {
            (80, 64)
        };
        Self {
            kind,
            embedding: 64,
            hidden,
            layers: 1,
            dropout: 0.2,
            max_tokens,
            both_orders: true,
        }
    }
}

impl Default for SiameseConfig {
    fn default() -> Self {
        Self::of(SiameseKind::Pooled)
    }
}

/// The dropout of one call, which is none outside training.
#[derive(Clone, Copy)]
struct Noise(f32, Option<Seed>);

impl Noise {
    fn full(self, place: &str, input: &Tensor) -> Result<Tensor> {
        self.1.map_or_else(
            || Ok(input.clone()),
            |seed| dropout(input, self.0, seed.named(place)),
        )
    }

    fn half(self, place: &str, input: &Tensor) -> Result<Tensor> {
        Self(self.0 / 2.0, self.1).full(place, input)
    }

    fn run(self, lstm: &refrain_rnn::Lstm, input: &Packed) -> Result<refrain_rnn::Output> {
        match self.1 {
            Some(seed) => lstm.forward_train(input, None, seed.named("lstm")),
            None => lstm.forward(input, None),
        }
    }
}

#[derive(Clone, Debug)]
enum Network {
    Concat(Concat),
    Pooled(Pooled),
}

/// Gives a pair of questions two logits: that they differ, and that they are duplicates.
///
/// A batch has the two questions of each pair one after the other, and the LSTM runs once over
/// all of them. No state passes between batches. The parameters are `word_embeddings.weight`,
/// `lstm.*` and `fc1.*`.
#[derive(Clone, Debug)]
pub struct Siamese {
    config: SiameseConfig,
    embedding: Embedding,
    network: Network,
}

impl Siamese {
    /// The name of the embedding's parameter. Its gradient has only the rows that were used.
    pub const EMBEDDING: &str = "word_embeddings.weight";
    /// The id that stands for no token.
    pub const PADDING: u32 = 0;

    /// A model of ids below `rows`.
    pub fn new(config: &SiameseConfig, rows: usize, builder: VarBuilder) -> Result<Self> {
        Ok(Self {
            config: *config,
            embedding: Embedding::new(rows, config.embedding, builder.pp("word_embeddings"))?
                .sparse(),
            network: match config.kind {
                SiameseKind::Concat => Network::Concat(Concat::new(config, builder)?),
                SiameseKind::Pooled => {
                    Network::Pooled(Pooled::new(config, config.embedding, builder)?)
                }
                SiameseKind::Aligned => Network::Pooled(Pooled::new(
                    config,
                    marks::width(config.embedding),
                    builder,
                )?),
            },
        })
    }

    /// The sizes and options.
    pub fn config(&self) -> &SiameseConfig {
        &self.config
    }

    /// The steps that the LSTM takes over a question of this many tokens.
    pub fn steps(&self, tokens: usize) -> usize {
        match self.network {
            Network::Concat(_) => self.config.max_tokens,
            Network::Pooled(_) => tokens.min(self.config.max_tokens),
        }
    }

    /// The ids of some questions as a batch, each cut or padded to its [`steps`](Self::steps).
    pub fn pack(&self, questions: &[&[u32]]) -> Result<Packed> {
        let packing = Packing::new(
            &questions
                .iter()
                .map(|ids| self.steps(ids.len()))
                .collect::<Vec<_>>(),
        );
        let mut rows = vec![Self::PADDING; packing.rows()];
        for (sequence, ids) in questions.iter().enumerate() {
            packing
                .rows_of(sequence)
                .zip(*ids)
                .for_each(|(row, &id)| rows[row] = id);
        }
        Packed::new(
            Tensor::new(rows, self.embedding.weight().device())?,
            packing,
        )
    }

    /// `[pairs, 2]` from a [`pack`](Self::pack)ed batch. Pass a seed for the dropout when training.
    pub fn logits(&self, ids: &Packed, training: Option<Seed>) -> Result<Tensor> {
        let (questions, noise) = (
            ids.lengths().len(),
            Noise(self.config.dropout as f32, training),
        );
        if questions == 0 || !questions.is_multiple_of(2) {
            return Err(invalid(format!("{questions} questions do not make pairs")));
        }
        let words = ids.apply(&self.embedding)?;
        match &self.network {
            Network::Concat(network) => {
                network.logits(&words, noise, self.config.both_orders && training.is_none())
            }
            Network::Pooled(network) => {
                let input = match self.config.kind {
                    SiameseKind::Aligned => marks::add(ids, &words, &self.embedding, noise)?,
                    _ => words,
                };
                let encodings = network.encode(&input, noise)?;
                let side = |first| pick(&encodings, (first..questions as u32).step_by(2));
                network.compare(&side(0)?, &side(1)?, noise)
            }
        }
    }

    /// `[questions, encoding_width]`: a vector of each question alone, near to those of similar
    /// ones. For a kind that cannot [`compare`](Self::compare) them, it is the mean of the tokens'.
    pub fn encode(&self, ids: &Packed) -> Result<Tensor> {
        let words = ids.apply(&self.embedding)?;
        match self.comparing() {
            Some(network) => network.encode(&words, Noise(0.0, None)),
            None => words.pool(Pooling::Mean),
        }
    }

    /// The values in an encoding.
    pub fn encoding_width(&self) -> usize {
        self.comparing()
            .map_or(self.config.embedding, Pooled::width)
    }

    /// The [`logits`](Self::logits) of pairs whose questions are already encoded.
    pub fn compare(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let network = self
            .comparing()
            .ok_or_else(|| invalid("only a pooled model can compare encodings"))?;
        network.compare(left, right, Noise(0.0, None))
    }

    fn comparing(&self) -> Option<&Pooled> {
        match &self.network {
            Network::Pooled(network) if self.config.kind.compares_encodings() => Some(network),
            _ => None,
        }
    }
}

/// Some rows of a matrix.
fn pick(matrix: &Tensor, rows: impl Iterator<Item = u32>) -> Result<Tensor> {
    Tensor::from_iter(rows, &Device::Cpu)?.apply(&Embedding::from_weight(matrix.clone())?)
}
