//! An output file that takes an earlier one's place only once it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::capture::Results;

/// Where the output goes for now, and the file that this is to replace. A pipe or a device is
/// written through, and has neither.
#[derive(Default)]
pub(crate) struct Replacement(Option<[PathBuf; 2]>);

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("{}: cannot write it", path.display())
}

/// Renaming would replace a file that may not be written to. So would the superuser.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    match path.metadata().ok().filter(fs::Metadata::is_file) {
        Some(file) if file.permissions().readonly() => Err(io::Error::other("it is read-only")),
        Some(_) => File::options().append(true).open(path).map(drop),
        None => Ok(()),
    }
}

impl Replacement {
    /// A new file beside `path`, or beside what that links to.
    pub fn create(path: &Path) -> io::Result<(File, Self)> {
        let earlier = path.metadata().ok();
        if path.starts_with("/dev") && path.is_symlink()
            || earlier.as_ref().is_some_and(|earlier| !earlier.is_file())
        {
            return Ok((File::options().append(true).open(path)?, Self(None)));
        }
        check_writable(path)?;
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
    written.with_context(|| cannot_write(path))
}

/// A file or standard output, to be written bit by bit. An earlier file stays as it was until
/// [`finish`](Self::finish).
pub struct Output {
    writer: io::BufWriter<Box<dyn Write>>,
    replacement: Replacement,
    name: String,
}

impl Output {
    /// Without a `path`, or with `-`, it is standard output.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|path| *path != "-");
        let created =
            path.map(|path| Replacement::create(path).with_context(|| cannot_write(path)));
        let (writer, replacement): (Box<dyn Write>, _) = match created.transpose()? {
            Some((file, replacement)) => (Box::new(file), replacement),
            None => (Box::new(Results), Replacement::default()),
        };
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        Ok(Self {
            writer: io::BufWriter::with_capacity(1 << 16, writer),
            replacement,
            name,
        })
    }

    /// Puts the file in its place.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let replaced = self.replacement.finish();
        Ok(replaced.map_err(|cause| self.named(cause))?)
    }

    fn named(&self, cause: io::Error) -> io::Error {
        let message = format!("{}: cannot write it: {cause}", self.name);
        io::Error::new(cause.kind(), message)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|cause| self.named(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|cause| self.named(cause))
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Output").field(&self.name).finish()
    }
}
