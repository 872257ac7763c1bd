//! Which entries of a corpus training can use, and which of those it holds out.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use refrain_audio::{Cache, Cached, Source, Utterance, trim_cache};
use refrain_dataset::names::{RESPELL, warn_of_twins};
use refrain_recipes_core::holdout::{
    ENOUGH, Holdout, ONE_IN, distinct, one_in, originals, overlapping, warn_of_overlap,
};
use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Digest, Inventory, Progress, Ranks};

use crate::corpus::name;
use crate::{Corpus, Settings};

/// The bad entries that are named when there are too many to go on.
const NAMED: usize = 3;

/// An utterance's labels, or why it can be skipped.
pub(crate) type Target = Result<Vec<u32>, String>;

/// An utterance that has been read, with what the model should say of it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub utterance: Utterance,
    pub cached: Cached,
    /// A label for each frame, or later the classes of the transcript.
    pub target: Vec<u32>,
    /// Whether it is there only to be rejected.
    pub is_negative: bool,
}

/// The entries to train and to validate on.
#[derive(Clone)]
pub(crate) struct Split {
    pub train: Vec<Entry>,
    pub valid: Vec<Entry>,
}

/// Names the `faults` of some of `total` entries, or fails if they are more than a few: a tenth up
/// to twenty, or a hundredth.
pub(crate) fn tolerate(faults: &[String], total: usize, progress: &dyn Progress) -> Result<()> {
    ensure_data!(
        faults.len() <= (total / 10).clamp(1, 20).max(total / 100) && faults.len() != total,
        "{} of the {total} entries cannot be used, which is too many to skip; `asr::check` lists a corpus's faults:\n  {}",
        faults.len(),
        faults[..faults.len().min(NAMED)].join("\n  ")
    );
    for fault in faults {
        progress.warn(&format!("skipping a bad entry: {fault}"));
    }
    Ok(())
}

pub(crate) fn commonest(widths: impl IntoIterator<Item = usize>) -> Option<usize> {
    let mut widths = Vec::from_iter(widths);
    widths.sort_unstable();
    let runs = widths.chunk_by(PartialEq::eq);
    runs.max_by_key(|run| run.len()).map(|run| run[0])
}

pub(crate) fn odd_width(utterance: &Utterance, width: usize, usual: usize) -> String {
    let name = name(utterance);
    format!("{name}: it has {width} features a frame, and most others have {usual}")
}

/// Fills the cache. `target` gives an entry's labels, or what is wrong with it. Its own error is
/// fatal.
pub(crate) fn screen(
    corpus: &Corpus,
    cache: &Cache,
    progress: &dyn Progress,
    mut target: impl FnMut(&Utterance, &Cached) -> Result<Target>,
) -> Result<Split> {
    let mut faults = corpus.faults.clone();
    let computed = AtomicUsize::new(0);
    let total = corpus.train.len() + corpus.valid.len();
    progress.begin("reading audio", total);
    // Each rank computes a share, and then finds the rest in the cache. Faults come up again then.
    let ranks = Ranks::current();
    if ranks.count() > 1 && cache.is_on_disk() {
        let new = AtomicUsize::new(0);
        for all in [&corpus.train, &corpus.valid] {
            let [start, end] = [0, 1].map(|edge| all.len() * (ranks.rank() + edge) / ranks.count());
            cache.fill(&all[start..end], |is_new| {
                new.fetch_add(is_new.into(), Relaxed);
                progress.advance(ranks.count(), "");
            });
        }
        computed.store(ranks.total(new.into_inner())?, Relaxed);
        progress.begin("reading features", total);
    }
    let mut entries = |utterances: &[Utterance]| {
        let filled = cache.fill(utterances, |is_new| {
            computed.fetch_add(is_new.into(), Relaxed);
            progress.advance(1, "");
        });
        let mut entries = Vec::new();
        for (utterance, cached) in utterances.iter().zip(filled) {
            match cached {
                Err(error @ refrain_audio::Error::Write { .. }) => {
                    let advice = "free some space, or choose another `corpus.cache`";
                    return Err(fault!(Data, "{error}; {advice}"));
                }
                Err(fault) => faults.push(fault.to_string()),
                Ok(cached) => match target(utterance, &cached)? {
                    Ok(target) => entries.push(Entry {
                        utterance: utterance.clone(),
                        cached,
                        target,
                        is_negative: false,
                    }),
                    Err(fault) => faults.push(fault),
                },
            }
        }
        Ok(entries)
    };
    let mut split = Split {
        train: entries(&corpus.train)?,
        valid: entries(&corpus.valid)?,
    };
    progress.end();
    if let Some(usual) = commonest(split.train.iter().map(|entry| entry.cached.width)) {
        for entries in [&mut split.train, &mut split.valid] {
            let odd = entries.extract_if(.., |entry| entry.cached.width != usual);
            faults.extend(odd.map(|entry| odd_width(&entry.utterance, entry.cached.width, usual)));
        }
    }
    tolerate(&faults, total + corpus.faults.len(), progress)?;
    ensure_data!(
        split.valid.is_empty() == corpus.valid.is_empty(),
        "none of the validation utterances can be used"
    );
    let is_file = |source: &Source| !matches!(source, Source::Memory(_) | Source::Archive(_));
    let mut sources = split.train.iter().map(|entry| &entry.utterance.source);
    if let Some(folder) = corpus.cache.as_ref().filter(|_| sources.any(is_file)) {
        progress.note(&format!(
            "features are kept in {}: {} of {} are new",
            folder.display(),
            computed.into_inner(),
            counted(total, "utterance")
        ));
        let entries = split.train.iter().chain(&split.valid);
        let needed: u64 = entries.map(|entry| entry.cached.bytes()).sum();
        if needed > corpus.cache_bytes() {
            progress.warn(&format!(
                "the features take {} MB, which is over `corpus.cache_limit`; some go when the run ends, and the next will compute them again",
                needed.div_ceil(1_000_000)
            ));
        }
        trim_cache(folder, needed.max(corpus.cache_bytes()));
    }
    Ok(split)
}

