//! Why training could not start or go on.

use std::path::{Path, PathBuf};

/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown or out of range.
    #[error("{0}")]
    Settings(String),
    /// The run folder holds something already.
    #[error("{} is not empty, and nothing in it was changed; choose another folder with --out", .0.display())]
    Occupied(PathBuf),
    /// A file or folder of the run could not be written.
    #[error("{}: cannot write it: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// The loss or its gradient is NaN or infinite.
    #[error(
        "training diverged in step {step} of epoch {epoch}: the loss or its gradient is not finite; try a lower learning rate"
    )]
    Diverged {
        /// The epoch, from 1.
        epoch: usize,
        /// The step in that epoch, from 1.
        step: usize,
    },
    /// The task does not keep its side of the contract.
    #[error("{0}")]
    Contract(String),
    /// A model file could not be read or written.
    #[error(transparent)]
    Store(#[from] refrain_store::Error),
    /// A config file could not be read.
    #[error(transparent)]
    Data(#[from] refrain_data::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
    /// The task failed.
    #[error(transparent)]
    Task(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Write {
            path: path.to_owned(),
            cause,
        }
    }
}
