//! What can go wrong with audio, manifests and features. Each message includes its cause.

use std::io;
use std::path::PathBuf;

use refrain_data::Location;

use crate::limits::{MOST_CHANNELS, MOST_SAMPLES, RATES};

const CONVERT: &str = "convert it to WAV or FLAC, as with: ffmpeg -i FILE out.wav";

/// Any failure of this crate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A manifest is not readable text, or not a sound table.
    #[error(transparent)]
    Data(#[from] refrain_data::Error),
    /// A manifest has no entries.
    #[error("{}: the manifest lists no recordings", path.display())]
    EmptyManifest {
        /// The manifest.
        path: PathBuf,
    },
    /// An entry of a manifest is at fault.
    #[error("{location}: {cause}")]
    Manifest {
        /// Its file and line.
        location: Location,
        /// The fault.
        cause: ManifestError,
    },
    /// A recording cannot be used.
    #[error("{}{name}: {cause}", prefix(listed))]
    Audio {
        /// Its path, or the name given to its bytes.
        name: String,
        /// Where a manifest lists it.
        listed: Option<Location>,
        /// The fault.
        cause: AudioError,
    },
    /// An utterance has no transcript, and one is needed.
    #[error(
        "{}{id} has no transcript; give it a \"text\" in its manifest, or a line in its folder's text file",
        prefix(listed)
    )]
    NoTranscript {
        /// The utterance.
        id: String,
        /// Where a manifest lists it.
        listed: Option<Location>,
    },
    /// A folder, an archive or a file of settings is at fault as a whole.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The fault.
        cause: String,
    },
    /// Feature settings are out of range.
    #[error("bad feature settings: {0}")]
    Config(String),
    /// Features or statistics have the wrong size or values for the operation.
    #[error("{0}")]
    Features(String),
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

/// What is wrong with a recording.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum AudioError {
    /// The file could not be read, for the system's reason given.
    #[error("{0}")]
    Unreadable(String),
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file is not in any known audio format.
    #[error("not a WAV, FLAC, MP3, Ogg, WebM, M4A, AIFF or SPHERE file; if it is audio, {CONVERT}")]
    NotAudio,
    /// The format or codec is known, but not decoded.
    #[error("{0} audio is not supported; {CONVERT}")]
    Unsupported(String),
    /// The container has no audio in a known codec.
    #[error("it has no audio track in a known codec; if it has sound, {CONVERT}")]
    NoTrack,
    /// The file is several that cannot be read as one.
    #[error(
        "it is several files end to end, which are read as one only if they are MP3 or Ogg of one rate and number of channels; list them one by one"
    )]
    Joined,
    /// The file contradicts its own format.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// The file holds less than its header says.
    #[error("the file is cut short or damaged: it has {found} of its {declared} samples")]
    Truncated {
        /// Samples per channel in the file.
        found: u64,
        /// Samples per channel according to the header.
        declared: u64,
    },
    /// The sample rate is not one that recordings have.
    #[error("the sample rate is {0} Hz; expected {least} to {most}", least = RATES.start(), most = RATES.end())]
    Rate(u32),
    /// The number of channels is not one that recordings have.
    #[error("it declares {0} channels; expected 1 to {MOST_CHANNELS}")]
    Channels(usize),
    /// The recording lacks the channel that is asked for.
    #[error("it has no channel {wanted}: channels are counted from 0, and it has {channels}")]
    Channel {
        /// That channel.
        wanted: usize,
        /// How many there are.
        channels: usize,
    },
    /// A sample is NaN, infinite or absurdly large.
    #[error("sample {index} is {value:e}; expected a value from -1 to 1")]
    Sample {
        /// Its position, from 0.
        index: usize,
        /// Its value.
        value: f32,
    },
    /// The recording is too long to hold in memory.
    #[error("it is too long to take whole, or its header says so: the limits are {most} samples, and an hour for training; cut it into segments", most = MOST_SAMPLES)]
    TooLong,
    /// A segment does not lie within its recording.
    #[error(
        "the segment from {start} s to {end} s is outside the recording, which lasts {seconds} s"
    )]
    Segment {
        /// The segment's start, in seconds.
        start: f64,
        /// The segment's end, in seconds.
        end: f64,
        /// The length of the recording.
        seconds: f64,
    },
    /// The audio is the output of a command that the user has not allowed.
    #[error("the command {0:?} was not run; if you trust it, give `reading.allow_commands`")]
    Command(String),
    /// Audio was asked of an utterance that has only features.
    #[error("it has features and no audio")]
    NoAudio,
    /// A file is no longer what it was when the work began.
    #[error("it changed while it was in use")]
    Changed,
    /// The resampler refused.
    #[error("cannot resample: {0}")]
    Resample(String),
}

/// What is wrong with an entry of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// The entry names no audio file.
    #[error("no audio file is given; expected \"path\" or \"audio_filepath\" to name one")]
    NoPath,
    /// The line is not one JSON object.
    #[error("expected one whole JSON object on each line: {0}")]
    Json(String),
    /// A part of a recording is given in a way whose unit differs between toolkits.
    #[error(
        "a start or an end is given; give a part of a recording as \"offset\" with \"duration\" or \"end\", in seconds"
    )]
    StartAndEnd,
    /// A quoted cell runs over what look like further rows.
    #[error(
        "a quote opens here and takes in later rows; close it, or double it within a quoted cell"
    )]
    SwallowedRows,
    /// An id has more than one line.
    #[error("{id} is listed already, on line {first}")]
    Repeated {
        /// The id.
        id: String,
        /// Its first line.
        first: usize,
    },
    /// An id is not in the file that should have it.
    #[error("{id} is not in {file}")]
    Unknown {
        /// The id.
        id: String,
        /// The name of that file.
        file: &'static str,
    },
    /// A field holds the wrong kind of value.
    #[error("{field:?} is {found}; expected {expected}")]
    Value {
        /// The key or column.
        field: String,
        /// What it holds.
        found: String,
        /// What it should hold.
        expected: &'static str,
    },
}

impl Error {
    pub(crate) fn file(path: &std::path::Path, cause: impl ToString) -> Self {
        let (path, cause) = (path.into(), cause.to_string());
        Self::File { path, cause }
    }
}

impl ManifestError {
    pub(crate) fn value(field: &str, found: impl ToString, expected: &'static str) -> Self {
        Self::Value {
            field: field.into(),
            found: found.to_string(),
            expected,
        }
    }

    pub(crate) fn at(self, location: &Location) -> Error {
        let (location, cause) = (location.clone(), self);
        Error::Manifest { location, cause }
    }
}

impl From<io::Error> for AudioError {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

impl AudioError {
    pub(crate) fn named(self, name: impl ToString) -> Error {
        Error::Audio {
            name: name.to_string(),
            listed: None,
            cause: self,
        }
    }
}

fn prefix(listed: &Option<Location>) -> String {
    let shown = listed.as_ref().map(|location| format!("{location}: "));
    shown.unwrap_or_default()
}
