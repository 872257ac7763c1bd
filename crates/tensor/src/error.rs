//! This crate's errors, which are candle's.

use candle_core::Result;

/// What `change` makes of each item, or its first error.
pub fn try_map<T, U>(
    items: impl IntoIterator<Item = T>,
    change: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    items.into_iter().map(change).collect()
}

/// An error that is only its message. candle's own may carry a backtrace in their text.
pub fn invalid(message: impl ToString) -> candle_core::Error {
    candle_core::Error::Msg(message.to_string())
}
