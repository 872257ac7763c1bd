//! A frozen sentence encoder, and what a network reads of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use refrain_pretrained::Bert;
use refrain_recipes_core::{Result, fault};
use refrain_tensor::{Packed, Packing};
use refrain_text::Tokenizer;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::prior::{Prior, softmax};
use crate::tokens::{Tokens, Vectors, cosine, dot, in_bytes};

/// The texts of one pass, and the passes between two reports of progress.
const AT_ONCE: [usize; 2] = [24, 32];
/// The values that say how alike two texts are. The first is the encoder's own cosine.
pub(crate) const LIKENESSES: usize = 5;
/// What a token is told of the other text: its best cosine there, and whether it is there.
const MARKS: usize = 2;

/// The vectors of the texts that have been encoded, by their ids.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory(Arc<Mutex<HashMap<Vec<u32>, Arc<Vectors>>>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encoder {
    pub bert: Bert,
    /// The labels by the encoder's cosine alone, which is the baseline.
    pub alone: Prior,
    /// The threshold of that.
    pub threshold: f64,
    /// The labels by all likenesses, to which the network adds.
    pub prior: Prior,
    /// What the network's logits are multiplied by, outside training.
    pub trust: f64,
}

impl Encoder {
    /// The probability of each output by the cosine alone.
    pub fn alone(&self, [left, right]: [&Tokens; 2]) -> Vec<f64> {
        softmax(&self.alone.logits(&[cosine(left.whole(), right.whole())]))
    }
}

/// The probability of a duplicate within a list, from that of the `model` and of its encoder `alone`.
///
/// A model learns which topics have many duplicates. That helps among labelled pairs, but in a list
/// it joins any two questions on such a topic, so the encoder has most of the say.
pub(crate) fn in_list(model: f64, alone: f64) -> f64 {
    let against = |probability: f64| 1.0 / probability.clamp(1e-12, 1.0 - 1e-12) - 1.0;
    1.0 / (1.0 + against(model).powf(0.25) * against(alone).powf(0.75))
}

/// Gives each of `texts` its vectors, from its first `most` tokens. Equal ones are encoded once.
pub(crate) fn embed<'a>(
    bert: &Bert,
    tokenizer: &Tokenizer,
    most: usize,
    texts: impl Iterator<Item = &'a mut Tokens>,
    memory: &Memory,
    progress: &dyn Progress,
) -> Result<()> {
    let name = &bert.transformer.name;
    let cause = "its tokenizer must put one token before a text and one after it";
    let framed = tokenizer.for_encoder();
    let framed = framed.ok_or_else(|| fault!(Model, "the encoder {name}: {cause}"))?;
    let (texts, width) = (Vec::from_iter(texts), bert.width());
    let most = most.min(bert.most_ids.saturating_sub(2));
    let key = |text: &Tokens| framed(&text.ids[..text.ids.len().min(most)]);
    let mut known = memory.0.lock().unwrap_or_else(PoisonError::into_inner);
    let keys = texts.iter().map(|text| key(text));
    let mut new = Vec::from_iter(keys.filter(|ids| !known.contains_key(ids)));
    new.sort_unstable();
    new.dedup();
    let pass = |texts: &[Vec<u32>]| -> Result<Vec<Vectors>> {
        let all = bert.encode(texts)?;
        let mut rest = &all[..];
        let of_text = |ids: &Vec<u32>| {
            let rows = rest.split_off(..ids.len() * width).unwrap_or_default();
            let tokens = rows[width..rows.len() - width].chunks(width);
            let (whole, tokens) = (bert.pool(rows), tokens.flat_map(in_bytes).collect());
            Vectors { whole, tokens }
        };
        Ok(texts.iter().map(of_text).collect())
    };
    progress.begin("encoding", new.len());
    for part in new.chunks(AT_ONCE[0] * AT_ONCE[1]) {
        let passes = part.par_chunks(AT_ONCE[0]).map(pass);
        let made = passes.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        known.extend(part.iter().cloned().zip(made.map(Arc::new)));
        progress.advance(part.len(), "");
    }
    progress.end();
    for text in texts {
        text.vectors = known.get(&key(text)).cloned();
    }
    Ok(())
}

/// The values of a token that the network reads.
pub(crate) fn token_width(width: usize, is_aligned: bool) -> usize {
    if is_aligned { 2 * width + MARKS } else { width }
}

/// A text's tokens, beside those of its partner.
struct Side<'a> {
    ids: &'a [u32],
    whole: &'a [f32],
    /// Each one's values, and what brings them to length 1.
    tokens: Vec<(&'a [i8], f32)>,
    /// The nearest token of the partner, and the cosine with it.
    best: Vec<(usize, f32)>,
}

