//! Duplicate questions: a Siamese LSTM that scores pairs, and searches a list with them.

mod corpus;
mod evaluation;
mod exchange;
mod figures;
mod graph;
mod lexicon;
mod matcher;
mod negatives;
mod search;
mod settings;
mod task;
mod training;
mod words;

pub use crate::binary::Decisions;
pub use corpus::Corpus;
pub use evaluation::{Baselines, Evaluation};
pub use exchange::{export, import};
pub use matcher::{Matcher, Prediction};
pub use search::{Hit, Index};
pub use settings::{FileSettings, NegativeSettings, Settings, TextSettings, Units};
pub use training::train;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "pairs";
