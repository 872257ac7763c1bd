//! The utterances of a training run.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use refrain_audio::{Source, Utterance, read_utterances};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Digest, Inventory, Progress, RunSettings};

use crate::holdout::Holdout;

/// Utterances with transcripts, to train and to validate on.
#[derive(Clone, Debug, Default)]
pub struct Corpus {
    /// The training utterances.
    pub train: Vec<Utterance>,
    /// The validation utterances. With none, part of the training ones are held out.
    pub valid: Vec<Utterance>,
}

/// The utterances of some manifests and audio files, in order.
pub fn read_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Utterance>> {
    let mut all = Vec::new();
    for path in paths {
        let utterances = read_utterances(path.as_ref())?;
        ensure!(
            !utterances.is_empty(),
            "{}: it lists no utterances",
            path.as_ref().display()
        );
        all.extend(utterances);
    }
    Ok(all)
}

/// An utterance's id, with the line that lists it.
pub(super) fn name(utterance: &Utterance) -> String {
    match &utterance.listed {
        Some(listed) => format!("{} ({listed})", utterance.id),
        None => utterance.id.clone(),
    }
}

/// Each utterance's transcript. A missing one is an error, and empty ones are named in a warning.
pub(super) fn transcripts<'a>(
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

fn digest(utterance: &Utterance) -> Result<Digest> {
    match &utterance.source {
        Source::Memory(bytes) => Ok(Digest::of(bytes)),
        Source::File(path) => Digest::of_file(path).or_else(|error| {
            // The reader's own error says where the file is listed.
            utterance.read()?;
            bail!("{}: cannot read it: {error}", path.display())
        }),
        _ => bail!("{} is not a file", name(utterance)),
    }
}

impl Corpus {
    /// The data that a run's settings name, or else the [`sample`](Self::sample).
    pub fn read(files: &RunSettings, progress: &dyn Progress) -> Result<Self> {
        let mut corpus = if files.data.is_empty() {
            progress.note("no data given, so using the built-in sample: synthetic spoken digits, with some voices held out");
            Self::sample()
        } else {
            Self {
                train: read_all(&files.data)?,
                valid: Vec::new(),
            }
        };
        if let Some(valid) = &files.valid {
            corpus.valid = read_all(&[valid])?;
        }
        Ok(corpus)
    }

    /// All that training depends on, as it stands in the files.
    pub(super) fn inventory(&self, progress: &dyn Progress) -> Result<Inventory> {
        let (mut inventory, mut recordings) = (Inventory::default(), HashMap::new());
        progress.begin("checking recordings", self.train.len() + self.valid.len());
        for (noun, utterances) in [
            ("training utterance", &self.train),
            ("validation utterance", &self.valid),
        ] {
            for utterance in utterances {
                let audio = match recordings.get(&utterance.source) {
                    Some(&known) => known,
                    None => digest(utterance)?,
                };
                recordings.insert(&utterance.source, audio);
                let times = utterance
                    .segment
                    .iter()
                    .flat_map(|segment| [Some(segment.offset), segment.duration]);
                let text = |text: &Option<String>| Digest::of(text.as_deref().unwrap_or_default());
                inventory.add(
                    noun,
                    &utterance.id,
                    &[
                        ("audio", audio),
                        (
                            "times",
                            Digest::of(
                                times
                                    .flatten()
                                    .flat_map(f64::to_le_bytes)
                                    .collect::<Vec<_>>(),
                            ),
                        ),
                        ("text", text(&utterance.text)),
                        ("speaker", text(&utterance.speaker)),
                    ],
                );
                progress.advance(1, "");
            }
        }
        progress.end();
        Ok(inventory)
    }

    /// The embedded sample: synthetic spoken digits, validated on voices that training never hears.
    pub fn sample() -> Self {
        let mut corpus = Self::default();
        for clip in refrain_assets::spoken_digits() {
            let utterance = Utterance {
                text: Some(clip.text.to_owned()),
                speaker: Some(clip.voice.to_owned()),
                ..Utterance::new(clip.id, Source::Memory(clip.audio))
            };
            if clip.held_out {
                &mut corpus.valid
            } else {
                &mut corpus.train
            }
            .push(utterance);
        }
        corpus
    }

    /// This corpus with validation utterances, held out by `seed` if it has none.
    pub(super) fn with_validation(&self, seed: Seed, progress: &dyn Progress) -> Result<Self> {
        if !self.valid.is_empty() {
            return Ok(self.clone());
        }
        ensure!(
            self.train.len() >= 2,
            "training needs at least 2 utterances, so that one can be held out"
        );
        let speakers: Vec<_> = self
            .train
            .iter()
            .map(|utterance| utterance.speaker.as_deref())
            .collect();
        let (holdout, mut split) = (Holdout::new(&speakers, seed), Self::default());
        for (utterance, &held) in self.train.iter().zip(&holdout.held) {
            if held {
                &mut split.valid
            } else {
                &mut split.train
            }
            .push(utterance.clone());
        }
        let speakers: Vec<String> = holdout.groups.into_iter().map(String::from).collect();
        progress.note(&match speakers.len() {
            0 => format!(
                "holding out {} at random, as fewer than ten speakers are named",
                counted(split.valid.len(), "utterance")
            ),
            count => format!(
                "holding out {}: {}",
                counted(count, "speaker"),
                a_few(&speakers)
            ),
        });
        Ok(split)
    }
}
