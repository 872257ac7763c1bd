//! Reading and writing files of tensors and some state.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::View;
use safetensors::tensor::TensorView;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::atomic::stream_atomically;
use crate::{Cause, Error, Kind, envelope};

/// A checkpoint or an index. Unlike a model's, its tensors may have any type.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorFile<S, T> {
    /// All that is not a tensor.
    pub state: S,
    /// The tensors by name.
    pub tensors: BTreeMap<String, T>,
}

impl<S, T> TensorFile<S, T> {
    /// Writes the file atomically, as one of `application`.
    pub fn write(&self, kind: Kind, path: &Path, application: &str) -> Result<(), Error>
    where
        S: Serialize,
        T: View + Clone,
    {
        let tensors = self.tensors.keys().zip(self.tensors.values().cloned());
        stream_atomically(path, |file| {
            envelope::encode(file, kind, application, &self.state, tensors)
        })
    }

    /// Reads a file that `application` wrote, with `load` to make each tensor. Also says
    /// whether it had a digest to be checked by.
    pub fn read<E: ToString>(
        kind: Kind,
        path: &Path,
        application: &str,
        load: impl Fn(TensorView) -> Result<T, E>,
    ) -> Result<(Self, bool), Error>
    where
        S: DeserializeOwned,
    {
        let read = || {
            let bytes = crate::reading::read(path).map_err(Cause::Read)?;
            let (state, views, has_digest) = envelope::decode(kind, application, &bytes)?;
            let loaded = |(name, view)| Ok((name, load(view).map_err(Cause::damaged(kind))?));
            let tensors = views.tensors().into_iter().map(loaded);
            let tensors = tensors.collect::<Result<_, Cause>>()?;
            Ok((Self { state, tensors }, has_digest))
        };
        read().map_err(|cause: Cause| cause.at(path))
    }
}
