//! Where the bytes of a recording come from.

use std::fmt;
use std::io::Cursor;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use crate::file::{self, Input};
use crate::kaldi::Place;
use crate::{Audio, AudioError};

/// Where an utterance's audio is.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A file that [`Audio::read`] takes.
    File(PathBuf),
    /// The bytes of such a file, built into the program.
    Memory(&'static [u8]),
    /// The bytes of such a file, which the program has read or made. An [`Audio`] converts into this.
    Bytes(Arc<[u8]>),
    /// The output of a shell command, as a `wav.scp` may ask for.
    Command {
        /// The command, without its final `|`.
        line: String,
        /// Whether the user lets it run. If not, reading it is an error.
        allowed: bool,
    },
    /// No audio, but features in a Kaldi archive.
    Archive(Place),
}

impl From<&Audio> for Source {
    /// Its samples as a WAV of floats, which keeps every bit of them.
    fn from(audio: &Audio) -> Self {
        let format = hound::WavSpec {
            channels: 1,
            sample_rate: audio.rate(),
            bits_per_sample: 32,
            sample_format: hound::SampleFormat::Float,
        };
        let mut bytes = Cursor::new(Vec::new());
        let written = hound::WavWriter::new(&mut bytes, format).and_then(|mut writer| {
            for sample in audio.samples() {
                writer.write_sample(sample / audio.full_scale())?;
            }
            writer.finalize()
        });
        written.expect("an `Audio` fits a WAV, and memory takes any bytes");
        Self::Bytes(bytes.into_inner().into())
    }
}

impl Source {
    pub(crate) fn open(&self) -> Result<Box<dyn Input>, AudioError> {
        match self {
            Self::File(path) => file::open(path),
            Self::Memory(bytes) => Ok(Box::new(Cursor::new(*bytes))),
            Self::Bytes(bytes) => Ok(Box::new(Cursor::new(bytes.clone()))),
            Self::Command { line, allowed } if *allowed => {
                Ok(Box::new(Cursor::new(output_of(line)?)))
            }
            Self::Command { line, .. } => Err(AudioError::Command(line.clone())),
            Self::Archive(_) => Err(AudioError::NoAudio),
        }
    }
}

fn output_of(line: &str) -> Result<Vec<u8>, AudioError> {
    let [shell, flag] = match cfg!(windows) {
        true => ["cmd", "/C"],
        false => ["sh", "-c"],
    };
    // sox dithers with a new seed each time, unless it is told to be repeatable.
    let mut sox_options = std::env::var_os("SOX_OPTS").unwrap_or_default();
    sox_options.push(" -R");
    let mut command = Command::new(shell);
    command.env("SOX_OPTS", sox_options).args([flag, line]);
    let output = command.stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().rfind(|line| !line.trim().is_empty());
    let (status, said) = (output.status, said.unwrap_or("no message"));
    let cause = format!("the command {line:?} failed ({status}): {said}");
    Err(AudioError::Unreadable(cause))
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "File({path:?})"),
            Self::Memory(bytes) => write!(formatter, "Memory({} bytes)", bytes.len()),
            Self::Bytes(bytes) => write!(formatter, "Bytes({} bytes)", bytes.len()),
            Self::Command { line, .. } => write!(formatter, "Command({line:?})"),
            Self::Archive(place) => write!(formatter, "Archive({place:?})"),
        }
    }
}
