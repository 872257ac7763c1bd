//! The audio track of a container, through symphonia, with checks that none of it is lost.

use std::io::{Cursor, Seek, SeekFrom};
use std::ops::Range;

use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{ReadBytes, ReadOnlySource, SeekBuffered};
use symphonia::core::packet::Packet;
use symphonia::core::units::TimeBase;
use symphonia::default::formats::MpaReader;

use super::codec::{Codec, explain, is_end_of_file, unsupported};
use super::decoder::{Blocks, Decoder, Stream, buffered, damaged, peek};
use super::edit_list::{self, Edit};
use super::{Input, flac};
use crate::AudioError;

/// The samples of an MP3 frame. Encoders differ by as many in the length that they declare.
const MP3_FRAME: u64 = 1152;
/// More than four frames at any bit rate.
const MP3_TRIAL_BYTES: u64 = 8192;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    Adts,
    Aiff,
    Flac,
    Matroska,
    Mp4,
    Mpeg,
    Ogg,
}

struct Packets {
    container: Container,
    /// There is none after the end.
    reader: Option<Box<dyn FormatReader>>,
    part: Part,
}

/// A track. MP3 and Ogg files that were joined end to end have several in turn.
struct Part {
    track: u32,
    codec: Codec,
    /// The samples that are kept. The packet that has the last is kept whole, as in ffmpeg.
    wanted: Range<u64>,
    /// The samples that the header promises, or 0, and the padding after them.
    declared: u64,
    padding: u64,
    found: u64,
    bytes: u64,
    /// The time after the last packet, and the bits that all frames of one MP3 have alike.
    last: Option<(i64, [u8; 2])>,
}

pub(super) fn open(mut stream: Stream, container: Container) -> Result<Decoder, AudioError> {
    let mut edits = Vec::new();
    match container {
        Container::Flac => {
            let frames =
                flac::untagged(stream).map_err(|_| damaged("it ends inside its header"))?;
            stream = buffered(Box::new(ReadOnlySource::new(frames)));
        }
        // Their readers would guess a length from the size of the file.
        Container::Mpeg | Container::Adts if stream.is_seekable() => {
            stream = buffered(Box::new(ReadOnlySource::new(stream)));
        }
        Container::Mp4 => edits = edit_list::read(&mut stream)?,
        Container::Matroska if is_joined_matroska(&mut stream)? => return Err(AudioError::Joined),
        Container::Ogg if peek(&mut stream, 33)?.ends_with(b"Speex") => {
            return Err(unsupported("Speex"));
        }
        _ => {}
    }
    let (hint, format, metadata) = Default::default();
    let reader = match container {
        Container::Mpeg => mp3_reader(stream),
        _ => symphonia::default::get_probe().probe(&hint, stream, format, metadata),
    };
    let reader = reader.map_err(explain)?;
    let part = Part::of(&*reader, &edits)?;
    let (rate, channels, declared) = (part.codec.rate, part.codec.channels, part.declared);
    let packets = Packets {
        container,
        reader: Some(reader),
        part,
    };
    Decoder::new(packets, rate, channels, declared)
}

/// Whether another file follows the first one's segment, where the reader would stop.
fn is_joined_matroska(stream: &mut Stream) -> std::io::Result<bool> {
    let (start, head) = (stream.pos(), peek(stream, 64)?);
    // The segment's name, and the first of the eight bytes of its size.
    let size = memchr::memmem::find(&head, b"\x18\x53\x80\x67\x01").and_then(|at| {
        let size = u64::from_be_bytes(*head[at + 4..].first_chunk()?) - (1 << 56);
        Some(start + at as u64 + 12 + size)
    });
    let Some(end) = size.filter(|&end| Some(end) < stream.byte_len()) else {
        return Ok(false);
    };
    stream.seek(SeekFrom::Start(end))?;
    let is_joined = peek(stream, 4)? == head[..4];
    stream.seek(SeekFrom::Start(start))?;
    Ok(is_joined)
}

fn mp3_reader(stream: Stream) -> Result<Box<dyn FormatReader>, Error> {
    Ok(Box::new(MpaReader::try_new(stream, Default::default())?))
}

/// Whether three frames of layer III soon follow one another, as they do in nothing else.
pub(super) fn has_mp3_frames(stream: &mut Stream) -> Result<bool, AudioError> {
    let head = peek(stream, MP3_TRIAL_BYTES)?;
    let frames = || {
        let mut reader = mp3_reader(buffered(Box::new(Cursor::new(head.clone())))).ok()?;
        let mut next = || Some(reader.next_packet().ok()??.data).filter(|own| own[1] & 6 == 2);
        Some([next()?, next()?, next()?].concat())
    };
    Ok(frames().is_some_and(|frames| memchr::memmem::find(&head, &frames).is_some()))
}

