//! Replacing a file in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Cause, Error};

/// Writes `bytes` so that, whenever the process dies, the power fails or the disk fills, `path` is
/// either the old file or the whole new one. It goes through `PATH.partial`, so a path has one
/// writer at a time.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    stream_atomically(path, |file| file.write_all(bytes))
}

pub(crate) fn stream_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let partial = path.with_added_extension("partial");
    let write = || -> io::Result<()> {
        let mut file = BufWriter::new(File::create(&partial)?);
        fill(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&partial, path)?;
        // The new name is durable once its folder is synced, which not every system can do.
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let _ = File::open(folder.unwrap_or(Path::new("."))).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write().map_err(|error| {
        // The first error is the one to report.
        let _ = fs::remove_file(&partial);
        Cause::Write(error).at(path)
    })
}
