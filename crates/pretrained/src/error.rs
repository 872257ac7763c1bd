//! Why an encoder cannot be had or run.

/// A message that names the encoder and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The fault of the encoder of this `name`.
    pub(crate) fn of(name: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("the encoder {name}: {cause}"))
    }
}

impl From<refrain_kernels::Error> for Error {
    fn from(cause: refrain_kernels::Error) -> Self {
        Self(cause.to_string())
    }
}
