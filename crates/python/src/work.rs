//! Long work on other threads, while the calling one shows its news and listens for Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use refrain_cli::{innermost, plain_line};
use refrain_train::{Error, Progress};

use crate::faults::{RunError, keyworded, raised};

const POLL: Duration = Duration::from_millis(100);

struct Stage {
    name: String,
    counts: (u64, u64),
    begun: Instant,
    detail: String,
}

/// What ends work that has nothing to save.
struct Abandoned;

struct Relay {
    /// A method of the reporter with its line, or `None` at the end.
    news: Sender<Option<(&'static str, String)>>,
    stage: Mutex<Option<Stage>>,
    is_stopped: AtomicBool,
    /// Whether the trainer has begun to ask about that, and so will save and stop by itself.
    is_heeded: AtomicBool,
}

impl Relay {
    fn stage(&self) -> MutexGuard<'_, Option<Stage>> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self) -> String {
        let line =
            |own: &Stage| plain_line(&own.name, own.counts, own.begun.elapsed(), &own.detail);
        self.stage().as_ref().map(line).unwrap_or_default()
    }
}

impl Progress for Relay {
    fn begin(&self, name: &str, total: usize) {
        let (name, counts, detail) = (name.into(), (0, total as u64), String::new());
        *self.stage() = Some(Stage {
            name,
            counts,
            begun: Instant::now(),
            detail,
        });
    }

    fn advance(&self, items: usize, detail: &str) {
        if self.is_stopped.load(SeqCst) && !self.is_heeded.load(SeqCst) {
            resume_unwind(Box::new(Abandoned));
        }
        if let Some(stage) = &mut *self.stage() {
            stage.counts.0 += items as u64;
            detail.clone_into(&mut stage.detail);
        }
    }

    fn end(&self) {
        *self.stage() = None;
    }

    fn note(&self, line: &str) {
        let _ = self.news.send(Some(("note", keyworded(line))));
    }

    fn warn(&self, line: &str) {
        let _ = self.news.send(Some(("warn", keyworded(line))));
    }

    fn worded(&self, message: &str) -> String {
        keyworded(message)
    }

    fn should_stop(&self) -> bool {
        self.is_heeded.store(true, SeqCst);
        self.is_stopped.load(SeqCst)
    }
}

/// Runs `body` without the GIL. An exception of the `reporter` or of a signal's handler stops it,
/// and is raised once training has saved. A second one does not wait for that.
pub fn work<R: Send>(
    reporter: &Bound<PyAny>,
    threads: usize,
    body: impl FnOnce(&dyn Progress) -> anyhow::Result<R> + Send,
) -> PyResult<R> {
    // A pool that outlived the call would have no threads in a forked process.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = pool.map_err(|error| {
        RunError::new_err(format!(
            "cannot start {threads} threads, so lower `threads`: {error}"
        ))
    })?;
    let (py, (news, mut received)) = (reporter.py(), channel());
    let relay = Relay {
        news,
        stage: Mutex::default(),
        is_stopped: false.into(),
        is_heeded: false.into(),
    };
    let (mut result, mut stop) = (None, None);
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            result = Some(catch_unwind(AssertUnwindSafe(|| body(&relay))));
            let _ = relay.news.send(None);
        });
        loop {
            let waiting = &mut received;
            let (method, line) = match py.detach(move || waiting.recv_timeout(POLL)) {
                Ok(Some(news)) => news,
                Ok(None) => break,
                Err(_) => ("status", relay.line()),
            };
            let told = py
                .check_signals()
                .and_then(|()| reporter.call_method1(method, (line,)));
            if let Err(error) = told {
                if stop.is_some()
                    && error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py)
                {
                    relay.is_heeded.store(false, SeqCst);
                }
                relay.is_stopped.store(true, SeqCst);
                stop.get_or_insert(error);
            }
        }
    });
    match (result.expect("the scope has waited for it"), stop) {
        (Err(panic), _) if !panic.is::<Abandoned>() => resume_unwind(panic),
        (Ok(result), None) => result.map_err(raised),
        (result, stop) => {
            let stop = stop.expect("only work that was stopped is abandoned");
            if let Ok(Err(error)) = result.map(|own| own.map_err(innermost))
                && let Some(Error::Interrupted { folder, .. }) = error.downcast_ref()
            {
                stop.add_note(
                    py,
                    format!("{error}; to go on, call again with out={folder:?}, resume=True"),
                )?;
            }
            Err(stop)
        }
    }
}
