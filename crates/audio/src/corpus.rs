//! Features for a list of utterances.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::{Error, Extractor, Features, Source, Utterance};

/// The raw features of each utterance, in order, computed on the current rayon pool.
///
/// A recording is decoded once, however many utterances it holds. `on_done` is called from any
/// thread as each utterance finishes. Every utterance is tried, so that the error can name the
/// first bad one and count the others.
pub fn extract_all(
    utterances: &[Utterance],
    extractor: &Extractor,
    on_done: impl Fn() + Sync,
) -> Result<Vec<Features>, Error> {
    let mut positions: HashMap<&Source, usize> = HashMap::new();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, utterance) in utterances.iter().enumerate() {
        let position = *positions.entry(&utterance.source).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(index);
    }

    // A group stays on one thread, so that no more recordings are in memory than there are threads.
    let on_done = &on_done;
    let mut outcomes: Vec<_> = groups
        .par_iter()
        .flat_map_iter(|group| {
            let recording = utterances[group[0]].source.read();
            group.iter().map(move |&index| {
                let features = recording
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|recording| {
                        extractor.compute(utterances[index].part_of(recording)?.as_ref())
                    });
                on_done();
                (index, features)
            })
        })
        .collect();
    outcomes.sort_unstable_by_key(|&(index, _)| index);

    let failures = outcomes
        .iter()
        .filter(|(_, features)| features.is_err())
        .count();
    let features = outcomes
        .into_iter()
        .map(|(index, features)| features.map_err(|cause| utterances[index].error(cause)));
    features
        .collect::<Result<_, _>>()
        .map_err(|first| match failures - 1 {
            0 => first,
            more => Error::Several {
                first: Box::new(first),
                more,
                total: utterances.len(),
            },
        })
}
