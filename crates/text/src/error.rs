//! Why a tokenizer or word vectors could not be read or used.

use std::path::PathBuf;

use refrain_data::Location;

/// Why a tokenizer or word vectors could not be read or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read as text.
    #[error(transparent)]
    Data(#[from] refrain_data::Error),
    /// A file is not of the kind that was asked for.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What it is instead.
        cause: String,
    },
    /// A line of a vector file is at fault.
    #[error("{location}: {cause}")]
    Vector {
        /// The line.
        location: Location,
        /// The fault.
        cause: String,
    },
    /// The `tokenizers` crate failed.
    #[error("the tokenizer failed: {0}")]
    Tokenizer(String),
}
