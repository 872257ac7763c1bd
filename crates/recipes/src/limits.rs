//! The ranges of settings that several applications have.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

const MOST_HIDDEN: usize = 4096;
const MOST_LAYERS: usize = 32;
/// The most that `layers × hidden²` may be: about 400 million parameters in a BiLSTM.
const MOST_SIZE: usize = 1 << 24;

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
