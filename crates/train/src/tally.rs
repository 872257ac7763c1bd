//! Scores as sums, so that batches add up exactly.

use std::collections::BTreeMap;

use refrain_tensor::Loss;

/// Validation scores by name.
pub type Scores = BTreeMap<String, f64>;

/// Named sums, each with its weight: errors and words, or a loss and its items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<String, (f64, f64)>);

impl Tally {
    /// The name of the loss.
    pub const LOSS: &str = "loss";

    /// Adds to the sum and the weight called `name`.
    pub fn add(&mut self, name: &str, sum: f64, weight: f64) {
        let entry = self.0.entry(name.to_owned()).or_default();
        *entry = (entry.0 + sum, entry.1 + weight);
    }

    /// Adds a loss under [`LOSS`](Self::LOSS).
    pub fn add_loss(&mut self, loss: &Loss) -> candle_core::Result<()> {
        self.add(
            Self::LOSS,
            loss.sum().to_dtype(candle_core::DType::F64)?.to_scalar()?,
            loss.weight(),
        );
        Ok(())
    }

    /// The sum and the weight called `name`, which are zero if nothing was added.
    pub fn get(&self, name: &str) -> (f64, f64) {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// Each sum divided by its weight. A mean over nothing is NaN, not a good score.
    pub fn means(&self) -> Scores {
        self.0
            .iter()
            .map(|(name, (sum, weight))| (name.clone(), sum / weight))
            .collect()
    }
}
