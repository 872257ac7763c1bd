//! A workload that is ready to step, and the sizes and random data that it is made with.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use rand::Rng;
use refrain_tensor::{Adam, AdamConfig, Backend, Loss, Packed, Packing, Parameters, Seed};

/// How a run departs from the standard workload.
#[derive(Clone, Copy)]
pub struct Variation {
    /// What the lengths are multiplied by.
    pub length: f64,
    /// What the number of sequences is multiplied by.
    pub batch: f64,
    /// Whether weights and inputs drive the gates to zero, which breeds subnormal numbers.
    pub closed_gates: bool,
    /// Whether every sequence is as long as the longest.
    pub full_length: bool,
    /// Whether `cnn-gru`'s steps are drawn from a few profiles. Among a hundred million different
    /// inputs to ReLUs, rounding tips some over zero, and then no two paths have the same gradient.
    pub few_profiles: bool,
    /// Whether dropout is left out, since no peer draws the same masks.
    pub without_dropout: bool,
}

impl Variation {
    /// The mean of the inputs. Closed gates have inputs of -90, whose sigmoid is in the subnormal range.
    pub fn mean(self, features: usize) -> f32 {
        let total = if self.closed_gates { 900.0 } else { 0.0 };
        total / features as f32
    }

    /// Sequences of one length, both scaled.
    pub fn packing(self, sequences: usize, length: usize) -> Packing {
        let length = scaled(length, self.length);
        Packing::new(&vec![length; scaled(sequences, self.batch)])
    }
}

/// `count` times a factor of a [`Variation`].
pub fn scaled(count: usize, factor: f64) -> usize {
    ((count as f64 * factor).round() as usize).max(1)
}

/// Rows of shape `dims`, whose values have a deviation of about 1 around `mean`.
pub fn random_rows(packing: &Packing, dims: &[usize], mean: f32, seed: Seed) -> Result<Packed> {
    let (shape, mut rng) = ([&[packing.rows()], dims].concat(), seed.rng());
    let values = (0..shape.iter().product()).map(|_: usize| mean + rng.random_range(-1.7..1.7f32));
    let rows = Tensor::from_vec(values.collect(), shape, &Backend::device())?;
    Ok(Packed::new(rows, packing.clone())?)
}

type Forward = dyn Fn() -> candle_core::Result<Loss>;

/// A workload, ready to step.
pub struct Prepared {
    step: Box<dyn FnMut() -> Result<f32>>,
    /// The floating-point operations in the matrix products of one step.
    pub operations: f64,
    /// What it trains, if it trains anything.
    pub model: Option<(Rc<Forward>, Parameters)>,
    /// Its input and its targets.
    data: Vec<Packed>,
}

impl Prepared {
    pub fn new(
        loss: Box<Forward>,
        (parameters, data): (&Parameters, [Packed; 2]),
        operations: f64,
        variation: Variation,
    ) -> Result<Self> {
        if variation.closed_gates {
            for (_, parameter) in parameters.trainable() {
                let closed = Tensor::full(-0.1f32, parameter.shape(), parameter.device())?;
                parameter.set(&closed)?;
            }
        }
        let mut adam = Adam::new(parameters, AdamConfig::default());
        let loss = Rc::<Forward>::from(loss);
        Ok(Self {
            model: Some((Rc::clone(&loss), parameters.clone())),
            data: data.into(),
            ..Self::of_step(move || Ok(adam.step(loss()?)?), operations)
        })
    }

    /// Any other work. It returns a number that is finite if all went well.
    pub fn of_step(step: impl FnMut() -> Result<f32> + 'static, operations: f64) -> Self {
        Self {
            step: Box::new(step),
            model: None,
            data: Vec::new(),
            operations,
        }
    }

    /// Writes what a peer needs to take the same steps: the weights, the padded `input` and
    /// `targets` with the `lengths`, and the `losses` of the first two steps.
    pub fn export(mut self, path: &Path) -> Result<()> {
        let (_, parameters) = self.model.clone().context("it trains nothing")?;
        let mut tensors = HashMap::from_iter(parameters.snapshot()?);
        let lengths = self.data[0].lengths().iter().map(|&length| length as i64);
        tensors.insert("lengths".into(), Tensor::from_iter(lengths, &Device::Cpu)?);
        for (name, data) in ["input", "targets"].into_iter().zip(&self.data) {
            tensors.insert(name.into(), data.to_padded(0.0)?);
        }
        let losses = Tensor::new(&[self.step()?, self.step()?], &Device::Cpu)?;
        tensors.insert("losses".into(), losses);
        Ok(candle_core::safetensors::save(&tensors, path)?)
    }

    /// Forward, loss, backward and an Adam update. Returns the loss.
    pub fn step(&mut self) -> Result<f32> {
        (self.step)()
    }
}
