//! Reading and writing the checkpoint file.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::View;
use safetensors::tensor::TensorView;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Cause, Error, Kind, envelope, write_atomically};

/// The version of the checkpoint format that this release writes.
pub const CHECKPOINT_FORMAT: u32 = 1;

/// A run at rest. Unlike a model's, its tensors may have any type.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckpointFile<S, T> {
    /// All that is not a tensor.
    pub state: S,
    /// The tensors by name.
    pub tensors: BTreeMap<String, T>,
}

impl<S, T> CheckpointFile<S, T> {
    /// Writes the file atomically, as a checkpoint of `application`.
    pub fn write(&self, path: &Path, application: &str) -> Result<(), Error>
    where
        S: Serialize,
        T: View + Clone,
    {
        let tensors = self
            .tensors
            .iter()
            .map(|(name, tensor)| (name, tensor.clone()));
        let bytes = envelope::encode(Kind::Checkpoint, application, &self.state, tensors);
        write_atomically(path, &bytes.map_err(|cause| cause.at(path))?)
    }

    /// Reads a checkpoint that `application` wrote, with `load` to make each tensor.
    pub fn read<E: ToString>(
        path: &Path,
        application: &str,
        load: impl Fn(TensorView) -> Result<T, E>,
    ) -> Result<Self, Error>
    where
        S: DeserializeOwned,
    {
        let read = || {
            let bytes = std::fs::read(path).map_err(Cause::Read)?;
            let (state, views) = envelope::decode(Kind::Checkpoint, application, &bytes)?;
            let tensors = views
                .tensors()
                .into_iter()
                .map(|(name, view)| Ok((name, load(view)?)));
            let tensors = tensors
                .collect::<Result<_, E>>()
                .map_err(Cause::damaged(Kind::Checkpoint))?;
            Ok(Self { state, tensors })
        };
        read().map_err(|cause: Cause| cause.at(path))
    }
}
