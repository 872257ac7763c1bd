//! FLAC through symphonia.

use std::io::{Cursor, ErrorKind};

use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as FlacError;
use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::codecs::FlacDecoder;
use symphonia::default::formats::FlacReader;

use super::{damaged, mix_down};
use crate::{Audio, AudioError};

const SIGNATURE: &[u8] = b"fLaC";
/// The flag on the final metadata block.
const LAST_BLOCK: u8 = 0x80;
/// The signature, a block header and the stream information.
const HEADER_BYTES: usize = 42;

pub(super) fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(SIGNATURE)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Audio, AudioError> {
    let bytes = without_tags(bytes).ok_or_else(|| damaged("it ends inside its header"))?;
    let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
    let mut reader = FlacReader::try_new(stream, FormatOptions::default()).map_err(explain)?;
    let incomplete = || damaged("its stream information is incomplete");
    let track = reader.tracks().first().ok_or_else(incomplete)?;
    let declared = track.num_frames.unwrap_or(0);
    let parameters = track
        .codec_params
        .as_ref()
        .and_then(|any| any.audio())
        .ok_or_else(incomplete)?;
    let rate = parameters.sample_rate.ok_or_else(incomplete)?;
    let mut decoder =
        FlacDecoder::try_new(parameters, &AudioDecoderOptions::default()).map_err(explain)?;

    let (mut mono, mut samples) = (Vec::new(), Vec::<f32>::new());
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(cause) if is_end_of_file(&cause) => break,
            Err(cause) => return Err(explain(cause)),
        };
        // The reader passes over a frame with a bad checksum, which leaves a jump in time.
        if packet.pts.get() != mono.len() as i64 {
            return Err(damaged(format!(
                "the frame at sample {} is unreadable",
                mono.len()
            )));
        }
        let block = decoder.decode(&packet).map_err(explain)?;
        samples.resize(block.samples_interleaved(), 0.0);
        block.copy_to_slice_interleaved(&mut samples);
        mix_down(&samples, block.spec().channels().count(), &mut mono)?;
    }
    let found = mono.len() as u64;
    if found < declared {
        return Err(AudioError::Truncated { found, declared });
    }
    Audio::checked(mono, rate)
}

/// The file with only its first metadata block. Tags and pictures are of no use here, so a bad
/// one should neither stop the audio nor be trusted for the size of an allocation.
fn without_tags(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut rest = &bytes[SIGNATURE.len()..];
    loop {
        let (&[flags, high, middle, low], body) = rest.split_first_chunk()?;
        rest = body.get(u32::from_be_bytes([0, high, middle, low]) as usize..)?;
        if flags & LAST_BLOCK != 0 {
            break;
        }
    }
    let mut stripped = [bytes.get(..HEADER_BYTES)?, rest].concat();
    stripped[SIGNATURE.len()] |= LAST_BLOCK;
    Some(stripped)
}

fn is_end_of_file(cause: &FlacError) -> bool {
    matches!(cause, FlacError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof)
}

fn explain(cause: FlacError) -> AudioError {
    if is_end_of_file(&cause) {
        damaged("it ends before a whole frame of audio")
    } else {
        damaged(cause)
    }
}
