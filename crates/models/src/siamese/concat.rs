//! Every output of the LSTM for both questions, side by side.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_rnn::{Lstm, LstmConfig};
use refrain_tensor::fused::invalid;
use refrain_tensor::{Linear, Packed, pick_rows, relu};

use super::config::SiameseConfig;
use super::noise::Noise;

#[derive(Clone, Debug)]
pub(super) struct Concat {
    lstm: Lstm,
    head: [Linear; 3],
}

impl Concat {
    /// The linear layers are numbered as in an `nn.Sequential` whose second entry is the ReLU.
    pub fn new(config: &SiameseConfig, builder: VarBuilder) -> Result<Self> {
        let (hidden, layers, max_tokens) = (config.hidden, config.layers, config.max_tokens);
        let stack = LstmConfig::new(config.embedding, hidden)
            .layers(layers)
            .dropout(config.dropout as f32 / 2.0);
        let (lstm, head) = (Lstm::new(stack, builder.pp("lstm"))?, builder.pp("fc1"));
        let vectors = max_tokens.checked_add(2 * layers);
        let joined = vectors.and_then(|vectors| vectors.checked_mul(2 * hidden));
        let joined = joined.ok_or_else(|| invalid(format!("{max_tokens} tokens are too many")))?;
        let head = [
            Linear::new(joined, 3 * hidden, head.pp(0))?,
            Linear::new(3 * hidden, hidden, head.pp(2))?,
            Linear::new(hidden, 2, head.pp(3))?,
        ];
        Ok(Self { lstm, head })
    }

    pub fn logits(&self, words: &Packed, noise: Noise, both_orders: bool) -> Result<Tensor> {
        let (output, questions) = (noise.run(&self.lstm, words)?, words.lengths().len());
        let (h, c) = (output.last.h()?, output.last.c()?);
        let sources: Vec<&Tensor> = [output.steps.rows(), &h].into_iter().chain(&c).collect();
        let (packing, stack) = (words.packing(), self.lstm.config());
        // The rows of a question's steps, and then of its state in each layer of h and of c.
        let rows_of = |question: usize| {
            let states = (0..2 * stack.layers)
                .map(move |state| packing.rows() + state * questions + question);
            packing.rows_of(question).chain(states)
        };
        let head = |swapped: bool| {
            let order = (0..questions).map(|question| question ^ usize::from(swapped));
            let shape = (questions / 2, self.head[0].weight().dim(1)?);
            let joined = pick_rows(&sources, order.flat_map(rows_of), shape)?;
            let hidden = relu(&self.head[0].forward(&noise.full("joined", &joined)?)?)?;
            self.head[2].forward(&self.head[1].forward(&noise.half("head", &hidden)?)?)
        };
        match both_orders {
            true => (head(false)? + head(true)?)? / 2.0,
            false => head(false),
        }
    }
}
