//! Manifests: lists of recordings and what is said in them.

mod json_lines;
mod table;

use std::path::{Path, PathBuf};

use refrain_data::{Location, lines, read_text};
use unicode_normalization::UnicodeNormalization;

use crate::{Error, ManifestError, Segment, Source, Utterance, is_audio_file};

// The names of each field, in order of preference.
const PATH: &[&str] = &[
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
const TEXT: &[&str] = &[
    "text",
    "transcript",
    "transcription",
    "sentence",
    "words",
    "wrd",
];
const SPEAKER: &[&str] = &["speaker", "speaker_id", "spk_id", "spk", "client_id"];
const ID: &[&str] = &["id", "utterance_id", "utt_id"];
const OFFSET: &[&str] = &["offset"];
const DURATION: &[&str] = &["duration"];
/// Ignoring these would pair the text of a part with the whole recording.
const BOUNDS: &[&str] = &["start", "end", "stop", "start_time", "end_time"];

/// The fields of one row or line, as written.
struct Entry {
    location: Location,
    path: Option<String>,
    text: Option<String>,
    speaker: Option<String>,
    id: Option<String>,
    offset: Option<f64>,
    duration: Option<f64>,
}

/// Reads a CSV, TSV or JSON Lines manifest, telling which from its content.
///
/// Only the audio path is required, and it is relative to the manifest's folder. Call
/// [`Utterance::transcript`] where text is needed. Text and speaker names are put in Unicode NFC,
/// with each run of white space as one space. No audio file is opened.
pub fn read_manifest(path: impl AsRef<Path>) -> Result<Vec<Utterance>, Error> {
    let path = path.as_ref();
    let text = read_text(path)?;
    let first_line = lines(&text).map(str::trim).find(|line| !line.is_empty());
    let extension = path.extension().unwrap_or_default();
    let json = ["json", "jsonl", "ndjson"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
        || first_line
            .is_some_and(|line| line == "[" || line.trim_start_matches('[').starts_with('{'));
    let entries = if json {
        json_lines::entries(path, &text)
    } else {
        table::entries(path, &text)
    }?;
    if entries.is_empty() {
        return Err(Error::EmptyManifest { path: path.into() });
    }
    entries.into_iter().map(Entry::into_utterance).collect()
}

/// The utterances of a manifest, or the one utterance of an audio file.
pub fn read_utterances(path: impl AsRef<Path>) -> Result<Vec<Utterance>, Error> {
    let path = path.as_ref();
    if is_audio_file(path) {
        Ok(vec![Utterance::from_path(path)])
    } else {
        read_manifest(path)
    }
}

impl Entry {
    fn into_utterance(self) -> Result<Utterance, Error> {
        let fault = |cause| Error::Manifest {
            location: self.location.clone(),
            cause,
        };
        let written = self
            .path
            .as_deref()
            .map(str::trim)
            .filter(|path| !path.is_empty());
        let written = written.ok_or_else(|| fault(ManifestError::NoPath))?;
        for (field, seconds) in [("offset", self.offset), ("duration", self.duration)] {
            if let Some(seconds) = seconds.filter(|&seconds| seconds < 0.0) {
                let (field, found) = (field.into(), seconds.to_string());
                let expected = "0 or more seconds";
                return Err(fault(ManifestError::Value {
                    field,
                    found,
                    expected,
                }));
            }
        }
        // Invisible characters would become classes of the model, and errors in its score.
        let invisible = |character: char| character.is_control() && !character.is_whitespace();
        if let Some(text) = self.text.as_ref().filter(|text| text.contains(invisible)) {
            let (field, found) = ("text".into(), format!("{text:?}"));
            let expected = "no control characters";
            return Err(fault(ManifestError::Value {
                field,
                found,
                expected,
            }));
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
            text: self.text.as_deref().map(tidy),
            speaker: name(self.speaker),
            listed: Some(self.location),
        })
    }
}

fn tidy(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .nfc()
        .collect()
}

/// A backslash separates folders, unless a file really has one in its name.
fn resolve(manifest: &Path, written: &str) -> PathBuf {
    let folder = manifest.parent().unwrap_or(Path::new(""));
    let path = folder.join(written);
    if written.contains('\\') && !path.exists() {
        folder.join(written.replace('\\', "/"))
    } else {
        path
    }
}
