//! `refrain._native`: the applications' commands, and the kernels on NumPy arrays.

mod applications;
mod arrays;
#[expect(unsafe_code, reason = "Arrow's stream is a C interface")]
mod arrow;
#[expect(unsafe_code, reason = "a device's memory is known by its addresses")]
mod cuda;
mod faults;
mod features;
mod given;
mod head;
#[cfg(unix)]
#[expect(unsafe_code, reason = "OpenMP and fork handlers are C interfaces")]
mod host;
mod keywords;
mod layer;
mod listener;
mod threads;
mod work;

use pyo3::prelude::*;

/// It serves this module alone.
#[global_allocator]
static ALLOCATOR: refrain_kernels::Recycler = refrain_kernels::Recycler::new();

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    #[cfg(unix)]
    host::watch_forks();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<applications::Model>()?;
    module.add_class::<listener::Listener>()?;
    module.add_function(wrap_pyfunction!(applications::call, module)?)?;
    module.add_function(wrap_pyfunction!(applications::main, module)?)?;
    module.add_class::<cuda::GpuPlan>()?;
    module.add_class::<layer::Tape>()?;
    module.add_function(wrap_pyfunction!(layer::forward, module)?)?;
    module.add_function(wrap_pyfunction!(head::linear_cross_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(features::features, module)?)?;
    module.add_function(wrap_pyfunction!(threads::has_bf16, module)?)?;
    module.add_function(wrap_pyfunction!(threads::join_openmp, module)?)
}
