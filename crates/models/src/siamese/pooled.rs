//! A vector of each question, and a symmetric score of the two.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_rnn::{Lstm, LstmConfig};
use refrain_tensor::{Linear, Packed, Pooling, contrast, join, pick_rows, relu};

use super::config::{SiameseConfig, SiameseKind, SiameseShape};
use super::noise::Noise;

/// The units between the two linear layers.
const HEAD: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct Pooled {
    lstm: Lstm,
    head: [Linear; 2],
    /// Whether the head also reads the sum of the vectors. It must where they hold how well the
    /// tokens matched, since that is alike on both sides.
    with_sum: bool,
    /// Whether it also reads their difference, which tells the first text from the second.
    is_ordered: bool,
}

fn width(stack: &LstmConfig) -> usize {
    2 * (stack.output() + stack.input)
}

impl Pooled {
    pub fn new(
        config: &SiameseConfig,
        input: usize,
        shape: SiameseShape,
        builder: VarBuilder,
    ) -> Result<Self> {
        let stack = LstmConfig::new(input, config.hidden)
            .layers(config.layers)
            .bidirectional(true)
            .dropout(config.dropout as f32 / 2.0);
        let (lstm, head) = (Lstm::new(stack, builder.pp("lstm"))?, builder.pp("fc1"));
        let with_sum = config.kind == SiameseKind::Aligned;
        let features = width(&stack) * (2 + usize::from(with_sum) + usize::from(shape.is_ordered))
            + shape.likenesses;
        let first = Linear::new(features, HEAD, head.pp(0))?;
        let last = match shape.encoder {
            0 => Linear::new(HEAD, shape.outputs, head.pp(2))?,
            _ => crate::regressor::silent(HEAD, shape.outputs, head.pp(2))?,
        };
        Ok(Self {
            lstm,
            head: [first, last],
            is_ordered: shape.is_ordered,
            with_sum,
        })
    }

    pub fn device(&self) -> &candle_core::Device {
        self.head[0].weight().device()
    }

    pub fn width(&self) -> usize {
        width(self.lstm.config())
    }

    /// The maximum and the mean of the LSTM's outputs, and of its inputs: with little data, which
    /// words are there says much that an LSTM would take long to pass on.
    pub fn encode(&self, input: &Packed, noise: Noise) -> Result<Tensor> {
        let steps = noise.run(&self.lstm, input)?.steps;
        let (a, b) = (steps.pool(Pooling::Max)?, steps.pool(Pooling::Mean)?);
        let (c, d) = (input.pool(Pooling::Max)?, input.pool(Pooling::Mean)?);
        join(input.lengths().len(), &[&a, &b, &c, &d])
    }

    pub fn logits(
        &self,
        input: &Packed,
        likenesses: Option<&Tensor>,
        noise: Noise,
    ) -> Result<Tensor> {
        let encodings = self.encode(input, noise)?;
        let side = |first: usize| {
            let rows = (first..input.lengths().len()).step_by(2);
            pick_rows(&[&encodings], rows.clone(), (rows.len(), self.width()))
        };
        self.compare(&side(0)?, &side(1)?, likenesses, noise)
    }

    pub fn compare(
        &self,
        left: &Tensor,
        right: &Tensor,
        likenesses: Option<&Tensor>,
        noise: Noise,
    ) -> Result<Tensor> {
        let (pairs, mut features) = (left.dim(0)?, contrast(left, right)?);
        if self.with_sum {
            features = join(pairs, &[&features, &(left + right)?])?;
        }
        if self.is_ordered {
            features = join(pairs, &[&features, &(left - right)?])?;
        }
        if let Some(likenesses) = likenesses {
            features = join(pairs, &[&features, &likenesses.to_device(left.device())?])?;
        }
        let hidden = relu(&self.head[0].forward(&noise.full("joined", &features)?)?)?;
        self.head[1].forward(&noise.half("head", &hidden)?)
    }
}
