//! Ctrl-C, SIGTERM and a terminal that closes, as a request to save and stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// `timeout` and job schedulers may deliver one request as two signals, so a second one only
/// ends the program at once if it comes later than this.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(100);

/// The signal that has come, if one has. Until this exists, a signal ends the program.
pub(crate) struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// `is_slow` is called if the program is still running some time after a signal.
    pub fn listen(is_slow: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let (received, impatient) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        // `nohup` takes the terminal away, and means the program to outlive it.
        #[cfg(unix)]
        if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            let signal = signal_hook::consts::SIGHUP;
            flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        }
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&impatient))?;
            flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        }
        let watched = Self(Arc::clone(&received));
        thread::Builder::new().spawn(move || {
            while watched.received().is_none() {
                thread::sleep(POLL);
            }
            thread::sleep(GRACE);
            impatient.store(true, Ordering::SeqCst);
            is_slow();
        })?;
        Ok(Self(received))
    }

    pub fn received(&self) -> Option<u8> {
        let signal = u8::try_from(self.0.load(Ordering::SeqCst)).ok();
        signal.filter(|&signal| signal != 0)
    }
}
