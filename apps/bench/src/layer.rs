//! One recurrent layer of any shape: training, inference, and the latency of a stream.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use candle_core::{DType, Tensor};
use candle_nn::{AdamW, Optimizer, RNN, VarBuilder, VarMap};
use clap::ValueEnum;
use refrain_rnn::{Cell, Recurrent, RecurrentConfig};
use refrain_tensor::{Packed, Packing, Parameters, Seed, mse};

use crate::measure::time_calls;
use crate::prepared::{Prepared, Variation, random_rows};

/// `CELL,INPUT,HIDDEN,BATCH,LENGTH`, where the cell may begin with `bi`.
#[derive(Clone)]
pub struct Shape {
    pub name: String,
    cell: Cell,
    config: RecurrentConfig,
    batch: usize,
    length: usize,
}

/// What is timed.
#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    /// A training step with MSE
    Train,
    /// A forward pass of the frozen layer
    Infer,
    /// A training step of candle-nn's own layer, with its AdamW
    Candle,
}

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected CELL,INPUT,HIDDEN,BATCH,LENGTH, such as lstm,64,256,16,150 or bigru,8,32,1,500";
        let (kind, sizes) = text.split_once(',').ok_or(EXPECTED)?;
        let cell = match kind.strip_prefix("bi").unwrap_or(kind) {
            "rnn" => Cell::RnnTanh,
            "lstm" => Cell::Lstm,
            "gru" => Cell::Gru,
            _ => return Err(EXPECTED),
        };
        let is_moderate = |size: &usize| (1..=1 << 20).contains(size);
        let size = |text: &str| text.parse().ok().filter(is_moderate);
        let sizes: Option<Vec<usize>> = sizes.split(',').map(size).collect();
        let [input, hidden, batch, length] = sizes.ok_or(EXPECTED)?[..] else {
            return Err(EXPECTED);
        };
        if (batch * length + input + hidden) * (input + hidden) > 1 << 28 {
            return Err("that would take over 8 GB");
        }
        Ok(Self {
            name: text.into(),
            cell,
            config: RecurrentConfig::new(input, hidden).bidirectional(kind.starts_with("bi")),
            batch,
            length,
        })
    }
}

impl Shape {
    pub fn prepare(&self, mode: Mode, variation: Variation) -> Result<Prepared> {
        let packing = variation.packing(self.batch, self.length);
        let input = random_rows(&packing, &[self.config.input], 0.0, Seed::new(0))?;
        let targets = random_rows(&packing, &[self.config.output()], 0.0, Seed::new(1))?;
        let operations = |[of_input, of_hidden]: [usize; 2]| {
            let columns = of_input * self.config.input + of_hidden * self.config.hidden;
            let weights = self.cell.gates() * self.config.output() * columns;
            2.0 * packing.rows() as f64 * weights as f64
        };
        let parameters = Parameters::seeded(0);
        let layer = Recurrent::new(self.cell, self.config, parameters.builder())?;
        match mode {
            Mode::Train => {
                let data = [input.clone(), targets.clone()];
                let loss = move || mse(&layer.forward(&input, None)?.steps, &targets);
                let operations = operations([2, 3]);
                Prepared::new(Box::new(loss), (&parameters, data), operations, variation)
            }
            Mode::Infer => {
                let frozen = layer.freeze()?;
                let forward = move || {
                    let steps = frozen.forward(&input, None)?.steps;
                    Ok(steps.rows().get(0)?.get(0)?.to_scalar()?)
                };
                Ok(Prepared::of_step(forward, operations([1, 1])))
            }
            Mode::Candle => self.in_candle(&input, &targets, operations([2, 3])),
        }
    }

    fn in_candle(&self, input: &Packed, targets: &Packed, operations: f64) -> Result<Prepared> {
        let (weights, features, hidden) = (VarMap::new(), self.config.input, self.config.hidden);
        let builder = VarBuilder::from_varmap(&weights, DType::F32, input.rows().device());
        type Forward = Box<dyn Fn(&Tensor) -> candle_core::Result<Tensor>>;
        let forward: Forward = match (self.cell, self.config.bidirectional) {
            (Cell::Lstm, false) => {
                let layer = candle_nn::lstm(features, hidden, Default::default(), builder)?;
                Box::new(move |input| layer.states_to_tensor(&layer.seq(input)?))
            }
            (Cell::Gru, false) => {
                let layer = candle_nn::gru(features, hidden, Default::default(), builder)?;
                Box::new(move |input| {
                    let states = layer.seq(input)?;
                    Tensor::stack(&Vec::from_iter(states.iter().map(|state| state.h())), 1)
                })
            }
            _ => bail!("candle-nn has only lstm and gru, in one direction"),
        };
        let input = input.to_padded(0.0)?;
        let targets = targets.to_padded(0.0)?;
        let mut adam = AdamW::new_lr(weights.all_vars(), 1e-3)?;
        let step = move || {
            let loss = candle_nn::loss::mse(&forward(&input)?, &targets)?;
            adam.backward_step(&loss)?;
            Ok(loss.to_scalar()?)
        };
        Ok(Prepared::of_step(step, operations))
    }
}

/// The milliseconds of each of some forward calls of `small-lstm`'s layer, each from the last one's state.
pub fn carried_calls(calls: usize) -> Result<Vec<f64>> {
    let config = RecurrentConfig::new(16, 16);
    let layer = Recurrent::new(Cell::Lstm, config, Parameters::seeded(0).builder())?;
    let input = random_rows(&Packing::new(&[20; 128]), &[16], 0.0, Seed::new(0))?;
    let mut state = None;
    time_calls(calls, Duration::ZERO, || {
        state = Some(layer.forward(&input, state.as_ref())?.last.carry()?);
        Ok(())
    })
}
