//! Why a file could not be read or written.

use std::path::{Path, PathBuf};

/// A file that could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system could not read it.
    #[error("cannot read it: {0}")]
    Read(std::io::Error),
    /// The system could not write it. An earlier file of that name is unchanged.
    #[error("cannot write it: {0}")]
    Write(std::io::Error),
    /// It does not end where its header says.
    #[error(
        "the model file is cut off or has bytes added: its size, {0} bytes, does not fit its header; copy it again"
    )]
    CutOff(usize),
    /// It is some other kind of file.
    #[error("this is not a Refrain model: {0}")]
    Foreign(&'static str),
    /// A later release wrote it.
    #[error("the model has format {0}, and this release reads up to {known}; upgrade Refrain", known = crate::FORMAT)]
    Newer(u32),
    /// Another application wrote it.
    #[error("this is a model of refrain-{found}, not of refrain-{expected}")]
    OtherApplication {
        /// The application that wrote it.
        found: String,
        /// The one that tried to read it.
        expected: String,
    },
    /// Its description has a setting that this release does not know.
    #[error(
        "the model's description cannot be read, perhaps because a later release wrote it: {0}"
    )]
    Unknown(String),
    /// Its parts do not fit together.
    #[error("the model is damaged: {0}")]
    Damaged(String),
}

impl Cause {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error {
            path: path.to_owned(),
            cause: self,
        }
    }
}
