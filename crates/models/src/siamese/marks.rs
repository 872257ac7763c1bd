//! What each token is told of the other question.

use candle_core::{Module, Result, Tensor};
use refrain_tensor::{Embedding, Packed, join};

use super::config::PADDING;
use super::noise::Noise;

/// Whether the other question has the token, has it after the same token, and has it before the
/// same token. A question's start and end count as tokens.
const FLAGS: usize = 3;
/// Best cosines lie between a third and one, and this takes them to the flags' -1 to 1.
const COSINE_SCALE: (f64, f64) = (3.0, -2.0);

pub(super) fn width(embedding: usize) -> usize {
    2 * embedding + FLAGS + 1
}

/// Each token's vector; that vector again if the other question lacks the token, or else the
/// padding's; the flags; and its best cosine with a token of the other question.
pub(super) fn add(
    ids: &Packed,
    words: &Packed,
    embedding: &Embedding,
    noise: Noise,
) -> Result<Packed> {
    let (packing, mut unmatched) = (ids.packing(), ids.rows().to_vec1::<u32>()?);
    let of_question =
        |question| Vec::from_iter(packing.rows_of(question).map(|row| unmatched[row]));
    let questions: Vec<Vec<u32>> = (0..packing.sequences()).map(of_question).collect();
    let neighbours = |ids: &[u32], place: usize| {
        [place.wrapping_sub(1), place + 1].map(|place| ids.get(place).copied())
    };
    let mut flags = vec![[-1f32; FLAGS]; packing.rows()];
    for (question, own) in questions.iter().enumerate() {
        let other = &questions[question ^ 1];
        for (place, row) in packing.rows_of(question).enumerate() {
            for found in (0..other.len()).filter(|&found| other[found] == own[place]) {
                let (ours, theirs) = (neighbours(own, place), neighbours(other, found));
                let holds = [true, ours[0] == theirs[0], ours[1] == theirs[1]];
                for flag in (0..FLAGS).filter(|&flag| holds[flag]) {
                    flags[row][flag] = 1.0;
                }
                unmatched[row] = PADDING;
            }
        }
    }

    let (rows, device) = (packing.rows(), words.rows().device());
    let unmatched = embedding.forward(&Tensor::new(unmatched, device)?)?;
    let vectors = noise.half("words", &join(rows, &[words.rows(), &unmatched])?)?;
    let flags = Tensor::from_vec(flags.into_flattened(), (rows, FLAGS), device)?
        .to_dtype(vectors.dtype())?;
    let cosines = words.best_cosine_in_partner()?;
    let cosines = cosines.rows().affine(COSINE_SCALE.0, COSINE_SCALE.1)?;
    Packed::new(join(rows, &[&vectors, &flags, &cosines])?, packing.clone())
}
