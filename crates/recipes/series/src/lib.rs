//! Time-series regression and forecasting on many sites, with or without a layer axis.

mod baselines;
mod blind;
mod encoder;
mod evaluation;
mod figures;
mod forecast;
mod graph;
mod history;
mod importing;
mod inference;
mod memory;
mod metrics;
mod novelty;
mod predictions;
mod predictor;
mod recipe;
mod ridge;
mod scoring;
mod settings;
mod source;
mod split;
mod spreads;
mod study;
mod task;
mod totals;
mod training;
mod warm_up;

pub use evaluation::{Baselines, Comparison, Evaluation, Summary};
pub use metrics::Metrics;
pub use predictions::{Prediction, Predictions};
pub use predictor::{APPLICATION, Predictor};
pub use recipe::{export, import, train, train_on};
pub use refrain_recipes_core::{Error, Format, Result};
pub use scoring::Selection;
pub use settings::{
    ColumnSettings, FileSettings, HeldOut, SeriesSettings, Settings, SplitSettings, Transform,
};
pub use source::{Data, sample_table};
pub use training::Trained;
