//! The weights that training starts from.

use std::collections::BTreeMap;

use candle_core::Tensor;
use refrain_report::words::counted;
use refrain_tensor::Parameters;
use refrain_train::Progress;

use crate::{ForeignWeights, Result, ensure_settings};

/// What a run starts from. `D` is its application's description of a model.
#[derive(Clone, Debug)]
pub enum Start<D> {
    /// Random weights.
    Fresh,
    /// An earlier model, and its weights.
    Model(D, BTreeMap<String, Tensor>),
    /// Weights without a description.
    Foreign(ForeignWeights),
}

impl<D> Start<D> {
    /// The earlier model, if there is one.
    pub fn earlier(&self) -> Option<&D> {
        match self {
            Self::Model(earlier, _) => Some(earlier),
            _ => None,
        }
    }

    /// Overwrites `parameters` with the weights, if there are any.
    pub fn load(&self, parameters: &Parameters) -> Result<()> {
        match self {
            Self::Fresh => Ok(()),
            Self::Model(_, weights) => Ok(parameters.load(weights)?),
            Self::Foreign(foreign) => foreign.load_into(parameters),
        }
    }

    /// The same where the weights in `head` have a row for each class. `classes` gives each one's row
    /// in the earlier model, and a new one keeps its random values. `noun` is what a class is called.
    pub fn load_with_classes(
        &self,
        parameters: &Parameters,
        head: [&str; 2],
        classes: impl FnOnce(&D) -> Vec<Option<usize>>,
        noun: &str,
        progress: &dyn Progress,
    ) -> Result<()> {
        let Self::Model(earlier, weights) = self else {
            return self.load(parameters);
        };
        let classes = classes(earlier);
        let (fresh, mut loaded) = (parameters.snapshot()?, weights.clone());
        for name in head.iter().flat_map(|name| parameters.matching(name)) {
            let row = |(class, earlier): (usize, &Option<usize>)| match earlier {
                Some(earlier) => weights[&name].get(*earlier),
                None => fresh[&name].get(class)?.to_device(weights[&name].device()),
            };
            let rows = classes.iter().enumerate().map(row);
            let rows = rows.collect::<Result<Vec<_>, _>>()?;
            loaded.insert(name, Tensor::stack(&rows, 0)?);
        }
        parameters.load(&loaded)?;

        let new = classes.iter().filter(|earlier| earlier.is_none()).count();
        if new > 0 {
            let new = counted(new, noun);
            let outputs = format!("{new} that the `run.init` model has no output for");
            let trainable = parameters.trainable();
            ensure_settings!(
                trainable.iter().any(|(name, _)| name == head[0]),
                "{} cannot be frozen, since the data has {outputs}",
                head[0].trim_end_matches(".weight")
            );
            progress.note(&format!("learning {outputs}"));
        }
        Ok(())
    }
}
