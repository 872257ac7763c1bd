//! FLAC without its tags, which are of no use here. A bad one should not stop the audio, and one at
//! the end would fail the checksum of the last frame.

use std::io::{self, Cursor, Read, Take};

use super::decoder::{Stream, peek, up_to};

/// The signature, a block header and the stream information.
pub(super) const HEADER_BYTES: usize = 42;
/// The flag on the final block of metadata.
const LAST_BLOCK: u8 = 0x80;
const ID3V1_BYTES: usize = 128;

/// The first block of metadata, and the frames.
pub(super) fn untagged(mut stream: Stream) -> io::Result<impl Read + Send + Sync> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let mut block = [header[4], 0, 0, 0];
    while block[0] & LAST_BLOCK == 0 {
        stream.read_exact(&mut block)?;
        let length = u32::from_be_bytes([0, block[1], block[2], block[3]]);
        io::copy(&mut stream.by_ref().take(length.into()), &mut io::sink())?;
    }
    header[4] |= LAST_BLOCK;
    // An excerpt that was copied out keeps the frames' numbers, and the length of the whole.
    if let [0xFF, _, _, _, 1..=0xFF] = peek(&mut stream, 5)?[..] {
        header[21] &= 0xF0;
        header[22..26].fill(0);
    }
    Ok(Cursor::new(header).chain(Frames(stream.take(u64::MAX), Vec::new())))
}

/// Reads far enough ahead to stop at an APE or ID3v1 tag.
struct Frames(Take<Stream>, Vec<u8>);

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Self(input, held), count) = (self, buffer.len().min(1024));
        let missing = (count + ID3V1_BYTES).saturating_sub(held.len());
        held.extend(up_to(input, missing as u64)?);
        let last = held.len().checked_sub(ID3V1_BYTES);
        let id3 = last.filter(|&last| last < count && held[last..].starts_with(b"TAG"));
        if let Some(tag) = memchr::memmem::find(held, b"APETAGEX").or(id3) {
            held.truncate(tag);
            input.set_limit(0);
        }
        let count = held.as_slice().read(&mut buffer[..count])?;
        Ok(held.drain(..count).len())
    }
}
