//! Replacing a file in one step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::{Cause, Error};

/// Writes `bytes` so that, whenever the process dies or the disk fills, `path` is either the old
/// file or the whole new one. It goes through `PATH.partial`, so a path has one writer at a time.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let partial = path.with_added_extension("partial");
    let write = || -> io::Result<()> {
        let mut file = File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().map_err(|error| {
        // The first error is the one to report.
        let _ = fs::remove_file(&partial);
        Cause::Write(error).at(path)
    })
}
