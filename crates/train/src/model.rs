//! Between a model's parameters and its file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use refrain_store::{Array, Frozen, ModelFile, read_weights};
use refrain_tensor::Parameters;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Run};

/// Writes `parameters` and their description as a model file of `application`.
pub fn save_model(
    path: &Path,
    application: &str,
    description: impl Serialize,
    parameters: &Parameters,
) -> Result<(), Error> {
    save_with_frozen(path, application, description, parameters, None)
}

/// The same with the weights of a pretrained encoder.
#[doc(hidden)]
pub fn save_with_frozen(
    path: &Path,
    application: &str,
    description: impl Serialize,
    parameters: &Parameters,
    frozen: Option<&Frozen>,
) -> Result<(), Error> {
    let mut file = ModelFile {
        description,
        weights: frozen.map(|own| (*own.0).clone()).unwrap_or_default(),
    };
    for (name, var) in parameters.named() {
        let flat = var.as_tensor().detach().flatten_all()?;
        let (shape, values) = (var.dims().to_vec(), flat.to_dtype(DType::F32)?.to_vec1()?);
        file.weights.insert(name, Array { shape, values });
    }
    Ok(file.write(path, application)?)
}

/// The description and the weights in a model file or a run folder. The weights need no
/// gradients, so a model built from them records no graph.
pub fn load_model<D: DeserializeOwned>(
    run: &Path,
    application: &str,
) -> Result<(D, HashMap<String, Tensor>), Error> {
    let file = ModelFile::read(&Run::existing_model(run)?, application)?;
    Ok((file.description, tensors(file.weights)?))
}

/// The weights in a safetensors file or a file from `torch.save`, for [`Parameters::load`]. No code
/// in the file is run, and a checkpoint's `model_state_dict` is found.
pub fn load_weights(path: &Path) -> Result<BTreeMap<String, Tensor>, Error> {
    tensors(read_weights(path)?)
}

fn tensors<C: FromIterator<(String, Tensor)>>(arrays: BTreeMap<String, Array>) -> Result<C, Error> {
    let tensor = |(name, array): (String, Array)| {
        let tensor = Tensor::from_vec(array.values, array.shape, &Device::Cpu)?;
        Ok((name, tensor))
    };
    arrays.into_iter().map(tensor).collect()
}
