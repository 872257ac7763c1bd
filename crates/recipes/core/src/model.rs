//! Building a model: from its file, or anew for training.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use refrain_store::{Array, Frozen};
use refrain_tensor::{Backend, Parameters};
use refrain_train::{Run, TrainSettings, load_model, save_with_frozen};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::memory::check_model;
use crate::{Result, fault};

/// Training holds each about six times over: 13 GB.
const MOST_PARAMETERS: usize = 1 << 29;

/// A weight with its name.
type Named = (String, Tensor);

/// What an application's model file holds beside the weights.
pub trait Description: Serialize + DeserializeOwned {
    /// The application's name in its models and checkpoints.
    const APPLICATION: &str;
    /// Its layers.
    type Network;

    /// Makes the layers, which take their weights from `builder`. Refuses a description whose parts
    /// do not fit each other.
    fn build(&self, builder: VarBuilder) -> Result<Self::Network>;

    /// The weights of its pretrained encoder, if it has one. Opening a model puts them here.
    fn frozen(&mut self) -> Option<&mut Frozen> {
        None
    }

    /// Writes the model file.
    fn save(mut self, path: &Path, parameters: &Parameters) -> Result<()> {
        let (application, frozen) = (Self::APPLICATION, self.frozen().cloned());
        save_with_frozen(path, application, self, parameters, frozen.as_ref())?;
        Ok(())
    }
}

/// The frozen encoder in front of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PretrainedSettings {
    /// Its name on the Hugging Face Hub, or its folder. Without one, all is learned from the data.
    pub encoder: Option<String>,
}

/// The description and the trained weights in a model file.
pub(crate) fn load<D: Description>(run: &Path) -> Result<(D, HashMap<String, Tensor>)> {
    let (mut description, mut weights) = load_model::<D>(run, D::APPLICATION)?;
    if let Some(frozen) = description.frozen() {
        let own = weights.extract_if(|name, _| name.starts_with(Frozen::PREFIX));
        frozen.0 = arrays(own)?.into();
    }
    Ok((description, weights))
}

pub(crate) fn arrays(weights: impl Iterator<Item = Named>) -> Result<BTreeMap<String, Array>> {
    let array = |(name, tensor): Named| {
        let (shape, values) = (tensor.dims().to_vec(), tensor.flatten_all()?.to_vec1()?);
        Ok((name, Array { shape, values }))
    };
    weights.map(array).collect()
}

/// A model that is ready to predict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model<D: Description> {
    /// All but its weights.
    pub description: D,
    /// Its layers, which record no graph.
    pub network: D::Network,
    /// Its file.
    pub path: PathBuf,
}

impl<D: Description> Model<D> {
    /// Opens a run folder or its model file. Every weight must fit, and none may be left over.
    pub fn open(run: &Path) -> Result<Self> {
        Ok(Self::open_with_weights(run)?.0)
    }

    pub(crate) fn open_with_weights(run: &Path) -> Result<(Self, BTreeMap<String, Tensor>)> {
        let (description, weights) = load::<D>(run)?;
        let (path, untaken) = (Run::model_of(run), Mutex::new(weights.clone()));
        let backend = Box::new(Untaken(&untaken));
        let builder = VarBuilder::from_backend(backend, DType::F32, Backend::device());
        let damaged =
            |cause: &str| fault!(Model, "{}: the model is damaged: {cause}", path.display());
        // candle's errors may carry a backtrace after their first line.
        let first_line = |text: String| damaged(text.lines().next().unwrap_or_default());
        let built = description.build(builder);
        let network = built.map_err(|error| first_line(error.to_string()))?;
        let untaken = untaken.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = untaken.keys().min() {
            return Err(damaged(&format!("{name} is not in the model")));
        }
        let model = Self {
            description,
            network,
            path,
        };
        Ok((model, weights.into_iter().collect()))
    }
}

/// A model to train.
#[non_exhaustive]
pub struct Trainee<D: Description> {
    /// Its weights.
    pub parameters: Parameters,
    /// Its layers, which record their graph.
    pub network: D::Network,
    /// The same model on the same memory, without a graph.
    pub model: Model<D>,
}

impl<D: Description> Trainee<D> {
    /// One with the seed's random weights and the settings' frozen layers, for the folder `run`.
    pub fn new(description: D, settings: &TrainSettings, run: &Path) -> Result<Self> {
        check_model(check_size(&description)?, settings)?;
        let parameters = Parameters::seeded(settings.seed);
        for prefix in &settings.freeze {
            parameters.freeze(prefix);
        }
        Ok(Self {
            network: description.build(parameters.builder())?,
            model: Model {
                network: description.build(parameters.detached())?,
                description,
                path: Run::model_of(run),
            },
            parameters,
        })
    }
}

/// What a layer gets when it asks for a weight.
type Given = candle_core::Result<Tensor>;

/// The weights that no layer has taken yet.
struct Untaken<'a>(&'a Mutex<HashMap<String, Tensor>>);

impl SimpleBackend for Untaken<'_> {
    fn get(&self, shape: Shape, name: &str, init: Init, dtype: DType, device: &Device) -> Given {
        let mut weights = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tensor = SimpleBackend::get(&*weights, shape, name, init, dtype, device);
        weights.remove(name);
        tensor
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Given {
        candle_core::bail!("{name} is asked for without its shape")
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.lock().is_ok_and(|left| left.contains_key(name))
    }
}

/// Counts the parameters that it is asked for, and gives tensors that take no memory.
struct Counter<'a>(&'a AtomicUsize);

impl SimpleBackend for Counter<'_> {
    fn get(&self, shape: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Given {
        let size = shape.dims().iter().copied().fold(1, usize::saturating_mul);
        let total = self.0.load(Ordering::Relaxed).saturating_add(size);
        self.0.store(total, Ordering::Relaxed);
        if total > MOST_PARAMETERS {
            return Err(candle_core::Error::Msg(format!(
                "the model is too large: with {name} of shape {:?}, it has over {MOST_PARAMETERS} parameters; use fewer units, inputs or outputs",
                shape.dims()
            )));
        }
        Tensor::zeros((), dtype, device)?.broadcast_as(shape)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Given {
        candle_core::bail!("{name} is asked for without its shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

/// The number of parameters. Refuses too many, before any is allocated.
pub(crate) fn check_size(description: &impl Description) -> Result<usize> {
    let total = AtomicUsize::new(0);
    let builder = VarBuilder::from_backend(Box::new(Counter(&total)), DType::F32, Device::Cpu);
    let built = description.build(builder);
    built.map_err(|error| fault!(Settings, "{error}"))?;
    Ok(total.load(Ordering::Relaxed))
}
