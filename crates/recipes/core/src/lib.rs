//! What Refrain's applications share: the [`Recipe`] that each implements, and the one sequence
//! that [trains](train), [opens](Model::open), [imports](import) and [exports](export) its models.

mod error;
mod exchange;
mod foreign_weights;
mod import_settings;
mod model;
#[doc(hidden)]
pub mod odds;
mod recipe;
mod start;
mod training;

// What Refrain's own applications need, and no release promises.
#[doc(hidden)]
pub mod batches;
#[doc(hidden)]
pub mod folds;
#[doc(hidden)]
pub mod holdout;
#[doc(hidden)]
pub mod interval;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod memory;
pub use error::{Error, Result};
pub use exchange::{Format, export, import};
#[doc(hidden)]
pub use exchange::{UNFITTED, onnx_cell};
pub use foreign_weights::ForeignWeights;
pub use holdout::HoldoutSettings;
pub use import_settings::ImportSettings;
pub use model::{Description, Model, PretrainedSettings, Trainee};
pub use recipe::{Context, Recipe, Validation};
pub use start::Start;
pub use training::{teach, train};
