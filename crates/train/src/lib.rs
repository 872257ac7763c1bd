//! The one training loop. It knows no model: an application describes its own as a [`Task`].
//!
//! [`train`] owns the optimiser and the schedule, loads batches ahead on another thread,
//! validates after each epoch, and keeps the best model in the folder of a [`Run`]. It saves
//! checkpoints that resume exactly, skips steps that are not finite, warns of a run that grows
//! slow or large, and writes a report that says where the time went. With the `mpi`
//! feature, the same program trains on several [`Ranks`].
//!
//! ```
//! use candle_core::{Device, Module, Tensor};
//! use refrain_tensor::{Linear, Loss, Parameters, Seed, mse};
//! use refrain_train::{Quiet, Run, Step, Tally, Task, TaskResult, TrainSettings, train};
//!
//! /// Learns y = 2x from the examples 0 to 7, and is validated on 8 and 9.
//! struct Doubling(Parameters, Linear);
//!
//! impl Task for Doubling {
//!     type Batch = Tensor;
//!
//!     fn parameters(&self) -> &Parameters {
//!         &self.0
//!     }
//!     fn batches(&self, size: usize, seed: Seed) -> Vec<Vec<usize>> {
//!         refrain_data::length_buckets(&[1; 8], size, seed)
//!     }
//!     fn load(&self, examples: &[usize], _: Seed) -> TaskResult<Tensor> {
//!         Ok(Tensor::from_iter(examples.iter().map(|&x| x as f32 / 8.0), &Device::Cpu)?.unsqueeze(1)?)
//!     }
//!     fn loss(&self, x: Tensor, _: &mut Step) -> TaskResult<Loss> {
//!         Ok(mse(&self.1.forward(&x)?, &(x * 2.0)?)?)
//!     }
//!     fn validation_batches(&self) -> Vec<Vec<usize>> {
//!         vec![vec![8, 9]]
//!     }
//!     fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
//!         let x = self.load(examples, Seed::new(0))?;
//!         Ok(tally.add_loss(&mse(&self.1.forward(&x)?, &(x * 2.0)?)?)?)
//!     }
//!     fn save(&self, path: &std::path::Path) -> TaskResult<()> {
//!         Ok(refrain_train::save_model(path, "doubling", (), &self.0)?)
//!     }
//! }
//!
//! let parameters = Parameters::seeded(1);
//! let task = Doubling(parameters.clone(), Linear::new(1, 1, parameters.builder())?);
//! let mut settings = TrainSettings::default();
//! (settings.epochs, settings.batch_size, settings.lr) = (60, 2, 0.1);
//! let scratch = tempfile::tempdir()?;
//! let outcome = train(&task, &settings, Run::create(scratch.path(), "doubling")?, &Quiet)?;
//! assert!(outcome.best.valid["loss"] < 1e-3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buckets;
mod diagnosis;
mod error;
mod journal;
mod model;
mod ranks;
mod records;
mod run;
mod run_state;
mod settings;
mod tally;
mod task;
#[cfg(test)]
mod tests;
mod trainer;
mod verdict;

pub use error::Error;
pub use model::{load_model, load_weights, save_model, save_with_frozen};
pub use ranks::Ranks;
pub use refrain_report::{Progress, Quiet, StepRecord, Times};
pub use run::{Digest, Inventory, Run, differences};
pub use run_state::Best;
pub use settings::{Keep, Overrides, RunSettings, Schedule, TrainSettings};
pub use tally::{Scores, Tally};
pub use task::{Goal, Step, Task, TaskResult};
pub use trainer::{Outcome, train};
pub use verdict::{Evidence, Finding, Verdict};

// What the applications need, and no release promises.
#[doc(hidden)]
pub use trainer::{LoadSaved, train_and_judge};
