//! One recording, or part of one, with what is known about it.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use refrain_data::Location;

use crate::{Audio, AudioError, Error, file};

/// Manifests round their times, so a segment may end this many seconds after its recording.
const MOST_OVERSHOOT: f64 = 0.5;

/// Where an utterance's audio is.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A WAV or FLAC file.
    File(PathBuf),
    /// The bytes of such a file, built into the program.
    Memory(&'static [u8]),
}

/// A stretch of a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    /// Its start, in seconds.
    pub offset: f64,
    /// Its length in seconds, or `None` for all the rest.
    pub duration: Option<f64>,
}

/// Something to train on, score or transcribe.
#[derive(Clone, Debug, PartialEq)]
pub struct Utterance {
    /// Its name in output. Unless the manifest gives one, it is the path as written there.
    pub id: String,
    /// Its recording.
    pub source: Source,
    /// The part of the recording, or `None` for all of it.
    pub segment: Option<Segment>,
    /// What is said, if known. A blank cell gives an empty string.
    pub text: Option<String>,
    /// Who says it, if known.
    pub speaker: Option<String>,
    /// The manifest line that lists it.
    pub listed: Option<Location>,
}

impl Utterance {
    /// A whole recording, with no text or speaker.
    pub fn new(id: impl Into<String>, source: Source) -> Self {
        Self {
            id: id.into(),
            source,
            segment: None,
            text: None,
            speaker: None,
            listed: None,
        }
    }

    /// A whole audio file, named by its path.
    pub fn from_path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::new(path.display().to_string(), Source::File(path))
    }

    /// The text, or an error that says where it is missing.
    pub fn transcript(&self) -> Result<&str, Error> {
        self.text.as_deref().ok_or_else(|| Error::NoTranscript {
            id: self.id.clone(),
            listed: self.listed.clone(),
        })
    }

    /// The utterance's audio, at the rate of its recording.
    pub fn read(&self) -> Result<Audio, Error> {
        let audio = self.source.read().and_then(|recording| match self.segment {
            Some(segment) => segment.cut(&recording),
            None => Ok(recording),
        });
        audio.map_err(|cause| self.error(cause))
    }

    pub(crate) fn part_of<'a>(&self, recording: &'a Audio) -> Result<Cow<'a, Audio>, AudioError> {
        match self.segment {
            Some(segment) => segment.cut(recording).map(Cow::Owned),
            None => Ok(Cow::Borrowed(recording)),
        }
    }

    pub(crate) fn error(&self, cause: AudioError) -> Error {
        let name = match &self.source {
            Source::File(path) => path.display().to_string(),
            Source::Memory(_) => self.id.clone(),
        };
        Error::Audio {
            name,
            listed: self.listed.clone(),
            cause,
        }
    }
}

impl Source {
    pub(crate) fn read(&self) -> Result<Audio, AudioError> {
        match self {
            Self::File(path) => file::read(path),
            Self::Memory(bytes) => file::decode(bytes),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "File({path:?})"),
            Self::Memory(bytes) => write!(formatter, "Memory({} bytes)", bytes.len()),
        }
    }
}

impl Segment {
    fn cut(self, recording: &Audio) -> Result<Audio, AudioError> {
        let (start, seconds) = (self.offset, recording.seconds());
        let end = self
            .duration
            .map_or(seconds.max(start), |duration| start + duration);
        let starts_inside = start == 0.0 || (0.0..seconds).contains(&start);
        if !starts_inside || !(start..=seconds + MOST_OVERSHOOT).contains(&end) {
            return Err(AudioError::Segment {
                start,
                end,
                seconds,
            });
        }
        let (samples, rate) = (recording.samples(), recording.rate());
        let index = |time: f64| ((time * f64::from(rate)).round() as usize).min(samples.len());
        Audio::checked(samples[index(start)..index(end)].to_vec(), rate)
    }
}
