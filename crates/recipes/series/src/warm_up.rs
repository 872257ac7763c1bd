//! How far before its first held-out row a site's validation must start.

use refrain_dataset::Dataset;
use refrain_recipes_core::Result;

use crate::Predictor;
use crate::running::Way;
use crate::split::Span;

/// The rows that are enough for a model that has forgotten the first half of them.
const ROWS: usize = 512;
/// The last of those rows, on which that is tried.
const COMPARED: usize = 16;
/// How far the scaled outputs may be apart there.
const TOLERANCE: f64 = 1e-3;

/// `spans`, each begun early enough to give the outputs of a run through all earlier rows.
pub(crate) fn warmed(model: &Predictor, dataset: &Dataset, spans: &[Span]) -> Result<Vec<Span>> {
    let carries = model.description.carries_state();
    let late =
        Vec::from_iter((0..spans.len()).filter(|&at| carries && spans[at].1.start > 4 * ROWS));
    let trials = |&at: &usize| {
        let (site, first) = (spans[at].0, spans[at].1.start);
        [ROWS, ROWS / 2].map(|rows| (site, first - rows..first))
    };
    let trials = Vec::from_iter(late.iter().flat_map(trials));
    let mut outputs = vec![Vec::new(); trials.len()];
    model.run(dataset, &trials, Way::ALL, |_, seen| {
        if seen.step + COMPARED >= trials[seen.sequence].1.end {
            outputs[seen.sequence].extend_from_slice(seen.outputs);
        }
    })?;
    let mut warmed = Vec::from_iter(spans.iter().map(|(site, steps)| (*site, 0..steps.end)));
    for (&at, [long, short]) in late.iter().zip(outputs.as_chunks().0) {
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE;
        if long.iter().zip(short).all(is_near) {
            warmed[at].1.start = spans[at].1.start - ROWS;
        }
    }
    Ok(warmed)
}
