//! From a corpus to a trained model.

use anyhow::{Result, ensure};
use refrain_audio::{Cache, Cached, Extractor, Utterance};
use refrain_report::words::{a_few, counted};
use refrain_tensor::ctc_min_frames;
use refrain_train::{Outcome, Overrides, Progress, Run, train_and_judge};

use super::augment::Augmenter;
use super::corpus::{name, transcripts};
use super::ctc_task::CtcTask;
use super::examples::Examples;
use super::frame_labels::Alignments;
use super::frame_task::FrameTask;
use super::front_end::FrontEnd;
use super::lexicon::Lexicon;
use super::pretrained::Pretrained;
use super::recognizer::{Description, Output, Recognizer};
use super::screening::{Entry, Split, screen};
use super::spelling::Spelling;
use super::vocabulary::Vocabulary;
use super::{Corpus, Decoding, LossKind, Settings};
use crate::holdout::fit_to_few;
use crate::starting::{averaged, new_parameters};

/// The most steps × symbols of one utterance: about ten minutes of speech.
const MOST_CTC_CELLS: usize = 1 << 27;

/// Trains a model in `run`, or goes on with it. Settings that `overrides` does not give are those
/// of the model that `run.init` names, or else fitted to the corpus.
pub fn train(
    corpus: &Corpus,
    overrides: &Overrides,
    mut run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let (file, bare, overrides) =
        crate::exchange::initial::<Description>(&mut run, overrides, progress)?;
    let overrides = &overrides;
    let pretrained = file.as_deref().map(Pretrained::open).transpose()?;
    let mut defaults = Settings::fitted(
        &corpus.train,
        &overrides.apply(&Settings::unfitted())?,
        progress,
    );
    pretrained
        .iter()
        .for_each(|pretrained| pretrained.lend_settings(&mut defaults));
    let settings = overrides.apply(&defaults)?;
    settings.validate()?;
    match &pretrained {
        Some(pretrained) => pretrained.check(&settings)?,
        None if settings.train.freeze.is_empty() || bare.is_some() => (),
        None => progress.warn("without --init, the frozen weights keep their random values"),
    }

    let normalized = normalized(corpus, &settings, pretrained.as_ref(), progress);
    let (corpus, spelling) = normalized
        .as_ref()
        .map_or((corpus, None), |(corpus, spelling)| {
            (corpus, Some(*spelling))
        });
    let cache = open_cache(corpus, &settings, progress)?;
    let (mut split, kind) = match settings.output.loss {
        LossKind::Ctc => with_transcripts(corpus, &settings, &cache, progress)?,
        LossKind::Frame => with_alignments(corpus, &settings, &cache, progress)?,
    };
    let (copies, is_held_out) = (split.originals(&cache)?, split.valid.is_empty());
    if split.has_few(&copies) {
        fit_to_few(&mut defaults.train, &settings.train, is_held_out);
    }
    if settings.output.loss == LossKind::Ctc {
        defaults.train.average = averaged(&settings.train);
    }
    let settings = overrides.apply(&defaults)?;
    run.declare(&settings, &split.inventory())?;
    split.hold_out(&copies, &settings, progress)?;
    let mut returning = if is_held_out && settings.train.refit > 0.0 {
        split.valid.clone()
    } else {
        Vec::new()
    };
    let output = match kind {
        Kind::Text(lexicon) => {
            let vocabulary = spell(
                &mut split,
                &mut returning,
                lexicon,
                &settings,
                pretrained.as_ref(),
                progress,
            )?;
            Output::Text(Vocabulary {
                spelling,
                ..vocabulary
            })
        }
        Kind::Labels(classes) => {
            let mut counts = vec![0; classes];
            split
                .train
                .iter()
                .chain(&returning)
                .flat_map(|entry| &entry.target)
                .for_each(|&label| counts[label as usize] += 1);
            Output::Labels { counts }
        }
    };

    let mut examples = assemble(
        split,
        cache,
        output.clone(),
        settings.clone(),
        pretrained.as_ref(),
        progress,
    )?;
    examples.is_held_out = is_held_out;
    examples.train.extend(returning);
    bare.map(|bare| bare.load_into(&examples.parameters))
        .transpose()?;
    let Output::Text(vocabulary) = output else {
        let task = FrameTask { examples };
        return train_and_judge(&task, &settings.train, run, progress, |_| task.evidence());
    };
    let symbols: usize = examples
        .train
        .iter()
        .map(|entry| entry.target.len().max(1))
        .sum();
    let task = CtcTask {
        symbols: symbols as f64 / examples.train.len() as f64,
        decoder: examples
            .recognizer
            .transcriber(&Decoding::default(), progress)?
            .decoder,
        examples,
        vocabulary,
    };
    train_and_judge(&task, &settings.train, run, progress, |_| task.evidence())
}

