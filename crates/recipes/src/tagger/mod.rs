//! Labelling each step of a recording, or the whole of it: sleep staging and its kin.
//!
//! ```
//! use refrain_recipes::tagger::{self, Data, Labeler};
//! use refrain_train::{Overrides, Quiet, Run};
//!
//! let scratch = tempfile::tempdir()?;
//! let (table, run) = (scratch.path().join("walks.csv"), scratch.path().join("run"));
//! let rows = (0..200).map(|row| format!("{},{},{}\n", row / 50, row % 5, ["rest", "walk"][row % 5 / 3]));
//! std::fs::write(&table, format!("id,speed,label\n{}", String::from_iter(rows)))?;
//!
//! let mut overrides = Overrides::default();
//! overrides.set_paths("run", "data", &[&table]);
//! overrides.set("train", "epochs", Some(2));
//! tagger::train(&overrides, Run::create(&run, tagger::APPLICATION)?, &Quiet)?;
//!
//! let scores = Labeler::open(&run)?.compare(&Data::new([table]), &Quiet)?.evaluation();
//! assert_eq!((scores.pooled.count, scores.recordings.len()), (200, 4));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod columns;
mod corpus;
mod decisions;
mod encoder;
mod evaluation;
mod exchange;
mod figures;
mod files;
mod folds;
mod graph;
mod labeler;
mod labels;
mod metrics;
mod predictions;
mod recordings;
mod settings;
mod sleep;
mod split;
mod tables;
mod task;
mod training;

pub use evaluation::{Baselines, Evaluation, Majority, Night, RecordingScores};
pub use exchange::{export, import};
pub use files::{Data, sample_table};
pub use folds::{CrossValidation, Spread};
pub use labeler::Labeler;
pub use metrics::{ClassScores, Metrics};
pub use predictions::Predictions;
pub use settings::{
    ColumnSettings, LabelSettings, Normalize, Settings, SleepSettings, TaggingSettings,
};
pub use sleep::Sleep;
pub use tables::TextTable;
pub use training::{Trained, train};

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "tagger";
