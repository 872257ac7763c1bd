//! Encoded questions on disk.

use std::path::Path;

use anyhow::{Context, Result, bail};
use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use refrain_store::{Cause, Kind, TensorFile};
use refrain_train::{Digest, Progress};
use serde::{Deserialize, Serialize};

use super::{Encodings, Matcher};
use crate::pairs::APPLICATION;

/// What the encodings were made of. A release may mend a normaliser, so that counts too.
#[derive(PartialEq, Serialize, Deserialize)]
struct Source {
    release: String,
    model: Digest,
    texts: Digest,
}

type File = TensorFile<Source, Tensor>;

pub(super) fn read_or_make(
    path: &Path,
    matcher: &Matcher,
    texts: &[&str],
    make: impl FnOnce() -> Result<Encodings>,
    progress: &dyn Progress,
) -> Result<Encodings> {
    let model = Digest::of_file(&matcher.path)
        .with_context(|| format!("{}: cannot read it", matcher.path.display()))?;
    let source = Source {
        release: env!("CARGO_PKG_VERSION").into(),
        model,
        texts: Digest::of(texts.join("\0")),
    };
    match File::read(Kind::Index, path, APPLICATION, |view| {
        view.load(&Device::Cpu)
    }) {
        Ok((file, _)) if file.state == source => {
            if let Some(encodings) = unpack(&file, matcher, texts.len()) {
                return Ok(encodings);
            }
        }
        Ok(_) => (),
        Err(_) if !path.exists() => (),
        Err(error) if matches!(error.cause, Cause::Newer(..) | Cause::Unknown(..)) => (),
        Err(error) => {
            bail!("{error}. It was not overwritten; choose another file with --index")
        }
    }

    let encodings = make()?;
    let lengths = encodings.ids.iter().map(|ids| ids.len() as u32);
    let tensors = [
        ("vectors", encodings.vectors.clone()),
        (
            "ids",
            Tensor::from_iter(encodings.ids.iter().flatten().copied(), &Device::Cpu)?,
        ),
        ("lengths", Tensor::from_iter(lengths, &Device::Cpu)?),
    ];
    let file = File {
        state: source,
        tensors: tensors
            .map(|(name, tensor)| (name.to_owned(), tensor))
            .into(),
    };
    match file.write(Kind::Index, path, APPLICATION) {
        Ok(()) => progress.note(&format!(
            "kept the encoded questions in {}, for the next search",
            path.display()
        )),
        Err(error) => progress.warn(&format!(
            "{error}; the next search will encode the questions again"
        )),
    }
    Ok(encodings)
}

/// `None` if the parts do not fit together.
fn unpack(file: &File, matcher: &Matcher, count: usize) -> Option<Encodings> {
    let [ids, lengths] =
        ["ids", "lengths"].map(|name| file.tensors.get(name)?.to_vec1::<u32>().ok());
    let (ids, vectors, rows) = (
        ids?,
        file.tensors.get("vectors")?.clone(),
        matcher.description.tokenizer.rows(),
    );
    let mut rest = &ids[..];
    let split = lengths?
        .into_iter()
        .map(|length| rest.split_off(..length as usize).map(Vec::from))
        .collect::<Option<Vec<_>>>()?;
    let fits = split.len() == count
        && vectors.dims() == [count, matcher.model.encoding_width()]
        && vectors.dtype() == DType::F32;
    (fits && ids.iter().all(|&id| (id as usize) < rows)).then_some(Encodings {
        ids: split,
        vectors,
    })
}
