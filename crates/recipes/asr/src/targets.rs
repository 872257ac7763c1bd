//! What each utterance is to teach: the symbols of its transcript, or a label for each frame.

use refrain_audio::{Cache, Cached, Utterance};
use refrain_recipes_core::{Error, Result, ensure_data, fault};
use refrain_report::words::{a_few, counted};
use refrain_tensor::ctc_min_frames;
use refrain_train::Progress;

use crate::corpus::{name, transcripts};
use crate::frame_labels::Alignments;
use crate::lexicon::Lexicon;
use crate::screening::{Entry, Split, screen};
use crate::spelling::Spelling;
use crate::vocabulary::Vocabulary;
use crate::{Corpus, LossKind, Settings};

/// The most steps × symbols of one utterance: about ten minutes of speech.
const MOST_CTC_CELLS: usize = 1 << 27;

/// What is known of the output before anything is held out.
pub(crate) enum Kind {
    Text(Lexicon),
    Labels(usize),
}

/// The corpus in one case and without punctuation, if the settings ask for that.
pub(crate) fn normalized(
    corpus: &Corpus,
    settings: &Settings,
    earlier: Option<&Vocabulary>,
    progress: &dyn Progress,
) -> Option<(Corpus, Spelling)> {
    if !settings.output.normalize || settings.output.loss != LossKind::Ctc {
        return None;
    }
    let texts = corpus
        .train
        .iter()
        .filter_map(|utterance| utterance.text.as_deref());
    let spelling = earlier
        .and_then(|earlier| earlier.spelling)
        .unwrap_or_else(|| Spelling::of(texts));
    let (mut corpus, mut changed) = (corpus.clone(), Vec::new());
    for text in corpus
        .train
        .iter_mut()
        .chain(&mut corpus.valid)
        .flat_map(|utterance| &mut utterance.text)
    {
        let written = std::mem::replace(text, spelling.apply(text));
        changed
            .extend((!written.split_whitespace().eq(text.split_whitespace())).then_some(written));
    }
    if let Some(first) = changed.first() {
        progress.note(&format!(
            "normalising {}, such as {first:?} to {:?}; `output.normalize = false` keeps their case and punctuation",
            counted(changed.len(), "transcript"),
            spelling.apply(first)
        ));
    }
    Some((corpus, spelling))
}

pub(crate) fn with_transcripts(
    corpus: &Corpus,
    settings: &Settings,
    cache: &Cache,
    progress: &dyn Progress,
) -> Result<(Split, Kind)> {
    let with_text = || {
        corpus
            .train
            .iter()
            .chain(&corpus.valid)
            .filter(|utterance| utterance.text.is_some())
    };
    let texts = transcripts(with_text(), progress)?;
    if let Some(first) = corpus.train.first().filter(|_| texts.is_empty()) {
        first.transcript()?;
    }
    let lexicon = settings
        .files
        .lexicon
        .as_ref()
        .map(|path| Ok::<_, Error>((path, Lexicon::read(path, &texts)?)))
        .transpose()?;
    // The phones stand in the inventory, so that a changed lexicon is noticed on resuming.
    let phones = |utterance: &Utterance, _: &Cached| {
        let text = utterance.transcript().map_err(|fault| fault.to_string())?;
        let mut phones = Vec::new();
        for (word, (path, lexicon)) in text.split_whitespace().zip(lexicon.iter().cycle()) {
            let absent = || format!("{}: {word:?} is not in {}", name(utterance), path.display());
            phones.extend(
                lexicon
                    .pronunciations(word)
                    .first()
                    .ok_or_else(absent)?
                    .chars()
                    .map(u32::from),
            );
        }
        Ok(phones)
    };
    let split = screen(corpus, cache, progress, |utterance, cached| {
        Ok(phones(utterance, cached))
    })?;
    Ok((
        split,
        Kind::Text(lexicon.map(|(_, lexicon)| lexicon).unwrap_or_default()),
    ))
}

pub(crate) fn with_alignments(
    corpus: &Corpus,
    settings: &Settings,
    cache: &Cache,
    progress: &dyn Progress,
) -> Result<(Split, Kind)> {
    let alignments = Alignments::read(&settings.files.alignments)?;
    let classes = Some(settings.output.classes)
        .filter(|&classes| classes > 0)
        .unwrap_or_else(|| alignments.classes());
    let split = screen(corpus, cache, progress, |utterance, cached| {
        alignments.of(utterance, cached.frames[0], classes)
    })?;
    Ok((split, Kind::Labels(classes)))
}

/// Gives each entry for training, and each that is `returning` to it, the classes of its
/// transcript. Those that CTC cannot learn from are named and left out.
pub(crate) fn spell(
    split: &mut Split,
    returning: &mut Vec<Entry>,
    lexicon: Lexicon,
    settings: &Settings,
    earlier: Option<&Vocabulary>,
    progress: &dyn Progress,
) -> Result<Vocabulary> {
    let texts = Vec::from_iter(split.train.iter().chain(&*returning).map(Entry::text));
    ensure_data!(
        texts.iter().any(|text| !text.trim().is_empty()),
        "every training transcript is empty"
    );
    let mut vocabulary = Vocabulary::of(&settings.output, lexicon, &texts)?;
    if let Some(earlier) = earlier {
        vocabulary = vocabulary.joined(earlier);
    }
    vocabulary.warn_of_unknown(
        &Vec::from_iter(split.valid.iter().map(Entry::text)),
        progress,
    );

    for entry in split.train.iter_mut().chain(&mut *returning) {
        entry.target = vocabulary
            .encode(entry.text())
            .map_err(|part| fault!(Data, "{}: {part:?} cannot be a symbol", entry.name()))?;
    }
    for entry in split.train.iter().chain(&split.valid) {
        let steps = entry.frames().div_ceil(settings.input.stack);
        let symbols = vocabulary
            .encode(entry.text())
            .map_or(0, |target| target.len());
        ensure_data!(
            steps.saturating_mul(symbols.min(steps)) <= MOST_CTC_CELLS,
            "{}: {steps} steps times {symbols} symbols are over {MOST_CTC_CELLS}, which is too long for CTC; cut it into segments",
            entry.name()
        );
    }
    let is_too_short = |entry: &mut Entry| {
        entry.frames().div_ceil(settings.input.stack) < ctc_min_frames(&entry.target).max(1)
    };
    let too_short = Vec::from_iter(
        split
            .train
            .extract_if(.., is_too_short)
            .chain(returning.extract_if(.., is_too_short))
            .map(|entry| entry.name()),
    );
    let advice = if settings.input.stack > 1 {
        "; a lower `input.stack` gives the model more steps"
    } else {
        ""
    };
    ensure_data!(
        !split.train.is_empty(),
        "every utterance is too short for its transcript: {}{advice}",
        a_few(&too_short)
    );
    if !too_short.is_empty() {
        progress.warn(&format!(
            "skipping {} too short for the transcript: {}{advice}",
            counted(too_short.len(), "utterance"),
            a_few(&too_short)
        ));
    }
    Ok(vocabulary)
}
