//! The ranges of the settings that several applications have.

use std::ops::RangeInclusive;

use crate::{Result, ensure_settings};

const MOST_HIDDEN: usize = 4096;
const MOST_LAYERS: usize = 32;
/// The most that `layers × hidden²` may be: about 400 million parameters in a BiLSTM.
const MOST_SIZE: usize = 1 << 24;

pub fn check_within(name: &str, value: usize, allowed: RangeInclusive<usize>) -> Result<()> {
    let (least, most) = (allowed.start(), allowed.end());
    ensure_settings!(
        allowed.contains(&value),
        "{name} is {value}, but must be from {least} to {most}"
    );
    Ok(())
}

pub fn check_share(name: &str, value: f64) -> Result<()> {
    ensure_settings!(
        (0.0..1.0).contains(&value),
        "{name} is {value}, but must be at least 0 and below 1"
    );
    Ok(())
}

pub fn check_layers(layers: usize, hidden: usize, members: usize) -> Result<()> {
    check_within("model.members", members, 1..=refrain_models::MOST_MEMBERS)?;
    check_within("model.hidden", hidden, 1..=MOST_HIDDEN)?;
    check_within("model.layers", layers, 1..=MOST_LAYERS)?;
    ensure_settings!(
        layers * hidden * hidden <= MOST_SIZE,
        "{layers} layers of {hidden} units are too large; layers × hidden² may be at most {MOST_SIZE}"
    );
    Ok(())
}

pub fn check_folds(folds: usize) -> Result<()> {
    ensure_settings!(folds != 1, "split.folds is 1, but must be 0 or at least 2");
    Ok(())
}

/// For the deviation of what training adds to scaled inputs.
pub fn check_spread(name: &str, value: f64) -> Result<()> {
    ensure_settings!(
        (0.0..=10.0).contains(&value),
        "{name} is {value}, but must be from 0 to 10"
    );
    Ok(())
}

/// Each epoch is validated and saved, which on a few examples takes longer than its steps.
pub const MOST_EPOCHS: usize = 500;

/// The default for `train.epochs`: the `least`, or as many more as take the `steps` that learning
/// needs. An epoch has this many `batches`.
pub fn epochs_for(steps: usize, batches: usize, least: usize) -> usize {
    steps.div_ceil(batches.max(1)).clamp(least, MOST_EPOCHS)
}
