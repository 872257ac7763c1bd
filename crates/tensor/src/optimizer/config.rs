//! The optimisers by name, and their settings. Defaults are PyTorch's.

use std::ops::{Deref, DerefMut};

use refrain_kernels::{AdamStep, SgdStep};

use super::Optimizer;
use super::update::Rule;
use crate::Parameters;

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($kind:ty) $(as $wrap:path)?;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self, $name: $kind) -> Self {
            $(let $name = $wrap($name);)?
            Self { $name, ..self }
        }
    )*};
}

/// The settings of [`Adam`] and [`AdamW`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamConfig {
    learning_rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: Option<f64>,
    clip: Option<f64>,
}

impl Default for AdamConfig {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay: None,
            clip: None,
        }
    }
}

impl AdamConfig {
    setters! {
        /// The step size: 0.001 by default.
        learning_rate(f64);
        /// The decay rates of the two moments: 0.9 and 0.999 by default.
        betas([f64; 2]);
        /// What is added to the denominator: 1e-8 by default.
        epsilon(f64);
        /// The weight decay: 0 by default for [`Adam`], and 0.01 for [`AdamW`].
        weight_decay(f64) as Some;
        /// Scales the gradients down when their joint norm is above this. Off by default.
        clip(f64) as Some;
    }

    fn build(self, parameters: &Parameters, coupled_decay: f64, decoupled_decay: f64) -> Optimizer {
        let rule = Rule::Adam(AdamStep {
            scale: 1.0,
            rate: self.learning_rate,
            betas: self.betas,
            epsilon: self.epsilon,
            coupled_decay,
            decoupled_decay,
            number: 0,
        });
        Optimizer::new(parameters, rule, self.learning_rate, self.clip)
    }
}

/// The settings of [`Sgd`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SgdConfig {
    learning_rate: f64,
    momentum: f64,
    weight_decay: f64,
    clip: Option<f64>,
}

impl Default for SgdConfig {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            momentum: 0.0,
            weight_decay: 0.0,
            clip: None,
        }
    }
}

impl SgdConfig {
    setters! {
        /// The step size: 0.001 by default.
        learning_rate(f64);
        /// The share of the velocity that is kept: 0 by default.
        momentum(f64);
        /// The multiple of each parameter that is added to its gradient: 0 by default.
        weight_decay(f64);
        /// Scales the gradients down when their joint norm is above this. Off by default.
        clip(f64) as Some;
    }
}

macro_rules! named_optimizers {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(Optimizer);

        impl Deref for $name {
            type Target = Optimizer;

            fn deref(&self) -> &Optimizer {
                &self.0
            }
        }

        impl DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Optimizer {
                &mut self.0
            }
        }

        impl From<$name> for Optimizer {
            fn from(named: $name) -> Self {
                named.0
            }
        }
    )*};
}

named_optimizers! {
    /// Adam, whose weight decay is added to the gradient. Its methods are [`Optimizer`]'s.
    Adam;
    /// Adam with decoupled weight decay. Its methods are [`Optimizer`]'s.
    AdamW;
    /// Stochastic gradient descent with momentum. Its methods are [`Optimizer`]'s.
    Sgd;
}

impl Adam {
    /// An optimiser of all `parameters`, those made later included.
    pub fn new(parameters: &Parameters, config: AdamConfig) -> Self {
        Self(config.build(parameters, config.weight_decay.unwrap_or(0.0), 0.0))
    }
}

impl AdamW {
    /// An optimiser of all `parameters`, those made later included.
    pub fn new(parameters: &Parameters, config: AdamConfig) -> Self {
        Self(config.build(parameters, 0.0, config.weight_decay.unwrap_or(0.01)))
    }
}

impl Sgd {
    /// An optimiser of all `parameters`, those made later included.
    pub fn new(parameters: &Parameters, config: SgdConfig) -> Self {
        let (rate, clip) = (config.learning_rate, config.clip);
        let rule = Rule::Sgd(SgdStep {
            scale: 1.0,
            rate,
            momentum: config.momentum,
            decay: config.weight_decay,
        });
        Self(Optimizer::new(parameters, rule, rate, clip))
    }
}
