//! The utterances of a training run.

use std::path::{Path, PathBuf};

use refrain_audio::{Listing, Reading, Source, Subset, Utterance};
use refrain_recipes_core::{Error, Result, fault};
use refrain_report::words::{a_few, counted};
use refrain_train::{Progress, RunSettings};

use crate::{keep_held_out, keep_subsets};

const CACHE_GIGABYTES: f64 = 20.0;

/// Utterances to train and to validate on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Corpus {
    /// The training utterances.
    pub train: Vec<Utterance>,
    /// The validation utterances. With none, part of the training ones are held out.
    pub valid: Vec<Utterance>,
    /// What is wrong with each entry that is neither. They count among the bad ones.
    pub faults: Vec<String>,
    /// The folder that keeps the features. Without one, they stay in memory.
    pub cache: Option<PathBuf>,
    /// The gigabytes that the folder may keep, if not 20. What was used least recently goes first.
    pub cache_limit: Option<f64>,
    /// How the other audio that the settings name is read.
    pub(crate) reading: Reading,
}

/// The entries of some corpora and recordings, in order.
pub fn list_all(
    paths: &[impl AsRef<Path>],
    reading: Reading,
    progress: &dyn Progress,
) -> Result<Listing> {
    let mut all = Listing::default();
    for path in paths {
        all.append(Listing::read(path, reading)?);
    }
    if let Some(first) = all.strays.first() {
        let count = counted(all.strays.len(), "transcript");
        progress.warn(&format!("leaving out {count} of no recording: {first}"));
    }
    Ok(all)
}

/// An utterance's id, with the line that lists it.
pub(crate) fn name(utterance: &Utterance) -> String {
    match (&utterance.listed, &utterance.source) {
        (Some(listed), _) => format!("{} ({listed})", utterance.id),
        (None, Source::File(path)) => path.display().to_string(),
        _ => utterance.id.clone(),
    }
}

/// Fails if two utterances would have one key in an archive.
pub(crate) fn check_keys(utterances: &[Utterance]) -> Result<()> {
    let mut seen = std::collections::HashMap::new();
    for utterance in utterances {
        if let Some(first) = seen.insert(utterance.key(), utterance) {
            return Err(fault!(
                Data,
                "{} has the same id as {}, and each needs its own",
                name(utterance),
                name(first)
            ));
        }
    }
    Ok(())
}

/// Each utterance's transcript. A missing one is an error, and empty ones are named in a warning.
pub(crate) fn transcripts<'a>(
    utterances: impl IntoIterator<Item = &'a Utterance>,
    progress: &dyn Progress,
) -> Result<Vec<&'a str>> {
    let (mut texts, mut blank) = (Vec::new(), Vec::new());
    for utterance in utterances {
        let text = utterance.transcript()?;
        blank.extend(text.trim().is_empty().then(|| name(utterance)));
        texts.push(text);
    }
    if !blank.is_empty() {
        let count = counted(blank.len(), "utterance");
        progress.warn(&format!(
            "taking {count} with an empty transcript as silence: {}",
            a_few(&blank)
        ));
    }
    Ok(texts)
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(files: &RunSettings, reading: Reading, progress: &dyn Progress) -> Result<Self> {
        let (mut corpus, mut faults) = (Self::default(), Vec::new());
        let mut list = |paths: &[PathBuf]| {
            let listing = list_all(paths, reading, progress)?;
            faults.extend(listing.faults.iter().map(ToString::to_string));
            Ok::<_, Error>(listing.utterances)
        };
        if files.data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic spoken digits, with some voices held out");
            corpus = Self::sample();
        } else {
            corpus.train = list(&files.data)?;
        }
        if files.valid.is_some() {
            corpus.valid = list(files.valid.as_slice())?;
            keep_held_out(&mut corpus.valid, Subset::Valid, progress);
        } else {
            let is_valid = |own: &mut Utterance| own.subset == Some(Subset::Valid);
            corpus.valid.extend(corpus.train.extract_if(.., is_valid));
        }
        keep_subsets(&mut corpus.train, &[Subset::Train], progress);
        Ok(Self {
            faults,
            reading,
            ..corpus
        })
    }

    pub(crate) fn audio_reading(&self) -> Reading {
        let mut reading = self.reading;
        reading.prefer_audio = true;
        reading
    }

    pub(crate) fn cache_bytes(&self) -> u64 {
        (self.cache_limit.unwrap_or(CACHE_GIGABYTES) * 1e9) as u64
    }

    /// The embedded sample: synthetic spoken digits, validated on voices that training never hears.
    pub fn sample() -> Self {
        let mut corpus = Self::default();
        for clip in refrain_assets::spoken_digits() {
            let mut utterance = Utterance::new(clip.id, Source::Memory(clip.audio));
            (utterance.text, utterance.speaker) = (Some(clip.text.into()), Some(clip.voice.into()));
            match clip.held_out {
                true => corpus.valid.push(utterance),
                false => corpus.train.push(utterance),
            }
        }
        corpus
    }
}
