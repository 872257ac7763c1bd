//! Dropout at each place in a Siamese model.

use candle_core::{Result, Tensor};
use refrain_tensor::{Packed, Seed, dropout};

/// The dropout of one call, which is none outside training.
#[derive(Clone, Copy)]
pub(super) struct Noise(pub f32, pub Option<Seed>);

impl Noise {
    pub fn full(self, place: &str, input: &Tensor) -> Result<Tensor> {
        match self.1 {
            Some(seed) => dropout(input, self.0, seed.named(place)),
            None => Ok(input.clone()),
        }
    }

    pub fn half(self, place: &str, input: &Tensor) -> Result<Tensor> {
        Self(self.0 / 2.0, self.1).full(place, input)
    }

    pub fn run(self, lstm: &refrain_rnn::Lstm, input: &Packed) -> Result<refrain_rnn::Output> {
        match self.1 {
            Some(seed) => lstm.forward_train(input, None, seed.named("lstm")),
            None => lstm.forward(input, None),
        }
    }
}
