//! Duplicate questions: a Siamese LSTM that scores pairs, and searches a list with them.

mod corpus;
mod encodings;
mod evaluation;
mod figures;
mod folds;
mod graph;
mod importing;
mod lexicon;
mod matcher;
mod negatives;
mod ranking;
mod recipe;
mod search;
mod settings;
mod task;
mod training;
mod words;

pub use corpus::Corpus;
pub use evaluation::{Baselines, Evaluation};
pub use matcher::{APPLICATION, Matcher, Prediction};
pub use ranking::Decisions;
pub use recipe::{export, import, train};
pub use refrain_recipes_core::{Error, Format, Result};
pub use search::{Hit, Index};
pub use settings::{FileSettings, NegativeSettings, Settings, TextSettings, Units};
