//! What all our files share: a safetensors file whose metadata says what it is.

use std::io::{self, Write};

use safetensors::tensor::TensorInfo;
use safetensors::{SafeTensorError, SafeTensors, View};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Cause, Kind};

const METADATA_KEY: &str = "refrain";

/// The contents stand under the name of the kind.
#[derive(Serialize, Deserialize)]
struct Metadata<D> {
    format: u32,
    application: String,
    /// Files of the first release have none.
    digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<D>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<D>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<D>,
}

/// The fields that every format keeps.
#[derive(Deserialize)]
struct Version {
    format: u32,
    checkpoint: Option<IgnoredAny>,
    index: Option<IgnoredAny>,
}

/// The digest of the `metadata`, in which its own place is empty, and of the tensors. It leaves out
/// their order and padding, which another safetensors writer may change.
fn digest_of<'a>(
    metadata: &str,
    tensors: impl IntoIterator<Item = &'a (impl AsRef<str> + 'a, impl View + 'a)>,
) -> String {
    let (mut tensors, mut hash) = (Vec::from_iter(tensors), Xxh3::new());
    tensors.sort_by_key(|(name, _)| name.as_ref());
    hash.update(metadata.as_bytes());
    for (name, tensor) in tensors {
        let sizes = String::from_iter(tensor.shape().iter().map(|size| format!(" {size}")));
        hash.update(format!("{} {}{sizes}\n", name.as_ref(), tensor.dtype()).as_bytes());
        hash.update(&tensor.data());
    }
    format!("{:016x}", hash.digest())
}

/// `metadata` with the digest `new` in place of `old`.
fn with_digest(metadata: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|digest| format!("\"digest\":\"{digest}\""));
    metadata.replacen(&old, &new, 1)
}

/// Writes a tensor at a time, where the library would first gather all in memory.
pub(crate) fn encode<'a>(
    file: &mut dyn Write,
    kind: Kind,
    application: &str,
    contents: &impl Serialize,
    tensors: impl IntoIterator<Item = (&'a String, impl View)>,
) -> io::Result<()> {
    let metadata = Metadata {
        format: kind.format(),
        application: application.to_owned(),
        digest: Some(String::new()),
        model: (kind == Kind::Model).then_some(contents),
        checkpoint: (kind == Kind::Checkpoint).then_some(contents),
        index: (kind == Kind::Index).then_some(contents),
    };
    let metadata = serde_json::to_string(&metadata)?;
    let mut tensors = Vec::from_iter(tensors);
    let mut end = 0;
    let metadata = with_digest(&metadata, "", &digest_of(&metadata, &tensors));
    let metadata = [(METADATA_KEY.to_owned(), metadata)];
    // Wider types come first, so that each tensor is aligned.
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype()));
    let places = tensors.iter().map(|(name, tensor)| {
        end += tensor.data_len();
        let info = TensorInfo {
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            data_offsets: (end - tensor.data_len(), end),
        };
        (name.to_string(), info)
    });
    let header = safetensors::tensor::Metadata::new(Some(metadata.into()), places.collect())
        .map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    let mut tensors = tensors.iter();
    tensors.try_for_each(|(_, tensor)| file.write_all(&tensor.data()))
}

/// The contents, the tensors, and whether a digest vouches for them.
pub(crate) fn decode<'a, D: DeserializeOwned>(
    kind: Kind,
    application: &str,
    bytes: &'a [u8],
) -> Result<(D, SafeTensors<'a>, bool), Cause> {
    if crate::reading::is_pytorchs(bytes) {
        return Err(Cause::Bare(kind));
    }
    // A safetensors file starts with the length of its header and then that header's JSON.
    let opening = bytes.get(size_of::<u64>());
    if opening.is_some_and(|&byte| byte != b'{') {
        return Err(Cause::Foreign(kind, "it is not a safetensors file"));
    }
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(|error| match error {
        SafeTensorError::HeaderTooSmall
        | SafeTensorError::InvalidHeaderLength
        | SafeTensorError::MetadataIncompleteBuffer => Cause::CutOff(kind, bytes.len()),
        other => Cause::damaged(kind)(other),
    })?;
    let entries = header.metadata().as_ref();
    let metadata = entries.and_then(|entries| entries.get(METADATA_KEY));
    let metadata = metadata.ok_or(Cause::Bare(kind))?;

    let version: Version = serde_json::from_str(metadata).map_err(Cause::damaged(kind))?;
    let of_checkpoint = "it is a checkpoint, whose run folder has the model";
    let (found, remark) = match (version.checkpoint, version.index) {
        (Some(_), _) => (Kind::Checkpoint, of_checkpoint),
        (_, Some(_)) => (Kind::Index, "it is a search index"),
        _ => (Kind::Model, "it is a model"),
    };
    if found != kind {
        return Err(Cause::Foreign(kind, remark));
    }
    if version.format > kind.format() {
        return Err(Cause::Newer(kind, version.format));
    }
    let outline: Metadata<IgnoredAny> =
        serde_json::from_str(metadata).map_err(Cause::damaged(kind))?;
    let (found, digest) = (outline.application, outline.digest);
    let tensors = SafeTensors::deserialize(bytes).map_err(Cause::damaged(kind))?;
    if digest.as_ref().is_some_and(|digest| {
        *digest != digest_of(&with_digest(metadata, digest, ""), &tensors.tensors())
    }) {
        let fault = "its contents do not match the digest that was stored with them; copy it again";
        return Err(Cause::Damaged(kind, fault.into()));
    }
    if found != application {
        return Err(Cause::OtherApplication {
            kind,
            found,
            expected: application.to_owned(),
        });
    }
    let unknown = |error: serde_json::Error| Cause::Unknown(kind, error.to_string());
    let whole: Metadata<D> = serde_json::from_str(metadata).map_err(unknown)?;
    let contents = match whole.model.or(whole.checkpoint).or(whole.index) {
        Some(contents) => contents,
        None => serde_json::from_str("null").map_err(unknown)?,
    };
    Ok((contents, tensors, digest.is_some()))
}
