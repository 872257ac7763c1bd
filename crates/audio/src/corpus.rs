//! Telling which form a corpus has, and reading it as that.

use std::path::Path;

use crate::{Error, Listing, Reading, Utterance, folders, is_audio_file, kaldi, manifest};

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
}
