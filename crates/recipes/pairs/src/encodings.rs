//! Questions as a model has encoded them, which a file can keep.

use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Module, Tensor};
use rayon::prelude::*;
use refrain_recipes_core::{Error, Result, fault};
use refrain_store::{Cause, Kind, TensorFile};
use refrain_tensor::Embedding;
use refrain_train::{Digest, Progress};
use serde::{Deserialize, Serialize};

use crate::APPLICATION;
use crate::matcher::{BATCH, Lengths, Matcher};

/// Some questions as a model reads them.
pub(crate) struct Encodings {
    pub ids: Vec<Vec<u32>>,
    /// `[questions, features]`
    pub vectors: Tensor,
}

impl Encodings {
    pub fn of(matcher: &Matcher, texts: &[&str], progress: &dyn Progress) -> Result<Self> {
        let (description, model) = (&matcher.description, &matcher.model);
        let mut ids = texts
            .par_iter()
            .map(|text| description.tokenizer.encode(text))
            .collect::<Result<Vec<_>, _>>()?;
        let mut lengths = Lengths::default();
        lengths.add(&ids, &description.network);
        lengths.report(&description.network, progress);
        for ids in &mut ids {
            ids.truncate(description.network.max_tokens);
        }
        let mut values = Vec::with_capacity(ids.len() * model.encoding_width());
        for batch in ids.chunks(2 * BATCH) {
            let questions = Vec::from_iter(batch.iter().map(Vec::as_slice));
            let vectors = model.encode(&model.pack(&questions)?)?;
            values.extend(vectors.flatten_all()?.to_vec1::<f32>()?);
            progress.advance(batch.len(), "");
        }
        let vectors = Tensor::from_vec(values, (ids.len(), model.encoding_width()), &Device::Cpu)?;
        Ok(Self { ids, vectors })
    }

    pub fn pick(&self, rows: impl Iterator<Item = usize>) -> Result<Tensor> {
        let table = Embedding::from_weight(self.vectors.clone())?;
        let rows = Tensor::from_iter(rows.map(|row| row as u32), &Device::Cpu)?;
        Ok(table.forward(&rows)?)
    }
}

/// What the encodings were made of. A release may mend a normaliser, so that counts too.
#[derive(PartialEq, Serialize, Deserialize)]
struct Source {
    release: String,
    model: Digest,
    texts: Digest,
}

type File = TensorFile<Source, Tensor>;

pub(crate) fn read_or_make(
    path: &Path,
    matcher: &Matcher,
    texts: &[&str],
    make: impl FnOnce() -> Result<Encodings>,
    progress: &dyn Progress,
) -> Result<Encodings> {
    let model = Digest::of_file(&matcher.path).map_err(Error::reading(&matcher.path))?;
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
            return Err(fault!(
                Data,
                "{error}. It was not overwritten; choose another file with `Index::new`"
            ));
        }
    }

    let encodings = make()?;
    let permissions = path.metadata().map(|file| file.permissions());
    if permissions.is_ok_and(|own| own.readonly()) {
        let path = path.display();
        progress.warn(&format!(
            "{path}: it is read-only, so the next search will encode the questions again"
        ));
        return Ok(encodings);
    }
    let lengths = encodings.ids.iter().map(|ids| ids.len() as u32);
    let ids = encodings.ids.iter().flatten().copied();
    let tensors = [
        ("vectors".into(), encodings.vectors.clone()),
        ("ids".into(), Tensor::from_iter(ids, &Device::Cpu)?),
        ("lengths".into(), Tensor::from_iter(lengths, &Device::Cpu)?),
    ];
    let file = File {
        state: source,
        tensors: tensors.into(),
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
    let ids = ids?;
    let vectors = file.tensors.get("vectors")?.clone();
    let rows = matcher.description.tokenizer.rows();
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
