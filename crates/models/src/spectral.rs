//! Convolutions along frequency, so that a sound is known again in a higher or lower voice.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use refrain_tensor::{Conv1d, ConvStack, max_pool};

const WIDTHS: [usize; 2] = [7, 3];
/// The bands that become one between the two convolutions.
const POOLED: usize = 3;

/// `conv1`, ReLU, max pooling, `conv2` to half the channels, and ReLU.
#[derive(Clone, Debug)]
pub(crate) struct Spectral {
    stages: [ConvStack; 2],
    planes: usize,
    bands: usize,
}

impl Spectral {
    pub fn new([planes, bands]: [usize; 2], channels: usize, builder: &VarBuilder) -> Result<Self> {
        let first = Conv1d::new(planes, channels, WIDTHS[0], builder.pp("conv1"))?;
        let half = channels.div_ceil(2);
        let second = Conv1d::new(channels, half, WIDTHS[1], builder.pp("conv2"))?;
        let alone = |layer| ConvStack::new(vec![vec![layer]]);
        Ok(Self {
            stages: [alone(first)?, alone(second)?],
            planes,
            bands,
        })
    }

    /// The values in a row of its output.
    pub fn outputs(&self) -> usize {
        self.stages[1].outputs() * self.bands.div_ceil(POOLED)
    }
}

impl Module for Spectral {
    fn forward(&self, rows: &Tensor) -> Result<Tensor> {
        let ([first, second], steps) = (&self.stages, rows.dim(0)?);
        let wide = first.forward(&rows.reshape((steps, self.planes, self.bands))?)?;
        let wide = wide.reshape((steps, first.outputs(), self.bands))?;
        second.forward(&max_pool(&wide, POOLED)?)
    }
}
