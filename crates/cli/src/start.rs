//! Starting and ending a binary.

use std::process::ExitCode;

use refrain_kernels::{Isa, Recycler};
use refrain_train::Progress;

use crate::output::ClosedPipe;
use crate::terminal::Terminal;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

/// Sets up the threads, runs `body`, and turns its error into a message and an exit code.
///
/// This is the whole of `main` after parsing the flags: candle can only be set up while no other
/// thread exists. Without `threads`, `RAYON_NUM_THREADS` or else the cores decide.
pub fn run(
    threads: Option<usize>,
    body: impl FnOnce(&dyn Progress) -> anyhow::Result<()>,
) -> ExitCode {
    let from_environment = || {
        std::env::var("RAYON_NUM_THREADS")
            .ok()?
            .parse()
            .ok()
            .filter(|&count| count > 0)
    };
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = threads.or_else(from_environment).unwrap_or_else(cores);
    configure_candle(threads);

    let terminal = Terminal::new();
    let start = || {
        Isa::detect()?;
        // As one of the pool, this thread takes back work that no other has woken up for. Alone
        // it stays outside, so that the pool can serve the loading thread while this one waits.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool = if threads > 1 {
            pool.use_current_thread()
        } else {
            pool
        };
        pool.build_global()?;
        body(&terminal)
    };
    let result = start();
    terminal.end();
    match result {
        Err(error) if !error.is::<ClosedPipe>() => {
            terminal.note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Unless the first variable is set, each of candle's products counts the cores anew. The second
/// turns off its spinning pool, which would take those cores from rayon.
#[expect(
    unsafe_code,
    reason = "candle reads its thread counts from the environment alone"
)]
fn configure_candle(threads: usize) {
    if cfg!(windows) || num_threads::is_single_threaded() == Some(true) {
        // SAFETY: Windows locks its environment. Elsewhere, no other thread exists to read it.
        unsafe {
            std::env::set_var("RAYON_NUM_THREADS", threads.to_string());
            std::env::set_var("CANDLE_NUM_THREADS", "1");
        }
    }
}
