//! The workloads: whole training steps on random data, through the public models.

use anyhow::Result;
use candle_core::{Device, Tensor};
use clap::ValueEnum;
use rand::Rng;
use refrain_models::{Acoustic, AcousticConfig, CellKind, Tagger, TaggerConfig};
use refrain_rnn::{Cell, Lstm, LstmConfig};
use refrain_tensor::{CrossEntropy, Packed, Packing, Parameters, Seed, mse};

use crate::prepared::{Prepared, Variation, random_rows, scaled};

/// The frames for each label of a CTC target.
const FRAMES_PER_LABEL: usize = 5;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// A tanh RNN 13→32 and 8,845 frame classes, on 8 sequences of 200 to 700
    Acoustic,
    /// A shared LSTM 50→100 and a head on all its outputs, on 64 pairs of 35 tokens
    Siamese,
    /// An LSTM 16→16 and MSE, on 128 sequences of 20
    SmallLstm,
    /// Convolutions over 9 features × 10 layers, two GRU layers 160→64 and MSE, on 40 sequences of 730
    CnnGru,
    /// Two BiGRU layers 32→32 and 5 classes, on 8 sequences of 700 to 1181
    Sleep,
    /// Three BiLSTM layers 40→256 and CTC over 29 classes, on 16 sequences of 150 to 400
    Ctc,
}

struct Shape {
    features: usize,
    layers: AcousticConfig,
    /// Zero without an output layer.
    classes: usize,
    batch: usize,
    lengths: [usize; 2],
}

impl Shape {
    /// Lengths evenly spaced from the longest to the shortest.
    fn packing(&self, variation: Variation) -> Packing {
        let batch = scaled(self.batch, variation.batch);
        let [shortest, longest] = self.lengths.map(|length| length as f64 * variation.length);
        let shortest = match variation.full_length {
            true => longest,
            false => shortest,
        };
        let length = |index: usize| {
            let length = longest - (longest - shortest) * index as f64 / (batch - 1).max(1) as f64;
            (length.round() as usize).max(1)
        };
        Packing::new(&Vec::from_iter((0..batch).map(length)))
    }

    /// Each weight takes part in three products, except that the input needs no gradient.
    fn operations(&self, rows: usize) -> f64 {
        let AcousticConfig { hidden, layers, .. } = self.layers;
        let output = hidden * (1 + usize::from(self.layers.bidirectional));
        let gates = Cell::from(self.layers.cell).gates() * output;
        let weights = gates * (self.features + (layers - 1) * output + layers * hidden)
            + output * self.classes;
        2.0 * rows as f64 * (3 * weights - gates * self.features) as f64
    }
}

impl Workload {
    pub fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |value| value.get_name().to_owned())
    }

    /// `None` for one that is not a stack and a layer on each step.
    fn shape(self) -> Option<Shape> {
        let shape = |features, cell, (hidden, layers, bidirectional), classes, batch, lengths| {
            let mut config = AcousticConfig::default();
            (config.cell, config.hidden, config.layers) = (cell, hidden, layers);
            (config.bidirectional, config.dropout) = (bidirectional, 0.0);
            Shape {
                features,
                layers: config,
                classes,
                batch,
                lengths,
            }
        };
        Some(match self {
            Self::Siamese | Self::CnnGru => return None,
            Self::Acoustic => shape(13, CellKind::Rnn, (32, 1, false), 8845, 8, [200, 700]),
            Self::SmallLstm => shape(16, CellKind::Lstm, (16, 1, false), 0, 128, [20, 20]),
            Self::Sleep => shape(32, CellKind::Gru, (32, 2, true), 5, 8, [700, 1181]),
            Self::Ctc => shape(40, CellKind::Lstm, (256, 3, true), 29, 16, [150, 400]),
        })
    }

    /// The lengths of its sequences, if it is a stack and a layer on each step.
    pub fn packing(self, variation: Variation) -> Option<Packing> {
        Some(self.shape()?.packing(variation))
    }

    pub fn prepare(self, variation: Variation) -> Result<Prepared> {
        let Some(shape) = self.shape() else {
            return match self {
                Self::CnnGru => crate::cnn_gru::prepare(variation),
                _ => crate::siamese::prepare(variation),
            };
        };
        let (parameters, seed) = (Parameters::seeded(0), Seed::new(0));
        let (packing, mut rng) = (shape.packing(variation), seed.rng());
        let (features, layers) = (shape.features, shape.layers);
        let input = random_rows(&packing, &[features], variation.mean(features), seed.at(0))?;
        let model = || Acoustic::new(&layers, features, shape.classes, parameters.builder());
        let classes = shape.classes as u32;

        let kept_input = input.clone();
        let kept_targets;
        let loss: Box<dyn Fn() -> _> = match self {
            Self::SmallLstm => {
                let config = LstmConfig::new(features, layers.hidden);
                let lstm = Lstm::new(config, parameters.builder())?;
                let targets = random_rows(&packing, &[layers.hidden], 0.0, seed.at(1))?;
                kept_targets = targets.clone();
                Box::new(move || mse(&lstm.forward(&input, None)?.steps, &targets))
            }
            Self::Ctc => {
                let target = |frames: &usize| {
                    let labels = 0..frames / FRAMES_PER_LABEL;
                    Vec::from_iter(labels.map(|_| rng.random_range(1..classes)))
                };
                let model = model()?;
                let targets = Vec::from_iter(packing.lengths().iter().map(target));
                let tensors = targets.iter().map(|ids| Tensor::new(&**ids, &Device::Cpu));
                kept_targets = Packed::from_sequences(&tensors.collect::<Result<Vec<_>, _>>()?)?;
                Box::new(move || Ok(model.ctc_loss(&input, &targets, Some(seed))?.loss))
            }
            _ => {
                let labels = (0..packing.rows()).map(|_| rng.random_range(0..classes));
                let labels = Tensor::from_iter(labels, &Device::Cpu)?;
                let labels = Packed::new(labels, packing.clone())?;
                kept_targets = labels.clone();
                if let Self::Sleep = self {
                    let mut config = TaggerConfig::default();
                    (config.hidden, config.layers) = (layers.hidden, layers.layers);
                    config.dropout = layers.dropout;
                    let model =
                        Tagger::new(&config, features, shape.classes, parameters.builder())?;
                    let criterion = CrossEntropy::default();
                    Box::new(move || model.loss(&input, &labels, &criterion, Some(seed)))
                } else {
                    let model = model()?;
                    Box::new(move || model.frame_loss(&input, &labels, Some(seed)))
                }
            }
        };
        let operations = shape.operations(packing.rows());
        let data = [kept_input, kept_targets];
        Prepared::new(loss, (&parameters, data), operations, variation)
    }
}
