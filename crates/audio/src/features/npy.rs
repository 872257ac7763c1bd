//! Features as a NumPy file.

use std::fs::File;
use std::path::Path;

use super::Features;
use crate::Error;

impl Features {
    /// Writes a `.npy` file that holds a `float32` array of shape `(frames, width)`.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, shape) = (path.as_ref().to_owned(), [self.frames(), self.width]);
        let written = File::create(&path)
            .and_then(|file| refrain_data::write_npy(file, &shape, self.values.iter().copied()));
        written.map_err(|cause| Error::Write { path, cause })
    }
}
