//! Optimisers that update in place, with clipping and a state that can be saved.

mod config;
mod update;

pub use config::{Adam, AdamConfig, AdamW, Sgd, SgdConfig};

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use candle_core::{DType, Device, Result, Tensor, Var};
use refrain_kernels::sum_of_squares;

use crate::fused::{self, invalid, read, try_map};
use crate::gradients::reciprocal;
use crate::values::number;
use crate::{Gradient, Gradients, Loss, Parameters, updates};
use update::Rule;

/// What PyTorch's `clip_grad_norm_` adds to the norm before it divides.
const CLIP_EPSILON: f64 = 1e-6;

/// The name of a parameter's count of steps in the saved state.
const STEP: &str = "step";

/// What the optimiser remembers of one parameter.
#[derive(Debug)]
struct Slot {
    steps: u64,
    moments: Vec<Var>,
}

/// An [`Adam`], [`AdamW`] or [`Sgd`]. A parameter that is frozen or has no gradient is left
/// alone.
#[derive(Debug)]
pub struct Optimizer {
    parameters: Parameters,
    rule: Rule,
    rate: f64,
    clip: Option<f64>,
    slots: BTreeMap<String, Slot>,
}

impl Drop for Optimizer {
    fn drop(&mut self) {
        for parameter in self.parameters.vars() {
            updates::forget(&parameter);
        }
    }
}

impl Optimizer {
    fn new(parameters: &Parameters, rule: Rule, rate: f64, clip: Option<f64>) -> Self {
        Self {
            parameters: parameters.clone(),
            rule,
            rate,
            clip,
            slots: BTreeMap::new(),
        }
    }

    /// Goes backward from `loss`, updates the parameters, and returns the mean loss.
    pub fn step(&mut self, loss: Loss) -> Result<f32> {
        let gradients = loss.backward()?;
        self.update(&gradients)?;
        Ok(gradients.loss())
    }

    /// Updates the parameters along the gradients of the mean loss. With a weight of zero,
    /// nothing changes.
    pub fn update(&mut self, gradients: &Gradients) -> Result<()> {
        let norm = self.clip.map(|_| self.gradient_norm(gradients));
        self.apply(gradients, norm.transpose()?)
    }

    /// [`update`](Self::update), unless the loss or a gradient is NaN or infinite. Returns the
    /// [`gradient_norm`](Self::gradient_norm) if all were finite.
    pub fn update_if_finite(&mut self, gradients: &Gradients) -> Result<Option<f64>> {
        let norm = self.gradient_norm(gradients)?;
        let finite = norm.is_finite() && gradients.sum().is_finite();
        if finite {
            self.apply(gradients, Some(norm))?;
        }
        Ok(finite.then_some(norm))
    }

    fn apply(&mut self, gradients: &Gradients, norm: Option<f64>) -> Result<()> {
        self.check_settings()?;
        let mut scale = reciprocal(gradients.weight());
        if scale == 0.0 {
            return Ok(());
        }
        let parameters = self.parameters.trainable();
        let is_unused = |(_, parameter): &(String, Var)| gradients.get(parameter).is_none();
        if parameters.iter().all(is_unused) {
            return Err(invalid(
                "the loss depends on none of this optimiser's parameters; build the model from their `builder()`",
            ));
        }
        if let Some((limit, norm)) = self.clip.zip(norm) {
            scale *= (limit / (norm + CLIP_EPSILON)).clamp(0.0, 1.0);
        }
        let engine = fused::engine()?;
        for (name, parameter) in parameters {
            let Some(gradient) = gradients.get(&parameter) else {
                continue;
            };
            let slot = match self.slots.entry(name) {
                Entry::Occupied(slot) => slot.into_mut(),
                Entry::Vacant(place) => {
                    let zeros =
                        |_| Var::zeros(parameter.shape(), parameter.dtype(), parameter.device());
                    let moments = try_map(self.rule.moments(), zeros)?;
                    place.insert(Slot { steps: 0, moments })
                }
            };
            slot.steps += 1;
            updates::note(&parameter);
            let tensors: Vec<&Var> = [&parameter].into_iter().chain(&slot.moments).collect();
            let update = self.rule.at(scale, self.rate, slot.steps);
            update.apply(&engine, &tensors, gradient)?;
        }
        Ok(())
    }

