//! The contract between the trainer and what it trains.

use std::collections::BTreeMap;
use std::path::Path;

use candle_core::Tensor;
use refrain_report::Figure;
use refrain_tensor::{Loss, Parameters, Seed};

use crate::{Scores, Tally};

/// The result of a task's method, with any error.
pub type TaskResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Data, a model, a loss and metrics, as the trainer sees them.
///
/// A task has no state that changes, apart from its parameters. Each method is a function of its
/// arguments and those parameters: randomness comes from the seeds that it is given, and what
/// must outlive a step goes into [`Step`]. So the parameters, the optimiser's state, the carried
/// tensors and a position say all about a run.
///
/// Examples are numbers of the task's own choosing. Each must load, be augmented and score the
/// same whatever shares its batch. Losses and tallies are sums with their weights, so the parts
/// of a batch then add up to the whole, however it is divided. Dropout and carried tensors belong
/// to a [`Step`], and so to one part.
pub trait Task: Sync {
    /// What [`load`](Self::load) hands to [`loss`](Self::loss).
    type Batch: Send;

    /// What is trained.
    fn parameters(&self) -> &Parameters;

    /// The training examples of each batch of one epoch, from that epoch's seed.
    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>>;

    /// The same with the held-out examples among them, for `train.refit`. A task whose validation
    /// data must stay unseen has none.
    fn refit_batches(&self, _batch_size: usize, _seed: Seed) -> Option<Vec<Vec<usize>>> {
        None
    }

    /// Collates examples, ahead of time and on another thread, so without using the parameters.
    /// `seed` is the epoch's: augment each example with `seed.at(example)`.
    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch>;

    /// The forward pass of a training batch. When a loss is not finite, the trainer also calls
    /// this on single examples, with nothing carried, to find which are to blame.
    fn loss(&self, batch: Self::Batch, step: &mut Step) -> TaskResult<Loss>;

    /// The validation examples, in batches that can be scored in any order.
    fn validation_batches(&self) -> Vec<Vec<usize>>;

    /// Adds what some validation examples score to `tally`.
    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()>;

    /// The scores of the whole validation set. By default, the mean of each entry of the tally.
    fn scores(&self, tally: &Tally) -> Scores {
        tally.means()
    }

    /// Which scores make a model the best. Later goals break ties, and `stop_at` may name any.
    /// By default, the lowest `loss`.
    fn goals(&self) -> Vec<Goal<'_>> {
        vec![Goal::Lowest(Tally::LOSS)]
    }

    /// Writes the model as it is now, with all that prediction needs.
    fn save(&self, path: &Path) -> TaskResult<()>;

    /// The same at the end of a refit, when the validation examples have been trained on too.
    fn save_refitted(&self, path: &Path) -> TaskResult<()> {
        self.save(path)
    }

    /// What to call a training example in a message.
    fn name(&self, example: usize) -> String {
        format!("example {example}")
    }

    /// How many [items](Self::item) a training example has. Its cost should be about in proportion.
    fn size(&self, _example: usize) -> usize {
        1
    }

    /// The unit in which speed is given, such as `frame`.
    fn item(&self) -> &str {
        "example"
    }

    /// Pictures of the model as it is now, for the report.
    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(Vec::new())
    }
}

/// A score by name, and which way is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal<'a> {
    /// Lower is better.
    Lowest(&'a str),
    /// Higher is better.
    Highest(&'a str),
}

impl<'a> Goal<'a> {
    /// The score's name, and the sign that makes a lower one better.
    pub(crate) fn direction(self) -> (&'a str, f64) {
        match self {
            Self::Lowest(name) => (name, 1.0),
            Self::Highest(name) => (name, -1.0),
        }
    }
}

/// What the trainer lends to one forward pass.
#[derive(Debug)]
pub struct Step<'a> {
    pub(crate) seed: Seed,
    pub(crate) carried: &'a mut BTreeMap<String, Tensor>,
}

impl Step<'_> {
    /// This batch's own seed, for dropout.
    pub fn seed(&self) -> Seed {
        self.seed
    }

    /// What an earlier batch of this epoch left under `name`.
    pub fn carried(&self, name: &str) -> Option<&Tensor> {
        self.carried.get(name)
    }

    /// Leaves a copy of `tensor`, without its history, for the later batches of this epoch.
    /// After a step that was skipped, values that are not finite become zero.
    ///
    /// To train on several [`Ranks`](crate::Ranks), its second dimension must count the batch's
    /// examples, as a recurrent state's does. Each place in the batch then gets back its own.
    pub fn carry(&mut self, name: &str, tensor: &Tensor) -> candle_core::Result<()> {
        self.carried
            .insert(name.to_owned(), tensor.detach().force_contiguous()?);
        Ok(())
    }
}
