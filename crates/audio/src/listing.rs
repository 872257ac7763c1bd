//! The utterances of a corpus, in whichever form it comes.

use unicode_normalization::UnicodeNormalization;

use crate::{Error, ManifestError, Utterance};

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
    /// The utterances, or the first fault.
    pub fn sound(self) -> Result<Vec<Utterance>, Error> {
        let first_fault = self.faults.into_iter().next();
        first_fault.map_or(Ok(self.utterances), Err)
    }

    /// Adds another corpus at the end.
    pub fn append(&mut self, other: Self) {
        self.utterances.extend(other.utterances);
        self.faults.extend(other.faults);
        self.strays.extend(other.strays);
    }
}

impl FromIterator<Self> for Listing {
    fn from_iter<I: IntoIterator<Item = Self>>(listings: I) -> Self {
        let mut all = Self::default();
        listings.into_iter().for_each(|own| all.append(own));
        all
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
    let spaced = Vec::from_iter(text.split_whitespace()).join(" ");
    spaced.nfc().collect()
}

/// Invisible characters would become classes of the model, and errors in its score.
pub(crate) fn transcript(text: &str) -> Result<String, ManifestError> {
    let expected = "no control characters";
    match text.contains(|character: char| character.is_control() && !character.is_whitespace()) {
        true => Err(ManifestError::value("text", format!("{text:?}"), expected)),
        false => Ok(tidy(text)),
    }
}

/// A channel's number from 0, or its letter in a telephone corpus. pandas may write 1 as 1.0.
pub(crate) fn channel(text: &str) -> Option<usize> {
    match text {
        "A" | "a" => Some(0),
        "B" | "b" => Some(1),
        _ => text.strip_suffix(".0").unwrap_or(text).parse().ok(),
    }
}
