//! Reading and writing the model file.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Cause, Error, write_atomically};

/// The version of the model format that this release writes.
pub const FORMAT: u32 = 1;

const METADATA_KEY: &str = "refrain";

/// A parameter's values, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// As many values as the shape says.
    pub values: Vec<f32>,
}

/// A trained model.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelFile<D> {
    /// What the application needs beside the weights: sizes, vocabulary, feature settings.
    pub description: D,
    /// The parameters, under the names that PyTorch would give them.
    pub weights: BTreeMap<String, Array>,
}

#[derive(Serialize, Deserialize)]
struct Metadata<D> {
    format: u32,
    application: String,
    model: D,
}

/// The one field that every format has.
#[derive(Deserialize)]
struct Version {
    format: u32,
}

fn damaged(error: impl ToString) -> Cause {
    Cause::Damaged(error.to_string())
}

impl<D: Serialize> ModelFile<D> {
    /// Writes the file atomically, as a model of `application`.
    pub fn write(&self, path: &Path, application: &str) -> Result<(), Error> {
        write_atomically(
            path,
            &self.encode(application).map_err(|cause| cause.at(path))?,
        )
    }

    fn encode(&self, application: &str) -> Result<Vec<u8>, Cause> {
        let metadata = Metadata {
            format: FORMAT,
            application: application.to_owned(),
            model: &self.description,
        };
        let metadata = [(
            METADATA_KEY.to_owned(),
            serde_json::to_string(&metadata).map_err(damaged)?,
        )];
        let bytes = |array: &Array| {
            array
                .values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect()
        };
        let bytes: Vec<Vec<u8>> = self.weights.values().map(bytes).collect();
        let views = (self.weights.iter().zip(&bytes))
            .map(|((name, array), bytes)| {
                Ok((
                    name,
                    TensorView::new(Dtype::F32, array.shape.clone(), bytes)?,
                ))
            })
            .collect::<Result<Vec<_>, SafeTensorError>>();
        views
            .and_then(|views| safetensors::serialize(views, Some(metadata.into())))
            .map_err(damaged)
    }
}

impl<D: DeserializeOwned> ModelFile<D> {
    /// Reads a model that `application` wrote.
    pub fn read(path: &Path, application: &str) -> Result<Self, Error> {
        let bytes = std::fs::read(path).map_err(Cause::Read);
        bytes
            .and_then(|bytes| Self::decode(&bytes, application))
            .map_err(|cause| cause.at(path))
    }

    fn decode(bytes: &[u8], application: &str) -> Result<Self, Cause> {
        // A safetensors file starts with the length of its header and then that header's JSON.
        if bytes
            .get(size_of::<u64>())
            .is_some_and(|&byte| byte != b'{')
        {
            return Err(Cause::Foreign("it is not a safetensors file"));
        }
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(|error| match error {
            SafeTensorError::HeaderTooSmall
            | SafeTensorError::InvalidHeaderLength
            | SafeTensorError::MetadataIncompleteBuffer => Cause::CutOff(bytes.len()),
            other => damaged(other),
        })?;
        let metadata = header
            .metadata()
            .as_ref()
            .and_then(|entries| entries.get(METADATA_KEY));
        let metadata = metadata.ok_or(Cause::Foreign(
            "it holds weights but no description of a model",
        ))?;

        let Version { format } = serde_json::from_str(metadata).map_err(damaged)?;
        if format > FORMAT {
            return Err(Cause::Newer(format));
        }
        let found = serde_json::from_str::<Metadata<serde::de::IgnoredAny>>(metadata)
            .map_err(damaged)?
            .application;
        if found != application {
            return Err(Cause::OtherApplication {
                found,
                expected: application.to_owned(),
            });
        }
        let description = serde_json::from_str::<Metadata<D>>(metadata)
            .map_err(|error| Cause::Unknown(error.to_string()))?
            .model;

        let mut weights = BTreeMap::new();
        for (name, view) in SafeTensors::deserialize(bytes).map_err(damaged)?.tensors() {
            if view.dtype() != Dtype::F32 {
                return Err(damaged(format!("{name} is {}, not F32", view.dtype())));
            }
            let values = view
                .data()
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f32::from_le_bytes(bytes))
                .collect();
            weights.insert(
                name,
                Array {
                    shape: view.shape().to_vec(),
                    values,
                },
            );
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
        ModelFile {
            description: 7,
            weights,
        }
        .encode("asr")
        .unwrap()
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
            "this is a model of refrain-asr, not of refrain-pairs"
        );
        assert!(message(b"path,text\na.wav,one\n", "asr").contains("not a safetensors file"));
        let bare = safetensors::serialize(Vec::<(&str, TensorView)>::new(), None).unwrap();
        assert!(message(&bare, "asr").contains("no description"));

        let version = bytes.windows(2).position(|pair| pair == b":1").unwrap();
        bytes[version + 1] = b'9';
        assert!(message(&bytes, "asr").contains("has format 9"));
    }

    #[test]
    fn no_changed_byte_panics() {
        let bytes = encoded();
        let opened = (0..bytes.len())
            .flat_map(|at| [0, b'9', b'"', 0xFF].map(|byte| (at, byte)))
            .filter(|&(at, byte)| {
                let mut changed = bytes.clone();
                changed[at] = byte;
                ModelFile::<u32>::decode(&changed, "asr").is_ok()
            });
        // Changes to the 16 bytes of values cannot be seen, and most others must be.
        assert!((64..bytes.len()).contains(&opened.count()));
    }
}
