//! Questions as a model has encoded them, which a file can keep.

use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Module, Tensor};
use refrain_recipes_core::{Error, Result, fault};
use refrain_store::{Cause, Kind, TensorFile};
use refrain_tensor::Embedding;
use refrain_train::{Digest, Progress};
use serde::{Deserialize, Serialize};

use crate::APPLICATION;
use crate::lengths::Lengths;
use crate::matcher::Matcher;
use crate::tokens::{Tokens, Vectors};

/// Some questions as a model reads them.
pub(crate) struct Encodings {
    pub tokens: Vec<Tokens>,
    /// `[questions, features]`
    pub vectors: Tensor,
}

impl Encodings {
    pub fn of(matcher: &Matcher, texts: &[&str], progress: &dyn Progress) -> Result<Self> {
        let mut lengths = Lengths::default();
        let mut tokens = matcher.tokens(texts, progress)?;
        lengths.add(&tokens, &matcher.description);
        lengths.report(&matcher.description, progress);
        for own in &mut tokens {
            own.ids.truncate(matcher.description.network.max_tokens);
        }
        let vectors = matcher.vectors(&tokens)?;
        Ok(Self { tokens, vectors })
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
    let read = File::read(Kind::Index, path, APPLICATION, |own| own.load(&Device::Cpu));
    match read {
        Ok((file, _)) if file.state == source => {
            if let Some(mut encodings) = unpack(&file, matcher, texts.len()) {
                matcher.add_stems(&mut encodings.tokens, texts);
                return Ok(encodings);
            }
        }
        Ok(_) => (),
        Err(_) if !path.exists() => (),
        Err(error) if matches!(error.cause, Cause::Newer(..) | Cause::Unknown(..)) => (),
        Err(error) => {
            let advice = "It was not overwritten; choose another file with `Index::new`";
            return Err(fault!(Data, "{error}. {advice}"));
        }
    }

    let encodings = make()?;
    let again = "the next search will encode the questions again";
    let shown = path.display();
    let permissions = path.metadata().map(|file| file.permissions());
    if permissions.is_ok_and(|own| own.readonly()) {
        progress.warn(&format!("{shown}: it is read-only, so {again}"));
        return Ok(encodings);
    }
    let lengths = encodings.tokens.iter().map(|own| own.ids.len() as u32);
    let ids = encodings.tokens.iter().flat_map(|own| &own.ids).copied();
    let bytes = encodings.tokens.iter().flat_map(Tokens::bytes);
    let bytes = bytes.map(|own| own.cast_unsigned());
    let tensors = [
        ("tokens".into(), Tensor::from_iter(bytes, &Device::Cpu)?),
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
            "kept the encoded questions in {shown}, for the next search"
        )),
        Err(error) => progress.warn(&format!("{error}; {again}")),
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
    let take = |&length: &u32| Some(Tokens::new(rest.split_off(..length as usize)?.into()));
    let mut tokens = lengths?.iter().map(take).collect::<Option<Vec<_>>>()?;
    let width = matcher.vector_width();
    let has_shape = vectors.dims() == [count, width] && vectors.dtype() == DType::F32;
    let are_known = ids.iter().all(|&id| (id as usize) < rows);
    (tokens.len() == count && has_shape && are_known).then_some(())?;
    if let Some(encoder) = &matcher.description.encoder {
        let values = file.tensors.get("tokens")?.to_vec1::<u8>().ok()?;
        let (mut rest, most) = (&values[..], encoder.bert.most_ids.saturating_sub(2));
        for (own, whole) in tokens.iter_mut().zip(vectors.to_vec2().ok()?) {
            let values = rest.split_off(..own.ids.len().min(most) * width)?;
            let tokens = values.iter().map(|own| own.cast_signed()).collect();
            own.vectors = Some(Vectors { whole, tokens }.into());
        }
    }
    Some(Encodings { tokens, vectors })
}
