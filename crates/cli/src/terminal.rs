//! Progress on standard error: a bar on a terminal, and only the lines elsewhere.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use refrain_train::Progress;

const TEMPLATE: &str = "{prefix} [{bar:30}] {pos}/{len}  {eta} left  {wide_msg}";

pub(crate) struct Terminal(Mutex<ProgressBar>);

impl Terminal {
    pub fn new() -> Self {
        Self(Mutex::new(ProgressBar::hidden()))
    }

    fn bar(&self) -> MutexGuard<'_, ProgressBar> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Terminal {
    fn begin(&self, stage: &str, total: usize) {
        self.end();
        let style =
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        *self.bar() = ProgressBar::new(total as u64)
            .with_style(style.progress_chars("=> "))
            .with_prefix(stage.to_owned());
    }

    fn advance(&self, items: usize, detail: &str) {
        let bar = self.bar();
        if !detail.is_empty() {
            bar.set_message(detail.to_owned());
        }
        bar.inc(items as u64);
    }

    fn end(&self) {
        std::mem::replace(&mut *self.bar(), ProgressBar::hidden()).finish_and_clear();
    }

    fn note(&self, line: &str) {
        // Lines quote users' files, whose escape sequences must not drive the terminal.
        let line = line.replace(
            |character: char| character.is_control() && character != '\n',
            "\u{FFFD}",
        );
        // Work goes on even if nobody reads its progress any more.
        let _ = self.bar().suspend(|| writeln!(std::io::stderr(), "{line}"));
    }

    fn warn(&self, line: &str) {
        self.note(&format!("warning: {line}"));
    }
}
