//! What a model file holds, and the network that it describes.

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use refrain_dataset::Layout;
use refrain_models::{Forecaster, Regressor, RegressorConfig, RegressorKind, RegressorOptions};
use refrain_recipes_core::{Result, ensure_model};
use refrain_tensor::{Packed, Packing};
use serde::{Deserialize, Serialize};

use crate::Transform;
use crate::baselines::BaselineRules;
use crate::calibration::Calibration;
use crate::encoder::Encoder;
use crate::segments::Gatherer;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "series";

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    pub layout: Layout,
    pub transform: Transform,
    pub encoder: Encoder,
    pub network: RegressorConfig,
    pub baselines: BaselineRules,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// The share of values that its intervals should hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<f64>,
    /// A run adds it when it ends.
    #[serde(default, skip_serializing_if = "Calibration::is_empty")]
    pub calibration: Calibration,
}

#[derive(Clone, Debug)]
pub(crate) enum Network {
    /// It reads a row at a time.
    Steps(Regressor),
    /// It reads the look-back of each origin anew.
    Segments(Forecaster),
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Network;

    fn build(&self, builder: VarBuilder) -> Result<Network> {
        let (layout, encoder, rules) = (&self.layout, &self.encoder, &self.baselines);
        let (horizon, outputs) = (encoder.horizon(), encoder.outputs());
        ensure_model!(
            layout.is_sound()
                && encoder.fits(layout)
                && rules.history.iter().all(|history| history.fits(horizon))
                && rules.means.len() == layout.targets.len()
                && [0, layout.targets.len()].contains(&self.calibration.trust.len())
                && [0, outputs].contains(&rules.ridge.len())
                && [0, self.interval.map_or(0, |_| outputs)].contains(&self.calibration.ends.len()),
            "its columns, scalers and baselines do not fit each other"
        );
        if let Some(Gatherer { shape, .. }) = self.gatherer() {
            let network = Forecaster::new(&self.network, shape, builder)?;
            return Ok(Network::Segments(network));
        }
        let options = RegressorOptions {
            bidirectional: encoder.fill.is_some(),
            has_scales: self.interval.is_some(),
        };
        let network = Regressor::with(&self.network, self.step().1, outputs, options, builder)?;
        Ok(Network::Steps(network))
    }
}

impl Description {
    pub fn gatherer(&self) -> Option<Gatherer<'_>> {
        Gatherer::of(&self.encoder, &self.layout, self.interval.is_some())
    }

    /// Whether its network reads a row at a time, and can go on from the state after the last.
    pub fn carries_state(&self) -> bool {
        self.encoder.segments().is_none() && self.encoder.fill.is_none()
    }

    /// The ends of an output's interval, in its target's units.
    pub fn bounds(&self, output: usize, scaled: f64, scales: &[f64]) -> Option<[f64; 2]> {
        let (ends, scale) = (self.calibration.ends.get(output)?, scales.get(output)?);
        Some(ends.map(|end| self.encoder.predicted(output, scaled + end * scale)))
    }

    /// For each value of a step as the network takes it, its place in an encoded row. And the
    /// step's shape.
    pub fn step(&self) -> (Vec<usize>, [usize; 2]) {
        let (places, layers): (Vec<usize>, _) = match self.network.kind {
            RegressorKind::CnnGru => (self.encoder.spread(&self.layout), self.layout.layers()),
            _ => ((0..self.width()).collect(), 1),
        };
        let channels = places.len() / layers;
        (places, [channels, layers])
    }

    /// The values in an encoded row.
    pub fn width(&self) -> usize {
        self.encoder.width(&self.layout)
    }

    /// The network's input, from each sequence's encoded rows.
    pub fn pack(&self, sequences: &[Vec<f32>]) -> Result<Packed> {
        let (places, [channels, layers]) = self.step();
        let width = self.width();
        let lengths = Vec::from_iter(sequences.iter().map(|rows| rows.len() / width));
        let packing = Packing::new(&lengths);
        let mut values = vec![0.0; packing.rows() * places.len()];
        for (sequence, rows) in sequences.iter().enumerate() {
            for (index, row) in packing.rows_of(sequence).zip(rows.chunks_exact(width)) {
                for (value, &place) in values[index * places.len()..].iter_mut().zip(&places) {
                    *value = row[place];
                }
            }
        }
        let rows = Tensor::from_vec(values, (packing.rows(), channels, layers), &Device::Cpu)?;
        Ok(Packed::new(rows, packing)?)
    }
}