/// The corpus in one case and without punctuation, if the settings ask for that.
fn normalized(
    corpus: &Corpus,
    settings: &Settings,
    pretrained: Option<&Pretrained>,
    progress: &dyn Progress,
) -> Option<(Corpus, Spelling)> {
    if !settings.output.normalize || settings.output.loss != LossKind::Ctc {
        return None;
    }
    let texts = corpus
        .train
        .iter()
        .filter_map(|utterance| utterance.text.as_deref());
    let spelling = pretrained
        .and_then(Pretrained::spelling)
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
            "normalising {}, such as {first:?} to {:?}; --as-written keeps their case and punctuation",
            counted(changed.len(), "transcript"),
            spelling.apply(first)
        ));
    }
    Some((corpus, spelling))
}

/// What is known of the output before anything is held out.
enum Kind {
    Text(Lexicon),
    Labels(usize),
}

fn open_cache(corpus: &Corpus, settings: &Settings, progress: &dyn Progress) -> Result<Cache> {
    let extractor = Extractor::new(&settings.features)?;
    let open = |folder| Cache::new(folder, extractor.clone(), settings.augment.variations());
    Ok(open(corpus.cache.as_deref()).or_else(|error| {
        progress.warn(&format!("keeping the features in memory: {error}"));
        open(None)
    })?)
}

fn with_transcripts(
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
        .map(|path| anyhow::Ok((path, Lexicon::read(path, &texts)?)))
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

fn with_alignments(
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
fn spell(
    split: &mut Split,
    returning: &mut Vec<Entry>,
    lexicon: Lexicon,
    settings: &Settings,
    pretrained: Option<&Pretrained>,
    progress: &dyn Progress,
) -> Result<Vocabulary> {
    let texts = Vec::from_iter(split.train.iter().chain(&*returning).map(Entry::text));
    ensure!(
        texts.iter().any(|text| !text.trim().is_empty()),
        "every training transcript is empty"
    );
    let mut vocabulary = Vocabulary::of(&settings.output, lexicon, &texts)?;
    if let Some(Output::Text(earlier)) =
        pretrained.map(|pretrained| &pretrained.description().output)
    {
        vocabulary = vocabulary.joined(earlier);
    }
    vocabulary.warn_of_unknown(
        &Vec::from_iter(split.valid.iter().map(Entry::text)),
        progress,
    );

    for entry in split.train.iter_mut().chain(&mut *returning) {
        entry.target = vocabulary
            .encode(entry.text())
            .map_err(|part| anyhow::anyhow!("{}: {part:?} cannot be a symbol", entry.name()))?;
    }
    for entry in split.train.iter().chain(&split.valid) {
        let (steps, symbols) = (
            entry.frames().div_ceil(settings.input.stack),
            vocabulary
                .encode(entry.text())
                .map_or(0, |target| target.len()),
        );
        ensure!(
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
        "; a lower --stack gives the model more steps"
    } else {
        ""
    };
    ensure!(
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

fn assemble(
    Split { train, valid }: Split,
    cache: Cache,
    output: Output,
    settings: Settings,
    pretrained: Option<&Pretrained>,
    progress: &dyn Progress,
) -> Result<Examples> {
    let front_end = match pretrained {
        // The weights expect their input on the scale that they were trained on.
        Some(pretrained) => pretrained.description().front_end.clone(),
        None => FrontEnd::fit(&settings, &train, &cache)?,
    };
    train
        .iter()
        .chain(&valid)
        .try_for_each(|entry| front_end.check(&entry.utterance, entry.cached.width))?;
    let longest = train.iter().map(Entry::frames).max().unwrap_or(0);
    let description = Description {
        front_end,
        network: settings.model,
        output,
        longest,
    };
    let parameters = new_parameters(&description, &settings.train)?;
    let model = description.build(parameters.builder())?;
    if let Some(pretrained) = pretrained {
        pretrained.load_into(&parameters, &description.output, progress)?;
    }
    progress.note(&format!(
        "training {} on {} ({:.1} minutes{}) with {}, validating on {}",
        counted(parameters.count(), "parameter"),
        counted(train.len(), "utterance"),
        train.iter().map(Entry::frames).sum::<usize>() as f64 * settings.features.frame_seconds()
            / 60.0,
        if description.front_end.archives {
            " in archives".into()
        } else {
            format!(" at {} Hz", settings.features.sample_rate)
        },
        match &description.output {
            Output::Text(vocabulary) => counted(vocabulary.symbols.len(), vocabulary.units.noun()),
            Output::Labels { counts } => counted(counts.len(), "label"),
        },
        valid.len(),
    ));
    let detached = description.build(parameters.detached())?;
    let recognizer = Recognizer::new(description, detached)?;
    Ok(Examples {
        augmenter: Augmenter::new(&settings.augment, &recognizer)?,
        own: train.len(),
        is_held_out: false,
        recognizer,
        parameters,
        model,
        settings,
        cache,
        train,
        valid,
    })
}
