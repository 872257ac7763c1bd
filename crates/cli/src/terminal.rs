//! Progress on standard error: a bar on a terminal, and plain lines elsewhere.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use refrain_report::words::duration;
use refrain_train::{Progress, Ranks};

use crate::signals::Signals;
use crate::wording::worded;

const TEMPLATE: &str = "{prefix} [{bar:30}] {pos}/{len}  {eta} left  {wide_msg}";
const OPEN_TEMPLATE: &str = "{prefix} {human_pos}  {per_sec}";
/// Without a terminal, a stage that goes on gets a line this often.
const LINE_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Terminal {
    /// The bar, and when its stage last had a line.
    stage: Mutex<(ProgressBar, Instant)>,
    signals: OnceLock<Option<Signals>>,
}

fn write_line(line: &str) {
    if !Ranks::current().is_first() {
        return;
    }
    // Lines quote users' files, whose escape sequences must not drive the terminal.
    let is_hidden = |character: char| character.is_control() && character != '\n';
    let line = line.replace(is_hidden, "\u{FFFD}");
    // Work goes on even if nobody reads its progress any more.
    let _ = std::io::stderr().write_all((line + "\n").as_bytes());
}

/// How far a stage has come, in a line.
pub fn plain_line(
    stage: &str,
    (done, total): (u64, u64),
    elapsed: Duration,
    detail: &str,
) -> String {
    if total == 0 {
        return format!("{stage}  {done}");
    }
    let left = elapsed.as_secs_f64() * total.saturating_sub(done) as f64 / done.max(1) as f64;
    let line = format!("{stage}  {done}/{total}  {} left  {detail}", duration(left));
    line.trim_end().to_owned()
}

impl Terminal {
    pub fn new() -> Self {
        Self {
            stage: Mutex::new((ProgressBar::hidden(), Instant::now())),
            signals: OnceLock::new(),
        }
    }

    fn stage(&self) -> MutexGuard<'_, (ProgressBar, Instant)> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The signal that asked training to stop.
    pub fn signal(&self) -> Option<u8> {
        self.signals.get()?.as_ref()?.received()
    }
}

impl Progress for Terminal {
    fn begin(&self, stage: &str, total: usize) {
        self.end();
        if !Ranks::current().is_first() {
            return;
        }
        let style = ProgressStyle::with_template(if total == 0 { OPEN_TEMPLATE } else { TEMPLATE })
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total as u64)
            .with_style(style.progress_chars("=> "))
            .with_prefix(stage.to_owned());
        *self.stage() = (bar, Instant::now());
    }

    fn advance(&self, items: usize, detail: &str) {
        let (bar, last_line) = &mut *self.stage();
        if !(detail.is_empty() || bar.is_hidden()) {
            bar.set_message(detail.to_owned());
        }
        bar.inc(items as u64);
        let is_due = bar.is_hidden() && last_line.elapsed() >= LINE_EVERY;
        if is_due && let Some(total) = bar.length() {
            let counts = (bar.position(), total);
            write_line(&plain_line(&bar.prefix(), counts, bar.elapsed(), detail));
            *last_line = Instant::now();
        }
    }

    fn end(&self) {
        std::mem::replace(&mut self.stage().0, ProgressBar::hidden()).finish_and_clear();
    }

    fn note(&self, line: &str) {
        self.stage().0.suspend(|| write_line(&worded(line)));
    }

    fn worded(&self, message: &str) -> String {
        worded(message)
    }

    fn warn(&self, line: &str) {
        self.note(&format!("warning: {line}"));
    }

    /// Listening starts with the first question, since only then is there anything to save.
    fn should_stop(&self) -> bool {
        self.signals.get_or_init(|| {
            let signals = Signals::listen(|| {
                write_line("stopping after this step; a second Ctrl-C quits without saving")
            });
            signals
                .inspect_err(|error| self.warn(&format!("Ctrl-C will not save the run: {error}")))
                .ok()
        });
        self.signal().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_line_says_how_long_is_left() {
        let line = plain_line("epoch 1/9", (20, 80), Duration::from_secs(10), "loss 0.5");
        assert_eq!(line, "epoch 1/9  20/80  30 s left  loss 0.5");
    }
}
