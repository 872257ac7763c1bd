//! Paths, tables and arrays from Python.

use std::path::PathBuf;

use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use refrain_cli::Given;
use refrain_data::{Array, Column, Table};

use crate::arrow;
use crate::faults::{DataError, raised};

#[derive(FromPyObject)]
enum Columns<'py> {
    Arrow(Bound<'py, PyCapsule>),
    Texts(Vec<(String, Vec<String>)>),
}

#[derive(FromPyObject)]
enum Form<'py> {
    File(PathBuf),
    Array(String, PyReadonlyArrayDyn<'py, f64>),
    Table(String, Columns<'py>, Vec<(PyReadonlyArray1<'py, f32>, u32)>),
}

/// A path, a name with an array, or a name with columns and the recordings of their rows.
pub struct Data(pub Given);

impl<'py> FromPyObject<'_, 'py> for Data {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let given = match object.extract()? {
            Form::File(path) => Ok(Given::File(path)),
            Form::Array(name, array) => {
                Array::from_values(&name, array.shape(), array.as_array().iter().copied())
                    .map(Given::Array)
            }
            Form::Table(name, columns, recordings) => {
                let columns = match columns {
                    Columns::Arrow(stream) => arrow::columns(&stream)
                        .map_err(|cause| DataError::new_err(format!("{name}: {cause:#}")))?,
                    Columns::Texts(all) => all
                        .into_iter()
                        .map(|(name, own)| (name, Column::Texts(own)))
                        .collect(),
                };
                let recordings = recordings
                    .iter()
                    .map(|(samples, rate)| (samples.as_array().to_vec(), *rate))
                    .collect();
                let table = object.py().detach(|| Table::from_columns(&name, columns));
                table.map(|table| Given::Table(table.into(), recordings))
            }
        };
        given.map(Self).map_err(|error| raised(error.into()))
    }
}
