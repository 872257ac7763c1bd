//! A workload on another backend against the same on the CPU's kernels.

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use refrain_cli::print;
use refrain_tensor::Backend;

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
        let gradient = gradients
            .get(&parameter)
            .with_context(|| format!("{name} has no gradient on {backend}"))?;
        results.push((
            format!("the gradient of {name}"),
            gradient.to_dense(&parameter)?.to_device(&Device::Cpu)?,
        ));
    }
    for step in 1..=STEPS {
        results.push((
            format!("the loss of step {step}"),
            Tensor::new(prepared.step()?, &Device::Cpu)?,
        ));
    }
    Ok(results)
}

/// The largest error, as a share of the largest expected value. NaN is the worst.
fn error(found: &Tensor, expected: &Tensor) -> Result<f32> {
    let largest = |tensor: &Tensor| {
        anyhow::Ok(
            tensor
                .abs()?
                .flatten_all()?
                .to_vec1()?
                .into_iter()
                .max_by(f32::total_cmp)
                .unwrap_or(0.0),
        )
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
        for ((what, found), (_, expected)) in results(workload, variation, backend)?
            .into_iter()
            .zip(results(workload, variation, Backend::Cpu)?)
        {
            worst = std::cmp::max_by(worst, (error(&found, &expected)?, what), |a, b| {
                a.0.total_cmp(&b.0)
            });
        }
        let (error, what) = worst;
        print(&match json {
            true => serde_json::json!({ "workload": name, "largest_error": error, "in": what })
                .to_string(),
            false => format!("{name:<10}  largest error {error:.1e}, in {what}"),
        })?;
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
