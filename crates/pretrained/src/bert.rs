//! Sentence encoders of BERT's architecture, pooled as sentence-transformers does.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::hub;
use crate::transformer::{Family, Transformer, add};

const FAMILY: Family = Family {
    types: &["bert", "roberta", "xlm-roberta"],
    example: "sentence-transformers/all-MiniLM-L6-v2",
    keys: ["num_attention_heads", "hidden_act"],
    first: "embeddings.word_embeddings.weight",
    layers: "encoder.layer",
    parts: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
        "attention.output.LayerNorm",
        "output.LayerNorm",
    ],
    norms_first: false,
};
const POSITIONS: &str = "embeddings.position_embeddings.weight";

/// Turns the ids of a text into a vector for each token, and one for the whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bert {
    /// Its weights.
    pub transformer: Transformer,
    /// The most ids that it reads, with the special ones.
    pub most_ids: usize,
    first_position: usize,
    /// Whether a text's vector is that of its first token, or else the mean.
    pools_first: bool,
}

impl Bert {
    /// Reads a folder, or else fetches the model of this name from the hub or its cache. Also
    /// returns the path of its `tokenizer.json`.
    pub fn fetch(name: &str) -> Result<(Self, PathBuf)> {
        let (transformer, config) = Transformer::fetch(name, &FAMILY)?;
        let optional =
            |file| hub::file(name, file)?.map_or(Ok(Default::default()), |path| hub::json(&path));
        let pooling = optional("1_Pooling/config.json")?;
        let most = optional("sentence_bert_config.json")?["max_seq_length"].as_u64();
        let has = |mode: &str| pooling[format!("pooling_mode_{mode}")] == true;
        let kind = &config["position_embedding_type"];
        if has("max_tokens")
            || has("lasttoken")
            || !(kind.is_null() || kind == "absolute")
            || optional("modules.json")?.to_string().contains("Dense")
        {
            let cause = "only absolute positions are supported, with the mean or the first token as a text's vector";
            return Err(Error::of(name, cause));
        }
        let first_position = match config["model_type"] == "bert" {
            true => 0,
            false => config["pad_token_id"].as_u64().unwrap_or(1) as usize + 1,
        };
        let positions = transformer.size(POSITIONS, 0);
        let positions = positions.saturating_sub(first_position);
        let own = Self {
            most_ids: most.map_or(positions, |most| positions.min(most as usize)),
            pools_first: has("cls_token") || pooling["pooling_mode"] == "cls",
            transformer,
            first_position,
        };
        own.check()?;
        Ok((own, hub::needed(name, "tokenizer.json")?))
    }

    /// Fails unless the weights fit each other.
    pub fn check(&self) -> Result<()> {
        self.transformer.check(self.encode(&[vec![0; 3]]))
    }

    /// The values in a vector.
    pub fn width(&self) -> usize {
        self.transformer.size(FAMILY.first, 1)
    }

    /// `[ids, width]`, one text after the other. No text's vectors depend on the others.
    pub fn encode(&self, texts: &[Vec<u32>]) -> Result<Vec<f32>> {
        let (own, width, mut rows) = (&self.transformer, self.width(), Vec::new());
        let row = |table: &str, index: usize| {
            let values = &own.array(table)?.values;
            let found = values.chunks_exact(width.max(1)).nth(index);
            found.ok_or_else(|| Error(format!("{table} has no row {index}")))
        };
        let kind = row("embeddings.token_type_embeddings.weight", 0)?;
        for (place, &id) in texts.iter().flat_map(|ids| ids.iter().enumerate()) {
            let mut sum = row(FAMILY.first, id as usize)?.to_vec();
            add(&mut sum, kind);
            let position = self.first_position.saturating_add(place);
            add(&mut sum, row(POSITIONS, position)?);
            rows.extend(sum);
        }
        let lengths = Vec::from_iter(texts.iter().map(Vec::len));
        own.run(&FAMILY, own.norm("embeddings.LayerNorm", &rows)?, &lengths)
    }

    /// The vector of a text with these `rows`, of length 1.
    pub fn pool(&self, rows: &[f32]) -> Vec<f32> {
        let count = if self.pools_first { 1 } else { usize::MAX };
        let mut sum = vec![0.0; self.width()];
        for row in rows.chunks(self.width()).take(count) {
            add(&mut sum, row);
        }
        let squares: f32 = sum.iter().map(|own| own * own).sum();
        let length = squares.sqrt().max(1e-12);
        sum.iter().map(|own| own / length).collect()
    }
}
