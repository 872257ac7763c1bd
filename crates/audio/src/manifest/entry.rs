//! One entry of a manifest: the names of its fields, and the utterance that they make.

use std::path::{Path, PathBuf};

use refrain_data::Location;

use crate::listing::{channel, tidy, transcript};
use crate::{Error, ManifestError, Segment, Source, Subset, Utterance};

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
pub(super) const END: &[&str] = &["end", "stop", "end_time", "stop_time"];
pub(super) const CHANNEL: &[&str] = &["channel", "channel_selector"];
pub(super) const SPLIT: &[&str] = &["split"];

/// The seconds by which a rounded `end` may differ from a rounded `offset` and `duration`.
const ROUNDING: f64 = 0.1;

/// The fields of one row or line, as written.
pub(super) struct Entry {
    pub location: Location,
    pub path: Option<String>,
    pub text: Option<String>,
    pub speaker: Option<String>,
    pub id: Option<String>,
    pub channel: Option<String>,
    pub subset: Option<Subset>,
    pub offset: Option<f64>,
    pub duration: Option<f64>,
    pub end: Option<f64>,
}

/// Fails if fields of these `names` give a part of a recording in a way that is not read. Ignoring
/// them would pair the text of a part with other audio.
pub(super) fn check_bounds<'a>(
    names: impl Iterator<Item = &'a String>,
) -> Result<(), ManifestError> {
    let names = Vec::from_iter(names.map(|name| name.to_lowercase().replace([' ', '-'], "_")));
    let has = |known: &[&str]| names.iter().any(|name| known.contains(&name.as_str()));
    let is_unread = |name: &String| {
        let unit = |edge| Some(name.strip_prefix(edge)?.trim_matches(['_', '(', ')']));
        let units = [
            "", "time", "s", "sec", "secs", "seconds", "ms", "sample", "frame",
        ];
        let is_read = has(OFFSET) && (OFFSET.contains(&&**name) || END.contains(&&**name));
        let edges = ["start", "begin", "offset", "end", "stop"].into_iter();
        !is_read && edges.filter_map(unit).any(|own| units.contains(&own))
    };
    match has(OFFSET) && has(DURATION) || !names.iter().any(is_unread) {
        true => Ok(()),
        false => Err(ManifestError::StartAndEnd),
    }
}

/// The subset that the first word of a `split` field names, as in `test-clean`.
pub(super) fn subset(name: &str) -> Option<Subset> {
    let name = name.trim().to_lowercase();
    match name.split(|own: char| !own.is_alphabetic()).next()? {
        "train" | "training" => Some(Subset::Train),
        "dev" | "devel" | "development" | "val" | "valid" | "validation" => Some(Subset::Valid),
        "test" | "testing" | "tst" | "eval" | "evaluation" | "held" | "heldout" | "hold"
        | "holdout" => Some(Subset::Test),
        _ => None,
    }
}

impl Entry {
    pub fn into_utterance(self) -> Result<Utterance, Error> {
        let fault = |cause: ManifestError| cause.at(&self.location);
        let written = self.path.as_deref().map(str::trim);
        let written = written.filter(|path| !path.is_empty());
        let written = written.ok_or_else(|| fault(ManifestError::NoPath))?;
        let segment = self.segment().map_err(fault)?;
        let name =
            |field: Option<String>| field.as_deref().map(tidy).filter(|name| !name.is_empty());
        let number = |text: String| {
            let expected =
                "a number from 0, A or B; rename the field if it is no channel of the audio";
            let wrong = || ManifestError::value("channel", format!("{text:?}"), expected);
            channel(&text).ok_or_else(|| fault(wrong()))
        };
        let channel = name(self.channel).map(number).transpose()?;
        let mut id = written.to_owned();
        id.extend(channel.filter(|&own| own > 0).map(|own| format!("#{own}")));
        let offset = self.offset.filter(|&own| own > 0.0);
        id.extend(offset.map(|own| format!("@{own}")));
        let text = self.text.as_deref().map(transcript).transpose();
        Ok(Utterance {
            id: name(self.id).unwrap_or(id),
            source: Source::File(resolve(&self.location.path, written)),
            segment,
            channel,
            subset: self.subset,
            text: text.map_err(fault)?,
            speaker: name(self.speaker),
            listed: Some(self.location),
        })
    }

    fn segment(&self) -> Result<Option<Segment>, ManifestError> {
        for (field, seconds) in [("offset", self.offset), ("duration", self.duration)] {
            if let Some(seconds) = seconds.filter(|&seconds| seconds < 0.0) {
                return Err(ManifestError::value(field, seconds, "0 or more seconds"));
            }
        }
        // NeMo writes a duration of 0 for "to the end", and Kaldi an end of -1.
        let mut duration = self.duration.filter(|&seconds| seconds > 0.0);
        let offset = self.offset.unwrap_or(0.0);
        if let Some(end) = self.end.filter(|&end| end != -1.0) {
            let length = *duration.get_or_insert(end - offset);
            if end <= offset || (offset + length - end).abs() > ROUNDING {
                let expected =
                    "the seconds at which it ends, after its offset and as any duration says";
                return Err(ManifestError::value("end", end, expected));
            }
        }
        Ok((offset > 0.0 || duration.is_some()).then_some(Segment { offset, duration }))
    }
}

/// A path is tried from the manifest's folder, and then as NeMo tries it: from the working folder,
/// with `~` for home. A backslash separates folders, unless a file really has one in its name.
/// Common Voice lists bare names, and keeps the files in `clips` or `audios`.
fn resolve(manifest: &Path, written: &str) -> PathBuf {
    let folder = manifest.parent().unwrap_or(Path::new(""));
    if folder.join(written).exists() {
        return folder.join(written);
    }
    let written = written.replace('\\', "/");
    let mut clips = ["clips", "audios"].iter().map(|name| folder.join(name));
    let beside = match clips.find(|clips| !written.contains('/') && clips.is_dir()) {
        // Its first releases leave out the extension.
        Some(clips) if !written.contains('.') => clips.join(format!("{written}.mp3")),
        Some(clips) => clips.join(&written),
        None => folder.join(&written),
    };
    let nemo = match written.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => written.into(),
    };
    match !beside.exists() && nemo.exists() {
        true => nemo,
        false => beside,
    }
}
