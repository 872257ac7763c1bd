//! Building a model from its file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, anyhow};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use refrain_tensor::Backend;
use refrain_train::{Run, load_model};
use serde::de::DeserializeOwned;

/// The weights that no layer has taken yet.
struct Untaken<'a>(&'a std::sync::Mutex<HashMap<String, Tensor>>);

impl SimpleBackend for Untaken<'_> {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let mut weights = self
            .0
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let tensor = SimpleBackend::get(&*weights, shape, name, init, dtype, device);
        weights.remove(name);
        tensor
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("{name} is asked for without its shape")
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0
            .lock()
            .is_ok_and(|weights| weights.contains_key(name))
    }
}

/// The description and the weights in a run or a model file, and the model that `build` makes of
/// them. Every weight must fit, and none may be left over.
pub(crate) fn open<D: DeserializeOwned, M>(
    run: &Path,
    application: &str,
    build: impl FnOnce(&D, VarBuilder) -> Result<M>,
) -> Result<(D, M, BTreeMap<String, Tensor>)> {
    let (description, weights) = load_model(run, application)?;
    let untaken = std::sync::Mutex::new(weights.clone());
    let builder =
        VarBuilder::from_backend(Box::new(Untaken(&untaken)), DType::F32, Backend::device());
    let model = build(&description, builder).and_then(|model| {
        match untaken.into_inner()?.into_keys().min() {
            Some(name) => Err(anyhow!("{name} is not in the model")),
            None => Ok(model),
        }
    });
    // candle's errors may carry a backtrace after their first line.
    let model = model.map_err(|error| {
        let cause = error.to_string();
        anyhow!(
            "{}: the model is damaged: {}",
            Run::model_of(run).display(),
            cause.lines().next().unwrap_or_default()
        )
    })?;
    Ok((description, model, weights.into_iter().collect()))
}
