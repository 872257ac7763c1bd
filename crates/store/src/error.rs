//! Why a file could not be read or written.

use std::path::{Path, PathBuf};

use crate::Kind;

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
        "the {0} file is cut off or has bytes added: its size, {1} bytes, does not fit its header; copy it again"
    )]
    CutOff(Kind, usize),
    /// It is some other kind of file.
    #[error("this is not a Refrain {0}: {1}")]
    Foreign(Kind, &'static str),
    /// It has weights alone, which [`read_weights`](crate::read_weights) takes.
    #[error(
        "this is not a Refrain {0}: it holds weights but no description; the import command makes a model of weights"
    )]
    Bare(Kind),
    /// It has no weights that can be read.
    #[error("cannot read weights from it: {0}")]
    Weights(String),
    /// A later release wrote it.
    #[error("the {0} has format {1}, and this release reads up to {known}; upgrade Refrain", known = .0.format())]
    Newer(Kind, u32),
    /// Another application wrote it.
    #[error("this is a {kind} of the {found} application, not of {expected}")]
    OtherApplication {
        /// What the file is.
        kind: Kind,
        /// The application that wrote it.
        found: String,
        /// The one that tried to read it.
        expected: String,
    },
    /// Its description has a setting that this release does not know.
    #[error("the {0}'s description cannot be read, perhaps because a later release wrote it: {1}")]
    Unknown(Kind, String),
    /// Its parts do not fit together.
    #[error("the {0} is damaged: {1}")]
    Damaged(Kind, String),
}

impl Cause {
    pub(crate) fn damaged<E: ToString>(kind: Kind) -> impl Fn(E) -> Self {
        move |error| Self::Damaged(kind, error.to_string())
    }

    /// This fault, in the file at `path`.
    pub fn at(self, path: &Path) -> Error {
        let path = path.to_owned();
        Error { path, cause: self }
    }
}
