//! The ranges of settings that several applications have.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};

use crate::exchange::Portable;

const MOST_HIDDEN: usize = 4096;
const MOST_LAYERS: usize = 32;
/// The most that `layers × hidden²` may be: about 400 million parameters in a BiLSTM.
const MOST_SIZE: usize = 1 << 24;

/// Training holds each about six times over: 13 GB.
const MOST_PARAMETERS: usize = 1 << 29;

/// Counts the parameters that it is asked for, and gives tensors that take no memory.
struct Counter<'a>(&'a AtomicUsize);

impl SimpleBackend for Counter<'_> {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        _: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let size = shape
            .dims()
            .iter()
            .fold(1usize, |size, &length| size.saturating_mul(length));
        let total = self.0.load(Ordering::Relaxed).saturating_add(size);
        self.0.store(total, Ordering::Relaxed);
        if total > MOST_PARAMETERS {
            return Err(candle_core::Error::Msg(format!(
                "the model is too large: with {name} of shape {:?}, it has over {MOST_PARAMETERS} parameters; use fewer units, inputs or outputs",
                shape.dims()
            )));
        }
        Tensor::zeros((), dtype, device)?.broadcast_as(shape)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("{name} is asked for without its shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

/// Refuses a model that is too large, before any of it is allocated.
pub(crate) fn check_size(description: &impl Portable) -> Result<()> {
    let total = AtomicUsize::new(0);
    description.make_layers(VarBuilder::from_backend(
        Box::new(Counter(&total)),
        DType::F32,
        Device::Cpu,
    ))
}

pub(crate) fn check_within(name: &str, value: usize, allowed: RangeInclusive<usize>) -> Result<()> {
    ensure!(
        allowed.contains(&value),
        "{name} is {value}, but must be from {} to {}",
        allowed.start(),
        allowed.end()
    );
    Ok(())
}

pub(crate) fn check_share(name: &str, value: f64) -> Result<()> {
    ensure!(
        (0.0..1.0).contains(&value),
        "{name} is {value}, but must be at least 0 and below 1"
    );
    Ok(())
}

pub(crate) fn check_layers(layers: usize, hidden: usize) -> Result<()> {
    check_within("model.hidden", hidden, 1..=MOST_HIDDEN)?;
    check_within("model.layers", layers, 1..=MOST_LAYERS)?;
    ensure!(
        layers * hidden * hidden <= MOST_SIZE,
        "{layers} layers of {hidden} units are too large; layers × hidden² may be at most {MOST_SIZE}"
    );
    Ok(())
}

/// For the deviation of what training adds to scaled inputs.
pub(crate) fn check_spread(name: &str, value: f64) -> Result<()> {
    ensure!(
        (0.0..=10.0).contains(&value),
        "{name} is {value}, but must be from 0 to 10"
    );
    Ok(())
}

pub(crate) fn check_codes(missing: &[f64]) -> Result<()> {
    ensure!(
        missing.iter().all(|code| code.is_finite()),
        "columns.missing takes finite numbers"
    );
    Ok(())
}
