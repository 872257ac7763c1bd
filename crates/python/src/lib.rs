//! `refrain._native`: the kernels on NumPy arrays, which share their memory with tensors.

mod features;
mod head;
#[cfg(unix)]
#[expect(unsafe_code, reason = "OpenMP and fork handlers are C interfaces")]
mod host;
mod layer;
mod threads;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// It serves this module alone.
#[global_allocator]
static ALLOCATOR: refrain_kernels::Recycler = refrain_kernels::Recycler::new();

/// An array to read in place.
type Given<'py> = PyReadonlyArrayDyn<'py, f32>;

/// A flat result, which NumPy takes over.
type Made<'py> = Bound<'py, numpy::PyArray1<f32>>;

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn values<'a>(array: &'a Given) -> PyResult<&'a [f32]> {
    // A slice of an array in Fortran's order would be read as its transpose.
    match array.is_c_contiguous() {
        true => array.as_slice().map_err(invalid),
        false => Err(invalid("the array is not contiguous")),
    }
}

fn optional<'a>(array: &'a Option<Given>) -> PyResult<Option<&'a [f32]>> {
    array.as_ref().map(values).transpose()
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    #[cfg(unix)]
    host::watch_forks();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<layer::Tape>()?;
    module.add_function(wrap_pyfunction!(layer::forward, module)?)?;
    module.add_function(wrap_pyfunction!(head::linear_cross_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(features::features, module)?)?;
    module.add_function(wrap_pyfunction!(threads::join_openmp, module)?)
}
