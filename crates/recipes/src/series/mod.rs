//! Time-series regression and forecasting on many sites, with or without a layer axis.
//!
//! ```
//! use refrain_recipes::series::{self, Data, Predictor, Selection};
//! use refrain_train::{Overrides, Quiet, Run};
//!
//! let scratch = tempfile::tempdir()?;
//! let (table, run) = (scratch.path().join("river.csv"), scratch.path().join("run"));
//! let rows = (0..200).map(|day| format!("{day},{},{}\n", day % 7, (day + 6) % 7));
//! std::fs::write(&table, format!("time,rain,flow\n{}", String::from_iter(rows)))?;
//!
//! let mut overrides = Overrides::default();
//! overrides.set_paths("run", "data", &[&table]);
//! overrides.set("columns", "target", Some(vec!["flow"]));
//! overrides.set("train", "epochs", Some(2));
//! series::train(&overrides, Run::create(&run, series::APPLICATION)?, &Quiet)?;
//!
//! let scores = Predictor::open(&run)?.evaluate(&Data::new([table]), &Selection::default(), &Quiet)?;
//! assert_eq!(scores.summary.overall.count, 200);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod baselines;

mod blind;
mod encoder;
mod evaluation;
mod exchange;
mod figures;
mod files;
mod forecast;
mod graph;
mod history;
mod inference;
mod memory;
mod metrics;
mod novelty;
mod predictions;
mod predictor;
mod ridge;
mod scoring;
mod settings;
mod split;
mod spreads;
mod task;
mod totals;
mod training;

pub use evaluation::{Baselines, Comparison, Evaluation, Summary};
pub use exchange::{export, import};
pub use files::{Data, sample_table};
pub use metrics::Metrics;
pub use predictions::Predictions;
pub use predictor::Predictor;
pub use scoring::Selection;
pub use settings::{
    ColumnSettings, FileSettings, HeldOut, SeriesSettings, Settings, SplitSettings, Transform,
};
pub use training::{Trained, train};

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "series";
