//! Keeping the total of a target with a long tail.
//!
//! A curve that grows exponentially turns even errors before it into uneven ones after it: dropout,
//! averaged weights and an early stop each lose some of the total. One factor gives that back.

use std::sync::{Mutex, PoisonError};

use refrain_dataset::Dataset;
use refrain_recipes_core::Result;
use refrain_tensor::Parameters;
use refrain_train::Digest;

use crate::Predictor;
use crate::split::reach;

/// More rows than this are represented by some of their sites.
const MOST_ROWS: usize = 250_000;
/// The largest factor, either way. Dropout alone can cost a narrow model over half of the total.
const FURTHEST: f64 = 10.0;

/// The latest factors, with a digest of what they were computed for.
#[derive(Default)]
pub(crate) struct Totals(Mutex<Option<(Digest, Vec<f64>)>>);

fn gains(
    predictor: &Predictor,
    dataset: &Dataset,
    chosen: impl Fn(usize, usize) -> bool,
) -> Result<Vec<f64>> {
    let (encoder, all) = (&predictor.description.encoder, reach(dataset, &chosen));
    let rows: usize = all.iter().map(|&(_, end)| end).sum();
    let sites = Vec::from_iter(all.into_iter().step_by(rows.div_ceil(MOST_ROWS)));
    // The sums of what was observed, of its size, and of what was predicted.
    let mut sums = vec![[0.0; 3]; encoder.targets.len()];
    predictor.run_sites(dataset, &sites, |site, seen| {
        encoder.each_observed(dataset, site, seen.step, &chosen, |output, value| {
            let [observed, size, predicted] = &mut sums[output % encoder.targets.len()];
            *observed += value;
            *size += value.abs();
            *predicted += encoder.predicted(output, seen.outputs[output]);
        });
    })?;
    // A total of values that mostly cancel says nothing of their scale.
    let gain = |[observed, size, predicted]: [f64; 3]| match 2.0 * observed.abs() > size
        && observed * predicted > 0.0
    {
        true => (observed / predicted).clamp(1.0 / FURTHEST, FURTHEST),
        false => 1.0,
    };
    Ok(sums.into_iter().map(gain).collect())
}

impl Totals {
    /// `predictor`, which runs on `parameters`, with the factors for the `chosen` rows. Those are the
    /// training rows, or all that a refit has if it `is_refitted`.
    pub fn kept(
        &self,
        predictor: &Predictor,
        parameters: &Parameters,
        dataset: &Dataset,
        is_refitted: bool,
        chosen: impl Fn(usize, usize) -> bool,
    ) -> Result<Predictor> {
        let mut bytes = vec![u8::from(is_refitted)];
        for var in parameters.vars() {
            let values: Vec<f32> = var.as_tensor().detach().flatten_all()?.to_vec1()?;
            bytes.extend(values.into_iter().flat_map(f32::to_le_bytes));
        }
        let digest = Digest::of(bytes);
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = match latest.take().filter(|(own, _)| *own == digest) {
            Some((_, known)) => known,
            None => gains(predictor, dataset, chosen)?,
        };
        let mut kept = predictor.clone();
        kept.description.encoder.gains = known.clone();
        *latest = Some((digest, known));
        Ok(kept)
    }
}
