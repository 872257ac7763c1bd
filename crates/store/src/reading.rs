//! Reading a file of tensors into memory.

use std::fs::File;
use std::io::{Error, Read, Result};
use std::path::Path;

/// The checkpoint of the largest model that trains is 11 GB.
const LARGEST: u64 = 16 << 30;
/// The bytes that tell the formats apart.
const HEAD: u64 = 4096;

/// The file's bytes, or only their start if that shows another kind of file.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(HEAD).read_to_end(&mut bytes)?;
    if bytes.get(size_of::<u64>()) != Some(&b'{') && !crate::weights::is_pytorchs(&bytes) {
        return Ok(bytes);
    }
    let size = file.metadata()?.len();
    if size > LARGEST {
        return Err(Error::other(format!(
            "it is over {} GiB, the most that is read",
            LARGEST >> 30
        )));
    }
    bytes.try_reserve_exact(size as usize)?;
    file.take(LARGEST).read_to_end(&mut bytes)?;
    Ok(bytes)
}
