//! A command's results in memory, for a caller that is no shell.

use std::cell::RefCell;
use std::io::{self, Write};

use refrain_data::Texts;
use refrain_train::Outcome;

/// What a command would have written to standard output, and how a training run ended.
#[derive(Default)]
pub struct Captured {
    /// All but a table.
    pub bytes: Vec<u8>,
    /// The header of a table, and its cells row by row, as they are.
    pub table: Option<(Vec<String>, Texts)>,
    /// That of `train`.
    pub outcome: Option<Outcome>,
}

thread_local! {
    static CAPTURED: RefCell<Option<Captured>> = const { RefCell::new(None) };
}

/// Runs a `command`, and keeps the results that it writes on this thread.
pub fn capture(command: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<Captured> {
    CAPTURED.set(Some(Captured::default()));
    let result = command();
    result.and(Ok(CAPTURED.take().unwrap_or_default()))
}

/// Whether results are being kept.
pub fn is_captured() -> bool {
    CAPTURED.with_borrow(Option::is_some)
}

/// Calls `add` if they are.
pub(crate) fn keep<T>(add: impl FnOnce(&mut Captured) -> T) -> Option<T> {
    CAPTURED.with_borrow_mut(|captured| captured.as_mut().map(add))
}

/// Standard output, unless results are being kept.
pub(crate) struct Results;

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        keep(|own| own.bytes.write(bytes)).unwrap_or_else(|| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
