//! Keeping the total of a target with a long tail.
//!
//! A curve that grows exponentially turns even errors before it into uneven ones after it: dropout,
//! averaged weights and an early stop each lose some of the total. One factor gives that back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use refrain_recipes_core::Result;
use refrain_tensor::Parameters;
use refrain_train::Digest;

use crate::Predictor;
use crate::running::Way;
use crate::split::{Role, Span, Split, reach};

/// More rows than this are represented by some of their sites.
const MOST_ROWS: usize = 250_000;
/// The largest factor, either way. Dropout alone can cost a narrow model over half of the total.
const FURTHEST: f64 = 10.0;

/// The latest pass, with a digest of what it was computed for.
#[derive(Default)]
pub(crate) struct Totals(Mutex<Option<(Digest, Arc<Pass>)>>);

/// What a run through the training rows has found.
pub(crate) struct Pass {
    /// Each target's factor.
    pub gains: Vec<f64>,
    /// For the sites whose validation rows it has met on the way, those steps and their outputs.
    pub valid: HashMap<usize, Vec<(usize, Vec<f64>)>>,
}

impl Pass {
    /// The factors are those of the `chosen` rows. `spans` are those of the validation rows.
    pub fn new(
        predictor: &Predictor,
        split: &Split,
        chosen: impl Fn(usize, usize) -> bool,
        spans: &[Span],
    ) -> Result<Self> {
        let dataset = &*split.dataset;
        let (encoder, all) = (&predictor.description.encoder, reach(dataset, &chosen));
        let rows: usize = all.iter().map(|&(_, end)| end).sum();
        let mut sites = Vec::from_iter(all.into_iter().step_by(rows.div_ceil(MOST_ROWS)));
        let mut valid = HashMap::new();
        for (site, end) in &mut sites {
            if let Ok(place) = spans.binary_search_by_key(site, |span| span.0) {
                *end = spans[place].1.end.max(*end);
                valid.insert(*site, Vec::new());
            }
        }
        // The sums of what was observed, of its size, and of what was predicted.
        let mut sums = vec![[0.0; 3]; encoder.targets.len()];
        let sites = Vec::from_iter(sites.into_iter().map(|(site, end)| (site, 0..end)));
        predictor.run(dataset, &sites, Way::ALL, |site, seen| {
            encoder.each_observed(dataset, site, seen.step, &chosen, |output, value| {
                let [observed, size, predicted] = &mut sums[output % encoder.targets.len()];
                *observed += value;
                *size += value.abs();
                *predicted += encoder.predicted(output, seen.outputs[output]);
            });
            if split.is(Role::Valid, site, seen.step)
                && let Some(own) = valid.get_mut(&site)
            {
                own.push((seen.step, seen.outputs.to_vec()));
            }
        })?;
        // A total of values that mostly cancel says nothing of their scale.
        let gain = |[observed, size, predicted]: [f64; 3]| {
            let is_telling = 2.0 * observed.abs() > size && observed * predicted > 0.0;
            let gain = (observed / predicted).clamp(1.0 / FURTHEST, FURTHEST);
            if is_telling { gain } else { 1.0 }
        };
        let gains = sums.into_iter().map(gain).collect();
        Ok(Self { gains, valid })
    }
}

impl Totals {
    /// What `run` gives, unless it has already for these `parameters` and rows.
    pub fn pass(
        &self,
        parameters: &Parameters,
        is_refitted: bool,
        run: impl FnOnce() -> Result<Pass>,
    ) -> Result<Arc<Pass>> {
        let mut bytes = vec![u8::from(is_refitted)];
        for var in parameters.vars() {
            let values: Vec<f32> = var.as_tensor().detach().flatten_all()?.to_vec1()?;
            bytes.extend(values.into_iter().flat_map(f32::to_le_bytes));
        }
        let digest = Digest::of(bytes);
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = match latest.take().filter(|(own, _)| *own == digest) {
            Some((_, known)) => known,
            None => Arc::new(run()?),
        };
        Ok(latest.insert((digest, known)).1.clone())
    }
}
