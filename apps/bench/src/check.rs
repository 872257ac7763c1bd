//! A workload on another backend against the same on the CPU's kernels.

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use refrain_tensor::Backend;

use crate::measure::report;
use crate::prepared::Variation;
use crate::workloads::Workload;

/// The largest error that passes, as a share of the largest expected value of its tensor.
const TOLERANCE: f32 = 1e-4;
/// The losses of this many steps show that the optimiser agrees too.
const STEPS: usize = 3;

/// Each parameter's first gradient, and then the loss of each step.
fn results(
    workload: Workload,
    variation: Variation,
    backend: Backend,
) -> Result<Vec<(String, Tensor)>> {
    backend.select()?;
    let (mut prepared, mut results) = (workload.prepare(variation)?, Vec::new());
    let (loss, parameters) = prepared.model.clone().context("it trains nothing")?;
    let gradients = loss()?.backward()?;
    for (name, parameter) in parameters.trainable() {
        let missing = || format!("{name} has no gradient on {backend}");
        let gradient = gradients.get(&parameter).with_context(missing)?;
        let dense = gradient.to_dense(&parameter)?.to_device(&Device::Cpu)?;
        results.push((format!("the gradient of {name}"), dense));
    }
    for step in 1..=STEPS {
        let loss = Tensor::new(prepared.step()?, &Device::Cpu)?;
        results.push((format!("the loss of step {step}"), loss));
    }
    Ok(results)
}

/// The largest error, as a share of the largest expected value. NaN is the worst.
fn error(found: &Tensor, expected: &Tensor) -> Result<f32> {
    let largest = |tensor: &Tensor| {
        let values = tensor.abs()?.flatten_all()?.to_vec1()?;
        anyhow::Ok(values.into_iter().max_by(f32::total_cmp).unwrap_or(0.0))
    };
    Ok((largest(&(found - expected)?)? / largest(expected)?.max(f32::MIN_POSITIVE)).abs())
}

pub fn run(workloads: &[Workload], variation: Variation, json: bool) -> Result<()> {
    let (backend, mut failed) = (Backend::current(), Vec::new());
    ensure!(
        backend != Backend::Cpu,
        "--check compares another --device with the CPU; name cuda or plain"
    );
    for &workload in workloads {
        let (name, mut worst) = (workload.name(), (0.0, String::new()));
        let found = results(workload, variation, backend)?;
        let expected = results(workload, variation, Backend::Cpu)?;
        for ((what, found), (_, expected)) in found.into_iter().zip(expected) {
            let own = (error(&found, &expected)?, what);
            worst = std::cmp::max_by(worst, own, |a, b| a.0.total_cmp(&b.0));
        }
        let (error, what) = worst;
        let object = serde_json::json!({ "workload": name, "largest_error": error, "in": what });
        let text = format!("{name:<10}  largest error {error:.1e}, in {what}");
        report(json, object, text)?;
        failed.extend((error.is_nan() || error > TOLERANCE).then_some(name));
    }
    ensure!(
        failed.is_empty(),
        "{backend} differs from the CPU by over {TOLERANCE:e} in {}",
        failed.join(", ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_relative_and_nan_is_not_passed_over() -> Result<()> {
        let tensor = |values: [f32; 2]| Tensor::new(&values, &Device::Cpu);
        assert_eq!(error(&tensor([1.5, -4.0])?, &tensor([1.0, -4.0])?)?, 0.125);
        assert!(error(&tensor([f32::NAN, -4.0])?, &tensor([1.0, -4.0])?)?.is_nan());
        Ok(())
    }
}
