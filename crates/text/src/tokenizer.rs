//! From a text to the rows of an embedding.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::pieces::Pieces;
use crate::{Error, Normalizer};

/// The rows that unknown tokens are hashed to.
const UNKNOWN_ROWS: u32 = 1 << 14;
const FIRST_KNOWN: u32 = 1 + UNKNOWN_ROWS;

/// A [`Normalizer`] and a vocabulary of words or of their pieces.
///
/// Id 0 is padding. The next 16,384 ids are for unknown tokens, each chosen by a hash of its
/// text, so an unknown token matches itself and hardly ever another. Known tokens follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Tokenizer {
    normalizer: Normalizer,
    units: Units,
}

#[derive(Clone, Debug)]
enum Units {
    Words(Vec<String>, HashMap<String, u32>),
    Pieces(Pieces),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    normalizer: Normalizer,
    vocabulary: Vocabulary,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Vocabulary {
    Words(Vec<String>),
    TokenizerJson(String),
}

impl From<Tokenizer> for Stored {
    fn from(Tokenizer { normalizer, units }: Tokenizer) -> Self {
        let vocabulary = match units {
            Units::Words(words, _) => Vocabulary::Words(words),
            Units::Pieces(pieces) => Vocabulary::TokenizerJson(pieces.json),
        };
        Self {
            normalizer,
            vocabulary,
        }
    }
}

impl TryFrom<Stored> for Tokenizer {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        Ok(match stored.vocabulary {
            Vocabulary::Words(words) => Self::of_words(stored.normalizer, words),
            Vocabulary::TokenizerJson(json) => {
                Self::of_pieces(stored.normalizer, Pieces::parse(json)?)
            }
        })
    }
}

impl Tokenizer {
    fn of_pieces(normalizer: Normalizer, pieces: Pieces) -> Self {
        let units = Units::Pieces(pieces);
        Self { normalizer, units }
    }

    /// A vocabulary of these words, in this order. Repeats are passed over.
    pub fn of_words(normalizer: Normalizer, words: impl IntoIterator<Item = String>) -> Self {
        let words = words.into_iter();
        let (mut distinct, mut ids) = (Vec::new(), HashMap::with_capacity(words.size_hint().0));
        for word in words {
            ids.entry(word).or_insert_with_key(|word| {
                distinct.push(word.clone());
                distinct.len() as u32 - 1
            });
        }
        let units = Units::Words(distinct, ids);
        Self { normalizer, units }
    }

