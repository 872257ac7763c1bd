//! One recording, or part of one, with what is known about it.

use std::path::PathBuf;

use refrain_data::Location;

use crate::{AudioError, Error, Source};

/// Manifests round their times, so a segment may end this many seconds after its recording.
const MOST_OVERSHOOT: f64 = 0.5;

/// A stretch of a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    /// Its start, in seconds.
    pub offset: f64,
    /// Its length in seconds, or `None` for all the rest.
    pub duration: Option<f64>,
}

/// What a manifest sets an utterance aside for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subset {
    /// Training.
    Train,
    /// Validation.
    Valid,
    /// The final score.
    Test,
    /// None of these, since nobody has transcribed it yet.
    Untranscribed,
}

/// Something to train on, score or transcribe.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Utterance {
    /// Its name in output. Unless the manifest gives one, it is the path as written there.
    pub id: String,
    /// Its recording.
    pub source: Source,
    /// The part of the recording, or `None` for all of it.
    pub segment: Option<Segment>,
    /// The channel of the recording, from 0, or `None` for the mix of all.
    pub channel: Option<usize>,
    /// Its subset, if its manifest has several.
    pub subset: Option<Subset>,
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
            channel: None,
            subset: None,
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

    /// The id without white space, as archives and CTM files need it.
    pub fn key(&self) -> String {
        let is_gap = |character: char| character.is_whitespace() || character.is_control();
        self.id.replace(is_gap, "_")
    }

    pub(crate) fn error(&self, cause: AudioError) -> Error {
        let name = match &self.source {
            Source::File(path) => path.display().to_string(),
            Source::Archive(place) => format!("{} in {}", self.id, place.path.display()),
            Source::Memory(_) | Source::Bytes(_) | Source::Command { .. } => self.id.clone(),
        };
        Error::Audio {
            name,
            listed: self.listed.clone(),
            cause,
        }
    }
}

impl Segment {
    pub(crate) const WHOLE: Self = Self {
        offset: 0.0,
        duration: None,
    };

    /// Its samples in a recording that is long enough.
    pub(crate) fn samples(self, rate: u32) -> std::ops::Range<usize> {
        let index = |time: f64| (time * f64::from(rate)).round() as usize;
        let end = |duration: f64| index(self.offset + duration.max(0.0));
        index(self.offset)..self.duration.map_or(usize::MAX, end)
    }

    /// Fails unless it lies within a recording of so many `seconds`.
    pub(crate) fn check(self, seconds: f64) -> Result<(), AudioError> {
        let (start, duration) = (self.offset, self.duration);
        let end = duration.map_or(seconds.max(start), |duration| start + duration);
        let starts_inside = start == 0.0 || (0.0..seconds).contains(&start);
        if starts_inside && (start..=seconds + MOST_OVERSHOOT).contains(&end) {
            return Ok(());
        }
        Err(AudioError::Segment {
            start,
            end,
            seconds,
        })
    }
}
