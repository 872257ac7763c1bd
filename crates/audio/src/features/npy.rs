//! Features as a NumPy file.

use std::path::Path;

use super::Features;
use crate::Error;

/// The signature and version 1.0.
const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// With the 10 bytes before it, this aligns the values to 64 bytes, and any two sizes fit.
const HEADER_BYTES: u16 = 118;

impl Features {
    /// Writes a `.npy` file that holds a `float32` array of shape `(frames, width)`.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (frames, width) = (self.frames(), self.width);
        let header =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({frames}, {width}), }}");
        let header = format!("{header:<0$}\n", usize::from(HEADER_BYTES) - 1);
        let mut bytes = [MAGIC, &HEADER_BYTES.to_le_bytes(), header.as_bytes()].concat();
        bytes.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
        let path = path.as_ref();
        std::fs::write(path, bytes).map_err(|cause| Error::Write {
            path: path.into(),
            cause,
        })
    }
}
