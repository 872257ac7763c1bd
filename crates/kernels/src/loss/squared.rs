//! Squared error.

use super::summed::{Summed, optional_chunks};
use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, check_shape};
use crate::ranges::ranges;
use crate::simd::{dispatch, slice};

/// The summed squared error, weighted by the number of values that count, and its gradient with
/// respect to `predictions`. Where `mask` is zero, prediction and target may hold anything.
pub fn squared_error(
    engine: &Engine,
    predictions: &[f32],
    targets: &[f32],
    mask: Option<&[u8]>,
    with_gradient: bool,
) -> Result<Summed> {
    let count = predictions.len();
    check_shape("targets", targets, &[count])?;
    mask.map_or(Ok(()), |mask| check_shape("mask", mask, &[count]))?;
    let mut gradient = with_gradient.then(|| vec![0.0; count]);
    let share = engine.share(count, MEMORY_COST);
    let sums = engine.map_shares(ranges(count, share).zip(optional_chunks(&mut gradient, share)), |(range, mut gradient)| {
        dispatch!(engine.isa(), simd => {
            let mut sum = 0.0;
            let mut spare = [0.0; slice::SUM_BLOCK];
            for block in ranges(range.len(), slice::SUM_BLOCK) {
                let here = range.start + block.start..range.start + block.end;
                let doubled = match &mut gradient {
                    Some(gradient) => &mut gradient[block],
                    None => &mut spare[..block.len()],
                };
                let pair = [&predictions[here.clone()], &targets[here.clone()]];
                slice::update(simd, [doubled], pair, #[inline(always)] |_, [prediction, target]| [((prediction - target) * 2.0).flush()]);
                if let Some(mask) = mask {
                    for (value, &counts) in doubled.iter_mut().zip(&mask[here]) {
                        *value = if counts == 0 { 0.0 } else { *value };
                    }
                }
                sum += f64::from(slice::sum_of_squares(simd, doubled)) / 4.0;
            }
            sum
        })
    });
    let counted = mask.map_or(count, |mask| mask.iter().filter(|&&own| own != 0).count());
    Ok(Summed {
        sum: sums.iter().sum(),
        weight: counted as f64,
        gradient,
    })
}
