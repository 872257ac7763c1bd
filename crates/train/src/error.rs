//! Why training could not start or go on.

use std::path::{Path, PathBuf};

/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown or out of range.
    #[error("{0}")]
    Settings(String),
    /// The run folder holds something, but no checkpoint.
    #[error("{} is not empty and has no run to resume, and nothing in it was changed", .0.display())]
    Occupied(PathBuf),
    /// The run folder holds a run, and it was not to be resumed.
    #[error("{} already holds a run, and nothing in it was changed", .0.display())]
    Exists(PathBuf),
    /// Another trainer is using the run folder.
    #[error("{} is in use by another trainer, and nothing in it was changed", .0.display())]
    Locked(PathBuf),
    /// The settings, the data or the model are not those of the run that was to be resumed.
    #[error("{} cannot be resumed, because this has changed since it was saved:\n  {}\nundo that, or start a new run in another folder{}", folder.display(), changes.join("\n  "), if *has_model { "; `run.init` takes this one's model along" } else { "" })]
    #[non_exhaustive]
    Changed {
        /// The run folder.
        folder: PathBuf,
        /// A line for each change.
        changes: Vec<String>,
        /// Whether the folder has a model.
        has_model: bool,
    },
    /// The run was [asked to stop](crate::Progress::should_stop), and can be resumed.
    #[error("stopped after step {step}, and saved in {}", folder.display())]
    #[non_exhaustive]
    Interrupted {
        /// The run folder.
        folder: PathBuf,
        /// The steps so far.
        step: u64,
    },
    /// There is no run to resume, and nothing says what to start instead.
    #[error("{} has no run to resume", .0.display())]
    NoRun(PathBuf),
    /// A run folder was to be read as a model before it has one.
    #[error("{} has no model yet", .0.display())]
    Unfinished(PathBuf),
    /// A file or folder of the run could not be written.
    #[error("{}: cannot write it: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// The loss, its gradient or the weights have stopped being finite.
    #[error(
        "training diverged at step {step}: {cause}; {}",
        kept.map_or(
            "no model was saved. Mend any examples that were named, or start again with a lower `train.lr`".into(),
            |epoch| format!("the model of epoch {epoch} is intact. Mend any examples that were named, or start a new run from it with `run.init` and a lower `train.lr`")
        )
    )]
    #[non_exhaustive]
    Diverged {
        /// The step of the run, from 1.
        step: u64,
        /// What was not finite.
        cause: String,
        /// The epoch whose model is in the run folder.
        kept: Option<usize>,
    },
    /// The processes of an MPI job cannot work together.
    #[error("{0}")]
    Launch(String),
    /// Another process of the job has failed, or differs from the first.
    #[error("rank {rank}: {cause}")]
    #[non_exhaustive]
    Rank {
        /// Its number, from 0.
        rank: usize,
        /// What is wrong with it.
        cause: String,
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