impl Part {
    fn of(reader: &dyn FormatReader, edits: &[Vec<Edit>]) -> Result<Self, AudioError> {
        let track = reader.default_track(TrackType::Audio);
        let parameters = track.and_then(|track| track.codec_params.as_ref()?.audio());
        let (track, parameters) = track.zip(parameters).ok_or(AudioError::NoTrack)?;
        let (codec, movie) = (Codec::new(parameters)?, reader.media_info());
        let samples = |ticks: u64, base: Option<TimeBase>| {
            let seconds = |own: TimeBase| f64::from(own.numer.get()) / f64::from(own.denom.get());
            (ticks as f64 * base.map_or(0.0, seconds) * f64::from(codec.rate)).round() as u64
        };
        let mut tracks = reader.tracks().iter().zip(edits);
        let own = tracks.find(|(own, _)| own.id == track.id);
        let wanted = match own.map_or(&[][..], |(_, edits)| edits) {
            [] => codec.delay..u64::MAX,
            &[(start, 0)] => samples(start, track.time_base)..u64::MAX,
            &[(start, duration)] => {
                let start = samples(start, track.time_base);
                start..start.saturating_add(samples(duration, movie.time_base))
            }
            _ => return Err(unsupported("spliced MP4")),
        };
        let whole = movie.duration.map(|ticks| ticks.get());
        let whole = whole.map(|ticks| samples(ticks, movie.time_base));
        Ok(Self {
            track: track.id,
            codec,
            wanted,
            declared: track.num_frames.or(whole).unwrap_or(0),
            padding: track.padding.unwrap_or(0).into(),
            found: 0,
            bytes: 0,
            last: None,
        })
    }

    fn decode(&mut self, packet: &Packet, samples: &mut Vec<f32>) -> Result<(), AudioError> {
        let (start, channels) = (samples.len(), self.codec.channels);
        self.codec.decode(packet, samples)?;
        let frames = ((samples.len() - start) / channels) as u64;
        let early = self.wanted.start.saturating_sub(self.found).min(frames);
        samples.drain(start..start + early as usize * channels);
        self.found += frames;
        self.bytes += packet.data.len() as u64;
        Ok(())
    }
}

impl Blocks for Packets {
    fn append(&mut self, interleaved: &mut Vec<f32>) -> Result<bool, AudioError> {
        let (Some(reader), part) = (&mut self.reader, &mut self.part) else {
            return Ok(false);
        };
        let packet = match reader.next_packet() {
            Ok(Some(own)) if own.track_id != part.track || own.data.is_empty() => return Ok(true),
            Ok(Some(packet)) if part.found < part.wanted.end => packet,
            Ok(_) => return self.end(false, 0),
            Err(Error::ResetRequired) => return self.begin_part(),
            Err(cause) if is_end_of_file(&cause) => return self.end(true, 0),
            Err(cause) => return Err(explain(cause)),
        };
        let (time, mut length, mut kind) = (packet.pts.get(), packet.block_dur(), [0; 2]);
        if self.container == Container::Mpeg {
            (length, kind) = (packet.dur, [packet.data[1] | 1, packet.data[2] & 0x0C]);
        }
        // Only a FLAC excerpt or a broadcast starts late.
        let is_late = self.container != Container::Flac || part.declared == 0;
        let (expected, usual) = part.last.unwrap_or((if is_late { time } else { 0 }, kind));
        if kind != usual {
            // A tag between two files had the bits of a frame's header.
            return self.end(false, packet.data.len() - 1);
        }
        // These readers pass over what has a bad checksum, which leaves a jump in time.
        let is_checked = matches!(self.container, Container::Flac | Container::Ogg);
        if is_checked && time.abs_diff(expected) > self.container.slack(part.codec.rate) {
            let cause = format!("the frame at sample {} is unreadable", part.found);
            return Err(damaged(cause));
        }
        part.decode(&packet, interleaved)?;
        let next = time.saturating_add_unsigned(length.get());
        part.last = Some((next, kind));
        let is_over =
            part.declared > 0 && next >= part.declared.saturating_add(part.padding) as i64;
        match self.container {
            Container::Mpeg if is_over => self.end(false, 0).map(|_| true),
            _ => Ok(true),
        }
    }
}

impl Container {
    /// The samples by which its times and lengths may be off in a sound file.
    fn slack(self, rate: u32) -> u64 {
        match self {
            Self::Flac | Self::Aiff => 0,
            Self::Mpeg => MP3_FRAME,
            _ => u64::from(rate) / 10,
        }
    }
}

impl Packets {
    /// Checks that the part is whole, and looks for another MP3 from `unread` bytes back.
    fn end(&mut self, is_abrupt: bool, unread: usize) -> Result<bool, AudioError> {
        let Some(mut stream) = self.reader.take().map(FormatReader::into_inner) else {
            return Ok(false);
        };
        let (found, declared) = (self.part.found, self.part.declared);
        let known_bytes = self.part.bytes + flac::HEADER_BYTES as u64;
        let reached = match self.container {
            Container::Ogg | Container::Mp4 | Container::Adts if is_abrupt => {
                return Err(damaged(format!("it is cut short at sample {found}")));
            }
            Container::Flac if declared == 0 && stream.pos() > known_bytes => {
                return Err(damaged("its first or last frame is unreadable"));
            }
            Container::Ogg => self.part.last.map_or(0, |(time, _)| time.max(0) as u64),
            // Their durations may be those of a picture.
            Container::Mp4 | Container::Matroska if !is_abrupt => declared,
            _ => found,
        };
        if reached.saturating_add(self.container.slack(self.part.codec.rate)) < declared {
            return Err(AudioError::Truncated { found, declared });
        }
        if self.container == Container::Mpeg {
            stream.seek_buffered_rev(unread);
            match mp3_reader(stream) {
                Err(cause) if is_end_of_file(&cause) => {}
                reader => self.reader = Some(reader.map_err(explain)?),
            }
        }
        self.begin_part()
    }

    fn begin_part(&mut self) -> Result<bool, AudioError> {
        let Some(reader) = &self.reader else {
            return Ok(false);
        };
        let next = Part::of(&**reader, &[])?;
        let shape = |part: &Part| (part.codec.rate, part.codec.channels);
        if shape(&next) != shape(&self.part) {
            return Err(AudioError::Joined);
        }
        self.part = next;
        Ok(true)
    }
}
