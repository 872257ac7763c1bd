//! The utterances of a corpus, in whichever form it comes.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::{Error, ManifestError, Utterance, folders, is_audio_file, kaldi, manifest};

/// How to read a corpus.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// Whether the commands in a `wav.scp` may be run.
    pub allow_commands: bool,
    /// Whether a Kaldi folder's `wav.scp` wins over its `feats.scp`.
    pub prefer_audio: bool,
}

/// What a corpus lists.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The sound entries, in order. Their audio has not been opened.
    pub utterances: Vec<Utterance>,
    /// An error for each other entry.
    pub faults: Vec<Error>,
    /// An error for each transcript that belongs to no entry.
    pub strays: Vec<Error>,
}

impl Listing {
    /// Reads a recording, a CSV, TSV or JSON Lines manifest, a Kaldi folder, script or archive, a
    /// LibriSpeech tree, a folder with a folder for each label, or a folder of recordings.
    ///
    /// Only audio is required: call [`Utterance::transcript`] where text is needed. Text and
    /// speakers are put in Unicode NFC, with each run of white space as one space.
    pub fn read(path: impl AsRef<Path>, reading: Reading) -> Result<Self, Error> {
        let path = path.as_ref();
        if let Some(listing) = kaldi::list(path, reading)? {
            Ok(listing)
        } else if path.is_dir() {
            folders::list(path)
        } else if is_audio_file(path) {
            Ok(Self::from_iter([Ok(Utterance::from_path(path))]))
        } else {
            manifest::read(path)
        }
    }

    /// The utterances, or the first fault.
    pub fn sound(self) -> Result<Vec<Utterance>, Error> {
        self.faults
            .into_iter()
            .next()
            .map_or(Ok(self.utterances), Err)
    }

    /// Adds another corpus at the end.
    pub fn append(&mut self, other: Self) {
        self.utterances.extend(other.utterances);
        self.faults.extend(other.faults);
        self.strays.extend(other.strays);
    }
}

impl FromIterator<Result<Utterance, Error>> for Listing {
    fn from_iter<I: IntoIterator<Item = Result<Utterance, Error>>>(entries: I) -> Self {
        let mut listing = Self::default();
        for entry in entries {
            match entry {
                Ok(utterance) => listing.utterances.push(utterance),
                Err(fault) => listing.faults.push(fault),
            }
        }
        listing
    }
}

/// `text` in Unicode NFC with single spaces, as transcripts are.
pub fn tidy(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .nfc()
        .collect()
}

/// Invisible characters would become classes of the model, and errors in its score.
pub(crate) fn transcript(text: &str) -> Result<String, ManifestError> {
    match text.contains(|character: char| character.is_control() && !character.is_whitespace()) {
        true => Err(ManifestError::value(
            "text",
            format!("{text:?}"),
            "no control characters",
        )),
        false => Ok(tidy(text)),
    }
}
