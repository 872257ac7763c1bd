//! A text as a model reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

/// Its ids, and with an encoder that one's vectors.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tokens {
    /// Before they are cut to the model's length.
    pub ids: Vec<u32>,
    pub vectors: Option<Arc<Vectors>>,
    /// For a model with a [`Wording`](crate::wording::Wording).
    pub stems: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Vectors {
    /// The text's own, of length 1.
    pub whole: Vec<f32>,
    /// The direction of each token's, in a byte for each value.
    pub tokens: Vec<i8>,
}

/// The tokens of a pair's two texts.
pub(crate) type Encoded = [Tokens; 2];

impl Tokens {
    pub fn new(ids: Vec<u32>) -> Self {
        Self {
            ids,
            ..Self::default()
        }
    }

    /// Empty without an encoder, as its [`bytes`](Self::bytes) are.
    pub fn whole(&self) -> &[f32] {
        self.vectors.as_ref().map_or(&[], |own| &own.whole)
    }

    pub fn bytes(&self) -> &[i8] {
        self.vectors.as_ref().map_or(&[], |own| &own.tokens)
    }
}

impl AsRef<[u32]> for Tokens {
    fn as_ref(&self) -> &[u32] {
        &self.ids
    }
}

/// A byte for each value, on a scale where the largest is 127.
pub(crate) fn in_bytes(values: &[f32]) -> impl Iterator<Item = i8> {
    let scale = 127.0 / values.iter().fold(1e-12f32, |top, own| top.max(own.abs()));
    values.iter().map(move |own| (own * scale).round() as i8)
}

pub(crate) fn dot(left: &[i8], right: &[i8]) -> f32 {
    let product = |(&left, &right): (&i8, &i8)| i32::from(left).wrapping_mul(right.into());
    let products = left.iter().zip(right).map(product);
    products.fold(0, i32::wrapping_add) as f32
}

pub(crate) fn cosine(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
