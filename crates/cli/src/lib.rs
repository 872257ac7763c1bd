//! What Refrain's binaries share: start-up, common flags, progress and output.
//!
//! Results go to standard output, and progress and warnings to standard error. The exit code is
//! 0 on success, 1 on bad data or failed I/O, and 2 on bad usage. Training that Ctrl-C or SIGTERM
//! has stopped exits with 130 or 143, as shells expect.
//!
//! ```
//! fn main() -> std::process::ExitCode {
//!     refrain_cli::run(Default::default(), |_progress| refrain_cli::print("done"))
//! }
//! ```

mod arguments;
mod capture;
mod columns;
mod completions;
mod conclusion;
mod csv_output;
mod exchange;
mod flags;
mod hardware;
mod output;
mod parquet_output;
mod program;
mod replacement;
mod signals;
mod start;
mod terminal;
mod wording;

pub use completions::CompletionFlags;
pub use flags::TrainFlags;
pub use hardware::HardwareFlags;
pub use output::print;
pub use start::run;
// What Refrain's own applications need, and no release promises.
#[doc(hidden)]
pub use {
    arguments::shell_word,
    capture::{Captured, capture, is_captured},
    columns::{ColumnFlags, DatesFlag, names},
    conclusion::conclude,
    csv_output::CsvOutput,
    exchange::{ExportFlags, ImportFlags, encoder_name},
    flags::positive,
    output::{check_output, print_columns, suggest, suggest_prediction, table_cell},
    parquet_output::ColumnKind,
    program::{Given, Held, Program, main},
    replacement::{Output, write_file},
    start::innermost,
    terminal::plain_line,
    wording::{remedy, reworded, worded},
};
