//! Time-series regression and forecasting on many sites, with or without a layer axis.

mod baselines;
mod batch;
mod blind;
mod calibration;
mod cycles;
mod defaults;
mod description;
mod encoder;
mod evaluation;
mod figures;
mod fill;
mod folds;
mod forecast;
mod graph;
mod history;
mod importing;
mod inference;
mod memory;
mod metrics;
mod novelty;
mod origins;
mod predictions;
mod predictor;
mod recipe;
mod ridge;
mod running;
mod scoring;
mod segments;
mod settings;
mod source;
mod split;
mod spreads;
mod study;
mod task;
mod totals;
mod training;
mod warm_up;

pub use description::APPLICATION;
pub use evaluation::{Baselines, Comparison, Coverage, Evaluation, StepAhead, Summary};
pub use metrics::Metrics;
pub use origins::Origins;
pub use predictions::{Prediction, Predictions};
pub use predictor::Predictor;
pub use recipe::{export, import, train, train_on};
pub use refrain_recipes_core::{Error, Format, Result};
pub use scoring::Selection;
pub use settings::{
    ColumnSettings, FileSettings, HeldOut, SeriesSettings, Settings, SplitSettings, Transform,
};
pub use source::{Data, sample_table};
pub use training::Trained;
