//! Reading a file of tensors into memory, if its start shows a known format.

use std::fs::File;
use std::io::{Error, Read, Result};
use std::path::Path;

/// The checkpoint of the largest model that trains is 11 GB.
const LARGEST: u64 = 16 << 30;
/// The bytes that tell the formats apart.
const HEAD: u64 = 4096;
/// The number that files from before PyTorch 1.6 start with, as a pickle has it.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// How the name of the pickle ends in the archives of later versions.
pub(crate) const PICKLE: &str = "/data.pkl";

/// The file's bytes, or only their start if that shows another kind of file.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(HEAD).read_to_end(&mut bytes)?;
    if bytes.get(size_of::<u64>()) != Some(&b'{') && !is_pytorchs(&bytes) {
        return Ok(bytes);
    }
    let size = file.metadata()?.len();
    if size > LARGEST {
        let fault = format!("it is over {} GiB, the most that is read", LARGEST >> 30);
        return Err(Error::other(fault));
    }
    bytes.try_reserve_exact(size as usize)?;
    file.take(LARGEST).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn is_pytorchs(bytes: &[u8]) -> bool {
    let has = |within: usize, part: &[u8]| {
        let start = &bytes[..bytes.len().min(within)];
        start.windows(part.len()).any(|window| window == part)
    };
    bytes.starts_with(b"PK") && has(4096, PICKLE.as_bytes())
        || bytes.starts_with(b"\x80") && has(32, LEGACY_MAGIC)
}
