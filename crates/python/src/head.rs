//! A linear layer fused with cross-entropy.

use numpy::{IntoPyArray, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use refrain_kernels::{Labels, Linear};

use crate::arrays::{Given, Made, invalid, optional, values};
use crate::threads::{Hardware, compute};

/// The summed loss and the sum of the rows' weights. If they are wanted, the gradients of that sum
/// for the input, the weight and the bias.
#[pyfunction]
pub fn linear_cross_entropy<'py>(
    linear: (Given<'py>, Given<'py>, Option<Given<'py>>),
    labels: PyReadonlyArray1<'py, i64>,
    ignored: i64,
    class_weights: Option<Given<'py>>,
    with_gradient: bool,
    hardware: Hardware,
) -> PyResult<(f64, f64, Vec<Made<'py>>)> {
    let (input, weight, bias) = linear;
    let &[classes, inputs] = weight.shape() else {
        return Err(invalid("the weight must be [classes, inputs]"));
    };
    let (py, work) = (input.py(), input.len().saturating_mul(classes));
    let linear =
        Linear::new(values(&weight)?, optional(&bias)?, inputs, classes).map_err(invalid)?;
    let (labels, class_weights) = (labels.as_slice()?, optional(&class_weights)?);
    let labels = Labels::new(labels, classes, Some(ignored), class_weights).map_err(invalid)?;
    let input = values(&input)?;
    let loss = compute(py, hardware, (work, with_gradient), |engine| {
        refrain_kernels::linear_cross_entropy(engine, linear, input, &labels, with_gradient)
    })?;
    let gradients = loss.gradient.map(|all| [all.input, all.weight, all.bias]);
    let made = |values: Vec<f32>| values.into_pyarray(py);
    let gradients = gradients.into_iter().flatten().map(made).collect();
    Ok((loss.sum, loss.weight, gradients))
}