    /// Learns a byte-pair encoding of about `size` pieces from `texts`.
    pub fn train_bpe<'a>(
        normalizer: Normalizer,
        texts: impl Iterator<Item = &'a str> + Send,
        size: usize,
    ) -> Result<Self, Error> {
        let pieces = Pieces::train(texts.map(|text| normalizer.apply(text)), size)?;
        Ok(Self::of_pieces(normalizer, pieces))
    }

    /// Reads a `tokenizer.json` of Hugging Face's. It adds no special tokens and no padding.
    pub fn read(normalizer: Normalizer, path: &Path) -> Result<Self, Error> {
        let json = refrain_data::read_text(path)?;
        let pieces = Pieces::parse(json).map_err(|cause| Error::File {
            path: path.to_owned(),
            cause: format!("this is not a usable tokenizer.json: {cause}"),
        })?;
        Ok(Self::of_pieces(normalizer, pieces))
    }

    /// How texts are cleaned first.
    pub fn normalizer(&self) -> Normalizer {
        self.normalizer
    }

    /// One more than the highest id.
    pub fn rows(&self) -> usize {
        match &self.units {
            Units::Words(words, _) => FIRST_KNOWN as usize + words.len(),
            Units::Pieces(pieces) => FIRST_KNOWN as usize + pieces.count,
        }
    }

    /// Whether `id` stands for a token that the vocabulary lacks.
    pub fn is_unknown(&self, id: u32) -> bool {
        (1..FIRST_KNOWN).contains(&id)
    }

    /// The word under which a vector file would list the token with this id.
    pub fn word(&self, id: u32) -> Option<String> {
        let index = id.checked_sub(FIRST_KNOWN)?;
        match &self.units {
            Units::Words(words, _) => words.get(index as usize).cloned(),
            Units::Pieces(pieces) => pieces.word(index),
        }
    }

    /// What turns ids into those of the `tokenizer.json`, between its two special tokens, as an encoder
    /// reads them. `None` if it has no such tokens.
    #[doc(hidden)]
    pub fn for_encoder(&self) -> Option<impl Fn(&[u32]) -> Vec<u32> + Sync> {
        let Units::Pieces(pieces) = &self.units else {
            return None;
        };
        let (unknown, [first, last]) = pieces.specials()?;
        Some(move |ids: &[u32]| {
            let id = |id: &u32| id.checked_sub(FIRST_KNOWN).or(unknown).unwrap_or(0);
            let own = ids.iter().map(id);
            [first].into_iter().chain(own).chain([last]).collect()
        })
    }

    /// The ids of `text`, none of which is 0.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        let text = self.normalizer.apply(text);
        let id = |token: Result<u32, &str>| match token {
            Ok(index) => FIRST_KNOWN + index,
            Err(unknown) => 1 + (xxh3_64(unknown.as_bytes()) % u64::from(UNKNOWN_ROWS)) as u32,
        };
        Ok(match &self.units {
            Units::Words(_, ids) => text
                .split_ascii_whitespace()
                .map(|word| id(ids.get(word).copied().ok_or(word)))
                .collect(),
            Units::Pieces(pieces) => pieces.encode(&text)?.into_iter().map(id).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: [&str; 4] = [
        "lower the lowest tower",
        "The newest tower",
        "newer towers, lower",
        "the west",
    ];

    fn stored(tokenizer: &Tokenizer) -> String {
        serde_json::to_string(tokenizer).unwrap()
    }

    #[test]
    fn every_kind_tells_unknown_words_apart_and_survives_storage() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let json = r#"{"pre_tokenizer": {"type": "Whitespace"},
            "truncation": {"max_length": 1, "strategy": "LongestFirst", "stride": 0},
            "model": {"type": "WordLevel", "vocab": {"?": 0, "the": 5}, "unk_token": "?"}}"#;
        std::fs::write(&file, json).unwrap();
        for tokenizer in [
            Tokenizer::of_words(Normalizer::Unicode, ["a", "the", "a"].map(String::from)),
            Tokenizer::train_bpe(Normalizer::Unicode, TEXTS.into_iter(), 40).unwrap(),
            Tokenizer::read(Normalizer::Unicode, file.path()).unwrap(),
        ] {
            let [first, second] =
                ["The भारत", "The россия"].map(|text| tokenizer.encode(text).unwrap());
            assert_eq!(
                (first[0], tokenizer.word(first[0]).as_deref()),
                (second[0], Some("the"))
            );
            assert!(first.last() != second.last() && tokenizer.is_unknown(first[first.len() - 1]));
            assert!(
                first
                    .iter()
                    .all(|&id| (1..tokenizer.rows() as u32).contains(&id))
            );
            let again: Tokenizer = serde_json::from_str(&stored(&tokenizer)).unwrap();
            assert_eq!(
                (again.encode("The भारत").unwrap(), again.encode("").unwrap()),
                (first, vec![])
            );
        }
        std::fs::write(&file, "{\"model\": 3}").unwrap();
        assert!(
            Tokenizer::read(Normalizer::None, file.path())
                .unwrap_err()
                .to_string()
                .contains("not a usable")
        );
    }

    #[test]
    fn bpe_is_the_same_every_time_and_spells_new_words() {
        let train = || Tokenizer::train_bpe(Normalizer::Unicode, TEXTS.into_iter(), 24).unwrap();
        let first = train();
        assert!((0..20).all(|_| stored(&train()) == stored(&first)));
        let pieces: Option<Vec<String>> = first
            .encode("slowest")
            .unwrap()
            .into_iter()
            .map(|id| first.word(id))
            .collect();
        assert!(pieces.is_some_and(|pieces| pieces.concat() == "slowest" && pieces.len() < 8));
    }
}
