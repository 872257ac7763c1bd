//! One entry of a manifest: the names of its fields, and the utterance that they make.

use std::path::{Path, PathBuf};

use refrain_data::Location;

use crate::listing::{tidy, transcript};
use crate::{Error, ManifestError, Segment, Source, Utterance};

// The names of each field, in order of preference.
pub(super) const PATH: &[&str] = &[
    "path",
    "audio_filepath",
    "audio_path",
    "audio_file",
    "audio",
    "wav_filename",
    "wav_path",
    "wav",
    "file_path",
    "filepath",
    "file_name",
    "filename",
    "file",
];
pub(super) const TEXT: &[&str] = &[
    "text",
    "transcript",
    "transcription",
    "sentence",
    "words",
    "wrd",
];
pub(super) const SPEAKER: &[&str] = &["speaker", "speaker_id", "spk_id", "spk", "client_id"];
pub(super) const ID: &[&str] = &["id", "utterance_id", "utt_id"];
pub(super) const OFFSET: &[&str] = &["offset"];
pub(super) const DURATION: &[&str] = &["duration"];
/// Ignoring these would pair the text of a part with the whole recording.
pub(super) const BOUNDS: &[&str] = &["start", "end", "stop", "start_time", "end_time"];

/// The fields of one row or line, as written.
pub(super) struct Entry {
    pub location: Location,
    pub path: Option<String>,
    pub text: Option<String>,
    pub speaker: Option<String>,
    pub id: Option<String>,
    pub offset: Option<f64>,
    pub duration: Option<f64>,
}

impl Entry {
    pub fn into_utterance(self) -> Result<Utterance, Error> {
        let fault = |cause: ManifestError| cause.at(&self.location);
        let written = self
            .path
            .as_deref()
            .map(str::trim)
            .filter(|path| !path.is_empty());
        let written = written.ok_or_else(|| fault(ManifestError::NoPath))?;
        for (field, seconds) in [("offset", self.offset), ("duration", self.duration)] {
            if let Some(seconds) = seconds.filter(|&seconds| seconds < 0.0) {
                return Err(fault(ManifestError::value(
                    field,
                    seconds,
                    "0 or more seconds",
                )));
            }
        }
        // NeMo writes a duration of 0 for "to the end".
        let duration = self.duration.filter(|&seconds| seconds > 0.0);
        let offset = self.offset.unwrap_or(0.0);
        let name =
            |field: Option<String>| field.as_deref().map(tidy).filter(|name| !name.is_empty());
        let id = name(self.id).unwrap_or_else(|| {
            if offset > 0.0 {
                format!("{written}@{offset}")
            } else {
                written.into()
            }
        });
        Ok(Utterance {
            id,
            source: Source::File(resolve(&self.location.path, written)),
            segment: (offset > 0.0 || duration.is_some()).then_some(Segment { offset, duration }),
            text: self
                .text
                .as_deref()
                .map(transcript)
                .transpose()
                .map_err(fault)?,
            speaker: name(self.speaker),
            listed: Some(self.location),
        })
    }
}

/// A backslash separates folders, unless a file really has one in its name. Common Voice lists
/// bare names, and keeps the files in `clips`.
fn resolve(manifest: &Path, written: &str) -> PathBuf {
    let folder = manifest.parent().unwrap_or(Path::new(""));
    let (path, clips) = (folder.join(written), folder.join("clips"));
    if path.exists() {
        path
    } else if written.contains('\\') {
        folder.join(written.replace('\\', "/"))
    } else if !written.contains('/') && clips.is_dir() {
        // Its first releases leave out the extension.
        clips.join(if written.contains('.') {
            written.into()
        } else {
            format!("{written}.mp3")
        })
    } else {
        path
    }
}
