//! What each utterance is to teach: the symbols of its transcript, or a label for each frame.

use refrain_audio::{Cache, Utterance};
use refrain_recipes_core::{Result, ensure_data, fault};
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
#[derive(Clone)]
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
    let texts = corpus.train.iter().filter_map(|own| own.text.as_deref());
    let inherited = earlier.and_then(|earlier| earlier.spelling);
    let spelling = inherited.unwrap_or_else(|| Spelling::of(texts));
    let (mut corpus, mut changed) = (corpus.clone(), Vec::new());
    let utterances = corpus.train.iter_mut().chain(&mut corpus.valid);
    for text in utterances.flat_map(|utterance| &mut utterance.text) {
        let written = std::mem::replace(text, spelling.apply(text));
        if written.split_whitespace().ne(text.split_whitespace()) {
            changed.push(written);
        }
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
    let all = corpus.train.iter().chain(&corpus.valid);
    let texts = transcripts(all.filter(|utterance| utterance.text.is_some()), progress)?;
    if let Some(first) = corpus.train.first().filter(|_| texts.is_empty()) {
        first.transcript()?;
    }
    let path = settings.files.lexicon.as_ref();
    let lexicon = path.map(|path| Lexicon::read(path, &texts)).transpose()?;
    let lexicon = lexicon.unwrap_or_default();
    // The phones stand in the inventory, so that a changed lexicon is noticed on resuming.
    let phones = |utterance: &Utterance| {
        let text = utterance.transcript().map_err(|fault| fault.to_string())?;
        let mut phones = Vec::new();
        let Some(path) = path else { return Ok(phones) };
        for word in text.split_whitespace() {
            let absent = || format!("{}: {word:?} is not in {}", name(utterance), path.display());
            let first = lexicon.pronunciations(word).first().ok_or_else(absent)?;
            phones.extend(first.chars().map(u32::from));
        }
        Ok(phones)
    };
    let split = screen(corpus, cache, progress, |own, _| Ok(phones(own)))?;
    Ok((split, Kind::Text(lexicon)))
}

pub(crate) fn with_alignments(
    corpus: &Corpus,
    settings: &Settings,
    cache: &Cache,
    progress: &dyn Progress,
) -> Result<(Split, Kind)> {
    let alignments = Alignments::read(&settings.files.alignments, settings.output.classes)?;
    let classes = match settings.output.classes {
        0 => alignments.classes(),
        given => given,
    };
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
    let references = Vec::from_iter(split.valid.iter().map(Entry::text));
    vocabulary.warn_of_unknown(&references, progress);

    for entry in split.train.iter_mut().chain(&mut *returning) {
        entry.target = vocabulary
            .encode(entry.text())
            .map_err(|part| fault!(Data, "{}: {part:?} cannot be a symbol", entry.name()))?;
    }
    for entry in split.train.iter().chain(&split.valid) {
        let steps = entry.frames().div_ceil(settings.input.stack);
        let symbols = vocabulary.encode(entry.text()).unwrap_or_default().len();
        ensure_data!(
            steps.saturating_mul(symbols.min(steps)) <= MOST_CTC_CELLS,
            "{}: {steps} steps times {symbols} symbols are over {MOST_CTC_CELLS}, which is too long for CTC; cut it into segments",
            entry.name()
        );
    }
    let is_too_short = |entry: &mut Entry| {
        entry.frames().div_ceil(settings.input.stack) < ctc_min_frames(&entry.target).max(1)
    };
    let mut skipped = Vec::from_iter(split.train.extract_if(.., is_too_short));
    skipped.extend(returning.extract_if(.., is_too_short));
    let names = a_few(&Vec::from_iter(skipped.iter().map(Entry::name)));
    let advice = match settings.input.stack {
        2.. => "; a lower `input.stack` gives the model more steps",
        _ => "",
    };
    ensure_data!(
        !split.train.is_empty(),
        "every utterance is too short for its transcript: {names}{advice}"
    );
    if !skipped.is_empty() {
        let count = counted(skipped.len(), "utterance");
        progress.warn(&format!(
            "skipping {count} too short for the transcript: {names}{advice}"
        ));
    }
    Ok(vocabulary)
}
