//! Parameters that the loss never reaches.

use candle_core::{DType, Result, Var};
use refrain_report::words::{a_few, counted};
use refrain_tensor::{Gradients, Parameters};

/// The wait is an epoch, since some examples may be the only ones to use a layer, but within
/// these steps. The first few may have zero gradients behind a layer that starts at zero.
const STEPS: std::ops::RangeInclusive<usize> = 10..=500;

/// The trainable parameters whose gradient has so far been missing or all zero.
pub(crate) struct Unreached {
    parameters: Vec<(String, Var)>,
    steps: usize,
}

impl Unreached {
    pub fn new(parameters: &Parameters) -> Self {
        Self {
            parameters: parameters.trainable(),
            steps: 0,
        }
    }

    /// Takes the gradients of a step, in an epoch of `steps`.
    pub fn observe(&mut self, gradients: &Gradients, steps: usize) -> Result<Option<String>> {
        if gradients.weight() == 0.0 {
            return Ok(None);
        }
        for (name, parameter) in std::mem::take(&mut self.parameters) {
            let values = gradients.get(&parameter).map(|gradient| gradient.values());
            let size = match values.filter(|values| values.elem_count() > 0) {
                Some(values) => values.abs()?.sum_all()?.to_dtype(DType::F64)?.to_scalar()?,
                None => 0.0,
            };
            self.parameters
                .extend((size == 0.0).then_some((name, parameter)));
        }
        self.steps += 1;
        let is_due = self.steps >= steps.clamp(*STEPS.start(), *STEPS.end());
        Ok(if is_due { self.verdict() } else { None })
    }

    /// The warning, if one is due and has not been given.
    pub fn verdict(&mut self) -> Option<String> {
        let names: Vec<String> = self.parameters.drain(..).map(|(name, _)| name).collect();
        (self.steps > 1 && !names.is_empty()).then(|| {
            format!(
                "{} had no gradient in {}: {}. The loss probably does not use that layer, or reaches it only through `detach`, dead units, or an operation of candle's that passes no gradient, such as `softmax_last_dim` or `layer_norm`; freeze what is meant to stay",
                counted(names.len(), "parameter"), counted(self.steps, "step"), a_few(&names)
            )
        })
    }
}
