//! What a kernel refuses.

use std::fmt::Display;

/// A call that a kernel refused. Nothing was computed or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice does not have the length that the other arguments imply.
    #[error("{what}: found {found} values, expected {expected}")]
    Length {
        /// The argument.
        what: &'static str,
        /// Its length.
        found: usize,
        /// The length that it should have.
        expected: usize,
    },
    /// An argument has a value that the kernel cannot work with.
    #[error("{0}")]
    Invalid(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Checks that `values` holds an array of shape `dims`.
pub(crate) fn check_shape<T>(what: &'static str, values: &[T], dims: &[usize]) -> Result<()> {
    let expected = dims.iter().fold(1, |size, &dim| dim.saturating_mul(size));
    match values.len() {
        found if found == expected => Ok(()),
        found => Err(Error::Length {
            what,
            found,
            expected,
        }),
    }
}

/// Fails with `message` unless the condition `holds`.
pub(crate) fn require(holds: bool, message: impl Display) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::Invalid(message.to_string())),
    }
}

/// Checks that a size which kernels divide by is not zero.
pub(crate) fn check_positive(what: &str, size: usize) -> Result<()> {
    require(size > 0, format_args!("{what} must be at least 1"))
}