fn sides<'a>(pair: &[&'a Tokens]) -> [Side<'a>; 2] {
    let [mut left, mut right] = [pair[0], pair[1]].map(|text| {
        let rows = text.bytes().chunks(text.whole().len().max(1));
        let tokens = Vec::from_iter(rows.map(|row| (row, dot(row, row).max(1.0).sqrt().recip())));
        Side {
            ids: &text.ids[..tokens.len()],
            whole: text.whole(),
            best: vec![(usize::MAX, 0.0); tokens.len()],
            tokens,
        }
    });
    for (row, (ours, own_scale)) in left.tokens.iter().enumerate() {
        for (column, (theirs, scale)) in right.tokens.iter().enumerate() {
            let cosine = dot(ours, theirs) * (own_scale * scale);
            if cosine > left.best[row].1 {
                left.best[row] = (column, cosine);
            }
            if cosine > right.best[column].1 {
                right.best[column] = (row, cosine);
            }
        }
    }
    [left, right]
}

/// The encoder's cosine; the mean of the tokens' best cosines, on the side where it is lower and on
/// the other; the lowest of them all; and the share of tokens that both texts have.
fn likenesses([left, right]: &[Side; 2]) -> [f32; LIKENESSES] {
    let mean = |side: &Side| {
        side.best.iter().map(|own| own.1).sum::<f32>() / side.best.len().max(1) as f32
    };
    let all = left.best.iter().chain(&right.best);
    let lowest = all.fold(1f32, |least, own| least.min(own.1));
    let shared =
        |own: &Side, other: &Side| own.ids.iter().filter(|id| other.ids.contains(id)).count();
    let share = (shared(left, right) + shared(right, left)) as f32
        / (left.ids.len() + right.ids.len()).max(1) as f32;
    let [one, other] = [left, right].map(mean);
    let whole = cosine(left.whole, right.whole);
    [whole, one.min(other), one.max(other), lowest, share]
}

/// How the two vectors of a pair's whole texts differ in each value, and their product.
pub(crate) fn contrast(pair: &[&Tokens]) -> impl Iterator<Item = f32> {
    let (left, right) = (pair[0].whole(), pair[1].whole());
    let size = left.len() as f32;
    left.iter().zip(right).flat_map(move |(left, right)| {
        let apart = (left - right).abs() * size.sqrt();
        [apart, left * right * size / 2.0]
    })
}

/// The likenesses of each two of `texts`.
pub(crate) fn all_likenesses(texts: &[&Tokens]) -> Vec<[f32; LIKENESSES]> {
    let pairs = texts.par_chunks_exact(2);
    pairs.map(|pair| likenesses(&sides(pair))).collect()
}

/// The tokens of each two of `texts`, and their likenesses. If `is_aligned`, a token also has its
/// difference from the nearest one of the other text, and its marks.
pub(crate) fn pack(
    texts: &[&Tokens],
    width: usize,
    is_aligned: bool,
) -> Result<(Packed, Vec<[f32; LIKENESSES]>)> {
    let pairs = texts.par_chunks_exact(2).with_min_len(least_share());
    let pairs: Vec<_> = pairs.map(sides).collect();
    let all = pairs.as_flattened();
    let packing = Packing::new(&Vec::from_iter(all.iter().map(|side| side.tokens.len())));
    let (columns, gain) = (token_width(width, is_aligned), (width as f32).sqrt());
    let mut values = vec![0.0; packing.rows() * columns];
    for (text, side) in all.iter().enumerate() {
        for (place, row) in packing.rows_of(text).enumerate() {
            let (own, rest) = values[row * columns..][..columns].split_at_mut(width);
            let ((token, scale), (nearest, cosine)) = (side.tokens[place], side.best[place]);
            own.iter_mut()
                .zip(token)
                .for_each(|(own, &value)| *own = f32::from(value) * (scale * gain));
            if let Some((difference, marks)) = rest.split_last_chunk_mut::<MARKS>() {
                let other = &all[text ^ 1];
                let (theirs, scale) = other.tokens.get(nearest).copied().unwrap_or((token, 0.0));
                for ((difference, own), &theirs) in difference.iter_mut().zip(&*own).zip(theirs) {
                    *difference = own - f32::from(theirs) * (scale * gain);
                }
                let is_there = f32::from(other.ids.contains(&side.ids[place]));
                *marks = [2.0 * (cosine - 0.7), is_there - 0.5].map(|mark| mark * gain);
            }
        }
    }
    let rows = Tensor::from_vec(values, (packing.rows(), columns), &Device::Cpu)?;
    let likenesses = pairs.iter().map(likenesses).collect();
    Ok((Packed::new(rows, packing)?, likenesses))
}

/// The fewest pairs that a thread takes. The thread that loads batches uses rayon's global pool,
/// which has no threads in a process that was forked after it began.
fn least_share() -> usize {
    static FIRST: std::sync::LazyLock<u32> = std::sync::LazyLock::new(std::process::id);
    let is_forked = *FIRST != std::process::id();
    if is_forked { usize::MAX } else { 32 }
}
