//! Weights that another program has saved, as safetensors or with `torch.save`.

mod pickle;
mod pytorch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};

use crate::{Array, Cause, Error};
pub(crate) use pytorch::is_pytorchs;

type Weights = BTreeMap<String, Array>;

/// What `DataParallel` and `torch.compile` put before every name.
const WRAPPERS: [&str; 2] = ["module.", "_orig_mod."];

/// The weights in a safetensors file or a file from `torch.save`, as `f32`.
///
/// No code in the file is run. It may hold a `state_dict`, a whole module, or a checkpoint with
/// one of those under a key such as `model_state_dict`. If several entries could be the model, all
/// are returned, each after its key and a dot.
pub fn read_weights(path: &Path) -> Result<BTreeMap<String, Array>, Error> {
    let bytes = crate::reading::read(path).map_err(|error| Cause::Read(error).at(path))?;
    decode(&bytes).map_err(|cause| Cause::Weights(cause).at(path))
}

fn decode(bytes: &[u8]) -> Result<Weights, String> {
    let mut weights = match bytes.get(size_of::<u64>()) {
        _ if is_pytorchs(bytes) => pytorch::decode(bytes)?,
        Some(b'{') => of_safetensors(bytes)?,
        _ => return Err("it is neither a safetensors file nor one from torch.save".into()),
    };
    if weights.is_empty() {
        return Err("it has no named tensors; save the model's state_dict()".into());
    }
    while let Some(prefix) = WRAPPERS
        .iter()
        .find(|prefix| weights.keys().all(|name| name.starts_with(*prefix)))
    {
        weights = weights
            .into_iter()
            .map(|(name, array)| (name[prefix.len()..].to_owned(), array))
            .collect();
    }
    Ok(weights)
}

fn of_safetensors(bytes: &[u8]) -> Result<Weights, String> {
    let views = SafeTensors::deserialize(bytes)
        .map_err(|error| format!("it is cut off or damaged: {error}"))?;
    let array = |(name, view): (String, safetensors::tensor::TensorView)| {
        let values = floats(view.dtype(), view.data())
            .ok_or_else(|| format!("{name} has the type {}", view.dtype()))?;
        Ok((
            name,
            Array {
                shape: view.shape().to_vec(),
                values,
            },
        ))
    };
    views.tensors().into_iter().map(array).collect()
}

/// The values of little-endian bytes. Integers are counters and masks that a model may carry.
fn floats(dtype: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&value| read(value))
            .collect()
    }
    Some(match dtype {
        Dtype::F32 => each(bytes, f32::from_le_bytes),
        Dtype::F64 => each(bytes, |value| f64::from_le_bytes(value) as f32),
        Dtype::F16 => each(bytes, |value| f16::from_le_bytes(value).to_f32()),
        Dtype::BF16 => each(bytes, |value| bf16::from_le_bytes(value).to_f32()),
        Dtype::I64 => each(bytes, |value| i64::from_le_bytes(value) as f32),
        Dtype::I32 => each(bytes, |value| i32::from_le_bytes(value) as f32),
        Dtype::U8 | Dtype::BOOL => each(bytes, |[value]| f32::from(value)),
        _ => return None,
    })
}
