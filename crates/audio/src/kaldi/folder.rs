//! The utterances of a Kaldi data folder.

use std::collections::HashMap;
use std::io::Seek;
use std::path::Path;

use super::matrix::read_matrix;
use super::objects::word;
use super::script::{Place, Row, resolve, rows};
use crate::listing::{channel, tidy};
use crate::{Error, Listing, ManifestError, Reading, Segment, Source, Utterance};

const FEATURES: &str = "feats.scp";
const AUDIO: &str = "wav.scp";
const SEGMENTS: &str = "segments";
const ARCHIVE: &str = "the archive";

/// The utterances of a data folder, or of a script or an archive, with the transcripts and
/// speakers beside it. `None` if `path` is none of these.
pub(crate) fn list(path: &Path, reading: Reading) -> Result<Option<Listing>, Error> {
    let names = match reading.prefer_audio {
        true => [AUDIO, FEATURES],
        false => [FEATURES, AUDIO],
    };
    let mut scripts = names.iter().map(|name| path.join(name));
    let file = scripts.find(|own| own.exists()).unwrap_or(path.into());
    let mut faults = Vec::new();
    let extension = file.extension().and_then(|extension| extension.to_str());
    let (entries, name) = match extension.filter(|_| !file.is_dir()) {
        Some("ark") => (archive(&file)?, ARCHIVE),
        Some("scp") => {
            let rows = rows(&file, &mut faults)?;
            let segments = file.with_file_name(SEGMENTS);
            let has_offsets = rows.first().is_some_and(has_offset);
            if file.ends_with(FEATURES) || !file.ends_with(AUDIO) && has_offsets {
                let entry = |row| Ok(utterance(row, Source::Archive(Place::parse(row)?)));
                (rows.iter().map(entry).collect(), FEATURES)
            } else if segments.exists() {
                let recordings = rows.iter().map(|row| (row.key.as_str(), row)).collect();
                let segments = super::rows(&segments, &mut faults)?;
                let entry = |row| segment(row, &recordings, reading);
                (segments.iter().map(entry).collect(), SEGMENTS)
            } else {
                let entry = |row| Ok(utterance(row, source(row, reading)?));
                (rows.iter().map(entry).collect(), AUDIO)
            }
        }
        _ => return Ok(None),
    };
    if entries.is_empty() {
        return Err(Error::EmptyManifest { path: file });
    }

    let mut beside = |name| {
        let path = file.with_file_name(name);
        let rows = match path.is_file() && path.metadata().is_ok_and(|file| file.len() > 0) {
            true => rows(&path, &mut faults)?,
            false => Vec::new(),
        };
        Ok::<HashMap<_, _>, Error>(rows.into_iter().map(|row| (row.key.clone(), row)).collect())
    };
    let (mut texts, speakers) = (beside("text")?, beside("utt2spk")?);
    let described = entries.into_iter().map(|utterance| {
        let mut utterance: Utterance = utterance?;
        let text = texts.remove(&utterance.id).map(|row| row.transcript());
        let speaker = speakers.get(&utterance.id).map(|row| tidy(&row.value));
        utterance.text = text.transpose()?;
        utterance.speaker = speaker.filter(|name| !name.is_empty());
        Ok(utterance)
    });
    let mut listing: Listing = described.collect();
    listing.faults.extend(faults);
    if !listing.faults.is_empty() && name != ARCHIVE {
        // The transcript of a bad entry is not a stray.
        let table = match name {
            SEGMENTS => file.with_file_name(name),
            _ => file.clone(),
        };
        for row in rows(&table, &mut Vec::new())? {
            texts.remove(&row.key);
        }
    }
    let mut strays: Vec<Row> = texts.into_values().collect();
    strays.sort_by_key(|row| row.location.line);
    listing.strays = Vec::from_iter(strays.iter().map(|row| unknown(row, &row.key, name)));
    Ok(Some(listing))
}

fn has_offset(row: &Row) -> bool {
    let (_, end) = row.value.rsplit_once(':').unwrap_or_default();
    end.starts_with(|first: char| first.is_ascii_digit())
}

/// The fault of a `row` that names an `id` which `file` lacks.
fn unknown(row: &Row, id: &str, file: &'static str) -> Error {
    let id = id.into();
    ManifestError::Unknown { id, file }.at(&row.location)
}

/// The transcripts in a `text` file, without their ids.
pub fn read_transcripts(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    let mut faults = Vec::new();
    let rows = rows(path.as_ref(), &mut faults)?;
    faults.into_iter().next().map_or(Ok(()), Err)?;
    rows.iter().map(Row::transcript).collect()
}

fn utterance(row: &Row, source: Source) -> Utterance {
    Utterance {
        listed: Some(row.location.clone()),
        // Kaldi takes the first channel, and mixes none.
        channel: Some(0),
        ..Utterance::new(&row.key, source)
    }
}

fn source(row: &Row, reading: Reading) -> Result<Source, Error> {
    match row.value.strip_suffix('|') {
        Some(line) => Ok(Source::Command {
            line: line.trim_end().into(),
            allowed: reading.allow_commands,
        }),
        None if row.value.is_empty() => {
            Err(row.fault("alone on its line", "an audio file after it"))
        }
        None if row.value.contains(".ark:") => {
            let expected = "an audio file, or a command such as wav-copy with a | after it";
            Err(row.fault("audio in an archive", expected))
        }
        None => Ok(Source::File(resolve(&row.location.path, &row.value))),
    }
}

fn segment(row: &Row, audio: &HashMap<&str, &Row>, reading: Reading) -> Result<Utterance, Error> {
    let expected = "a recording, a start and a later end in seconds, and perhaps a channel";
    let wrong = || row.fault(format!("{:?}", row.value), expected);
    let (recording, start, end, channel) = match Vec::from_iter(row.value.split_whitespace())[..] {
        [recording, start, end] => (recording, start, end, 0),
        [recording, start, end, own] => (recording, start, end, channel(own).ok_or_else(wrong)?),
        _ => return Err(wrong()),
    };
    let [Ok(offset), Ok(end)] = [start, end].map(str::parse::<f64>) else {
        return Err(wrong());
    };
    // An end of -1 is that of the recording.
    let duration = (end != -1.0).then_some(end - offset);
    let is_positive = |seconds: f64| seconds.is_finite() && seconds > 0.0;
    if !(offset.is_finite() && offset >= 0.0 && duration.is_none_or(is_positive)) {
        return Err(wrong());
    }
    let absent = || unknown(row, recording, AUDIO);
    let source = source(audio.get(recording).ok_or_else(absent)?, reading)?;
    Ok(Utterance {
        segment: Some(Segment { offset, duration }),
        channel: Some(channel),
        ..utterance(row, source)
    })
}

fn archive(path: &Path) -> Result<Vec<Result<Utterance, Error>>, Error> {
    let fault = |cause| Error::file(path, cause);
    let mut input = Place::new(path.into(), 0).open().map_err(fault)?;
    let mut entries = Vec::new();
    while let Some(key) = word(&mut input).map_err(fault)? {
        let offset = input.stream_position().map_err(fault)?;
        read_matrix(&mut input)
            .map_err(|cause| Error::file(path, format!("{key}, at byte {offset}: {cause}")))?;
        let source = Source::Archive(Place::new(path.into(), offset));
        entries.push(Ok(Utterance::new(key, source)));
    }
    Ok(entries)
}
