//! Speech recognition: an acoustic model trained with CTC or on a label for each frame.

mod aligning;
mod augment;
mod check;
mod corpus;
mod ctc_task;
mod defaults;
mod encoder;
mod evaluation;
mod examples;
mod figures;
mod folds;
mod frame_labels;
mod frame_task;
mod front_end;
mod graph;
mod importing;
mod language;
mod levels;
mod lexicon;
mod listening;
mod negatives;
mod posteriors;
mod recipe;
mod recognizer;
mod screening;
mod settings;
mod spelling;
mod subsets;
mod targets;
mod training;
mod transcriber;
mod vocabulary;

pub use aligning::Alignment;
#[doc(hidden)]
pub use check::check_listing;
pub use check::{Checked, check};
#[doc(hidden)]
pub use corpus::noted;
pub use corpus::{Corpus, list_all};
pub use encoder::encode;
pub use evaluation::{Errors, Evaluation, Wordless};
pub use frame_labels::FrameEvaluation;
pub use language::read_sentences;
pub use recipe::{export, import, train};
pub use recognizer::{APPLICATION, Recognizer};
pub use refrain_recipes_core::{Error, Format, Result};
pub use settings::{
    AugmentSettings, FileSettings, InputSettings, LossKind, OutputSettings, Settings, Units,
};
pub use spelling::normalize;
pub use subsets::{keep_held_out, keep_subsets};
pub use transcriber::{Decoding, TimedWord, Transcriber, Transcript};
