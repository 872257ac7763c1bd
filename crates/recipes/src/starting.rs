//! The weights that training starts from.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use refrain_report::words::counted;
use refrain_tensor::Parameters;
use refrain_train::{Progress, Schedule, TrainSettings};

use crate::exchange::Portable;

/// Each epoch is validated and saved, which on a few examples takes longer than its steps.
pub(crate) const MOST_EPOCHS: usize = 500;

/// An empty store for the model of `description`, with the run's seed. Layers will be frozen in it
/// as they are made.
pub(crate) fn new_parameters(
    description: &impl Portable,
    settings: &TrainSettings,
) -> Result<Parameters> {
    crate::limits::check_size(description)?;
    let parameters = Parameters::seeded(settings.seed);
    settings
        .freeze
        .iter()
        .for_each(|prefix| parameters.freeze(prefix));
    Ok(parameters)
}

/// Overwrites `parameters` with an earlier model's `weights`. Those in `head` have a row for each
/// class: `classes` has its earlier row, and a new one keeps its random values. `noun` is what a
/// class is to the user.
pub(crate) fn load_with_classes(
    parameters: &Parameters,
    weights: &BTreeMap<String, Tensor>,
    head: [&str; 2],
    classes: &[Option<usize>],
    noun: &str,
    progress: &dyn Progress,
) -> Result<()> {
    let (fresh, mut loaded) = (parameters.snapshot()?, weights.clone());
    for name in head {
        let row = |(class, earlier): (usize, &Option<usize>)| match earlier {
            Some(earlier) => weights[name].get(*earlier),
            None => fresh[name].get(class)?.to_device(weights[name].device()),
        };
        let rows = classes
            .iter()
            .enumerate()
            .map(row)
            .collect::<Result<Vec<_>, _>>()?;
        loaded.insert(name.to_owned(), Tensor::stack(&rows, 0)?);
    }
    parameters.load(&loaded)?;

    let new = classes.iter().filter(|earlier| earlier.is_none()).count();
    if new > 0 {
        let outputs = format!(
            "{} that the --init model has no output for",
            counted(new, noun)
        );
        ensure!(
            parameters
                .trainable()
                .iter()
                .any(|(name, _)| name == head[0]),
            "{} cannot be frozen, since the data has {outputs}",
            head[0].trim_end_matches(".weight")
        );
        progress.note(&format!("learning {outputs}"));
    }
    Ok(())
}

/// The default for `train.average`. Under a schedule that does not depend on the number of epochs
/// it does not either, so that an extended run ends as a longer one would have.
pub(crate) fn averaged(asked: &TrainSettings) -> usize {
    if asked.schedule == Schedule::Cosine {
        (asked.epochs / 8).max(1)
    } else {
        3
    }
}

/// The default for `train.epochs`: the `least`, or as many more as take the `steps` that learning
/// needs. An epoch has this many `batches`.
pub(crate) fn epochs_for(steps: usize, batches: usize, least: usize) -> usize {
    steps.div_ceil(batches.max(1)).clamp(least, MOST_EPOCHS)
}
