//! The kinds of file that Refrain writes.

use std::fmt;

/// The kinds of file, each with versions of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// All that prediction needs.
    Model,
    /// All that a run needs to go on.
    Checkpoint,
    /// What a model has computed of some data, to search it.
    Index,
}

impl Kind {
    /// The version that this release writes.
    pub fn format(self) -> u32 {
        match self {
            Self::Model | Self::Checkpoint | Self::Index => 1,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Model => "model",
            Self::Checkpoint => "checkpoint",
            Self::Index => "search index",
        })
    }
}