impl Entry {
    pub fn name(&self) -> String {
        name(&self.utterance)
    }

    /// Its frames, when it is not varied.
    pub fn frames(&self) -> usize {
        self.cached.frames[0]
    }

    pub fn text(&self) -> &str {
        self.utterance.text.as_deref().unwrap_or_default()
    }
}

impl Split {
    /// All that training depends on, as it stands in the files.
    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        for (side, entries) in [("training", &self.train), ("validation", &self.valid)] {
            let noun = format!("{side} utterance");
            for entry in entries {
                let utterance = &entry.utterance;
                let segment = utterance.segment.iter();
                let times = segment.flat_map(|segment| [Some(segment.offset), segment.duration]);
                let mut times = Vec::from_iter(times.flatten().flat_map(f64::to_le_bytes));
                // The first channel adds nothing, as in the checkpoints of a mono corpus.
                let channel = utterance.channel.filter(|&own| own > 0);
                times.extend(channel.map(|own| own as u8));
                let speaker = utterance.speaker.as_deref().unwrap_or_default();
                let labels = entry.target.iter().flat_map(|label| label.to_le_bytes());
                let parts = [
                    ("audio", Digest::of(entry.cached.digest.to_le_bytes())),
                    ("times", Digest::of(times)),
                    ("text", Digest::of(entry.text())),
                    ("speaker", Digest::of(speaker)),
                    ("labels", Digest::of(Vec::from_iter(labels))),
                ];
                inventory.add(&noun, &utterance.id, &parts);
            }
        }
        inventory
    }

    /// For each training and then each validation entry, the first with the same features. Those
    /// are the same whatever a recording's name, header or lossless format.
    pub fn originals(&self, cache: &Cache) -> Result<Vec<usize>> {
        let digest = |entry: &Entry| {
            let raw = cache.load(&entry.utterance, &entry.cached, 0)?;
            let bytes = Vec::from_iter(raw.values().iter().map(|value| value.to_le_bytes()));
            Ok(Digest::of(bytes.as_flattened()))
        };
        let all = self.train.par_iter().chain(&self.valid);
        Ok(originals(all.map(digest).collect::<Result<Vec<_>>>()?))
    }

    /// Whether validation would have too little to choose an epoch. Sentences say more than words.
    pub fn has_few(&self, copies: &[usize]) -> bool {
        let (entries, count) = match self.valid.len() {
            0 => (&self.train, distinct(copies) / ONE_IN),
            count => (&self.valid, count),
        };
        let texts = entries.iter().map(Entry::text);
        let words = texts.flat_map(str::split_whitespace).count();
        count < ENOUGH && (2 * count < ENOUGH || count * words < 4 * ENOUGH * entries.len())
    }

    /// Holds out part of the training entries, if there are none to validate on. `copies` are
    /// their [`originals`](Self::originals).
    pub fn hold_out(
        &mut self,
        copies: &[usize],
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut held = Vec::from_iter((0..copies.len()).map(|index| index >= self.train.len()));
        if self.valid.is_empty() {
            ensure_data!(
                distinct(copies) >= 2,
                "training needs at least 2 utterances that differ, so that one can be held out"
            );
            held = self.draw(copies, settings, progress);
            ensure_data!(
                held.contains(&false),
                "every speaker has the same recordings, so none can be held out; give others with `run.valid`"
            );
            let mut held = held.iter();
            let all = self.train.drain(..);
            (self.valid, self.train) = all.partition(|_| held.next() == Some(&true));
        }
        let marked = self.valid.iter().zip(overlapping(copies, &held));
        let shared = marked.filter(|(_, is_shared)| *is_shared);
        let names = Vec::from_iter(shared.map(|(entry, _)| entry.name()));
        warn_of_overlap(&names, "utterance", progress);
        Ok(())
    }

    /// For each training entry, whether it is held out.
    fn draw(&self, copies: &[usize], settings: &Settings, progress: &dyn Progress) -> Vec<bool> {
        let utterances = self.train.iter().map(|entry| &entry.utterance);
        let speakers = Vec::from_iter(utterances.map(|utterance| utterance.speaker.as_deref()));
        let named = speakers.iter().flatten().copied();
        warn_of_twins("the training data", named, "speakers", RESPELL, progress);
        let copies = match settings.split.group_copies {
            true => copies,
            false => &originals(0..copies.len()),
        };
        let seed = Seed::new(settings.train.seed).named("holdout");
        let Holdout { held, groups } =
            Holdout::new(&speakers, copies, one_in(&settings.train), seed);
        let speakers = Vec::from_iter(groups.into_iter().map(String::from));
        let which = match speakers.len() {
            0 => {
                let count = counted(held.iter().filter(|held| **held).count(), "utterance");
                format!("{count} at random, as fewer than ten speakers are named")
            }
            count => format!("{}: {}", counted(count, "speaker"), a_few(&speakers)),
        };
        progress.note(&format!("holding out {which}"));
        held
    }
}