    fn check_settings(&self) -> Result<()> {
        let (shares, amounts) = self.rule.settings(self.rate);
        let is_amount = |amount| (0.0..f64::INFINITY).contains(amount);
        let rule = if !shares.iter().all(|share| (0.0..1.0).contains(share)) {
            "betas and momentum must be at least 0 and below 1"
        } else if !amounts.iter().all(is_amount) {
            "learning rate, epsilon and weight decay must be finite and at least 0"
        } else if self.clip.is_none_or(|limit| limit > 0.0) {
            return Ok(());
        } else {
            "clip must be above 0"
        };
        Err(invalid(format!("the optimiser's {rule}")))
    }

    /// The joint norm of the gradients of the mean loss, before clipping.
    pub fn gradient_norm(&self, gradients: &Gradients) -> Result<f64> {
        let (engine, mut total, mut elsewhere) = (fused::engine()?, 0.0, Vec::new());
        for (_, parameter) in self.parameters.trainable() {
            let Some(values) = gradients.get(&parameter).map(Gradient::values) else {
                continue;
            };
            match fused::applies([values]) {
                true => total += sum_of_squares(&engine, &read(values)?),
                false => elsewhere.push(values.sqr()?.sum_all()?.to_dtype(DType::F64)?),
            }
        }
        // A GPU is waited for once, and not for each parameter.
        if !elsewhere.is_empty() {
            total += number(&Tensor::stack(&elsewhere, 0)?.sum_all()?)?;
        }
        Ok(total.sqrt() * reciprocal(gradients.weight()))
    }

    /// The current learning rate.
    pub fn learning_rate(&self) -> f64 {
        self.rate
    }

    /// Changes the learning rate, as a schedule does.
    pub fn set_learning_rate(&mut self, rate: f64) {
        self.rate = rate;
    }

    /// A copy of what the optimiser has learnt, under PyTorch's names: for each parameter that
    /// has had a gradient, `NAME.step` and either `NAME.exp_avg` and `NAME.exp_avg_sq` or
    /// `NAME.momentum_buffer`. The settings are not part of it.
    pub fn state(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut state = BTreeMap::new();
        for (name, slot) in &self.slots {
            let steps = Tensor::new(slot.steps as i64, &Device::Cpu)?;
            state.insert(format!("{name}.{STEP}"), steps);
            for (kind, moment) in self.rule.moments().iter().zip(&slot.moments) {
                let copy = moment.as_tensor().detach().force_contiguous()?;
                state.insert(format!("{name}.{kind}"), copy);
            }
        }
        Ok(state)
    }

    /// Goes on from a saved [`state`](Self::state). If it does not fit, nothing changes.
    pub fn load_state(&mut self, state: &BTreeMap<String, Tensor>) -> Result<()> {
        let (mut unused, mut slots) = (state.clone(), BTreeMap::new());
        for (name, parameter) in self.parameters.named() {
            let Some(steps) = unused.remove(&format!("{name}.{STEP}")) else {
                continue;
            };
            let moment = |kind: &&str| match unused.remove(&format!("{name}.{kind}")) {
                Some(saved) if saved.dims() == parameter.dims() => {
                    let saved = saved.detach().to_device(parameter.device())?;
                    Var::from_tensor(&saved.to_dtype(parameter.dtype())?)
                }
                _ => Err(invalid(format!(
                    "the optimiser's state has no {name}.{kind} of shape {:?}",
                    parameter.dims()
                ))),
            };
            let moments = try_map(self.rule.moments(), moment)?;
            let steps = number(&steps)? as u64;
            slots.insert(name, Slot { steps, moments });
        }
        if let Some(name) = unused.keys().next() {
            return Err(invalid(format!(
                "the optimiser's state holds {name}, which belongs to no parameter's state"
            )));
        }
        self.slots = slots;
        Ok(())
    }
}
