//! The values of a tensor as a slice or a number.

use std::cell::Cell;
use std::ops::{Deref, Range};

use candle_core::{CpuStorage, DType, InplaceOp1, Layout, Result, Storage, Tensor};

use crate::backend::is_native;
use crate::error::invalid;

/// The values of a tensor in row-major order. The tensor cannot change while this lives.
pub struct Values<'a>(Source<'a>);

enum Source<'a> {
    InPlace(Box<dyn Deref<Target = Storage> + 'a>, Range<usize>),
    Copied(Vec<f32>),
}

/// The values of an `f32` tensor: in place if it is contiguous and on the CPU, or else a copy.
pub fn read(tensor: &Tensor) -> Result<Values<'_>> {
    Ok(Values(match tensor.layout().contiguous_offsets() {
        _ if tensor.elem_count() == 0 => Source::Copied(Vec::new()),
        Some((start, end)) if is_native(tensor) => {
            Source::InPlace(Box::new(tensor.storage_and_layout().0), start..end)
        }
        _ => Source::Copied(tensor.detach().flatten_all()?.to_vec1()?),
    }))
}

impl Deref for Values<'_> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.0 {
            Source::Copied(values) => values,
            Source::InPlace(storage, range) => match &***storage {
                Storage::Cpu(CpuStorage::F32(values)) => &values[range.clone()],
                _ => unreachable!("`read` checked the type and the device"),
            },
        }
    }
}

pub(crate) fn number(scalar: &Tensor) -> Result<f64> {
    scalar.detach().to_dtype(DType::F64)?.to_scalar()
}

/// Changes a contiguous `f32` tensor in place. `change` must not touch that tensor otherwise.
pub(crate) fn modify(tensor: &Tensor, change: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    struct Modify<F>(Cell<Option<F>>);

    impl<F: FnOnce(&mut [f32]) -> Result<()>> InplaceOp1 for Modify<F> {
        fn name(&self) -> &'static str {
            "modify"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            match (storage, layout.contiguous_offsets(), self.0.take()) {
                (CpuStorage::F32(values), Some((start, end)), Some(change)) => {
                    change(&mut values[start..end])
                }
                _ => Err(invalid(
                    "only a contiguous f32 tensor can be changed in place",
                )),
            }
        }
    }

    tensor.inplace_op1(&Modify(Cell::new(Some(change))))
}
