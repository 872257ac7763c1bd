//! FLAC and MP3 through symphonia.

use std::io::{self, Cursor, ErrorKind, Read};

use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as CodecError;
use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::codecs::{FlacDecoder, MpaDecoder};
use symphonia::default::formats::{FlacReader, MpaReader};

use super::decoder::{Blocks, Decoder, damaged, mix_down};
use crate::AudioError;

pub(super) const FLAC: &[u8] = b"fLaC";
/// The flag on FLAC's final metadata block.
const LAST_BLOCK: u8 = 0x80;
/// The signature, a block header and the stream information.
const FLAC_HEADER_BYTES: usize = 42;
/// The samples of an MP3 frame. Encoders differ by as many in the length that they declare.
const MP3_FRAME: u64 = 1152;

/// Eleven set bits, any version, and layer III.
pub(super) fn is_mp3(head: &[u8]) -> bool {
    matches!(head, [0xFF, second, ..] if second & 0xE6 == 0xE2)
}

struct Packets {
    reader: Box<dyn FormatReader>,
    decoder: Box<dyn AudioDecoder>,
    is_flac: bool,
    declared: u64,
    found: u64,
    interleaved: Vec<f32>,
}

pub(super) fn open(
    mut input: impl Read + Send + Sync + 'static,
    is_flac: bool,
) -> Result<Decoder, AudioError> {
    let header = match is_flac {
        true => {
            header_without_tags(&mut input).map_err(|_| damaged("it ends inside its header"))?
        }
        false => Vec::new(),
    };
    let source = ReadOnlySource::new(Cursor::new(header).chain(input));
    let stream = MediaSourceStream::new(Box::new(source), Default::default());
    let options = FormatOptions::default();
    let reader: Box<dyn FormatReader> = match is_flac {
        true => Box::new(FlacReader::try_new(stream, options).map_err(explain)?),
        false => Box::new(MpaReader::try_new(stream, options).map_err(explain)?),
    };
    let incomplete = || damaged("its stream information is incomplete");
    let track = reader.tracks().first().ok_or_else(incomplete)?;
    let parameters = track
        .codec_params
        .as_ref()
        .and_then(|any| any.audio())
        .ok_or_else(incomplete)?;
    let rate = parameters.sample_rate.ok_or_else(incomplete)?;
    let options = AudioDecoderOptions::default();
    let decoder: Box<dyn AudioDecoder> = match is_flac {
        true => Box::new(FlacDecoder::try_new(parameters, &options).map_err(explain)?),
        false => Box::new(MpaDecoder::try_new(parameters, &options).map_err(explain)?),
    };
    let declared = track.num_frames.unwrap_or(0);
    Decoder::new(
        Packets {
            reader,
            decoder,
            is_flac,
            declared,
            found: 0,
            interleaved: Vec::new(),
        },
        rate,
        1.0,
    )
    .map(|decoder| decoder.declaring(declared))
}

impl Blocks for Packets {
    fn append(&mut self, mono: &mut Vec<f32>) -> Result<bool, AudioError> {
        let packet = match self.reader.next_packet() {
            Err(cause) if is_end_of_file(&cause) => None,
            packet => packet.map_err(explain)?,
        };
        let (found, declared) = (self.found, self.declared);
        let Some(packet) = packet else {
            let slack = if self.is_flac { 0 } else { MP3_FRAME };
            return if found + slack < declared {
                Err(AudioError::Truncated { found, declared })
            } else {
                Ok(false)
            };
        };
        // The reader passes over a frame with a bad checksum, which leaves a jump in time.
        if self.is_flac && packet.pts.get() != found as i64 {
            return Err(damaged(format!(
                "the frame at sample {found} is unreadable"
            )));
        }
        let block = self.decoder.decode(&packet).map_err(explain)?;
        self.interleaved.resize(block.samples_interleaved(), 0.0);
        block.copy_to_slice_interleaved(&mut self.interleaved);
        mix_down(&self.interleaved, block.spec().channels().count(), mono);
        self.found += block.frames() as u64;
        Ok(true)
    }
}

/// Reads all of FLAC's metadata, and keeps the first block. Tags and pictures are of no use here,
/// so a bad one should neither stop the audio nor be trusted for the size of an allocation.
fn header_without_tags(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = vec![0; FLAC_HEADER_BYTES];
    input.read_exact(&mut header)?;
    let mut block = [header[FLAC.len()], 0, 0, 0];
    while block[0] & LAST_BLOCK == 0 {
        input.read_exact(&mut block)?;
        let length = u32::from_be_bytes([0, block[1], block[2], block[3]]);
        io::copy(&mut input.take(length.into()), &mut io::sink())?;
    }
    header[FLAC.len()] |= LAST_BLOCK;
    Ok(header)
}

fn is_end_of_file(cause: &CodecError) -> bool {
    matches!(cause, CodecError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof)
}

fn explain(cause: CodecError) -> AudioError {
    if is_end_of_file(&cause) {
        damaged("it ends before a whole frame of audio")
    } else {
        damaged(cause)
    }
}
