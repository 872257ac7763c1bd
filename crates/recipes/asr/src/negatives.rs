//! Audio that must give no words: the user's, and made-up backgrounds.

use std::collections::HashSet;

use rand::Rng;
use refrain_audio::{Audio, Cache, Measured, Segment, Source, Utterance, measure_all};
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::Progress;

use crate::corpus::name;
use crate::screening::{Entry, screen};
use crate::{Corpus, Settings, list_all};
use refrain_recipes_core::holdout::{Holdout, ONE_IN, one_in};

/// The shortest piece of a recording, and the least that the longest may be.
const PIECE_SECONDS: [f64; 2] = [0.3, 4.0];
const MOST_BACKGROUNDS: usize = 200;

/// The negatives to train on, and those to validate on. `train` has the utterances with words.
pub(crate) fn read(
    corpus: &Corpus,
    train: &[Entry],
    settings: &Settings,
    cache: &Cache,
    progress: &dyn Progress,
) -> Result<[Vec<Entry>; 2]> {
    let seconds = |entry: &Entry| entry.frames() as f64 * settings.features.frame_seconds();
    let mut spoken = Vec::from_iter(train.iter().map(seconds));
    spoken.sort_by(f64::total_cmp);
    let entries = |train: Vec<Utterance>, faults| -> Result<Vec<Entry>> {
        let mut own = Corpus::default();
        (own.train, own.faults) = (train, faults);
        let mut all = screen(&own, cache, progress, |_, _| Ok(Ok(Vec::new())))?.train;
        all.retain(|entry| entry.frames() > 0);
        all.iter_mut().for_each(|entry| entry.is_negative = true);
        Ok(all)
    };
    let (mut trained, mut held) = (Vec::new(), Vec::new());
    if !settings.files.negatives.is_empty() && !train.is_empty() {
        let listing = list_all(&settings.files.negatives, corpus.reading, progress)?;
        warn_of_words(&listing.utterances, train, progress);
        let faults = listing.faults.iter().map(ToString::to_string).collect();
        trained = entries(pieces(&listing.utterances, &spoken), faults)
            .map_err(|error| error.at("`files.negatives`"))?;
        ensure_data!(
            !trained.is_empty(),
            "`files.negatives` has no recording that is long enough to hear"
        );
        let minutes = trained.iter().map(seconds).sum::<f64>() / 60.0;
        if trained.len() >= ONE_IN {
            let speakers = trained.iter().map(|own| own.utterance.speaker.as_deref());
            let (speakers, copies) = (Vec::from_iter(speakers), Vec::from_iter(0..trained.len()));
            let seed = Seed::new(settings.train.seed).named("negatives");
            let drawn = Holdout::new(&speakers, &copies, one_in(&settings.train), seed);
            let mut drawn = drawn.held.into_iter();
            held.extend(trained.extract_if(.., |_| drawn.next() == Some(true)));
        }
        let count = counted(trained.len() + held.len(), "piece");
        progress.note(&format!(
            "cut {minutes:.1} minutes of negatives into {count}, of which {} are held out",
            held.len()
        ));
    }
    let count = (settings.augment.empty * train.len() as f64).ceil() as usize;
    if settings.pretrained.encoder.is_some() && count > 0 {
        let rate = settings.features.sample_rate;
        let made = backgrounds(count.min(MOST_BACKGROUNDS), &spoken, rate)?;
        trained.extend(entries(made, Vec::new())?);
    }
    Ok([trained, held])
}

/// A length from that of a usual utterance to that of a long one, so that length gives nothing away.
fn length(spoken: &[f64], rng: &mut impl Rng) -> f64 {
    let shortest = spoken[spoken.len() / 2].max(PIECE_SECONDS[0]);
    let longest = spoken[spoken.len() * 99 / 100].max(PIECE_SECONDS[1]);
    shortest * (longest / shortest).powf(rng.random())
}

/// The `given` recordings in pieces, with empty transcripts. `spoken` are the seconds of the
/// utterances with words, in ascending order.
fn pieces(given: &[Utterance], spoken: &[f64]) -> Vec<Utterance> {
    let (mut all, mut rng) = (Vec::new(), Seed::new(0).rng());
    for (utterance, measured) in given.iter().zip(measure_all(given, || ())) {
        let mut piece = utterance.clone();
        piece.text = Some(String::new());
        // A bad file is reported when its features are computed.
        let Ok(Measured::Audio { seconds, .. }) = measured else {
            all.push(piece);
            continue;
        };
        let (first, mut start) = (utterance.segment.map_or(0.0, |own| own.offset), 0.0);
        while start < seconds {
            let drawn = length(spoken, &mut rng);
            let is_followed = start + 1.5 * drawn < seconds;
            let end = if is_followed { start + drawn } else { seconds };
            piece.id = format!("{} from {start:.2} s", utterance.id);
            piece.segment = Some(Segment {
                offset: first + start,
                duration: Some(end - start),
            });
            all.push(piece.clone());
            start = end;
        }
    }
    all
}

/// Silence and noise of any colour and level. An encoder's features cannot be made of others.
fn backgrounds(count: usize, spoken: &[f64], rate: u32) -> Result<Vec<Utterance>> {
    let background = |index: usize| {
        let mut rng = Seed::new(index as u64).rng();
        let count = (length(spoken, &mut rng) * f64::from(rate)) as usize;
        let gain = f32::from(!index.is_multiple_of(8)) * 10f32.powf(rng.random_range(-4.5..-0.7));
        let (pace, mut level) = (0.01f32.powf(rng.random()), 0.0);
        let samples = (0..count).map(|_| {
            level += pace * (rng.random_range(-1.0..1.0) - level);
            gain * level / pace.sqrt()
        });
        let source = Source::from(&Audio::new(samples.collect(), rate)?);
        let mut utterance = Utterance::new(format!("background {index}"), source);
        utterance.text = Some(String::new());
        Ok(utterance)
    };
    (0..count).map(background).collect()
}

/// Names those of the `given` whose own transcripts have a word that is to be learned.
fn warn_of_words(given: &[Utterance], train: &[Entry], progress: &dyn Progress) {
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_lowercase));
    let known = HashSet::<_>::from_iter(train.iter().flat_map(|entry| words(entry.text())));
    let has_word = |own: &&Utterance| {
        let said = words(own.text.as_deref().unwrap_or_default());
        said.iter().any(|word| known.contains(word))
    };
    let names = Vec::from_iter(given.iter().filter(has_word).map(name));
    if !names.is_empty() {
        let (count, names) = (counted(names.len(), "utterance"), a_few(&names));
        progress.warn(&format!(
            "`files.negatives` has {count} with a word of the training transcripts, which the model will learn to ignore there: {names}"
));
    }
}
