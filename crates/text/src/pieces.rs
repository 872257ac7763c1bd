//! Tokenizers of the `tokenizers` crate: trained here, or the user's own.

use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::{AddedToken, Tokenizer};

use crate::Error;

const UNKNOWN: &str = "[UNK]";
/// The most ids that a tokenizer may have, since each gets a row of the embedding.
const MOST_IDS: u32 = 1 << 22;

#[derive(Clone, Debug)]
pub(crate) struct Pieces {
    tokenizer: Box<Tokenizer>,
    /// The text that it was read from, which is what a model stores.
    pub json: String,
    pub count: usize,
    unknown: Option<u32>,
}

fn failed(error: impl ToString) -> Error {
    Error::Tokenizer(error.to_string())
}

/// Up to `size` pieces that byte-pair encoding finds in `texts`, and more if they have more
/// characters. A piece that begins a word begins with `▁`.
pub fn word_pieces(texts: &[&str], size: usize) -> Result<Vec<String>, Error> {
    let pieces = Pieces::train(texts.iter().map(|&text| text.to_owned()), size + 1)?;
    let vocabulary = pieces.tokenizer.get_vocab(false);
    let mut pieces = Vec::from_iter(vocabulary.into_keys().filter(|piece| piece != UNKNOWN));
    pieces.sort_unstable();
    Ok(pieces)
}

impl Pieces {
    pub fn train(texts: impl Iterator<Item = String> + Send, size: usize) -> Result<Self, Error> {
        let model = BPE::builder().unk_token(UNKNOWN.into()).fuse_unk(true);
        let mut tokenizer = Tokenizer::new(model.build().map_err(failed)?);
        tokenizer.with_pre_tokenizer(Some(Metaspace::default()));
        let trainer = BpeTrainer::builder()
            .vocab_size(size)
            .min_frequency(2)
            .special_tokens(vec![AddedToken::from(UNKNOWN, true)])
            .show_progress(false);
        let mut trainer = TrainerWrapper::from(trainer.build());
        tokenizer.train(&mut trainer, texts).map_err(failed)?;
        Self::parse(tokenizer.to_string(false).map_err(failed)?).map_err(Error::Tokenizer)
    }

    /// Padding and truncation are turned off, since they are the model's business.
    pub fn parse(json: String) -> Result<Self, String> {
        let text = |error: tokenizers::Error| error.to_string();
        let mut settings: serde_json::Value =
            serde_json::from_str(&json).map_err(|error| error.to_string())?;
        // BPE's dropout would make the ids random.
        if let Some(dropout) = settings.pointer_mut("/model/dropout") {
            dropout.take();
        }
        let mut tokenizer = Tokenizer::from_bytes(settings.to_string()).map_err(text)?;
        tokenizer.with_padding(None);
        tokenizer.with_truncation(None).map_err(text)?;
        let last = tokenizer.get_vocab(true).into_values().max();
        let last = last.filter(|&last| last < MOST_IDS);
        let count = last.ok_or(format!("it must have from 1 to {MOST_IDS} tokens"))? as usize + 1;
        let unknown = match settings["model"]["unk_token"].as_str() {
            Some(token) => tokenizer.token_to_id(token),
            None => settings["model"]["unk_id"].as_u64().map(|id| id as u32),
        };
        Ok(Self {
            tokenizer: Box::new(tokenizer),
            json,
            count,
            unknown,
        })
    }

    /// Each token's id, or its text if it is unknown.
    pub fn encode<'a>(&self, text: &'a str) -> Result<Vec<Result<u32, &'a str>>, Error> {
        let quick = self.tokenizer.encode_fast(text, false).map_err(failed)?;
        let ids = quick.get_ids();
        if self.unknown.is_none_or(|unknown| !ids.contains(&unknown)) {
            return Ok(ids.iter().copied().map(Ok).collect());
        }
        let placed = self.tokenizer.encode(text, false).map_err(failed)?;
        let token = |(&id, &(start, end)): (&u32, &(usize, usize))| match Some(id) == self.unknown {
            true => Err(text.get(start..end).unwrap_or_default()),
            false => Ok(id),
        };
        let tokens = placed.get_ids().iter().zip(placed.get_offsets());
        Ok(tokens.map(token).collect())
    }

    /// The id of unknown tokens, and those that it puts before and after every text.
    pub fn specials(&self) -> Option<(Option<u32>, [u32; 2])> {
        let empty = self.tokenizer.encode_fast("", true).ok()?;
        Some((self.unknown, empty.get_ids().try_into().ok()?))
    }

    /// The word that a token spells, without the mark that says it starts one.
    pub fn word(&self, id: u32) -> Option<String> {
        let token = self.tokenizer.id_to_token(id)?;
        Some(token.trim_start_matches(['▁', 'Ġ']).to_owned())
    }
}
