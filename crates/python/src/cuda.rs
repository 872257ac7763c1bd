//! The GPU's kernels, on the memory and the stream that PyTorch names.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use refrain_cuda::{Arrays, Gpu, Plan, table};

use crate::layer::{cell, packing};

/// One kind and size of layer on one device.
#[pyclass(frozen, module = "refrain._native")]
pub struct GpuPlan(Plan);

#[pymethods]
impl GpuPlan {
    #[new]
    fn new(ordinal: usize, mode: &str, hidden: usize) -> PyResult<Self> {
        let cell = cell(mode)?;
        let plan = Gpu::get(ordinal).and_then(|gpu| Plan::new(gpu, cell, hidden));
        plan.map(Self).map_err(PyRuntimeError::new_err)
    }

    /// Where it holds the recurrent weights, and how many values it keeps of each unit.
    fn layout(&self) -> (String, usize) {
        (format!("{:?}", self.0.holding()), self.0.kept())
    }

    /// `sizes` are the sequences, the steps and the rows.
    fn launch(
        &self,
        is_backward: bool,
        sizes: [usize; 3],
        arrays: Arrays,
        stream: usize,
    ) -> PyResult<()> {
        // SAFETY: `_gpu.py` alone calls this, with contiguous tensors whose shapes it has made or
        // checked. PyTorch reuses their memory in the order of the same stream.
        unsafe { self.0.launch(is_backward, sizes, arrays, stream) }
            .map_err(PyRuntimeError::new_err)
    }

    /// How the kernels find the rows of a batch.
    #[staticmethod]
    fn table<'py>(
        batch_sizes: PyReadonlyArray1<'py, i64>,
        rows: usize,
    ) -> PyResult<Bound<'py, PyArray1<i32>>> {
        let table = table(&packing(batch_sizes.as_slice()?, rows)?);
        let signed = Vec::from_iter(table.into_iter().map(u32::cast_signed));
        Ok(signed.into_pyarray(batch_sizes.py()))
    }

    /// How many kernels this process has launched on a device.
    #[staticmethod]
    fn launches(ordinal: usize) -> usize {
        Gpu::get(ordinal).map_or(0, Gpu::launches)
    }

    /// Whether the kernels run on the CPU and its memory, to be checked without a GPU.
    #[staticmethod]
    fn is_on_host() -> bool {
        refrain_cuda::is_on_host()
    }
}
