//! Labelling each step of a recording, or the whole of it: sleep staging and its kin.

mod columns;
mod corpus;
mod decisions;
mod description;
mod encoder;
mod evaluation;
mod figures;
mod folds;
mod graph;
mod importing;
mod labeler;
mod labels;
mod metrics;
mod predictions;
mod recipe;
mod recordings;
mod settings;
mod sleep;
mod source;
mod split;
mod study;
mod tables;
mod task;

pub use description::APPLICATION;
pub use evaluation::{Baselines, Evaluation, Majority, Night, RecordingScores};
pub use folds::{CrossValidation, Spread};
pub use labeler::Labeler;
pub use metrics::{ClassScores, Metrics};
pub use predictions::{Prediction, Predictions};
pub use recipe::{Trained, export, import, train, train_on};
pub use refrain_recipes_core::{Error, Format, Result};
pub use settings::{
    ColumnSettings, LabelSettings, Normalize, Settings, SleepSettings, TaggingSettings,
};
pub use sleep::Sleep;
pub use source::{Data, sample_table};
pub use tables::TextTable;
