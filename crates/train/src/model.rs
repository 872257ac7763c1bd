//! Between a model's parameters and its file.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device, Tensor};
use refrain_store::{Array, ModelFile};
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
    let mut file = ModelFile {
        description,
        weights: Default::default(),
    };
    for (name, var) in parameters.named() {
        let values = var
            .as_tensor()
            .detach()
            .flatten_all()?
            .to_dtype(candle_core::DType::F32)?
            .to_vec1()?;
        file.weights.insert(
            name,
            Array {
                shape: var.dims().to_vec(),
                values,
            },
        );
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
    let tensor = |(name, array): (String, Array)| {
        Ok((
            name,
            Tensor::from_vec(array.values, array.shape, &Device::Cpu)?,
        ))
    };
    Ok((
        file.description,
        file.weights
            .into_iter()
            .map(tensor)
            .collect::<Result<_, Error>>()?,
    ))
}
