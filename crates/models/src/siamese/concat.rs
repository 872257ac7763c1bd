//! Every output of the LSTM for both questions, side by side.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_rnn::{Lstm, LstmConfig};
use refrain_tensor::fused::invalid;
use refrain_tensor::{Linear, Packed, join, relu};

use super::{Noise, SiameseConfig, pick};

#[derive(Clone, Debug)]
pub(super) struct Concat {
    lstm: Lstm,
    head: [Linear; 3],
}

impl Concat {
    /// The linear layers are numbered as in an `nn.Sequential` whose second entry is the ReLU.
    pub fn new(config: &SiameseConfig, builder: VarBuilder) -> Result<Self> {
        let SiameseConfig {
            embedding,
            hidden,
            layers,
            max_tokens,
            ..
        } = *config;
        let stack = LstmConfig::new(embedding, hidden)
            .layers(layers)
            .dropout(config.dropout as f32 / 2.0);
        let (lstm, head) = (Lstm::new(stack, builder.pp("lstm"))?, builder.pp("fc1"));
        let joined = max_tokens
            .checked_add(2 * layers)
            .and_then(|vectors| vectors.checked_mul(2 * hidden));
        let joined = joined.ok_or_else(|| invalid(format!("{max_tokens} tokens are too many")))?;
        Ok(Self {
            lstm,
            head: [
                Linear::new(joined, 3 * hidden, head.pp(0))?,
                Linear::new(3 * hidden, hidden, head.pp(2))?,
                Linear::new(hidden, 2, head.pp(3))?,
            ],
        })
    }

    pub fn logits(&self, words: &Packed, noise: Noise, both_orders: bool) -> Result<Tensor> {
        let (output, questions) = (noise.run(&self.lstm, words)?, words.lengths().len());
        let mut parts = vec![output.steps.to_padded(0.0)?];
        for state in [output.last.h()?].into_iter().chain(output.last.c()?) {
            parts.push(state.transpose(0, 1)?);
        }
        let sides = join(questions, &parts.iter().collect::<Vec<_>>())?;
        let head = |sides: &Tensor| {
            let hidden = relu(
                &self.head[0].forward(&noise.full("joined", &join(questions / 2, &[sides])?)?)?,
            )?;
            self.head[2].forward(&self.head[1].forward(&noise.half("head", &hidden)?)?)
        };
        if !both_orders {
            return head(&sides);
        }
        (head(&sides)?
            + head(&pick(
                &sides,
                (0..questions as u32).map(|question| question ^ 1),
            )?)?)?
            / 2.0
    }
}
