//! Whether two questions ask the same, by one LSTM that reads them both.

mod concat;
mod config;
mod marks;
mod noise;
mod pooled;

use candle_core::{Device, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_tensor::fused::invalid;
use refrain_tensor::{CrossEntropy, Embedding, Linear, Loss, Packed, Packing, Pooling, Seed};

use crate::members::{Members, mean_output};
use concat::Concat;
pub use config::{SiameseConfig, SiameseKind, SiameseShape};
use noise::Noise;
use pooled::Pooled;

#[derive(Clone, Debug)]
enum Network {
    Concat(Concat),
    Pooled(Pooled),
    Aligned(Pooled),
}

/// What makes a token's vector.
#[derive(Clone, Debug)]
enum Input {
    Ids(Embedding),
    /// Of what an encoder gave.
    Values(Linear),
}

/// A whole network. Members that shared an embedding made the same mistakes.
#[derive(Clone, Debug)]
struct Member {
    input: Input,
    network: Network,
}

impl Member {
    fn new(
        config: &SiameseConfig,
        rows: usize,
        shape: SiameseShape,
        builder: VarBuilder,
    ) -> Result<Self> {
        let width = config.embedding;
        let input = match shape.encoder {
            0 => Input::Ids(Embedding::new(rows, width, builder.pp("word_embeddings"))?.sparse()),
            values => Input::Values(Linear::new(values, width, builder.pp("projection"))?),
        };
        let network = match config.kind {
            SiameseKind::Concat => Network::Concat(Concat::new(config, builder)?),
            SiameseKind::Aligned if shape.encoder == 0 => {
                Network::Aligned(Pooled::new(config, marks::width(width), shape, builder)?)
            }
            _ => Network::Pooled(Pooled::new(config, width, shape, builder)?),
        };
        Ok(Self { input, network })
    }

    fn words(&self, tokens: &Packed, noise: Noise) -> Result<Packed> {
        match &self.input {
            Input::Ids(embedding) => tokens.apply(embedding),
            Input::Values(layer) => {
                let tokens = tokens.to_device(layer.weight().device())?;
                tokens.apply(&|rows: &Tensor| noise.half("words", &rows.apply(layer)?))
            }
        }
    }

    fn logits(
        &self,
        ids: &Packed,
        likenesses: Option<&Tensor>,
        noise: Noise,
        both_orders: bool,
    ) -> Result<Tensor> {
        let words = self.words(ids, noise)?;
        match (&self.network, &self.input) {
            (Network::Concat(network), _) => network.logits(&words, noise, both_orders),
            (Network::Aligned(network), Input::Ids(embedding)) => {
                network.logits(&marks::add(ids, &words, embedding, noise)?, None, noise)
            }
            (Network::Pooled(network) | Network::Aligned(network), _) => {
                network.logits(&words, likenesses, noise)
            }
        }
    }
}

/// Gives a pair of questions two logits: that they differ, and that they are duplicates.
///
/// A batch has the two questions of each pair one after the other, and the LSTM runs once over
/// all of them. No state passes between batches. The parameters are `word_embeddings.weight`,
/// `lstm.*` and `fc1.*`; those of further members begin with `members.1.` and so on.
#[derive(Clone, Debug)]
pub struct Siamese {
    config: SiameseConfig,
    members: Members<Member>,
}

impl Siamese {
    /// How the name of each embedding's parameter ends. Its gradient has only the rows that were used.
    pub const EMBEDDING: &str = "word_embeddings.weight";
    /// The id that stands for no token.
    pub const PADDING: u32 = config::PADDING;

    /// A model of ids below `rows`.
    pub fn new(config: &SiameseConfig, rows: usize, builder: VarBuilder) -> Result<Self> {
        Self::of_shape(config, rows, SiameseShape::PLAIN, builder)
    }

    /// The same with other outputs, or on an encoder's values in place of ids. `Concat` has neither.
    #[doc(hidden)]
    pub fn of_shape(
        config: &SiameseConfig,
        rows: usize,
        shape: SiameseShape,
        builder: VarBuilder,
    ) -> Result<Self> {
        if config.kind == SiameseKind::Concat && (shape.outputs != 2 || shape.encoder > 0) {
            return Err(invalid(
                "concat only tells duplicates, and takes no encoder; leave out `model.kind`",
            ));
        }
        if config.members > 1 && config.kind.compares_encodings() {
            let cause = format!("a pooled model has one member, not {}", config.members);
            return Err(invalid(cause));
        }
        let member = |builder: VarBuilder| Member::new(config, rows, shape, builder);
        Ok(Self {
            config: *config,
            members: Members::new(config.members, &builder, member)?,
        })
    }

    /// The sizes and options.
    pub fn config(&self) -> &SiameseConfig {
        &self.config
    }

    /// The steps that the LSTM takes over a question of this many tokens.
    pub fn steps(&self, tokens: usize) -> usize {
        match self.config.kind {
            SiameseKind::Concat => self.config.max_tokens,
            _ => tokens.min(self.config.max_tokens),
        }
    }

    /// The ids of some questions as a batch, each cut or padded to its [`steps`](Self::steps).
    pub fn pack(&self, questions: &[&[u32]]) -> Result<Packed> {
        let lengths = Vec::from_iter(questions.iter().map(|ids| self.steps(ids.len())));
        let packing = Packing::new(&lengths);
        let mut rows = vec![Self::PADDING; packing.rows()];
        for (sequence, ids) in questions.iter().enumerate() {
            for (row, &id) in packing.rows_of(sequence).zip(*ids) {
                rows[row] = id;
            }
        }
        Packed::new(Tensor::new(rows, &Device::Cpu)?, packing)
    }

    /// `[pairs, 2]` from a [`pack`](Self::pack)ed batch. Pass a seed for the dropout when training.
    pub fn logits(&self, ids: &Packed, training: Option<Seed>) -> Result<Tensor> {
        mean_output(&self.each_logits(ids, None, training)?)
    }

    /// The cross-entropy against a label for each pair. Each member is scored on its own.
    pub fn loss(&self, ids: &Packed, labels: &Tensor, training: Option<Seed>) -> Result<Loss> {
        let logits = self.each_logits(ids, None, training)?;
        let labels = Tensor::cat(&vec![labels; logits.len()], 0)?;
        CrossEntropy::default().of_logits(&Tensor::cat(&logits, 0)?, &labels)
    }

    /// Each member's logits. `likenesses` are `[pairs, values]`.
    #[doc(hidden)]
    pub fn each_logits(
        &self,
        ids: &Packed,
        likenesses: Option<&Tensor>,
        training: Option<Seed>,
    ) -> Result<Vec<Tensor>> {
        let questions = ids.lengths().len();
        if questions == 0 || !questions.is_multiple_of(2) {
            return Err(invalid(format!("{questions} questions do not make pairs")));
        }
        let both_orders = self.config.both_orders && training.is_none();
        self.members.each(training, |member, seed| {
            let noise = Noise(self.config.dropout as f32, seed);
            member.logits(ids, likenesses, noise, both_orders)
        })
    }

    /// `[questions, encoding_width]`: a vector of each question alone, near to those of similar
    /// ones. For a kind that cannot [`compare`](Self::compare) them, it is the mean of the tokens'.
    pub fn encode(&self, ids: &Packed) -> Result<Tensor> {
        let words = self.members.first().words(ids, Noise(0.0, None))?;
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
        let Some(network) = self.comparing() else {
            return Err(invalid("only a pooled model can compare encodings"));
        };
        let device = network.device();
        let (left, right) = (left.to_device(device)?, right.to_device(device)?);
        network.compare(&left, &right, None, Noise(0.0, None))
    }

    fn comparing(&self) -> Option<&Pooled> {
        match &self.members.first().network {
            Network::Pooled(network) => Some(network),
            _ => None,
        }
    }
}
