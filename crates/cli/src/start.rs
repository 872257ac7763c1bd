//! Starting and ending a binary.

use std::io;
use std::process::ExitCode;

use refrain_kernels::Isa;
use refrain_recipes_core::Error as Fault;
use refrain_train::{Error, Progress, Ranks};

use crate::HardwareFlags;
use crate::arguments::resuming;
use crate::output::ClosedPipe;
use crate::terminal::Terminal;
use crate::wording::remedy;

/// Sets up the threads, runs `body`, and turns its error into a message and an exit code.
///
/// This is the whole of `main` after parsing the flags: candle can only be set up while no other
/// thread exists. Of several [`Ranks`], the first alone prints and gives the exit code.
pub fn run(
    hardware: HardwareFlags,
    body: impl FnOnce(&dyn Progress) -> anyhow::Result<()>,
) -> ExitCode {
    let threads = hardware.threads();
    configure_candle(threads);

    let terminal = Terminal::new();
    let start = || {
        Isa::detect()?;
        hardware.select_device()?;
        // As one of the pool, this thread takes back work that no other has woken up for. Alone
        // it stays outside, so that the pool can serve the loading thread while this one waits.
        let mut pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        if threads > 1 {
            pool = pool.use_current_thread();
        }
        pool.build_global().map_err(|error| {
            anyhow::anyhow!("cannot start {threads} threads, so lower --threads: {error}")
        })?;
        // Said here, since `mpirun` may kill a rank while it leaves the job.
        body(&terminal).map_err(innermost).inspect_err(|error| {
            if let Some(Error::Interrupted { folder, .. }) = error.downcast_ref() {
                let launcher = match Ranks::current().count() {
                    2.. => ", on any number of ranks",
                    _ => "",
                };
                terminal.end();
                let command = resuming(folder);
                terminal.note(&format!("{error}; to go on{launcher}:\n{command}"));
            }
        })
    };
    let result = match hardware.trains {
        true => Ranks::join(start),
        false => start(),
    };
    terminal.end();
    let is_reported = |error: &anyhow::Error| {
        let kind = error.downcast_ref().map(io::Error::kind);
        let is_closed = error.is::<ClosedPipe>() || kind == Some(io::ErrorKind::BrokenPipe);
        !is_closed && Ranks::current().is_first()
    };
    let Some(error) = result.err().filter(is_reported) else {
        return ExitCode::SUCCESS;
    };
    match (error.downcast_ref(), terminal.signal()) {
        (Some(Error::Interrupted { .. }), signal) => {
            // Without a signal here, another rank has had one.
            ExitCode::from(128 + signal.unwrap_or(signal_hook::consts::SIGTERM as u8))
        }
        _ => {
            let remedy = error.downcast_ref().map_or("", remedy);
            terminal.note(&format!("error: {error:#}{remedy}"));
            ExitCode::FAILURE
        }
    }
}

/// The error of the trainer or of this program that an application has passed on.
pub fn innermost(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(Fault::Run(error)) => error.into(),
        Ok(Fault::Io(error)) => error.into(),
        Ok(Fault::Caller(error)) => error,
        Ok(other) => other.into(),
        Err(error) => error,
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
