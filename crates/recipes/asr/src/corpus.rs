//! The utterances of a training run.

use std::path::{Path, PathBuf};

use refrain_audio::{Listing, Reading, Source, Subset, Utterance};
use refrain_recipes_core::{Result, fault};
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
    let all = paths.iter().map(|path| Listing::read(path, reading));
    Ok(noted(all.collect::<Result<_, _>>()?, progress))
}

/// Warns of the transcripts that belong to no entry.
pub fn noted(listing: Listing, progress: &dyn Progress) -> Listing {
    if let Some(first) = listing.strays.first() {
        let count = counted(listing.strays.len(), "transcript");
        progress.warn(&format!("leaving out {count} of no recording: {first}"));
    }
    listing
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
            let (own, first) = (name(utterance), name(first));
            let cause = "and each needs its own";
            return Err(fault!(Data, "{own} has the same id as {first}, {cause}"));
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
        let (count, names) = (counted(blank.len(), "utterance"), a_few(&blank));
        progress.warn(&format!(
            "taking {count} with an empty transcript as silence: {names}"
        ));
    }
    Ok(texts)
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(files: &RunSettings, reading: Reading, progress: &dyn Progress) -> Result<Self> {
        let list = |paths: &[PathBuf]| match paths {
            [] => Ok(None),
            _ => list_all(paths, reading, progress).map(Some),
        };
        let (data, valid) = (list(&files.data)?, list(files.valid.as_slice())?);
        Ok(Self::of(data, valid, reading, progress))
    }

    /// The same for entries that have been listed.
    #[doc(hidden)]
    pub fn of(
        data: Option<Listing>,
        valid: Option<Listing>,
        reading: Reading,
        progress: &dyn Progress,
    ) -> Self {
        let faults = data.iter().chain(&valid).flat_map(|own| &own.faults);
        let (faults, mut corpus) = (faults.map(ToString::to_string).collect(), Self::default());
        if let Some(data) = data {
            corpus.train = data.utterances;
        } else {
            progress.note("no data given, so using the built-in sample: synthetic spoken digits, with some voices held out");
            corpus = Self::sample();
        }
        if let Some(valid) = valid {
            corpus.valid = valid.utterances;
            keep_held_out(&mut corpus.valid, Subset::Valid, progress);
        } else {
            let is_valid = |own: &mut Utterance| own.subset == Some(Subset::Valid);
            corpus.valid.extend(corpus.train.extract_if(.., is_valid));
        }
        keep_subsets(&mut corpus.train, &[Subset::Train], progress);
        (corpus.faults, corpus.reading) = (faults, reading);
        corpus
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
