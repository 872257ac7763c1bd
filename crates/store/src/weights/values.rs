//! Named weights, and their values from bytes.

use std::collections::BTreeMap;

use half::{bf16, f16};
use safetensors::Dtype;

/// No layer has a longer name, and work on one would grow with its square.
pub(super) const LONGEST_NAME: usize = 1024;

pub(super) type Weights = BTreeMap<String, crate::Array>;

/// The values of little-endian bytes. Other types hold counters and masks, and are no weights.
pub(super) fn floats(dtype: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }
    Some(match dtype {
        Dtype::F32 => each(bytes, f32::from_le_bytes),
        Dtype::F64 => each(bytes, |value| f64::from_le_bytes(value) as f32),
        Dtype::F16 => each(bytes, |value| f16::from_le_bytes(value).to_f32()),
        Dtype::BF16 => each(bytes, |value| bf16::from_le_bytes(value).to_f32()),
        _ => return None,
    })
}
