//! Why an application could not do what it was asked.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The result of an application's work.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What is at fault. The message names the file, the place and the cause, and any setting that
/// would help as `` `columns.target` ``. A reader's own error can be had by downcasting.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument is out of range, or does not go with another.
    #[error("{0}")]
    Settings(String),
    /// The data cannot be read, or does not suit the model.
    #[error(transparent)]
    Data(Cause),
    /// A model or its weights cannot be read or saved, or are damaged.
    #[error(transparent)]
    Model(Cause),
    /// A result cannot be written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Training could not start, has failed, or was stopped.
    #[error(transparent)]
    Run(refrain_train::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
    /// The caller's own function failed.
    #[error(transparent)]
    Caller(anyhow::Error),
}

impl Error {
    /// The same fault, with a `place` before its message.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Settings(cause) => Self::Settings(format!("{place}: {cause}")),
            Self::Data(cause) => Self::Data(format!("{place}: {cause}").into()),
            Self::Model(cause) => Self::Model(format!("{place}: {cause}").into()),
            other => other,
        }
    }

    /// For `map_err`, where the data in `path` cannot be read.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Data(cause.into()).at(format!("{}: cannot read it", path.display()))
    }
}

impl From<refrain_train::Error> for Error {
    fn from(error: refrain_train::Error) -> Self {
        use refrain_train::Error::{Settings, Store, Task};
        match error {
            Settings(cause) => Self::Settings(cause),
            Store(cause) => cause.into(),
            Task(cause) => cause.downcast().map_or_else(Self::Data, |own| *own),
            other => Self::Run(other),
        }
    }
}

impl From<refrain_store::Error> for Error {
    fn from(error: refrain_store::Error) -> Self {
        Self::Model(error.into())
    }
}

#[cfg(feature = "pretrained")]
impl From<refrain_pretrained::Error> for Error {
    fn from(error: refrain_pretrained::Error) -> Self {
        Self::Model(error.into())
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Caller)
    }
}

/// The errors of the readers, of which an application builds only its own.
macro_rules! faults_of_data {
    ($($(#[$feature:meta])? $error:ty,)*) => {$(
        $(#[$feature])?
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Data(error.into())
            }
        }
    )*};
}

faults_of_data! {
    refrain_data::Error,
    #[cfg(feature = "speech")] refrain_audio::Error,
    #[cfg(feature = "speech")] refrain_decode::Error,
    #[cfg(feature = "text")] refrain_text::Error,
    #[cfg(feature = "text")] refrain_text::files::Error,
}

/// An [`Error`] of the kind `Settings`, `Data` or `Model`, with a formatted message.
#[macro_export]
macro_rules! fault {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::$kind(format!($($message)+).into())
    };
}

/// Returns [`Error::Settings`] with a formatted message, unless the condition holds.
#[macro_export]
macro_rules! ensure_settings {
    ($holds:expr, $($message:tt)+) => {
        ($holds).then_some(()).ok_or_else(|| $crate::fault!(Settings, $($message)+))?
    };
}

/// Returns [`Error::Data`] likewise.
#[macro_export]
macro_rules! ensure_data {
    ($holds:expr, $($message:tt)+) => {
        ($holds).then_some(()).ok_or_else(|| $crate::fault!(Data, $($message)+))?
    };
}

/// Returns [`Error::Model`] likewise.
#[macro_export]
macro_rules! ensure_model {
    ($holds:expr, $($message:tt)+) => {
        ($holds).then_some(()).ok_or_else(|| $crate::fault!(Model, $($message)+))?
    };
}
