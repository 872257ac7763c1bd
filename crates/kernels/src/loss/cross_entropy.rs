//! Softmax and cross-entropy on logits that already exist.

use super::labels::Labels;
use super::summed::{Summed, optional_chunks};
use crate::engine::{Engine, MEMORY_COST};
use crate::error::{Result, check_shape};
use crate::simd::{Simd, dispatch, slice};

/// What turns a row of logits into log-probabilities.
#[derive(Clone, Copy)]
pub(super) struct Normaliser {
    peak: f32,
    /// The sum of `exp(logit - peak)`.
    total: f32,
}

impl Normaliser {
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, logits: &[f32]) -> Self {
        let whole = logits.chunks_exact(S::LANES);
        let tail = simd.load_partial(whole.remainder(), f32::NEG_INFINITY);
        let mut peaks = tail;
        for vector in whole.clone() {
            peaks = peaks.at_least(simd.load(vector));
        }
        let peak =
            peaks.lanes().iter().fold(
                f32::NEG_INFINITY,
                |peak, &lane| if lane > peak { lane } else { peak },
            );
        let mut totals = (tail - peak).exp();
        for vector in whole {
            totals = totals + (simd.load(vector) - peak).exp();
        }
        Self {
            peak,
            total: totals.sum(),
        }
    }

    /// False if a logit was NaN or +∞, or all were −∞.
    pub fn is_finite(self) -> bool {
        self.total.is_finite()
    }

    pub fn log_total(self) -> f64 {
        f64::from(self.peak) + f64::from(self.total).ln()
    }

    /// Writes `scale × softmax(logits)`.
    #[inline(always)]
    pub fn softmax<S: Simd>(self, simd: S, logits: &[f32], scale: f32, target: &mut [f32]) {
        let scale = scale / self.total;
        slice::update(
            simd,
            [target],
            [logits],
            #[inline(always)]
            |_, [logit]| [((logit - self.peak).exp().flush() * scale).flush()],
        );
    }
}

/// Cross-entropy of `logits`, which are `[rows, classes]`. An ignored row may hold anything.
pub fn cross_entropy(
    engine: &Engine,
    logits: &[f32],
    labels: &Labels,
    with_gradient: bool,
) -> Result<Summed> {
    let (rows, classes) = (labels.rows.len(), labels.classes);
    check_shape("logits", logits, &[rows, classes])?;
    let mut gradient = with_gradient.then(|| vec![0.0; logits.len()]);
    let share = engine.share(rows, 2 * MEMORY_COST * classes);
    let shares = std::iter::zip(logits.chunks(share * classes), labels.rows.chunks(share));
    let sums = engine.map_shares(shares.zip(optional_chunks(&mut gradient, share * classes)), |((logits, labels), mut gradient)| {
        dispatch!(engine.isa(), simd => {
            let mut sum = 0.0;
            for (row, (logits, label)) in logits.chunks_exact(classes).zip(labels).enumerate() {
                let Some((class, weight)) = *label else { continue };
                let normaliser = Normaliser::of(simd, logits);
                sum += f64::from(weight) * (normaliser.log_total() - f64::from(logits[class as usize]));
                if let Some(gradient) = &mut gradient {
                    let gradient = &mut gradient[row * classes..][..classes];
                    normaliser.softmax(simd, logits, weight, gradient);
                    gradient[class as usize] -= weight;
                }
            }
            sum
        })
    });
    Ok(Summed {
        sum: sums.iter().sum(),
        weight: labels.weight(),
        gradient,
    })
}
