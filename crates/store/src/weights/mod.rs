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
use values::{LONGEST_NAME, Weights, floats};

/// Where `DataParallel`, `AveragedModel` and `torch.compile` keep the module that they wrap.
const WRAPPERS: [&str; 2] = ["module.", "_orig_mod."];

/// The weights in a safetensors file or a file from `torch.save`, as `f32`.
///
/// No code in the file is run. It may hold a `state_dict`, a whole module, or a checkpoint with
/// one of those in a tuple or under a key such as `model_state_dict`. If several entries could be
/// the model, all are returned, each after its key and a dot. Tensors that are not dense, or not of
/// 16 to 64-bit floats, are left out.
pub fn read_weights(path: &Path) -> Result<BTreeMap<String, Array>, Error> {
    let bytes = read(path).map_err(|error| Cause::Read(error).at(path))?;
    decode(&bytes).map_err(|cause| Cause::Weights(cause).at(path))
}

fn decode(bytes: &[u8]) -> Result<Weights, String> {
    let weights = match bytes.get(size_of::<u64>()) {
        _ if is_pytorchs(bytes) => pytorch::decode(bytes)?,
        Some(b'{') => of_safetensors(bytes)?,
        _ => return Err("it is neither a safetensors file nor one from torch.save".into()),
    };
    if weights.is_empty() {
        return Err("it has no named tensors of floats; save the model's state_dict()".into());
    }
    let names = Vec::from_iter(weights.keys().map(|name| unwrapped(name, &weights)));
    Ok(names.into_iter().zip(weights.into_values()).collect())
}

/// `name` without its wrappers. A wrapper is the only part of its parent.
fn unwrapped(name: &str, weights: &Weights) -> String {
    let mut end = 0;
    let is_kept = |part: &&str| {
        let parent = &name[..end];
        end += part.len();
        let is_alone = || {
            let mut within = weights.range(parent.to_owned()..format!("{parent}{}", char::MAX));
            let mut ends = [within.next(), within.next_back()].into_iter().flatten();
            ends.all(|(other, _)| other.starts_with(&name[..end]))
        };
        !(WRAPPERS.contains(part) && name.len() < LONGEST_NAME && is_alone())
    };
    name.split_inclusive('.').filter(is_kept).collect()
}

fn of_safetensors(bytes: &[u8]) -> Result<Weights, String> {
    let views = SafeTensors::deserialize(bytes)
        .map_err(|error| format!("it is cut off or damaged: {error}"))?;
    let array = |(name, view): (String, safetensors::tensor::TensorView)| {
        let (shape, values) = (view.shape().to_vec(), floats(view.dtype(), view.data())?);
        Some((name, Array { shape, values }))
    };
    Ok(views.tensors().into_iter().filter_map(array).collect())
}
