//! The part of an MP4 track that is meant to be heard, which symphonia does not tell.

use std::io::{self, Seek, SeekFrom};
use std::ops::Range;

use symphonia::core::io::ReadBytes;

use super::decoder::Stream;
use crate::AudioError;

/// A start in the track's ticks, and a duration in the movie's.
pub(super) type Edit = (u64, u64);
/// A stretch of the file.
type Bytes = Range<u64>;

/// The edits of each track, without those that only delay it.
pub(super) fn read(stream: &mut Stream) -> Result<Vec<Vec<Edit>>, AudioError> {
    let (whole, mut tracks) = (0..stream.seek(SeekFrom::End(0))?, Vec::new());
    if boxes(stream, whole.clone(), &[b"ftyp"])?.len() > 1 {
        return Err(AudioError::Joined);
    }
    for track in boxes(stream, whole, &[b"moov", b"trak"])? {
        let mut edits = Vec::new();
        if let Some(list) = boxes(stream, track, &[b"edts", b"elst"])?.first() {
            stream.seek(SeekFrom::Start(list.start))?;
            let is_wide = stream.read_quad_bytes()?[0] == 1;
            for _ in 0..stream.read_be_u32()?.min(8) {
                let mut number = || match is_wide {
                    true => stream.read_be_i64(),
                    false => stream.read_be_i32().map(i64::from),
                };
                let (duration, start, _speed) = (number()?, number()?, stream.read_be_u32()?);
                let start = u64::try_from(start).ok();
                edits.extend(start.map(|start| (start, duration.max(0) as u64)));
            }
        }
        tracks.push(edits);
    }
    stream.rewind()?;
    Ok(tracks)
}

/// The contents of the boxes at the end of this `path` of names.
fn boxes(stream: &mut Stream, mut within: Bytes, path: &[&[u8; 4]]) -> io::Result<Vec<Bytes>> {
    let Some((&wanted, path)) = path.split_first() else {
        return Ok(vec![within]);
    };
    let mut found = Vec::new();
    while within.end.saturating_sub(within.start) >= 8 {
        stream.seek(SeekFrom::Start(within.start))?;
        let (size, name) = (stream.read_be_u32()?, stream.read_quad_bytes()?);
        let size = match size {
            0 => u64::MAX,
            1 => stream.read_be_u64()?,
            size => size.into(),
        };
        within.start = within.start.saturating_add(size.max(8)).min(within.end);
        if name == *wanted {
            found.extend(boxes(stream, stream.pos()..within.start, path)?);
        }
    }
    Ok(found)
}
