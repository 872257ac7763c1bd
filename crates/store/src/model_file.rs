//! Reading and writing the model file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use safetensors::{Dtype, View};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::atomic::stream_atomically;
use crate::{Cause, Error, Kind, envelope};

/// A parameter's values, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// As many values as the shape says.
    pub values: Vec<f32>,
}

/// The weights of a pretrained encoder, which a model file holds and training never changes.
#[derive(Clone, Debug, Default)]
pub struct Frozen(pub Arc<BTreeMap<String, Array>>);

impl Frozen {
    /// What their names begin with.
    pub const PREFIX: &str = "pretrained.";
}

/// A trained model.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelFile<D> {
    /// What the application needs beside the weights: sizes, vocabulary, feature settings.
    pub description: D,
    /// The parameters, under the names that PyTorch would give them.
    pub weights: BTreeMap<String, Array>,
}

impl<D: Serialize> ModelFile<D> {
    /// Writes the file atomically, as a model of `application`.
    pub fn write(&self, path: &Path, application: &str) -> Result<(), Error> {
        stream_atomically(path, |file| self.encode(file, application))
    }

    fn encode(&self, file: &mut dyn Write, application: &str) -> std::io::Result<()> {
        let (description, weights) = (&self.description, &self.weights);
        envelope::encode(file, Kind::Model, application, description, weights)
    }
}

impl View for &Array {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let bytes = self.values.iter().map(|value| value.to_le_bytes());
        Vec::from_iter(bytes).into_flattened().into()
    }

    fn data_len(&self) -> usize {
        size_of_val(&self.values[..])
    }
}

impl<D: DeserializeOwned> ModelFile<D> {
    /// Reads a model that `application` wrote.
    pub fn read(path: &Path, application: &str) -> Result<Self, Error> {
        let bytes = crate::reading::read(path).map_err(|error| Cause::Read(error).at(path))?;
        Self::decode(&bytes, application).map_err(|cause| cause.at(path))
    }

    fn decode(bytes: &[u8], application: &str) -> Result<Self, Cause> {
        let (description, views, _) = envelope::decode(Kind::Model, application, bytes)?;
        let mut weights = BTreeMap::new();
        for (name, view) in views.tensors() {
            if view.dtype() != Dtype::F32 {
                let fault = format!("{name} is {}, not F32", view.dtype());
                return Err(Cause::Damaged(Kind::Model, fault));
            }
            let (shape, (chunks, _)) = (view.shape().to_vec(), view.data().as_chunks());
            let values = chunks.iter().copied().map(f32::from_le_bytes).collect();
            weights.insert(name, Array { shape, values });
        }
        Ok(Self {
            description,
            weights,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded() -> Vec<u8> {
        let weights = [(
            "w".to_owned(),
            Array {
                shape: vec![2, 2],
                values: vec![1.0; 4],
            },
        )]
        .into();
        let mut bytes = Vec::new();
        ModelFile {
            description: 7,
            weights,
        }
        .encode(&mut bytes, "asr")
        .unwrap();
        bytes
    }

    fn message(bytes: &[u8], application: &str) -> String {
        ModelFile::<u32>::decode(bytes, application)
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn each_kind_of_wrong_file_has_its_own_message() {
        let mut bytes = encoded();
        for length in 0..bytes.len() {
            assert!(
                message(&bytes[..length], "asr").contains("cut off"),
                "at {length}"
            );
        }
        assert_eq!(
            message(&bytes, "pairs"),
            "this is a model of the asr application, not of pairs"
        );
        assert!(message(b"path,text\na.wav,one\n", "asr").contains("not a safetensors file"));
        let bare = safetensors::serialize(Vec::<(&str, &Array)>::new(), None).unwrap();
        assert!(message(&bare, "asr").contains("no description"));

        let version = bytes.windows(2).position(|pair| pair == b":1").unwrap();
        bytes[version + 1] = b'9';
        assert!(message(&bytes, "asr").contains("has format 9"));
    }

    #[test]
    fn no_flipped_bit_gives_another_model() {
        let bytes = encoded();
        let sound = ModelFile::<u32>::decode(&bytes, "asr").unwrap();
        for bit in 0..8 * bytes.len() {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            // A change to the digest's own name leaves a file without one, and all else whole.
            if let Ok(model) = ModelFile::decode(&changed, "asr") {
                assert_eq!(model, sound, "bit {bit}");
            }
        }
    }
}
