//! Weights that another program has saved, as safetensors or with `torch.save`.

mod pickle;
mod pytorch;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::SafeTensors;

use crate::reading::{is_pytorchs, read};
use crate::{Array, Cause, Error};
use values::{Weights, floats};

/// What `DataParallel` and `torch.compile` put before every name.
const WRAPPERS: [&str; 2] = ["module.", "_orig_mod."];

/// The weights in a safetensors file or a file from `torch.save`, as `f32`.
///
/// No code in the file is run. It may hold a `state_dict`, a whole module, or a checkpoint with
/// one of those under a key such as `model_state_dict`. If several entries could be the model, all
/// are returned, each after its key and a dot.
pub fn read_weights(path: &Path) -> Result<BTreeMap<String, Array>, Error> {
    let bytes = read(path).map_err(|error| Cause::Read(error).at(path))?;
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
