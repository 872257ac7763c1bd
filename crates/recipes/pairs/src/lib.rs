//! Duplicate questions: a Siamese LSTM that scores pairs, and searches a list with them.

mod clusters;
mod corpus;
mod encoder;
mod encodings;
mod evaluation;
mod figures;
mod folds;
mod grades;
mod graph;
mod importing;
mod labels;
mod lexicon;
mod matcher;
mod negatives;
mod neighbours;
mod prior;
mod ranking;
mod recipe;
mod search;
mod settings;
mod task;
mod tokens;
mod training;
mod wording;
mod words;

pub use clusters::Cluster;
pub use corpus::Corpus;
pub use evaluation::{Baselines, Evaluation};
pub use grades::{ClassScores, Grades};
pub use labels::{LabelKind, Labels};
pub use matcher::{APPLICATION, Matcher, Prediction};
pub use ranking::Decisions;
pub use recipe::{export, import, train};
pub use refrain_recipes_core::{Error, Format, Result};
pub use search::{Hit, Index};
pub use settings::{FileSettings, NegativeSettings, Settings, TextSettings, Units};
