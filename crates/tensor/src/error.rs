//! This crate's errors, which are candle's.

/// An error that is only its message. candle's own may carry a backtrace in their text.
pub fn invalid(message: impl ToString) -> candle_core::Error {
    candle_core::Error::Msg(message.to_string())
}
