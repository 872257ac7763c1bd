//! Files that may be gzipped.

use std::io::{BufRead, BufReader, Read, Result, Take};

use flate2::bufread::MultiGzDecoder;

use crate::limits::check_growth;

struct Unpacking<R> {
    /// What is left of its limit shows how much it has read.
    decoder: MultiGzDecoder<Take<R>>,
    unpacked: u64,
}

impl<R: BufRead> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        check_growth(packed, self.unpacked).map(|()| count)
    }
}

/// The bytes of `input`, unpacked if they are gzipped. Reading fails once they have grown far more
/// than any real file does.
pub fn unpacked<'a>(mut input: impl BufRead + 'a) -> Result<Box<dyn BufRead + 'a>> {
    if !input.fill_buf()?.starts_with(b"\x1F\x8B") {
        return Ok(Box::new(input));
    }
    let unpacking = Unpacking {
        decoder: MultiGzDecoder::new(input.take(u64::MAX)),
        unpacked: 0,
    };
    Ok(Box::new(BufReader::with_capacity(1 << 16, unpacking)))
}
