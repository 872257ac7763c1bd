//! Speech recognition: an acoustic model trained with CTC and decoded greedily.

mod corpus;
mod figures;
mod front_end;
mod pretrained;
mod recogniser;
mod settings;
mod task;
mod training;
mod vocabulary;

pub use corpus::{Corpus, read_all};
pub use recogniser::{Evaluation, Recogniser};
pub use settings::{InputSettings, Settings, TextSettings};
pub use training::train;
pub use vocabulary::Units;

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "asr";
