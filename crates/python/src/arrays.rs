//! NumPy arrays as slices, and the error for an argument that is wrong.

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// An array to read in place.
pub type Given<'py> = PyReadonlyArrayDyn<'py, f32>;

/// A flat result, which NumPy takes over.
pub type Made<'py> = Bound<'py, numpy::PyArray1<f32>>;

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub fn values<'a>(array: &'a Given) -> PyResult<&'a [f32]> {
    // A slice of an array in Fortran's order would be read as its transpose.
    match array.is_c_contiguous() {
        true => array.as_slice().map_err(invalid),
        false => Err(invalid("the array is not contiguous")),
    }
}

pub fn optional<'a>(array: &'a Option<Given>) -> PyResult<Option<&'a [f32]>> {
    array.as_ref().map(values).transpose()
}
