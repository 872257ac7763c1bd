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

impl AsRef<[u32]> for Tokens {
    fn as_ref(&self) -> &[u32] {
        &self.ids
    }
}

pub(crate) fn dot(left: &[i8], right: &[i8]) -> f32 {
    let products = left
        .iter()
        .zip(right)
        .map(|(&left, &right)| i32::from(left).wrapping_mul(right.into()));
    products.fold(0, i32::wrapping_add) as f32
}

pub(crate) fn cosine(left: &[f32], right: &[f32]) -> f32 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}
