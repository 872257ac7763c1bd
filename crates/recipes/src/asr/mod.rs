//! Speech recognition: an acoustic model trained with CTC or on a label for each frame.

mod aligning;
mod augment;
mod check;
mod corpus;
mod ctc_task;
mod defaults;
mod evaluation;
mod examples;
mod exchange;
mod figures;
mod frame_labels;
mod frame_task;
mod front_end;
mod graph;
mod language;
mod levels;
mod lexicon;
mod listening;
mod posteriors;
mod pretrained;
mod recognizer;
mod screening;
mod settings;
mod spelling;
mod training;
mod transcriber;
mod vocabulary;

pub use aligning::Alignment;
pub use check::{Checked, check};
pub use corpus::{Corpus, list_all};
pub use evaluation::{Errors, Evaluation};
pub use exchange::{export, import};
pub use frame_labels::FrameEvaluation;
pub use language::read_sentences;
pub use recognizer::Recognizer;
pub use settings::{
    AugmentSettings, FileSettings, InputSettings, LossKind, OutputSettings, Settings, Units,
};
pub use spelling::normalize;
pub use training::train;
pub use transcriber::{Decoding, TimedWord, Transcriber, Transcript};

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "asr";
