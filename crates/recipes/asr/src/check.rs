//! What a corpus holds, and all that is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use refrain_audio::{FeatureConfig, Listing, Measured, Reading, Subset, measure_all};
use refrain_recipes_core::Result;
use refrain_train::Progress;

use crate::corpus::name;
use crate::screening::{commonest, odd_width};

/// Hardly anyone says more characters in a second.
const FASTEST_SPEECH: f64 = 40.0;

/// The result of [`check`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Checked {
    /// The length in seconds of each utterance that can be read, in ascending order. A frame in
    /// an archive counts as 10 ms.
    pub seconds: Vec<f64>,
    /// The utterances at each sample rate.
    pub rates: BTreeMap<u32, usize>,
    /// The utterances in archives, by their values in a frame.
    pub widths: BTreeMap<usize, usize>,
    /// The number of speakers who are named.
    pub speakers: usize,
    /// The words in the transcripts.
    pub words: usize,
    /// How many of them differ.
    pub vocabulary: usize,
    /// The characters that they have.
    pub characters: String,
    /// What is wrong with each entry that training would skip.
    pub faults: Vec<String>,
    /// What is doubtful.
    pub warnings: Vec<String>,
}

/// Reads every entry of some corpora to its end.
pub fn check(
    paths: &[impl AsRef<Path>],
    reading: Reading,
    progress: &dyn Progress,
) -> Result<Checked> {
    let all = paths.iter().map(|path| Listing::read(path, reading));
    check_listing(&all.collect::<Result<_, _>>()?, progress)
}

/// The same for entries that have been listed.
pub fn check_listing(listing: &Listing, progress: &dyn Progress) -> Result<Checked> {
    let texts = |errors: &[refrain_audio::Error]| errors.iter().map(ToString::to_string).collect();
    let mut checked = Checked {
        faults: texts(&listing.faults),
        warnings: texts(&listing.strays),
        ..Checked::default()
    };
    let (utterances, standard) = (&listing.utterances, FeatureConfig::default());
    let has_text = utterances.iter().any(|utterance| utterance.text.is_some());
    if !has_text {
        checked.warnings.push("there are no transcripts".into());
    }

    progress.begin("checking", utterances.len());
    let measured = measure_all(utterances, || progress.advance(1, ""));
    let mut ids = BTreeSet::new();
    progress.end();
    let width = |measured: &Measured| match *measured {
        Measured::Features { width, .. } => Some(width),
        _ => None,
    };
    let usual = commonest(measured.iter().flatten().filter_map(width)).unwrap_or(0);
    for (utterance, measured) in utterances.iter().zip(measured) {
        let needs_text = has_text && utterance.subset != Some(Subset::Untranscribed);
        if needs_text && let Err(fault) = utterance.transcript() {
            checked.faults.push(fault.to_string());
        }
        let (seconds, silent) = match measured {
            Ok(Measured::Audio {
                seconds,
                rate,
                silent,
            }) => {
                *checked.rates.entry(rate).or_default() += 1;
                (seconds, silent)
            }
            Ok(Measured::Features { frames, width }) => {
                *checked.widths.entry(width).or_default() += 1;
                if width != usual {
                    checked.faults.push(odd_width(utterance, width, usual));
                }
                (frames as f64 * standard.frame_seconds(), false)
            }
            other => {
                let fault = other.err().map(|fault| fault.to_string());
                checked.faults.extend(fault);
                continue;
            }
        };
        checked.seconds.push(seconds);
        let characters = utterance.text.as_ref().map(|text| text.chars().count());
        let is_brief = seconds * 1000.0 < standard.window_ms;
        let is_hurried = characters.unwrap_or(0) as f64 > FASTEST_SPEECH * seconds;
        let doubts = [
            (is_brief, "it is shorter than one window"),
            (silent, "it is digital silence"),
            (characters == Some(0), "its transcript is empty"),
            (is_hurried, "it is too short for its transcript"),
            (!ids.insert(&utterance.id), "its id is used already"),
        ];
        if let Some((_, doubt)) = doubts.iter().find(|(holds, _)| *holds) {
            let name = name(utterance);
            checked.warnings.push(format!("{name}: {doubt}"));
        }
    }
    checked.seconds.sort_by(f64::total_cmp);
    let speakers = utterances.iter().flat_map(|utterance| &utterance.speaker);
    checked.speakers = BTreeSet::from_iter(speakers).len();
    let transcripts = utterances.iter().flat_map(|utterance| &utterance.text);
    let words = transcripts.flat_map(|text| text.split_whitespace());
    let vocabulary = BTreeSet::from_iter(words.clone());
    (checked.words, checked.vocabulary) = (words.count(), vocabulary.len());
    let characters = BTreeSet::from_iter(vocabulary.iter().flat_map(|word| word.chars()));
    checked.characters = String::from_iter(characters);
    Ok(checked)
}
