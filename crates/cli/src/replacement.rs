//! An output file that takes an earlier one's place only once it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Where the output goes for now, and the file that this is to replace. A pipe or a device is
/// written through, and has neither.
#[derive(Default)]
pub(crate) struct Replacement(Option<[PathBuf; 2]>);

impl Replacement {
    /// A new file beside `path`, or beside what that links to.
    pub fn create(path: &Path) -> io::Result<(File, Self)> {
        let earlier = path.metadata().ok();
        if path.starts_with("/dev") && path.is_symlink()
            || earlier.as_ref().is_some_and(|earlier| !earlier.is_file())
        {
            return Ok((File::options().append(true).open(path)?, Self(None)));
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let partial = target.with_added_extension(format!("{}.partial", std::process::id()));
        let (file, replacement) = (File::create_new(&partial)?, Self(Some([partial, target])));
        earlier.map_or(Ok(()), |earlier| {
            file.set_permissions(earlier.permissions())
        })?;
        Ok((file, replacement))
    }

    pub fn finish(&self) -> io::Result<()> {
        self.0
            .as_ref()
            .map_or(Ok(()), |[partial, target]| fs::rename(partial, target))
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some([partial, _]) = &self.0 {
            // It is gone already, unless an error is on its way to the user.
            let _ = fs::remove_file(partial);
        }
    }
}

/// Writes a file with `fill`. An earlier one stays as it was unless all goes well.
pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = Replacement::create(path)
        .and_then(|(mut file, replacement)| fill(&mut file).and_then(|()| replacement.finish()));
    written.with_context(|| format!("{}: cannot write it", path.display()))
}
