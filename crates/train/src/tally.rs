//! Scores as sums, so that batches add up exactly.

use std::collections::BTreeMap;

use refrain_tensor::Loss;

use crate::{Error, Ranks};

/// Validation scores by name.
pub type Scores = BTreeMap<String, f64>;

/// Named sums, each with its weight: errors and words, or a loss and its items. A score that is no
/// sum, such as an area under a curve, keeps a list of values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    sums: BTreeMap<String, (f64, f64)>,
    lists: BTreeMap<String, Vec<f64>>,
}

impl Tally {
    /// The name of the loss.
    pub const LOSS: &str = "loss";

    /// Adds to the sum and the weight called `name`.
    pub fn add(&mut self, name: &str, sum: f64, weight: f64) {
        let entry = self.sums.entry(name.to_owned()).or_default();
        *entry = (entry.0 + sum, entry.1 + weight);
    }

    /// Adds a loss under [`LOSS`](Self::LOSS).
    pub fn add_loss(&mut self, loss: &Loss) -> candle_core::Result<()> {
        let sum = loss.sum().to_dtype(candle_core::DType::F64)?.to_scalar()?;
        self.add(Self::LOSS, sum, loss.weight());
        Ok(())
    }

    /// The sum and the weight called `name`, which are zero if nothing was added.
    pub fn get(&self, name: &str) -> (f64, f64) {
        self.sums.get(name).copied().unwrap_or_default()
    }

    /// Adds to the list called `name`.
    pub fn extend(&mut self, name: &str, values: impl IntoIterator<Item = f64>) {
        let list = self.lists.entry(name.to_owned()).or_default();
        list.extend(values);
    }

    /// The list called `name`, in no particular order.
    pub fn list(&self, name: &str) -> &[f64] {
        self.lists.get(name).map_or(&[], Vec::as_slice)
    }

    /// Each sum divided by its weight. A mean over nothing is NaN, not a good score.
    pub fn means(&self) -> Scores {
        let mean = |(name, &(sum, weight)): (&String, &(f64, f64))| (name.clone(), sum / weight);
        self.sums.iter().map(mean).collect()
    }

    /// The tallies of all ranks together.
    pub(crate) fn of_all(self, ranks: Ranks) -> Result<Self, Error> {
        let mut total = Self::default();
        for (sums, lists) in ranks.gather((self.sums, self.lists))? {
            for (name, (sum, weight)) in sums {
                total.add(&name, sum, weight);
            }
            for (name, values) in lists {
                total.extend(&name, values);
            }
        }
        Ok(total)
    }
}
