//! From divided utterances to a trained model.

use refrain_audio::Cache;
use refrain_recipes_core::memory::check_batches;
use refrain_recipes_core::{Result, Start, Trainee, teach};
use refrain_report::words::counted;
use refrain_train::{Digest, LoadSaved, Outcome, Progress, Ranks, Run};

use crate::augment::Augmenter;
use crate::ctc_task::CtcTask;
use crate::encoder::Encoder;
use crate::examples::Examples;
use crate::frame_task::FrameTask;
use crate::front_end::FrontEnd;
use crate::recognizer::{Description, Output, Recognizer};
use crate::screening::{Entry, Split};
use crate::spelling::Spelling;
use crate::targets::{Kind, spell};
use crate::{Decoding, Settings};

/// The parameters that have a row for each class.
const HEAD: [&str; 2] = ["fc1.weight", "fc1.bias"];

/// The usable utterances of a run, with their features.
#[derive(Clone)]
pub(crate) struct Speech {
    pub split: Split,
    pub cache: Cache,
    pub kind: Kind,
    pub spelling: Option<Spelling>,
    /// For each utterance, the first with the same sound.
    pub copies: Vec<usize>,
    /// Whether the validation utterances are taken from the training data.
    pub is_held_out: bool,
    /// The audio to reject: that to train on, and that to validate on.
    pub negatives: [Vec<Entry>; 2],
    pub encoder: Option<Encoder>,
    /// What else a resumed run must find unchanged.
    pub others: Vec<(&'static str, Digest)>,
}

/// Builds a model for `speech`, and trains and scores it.
pub(crate) fn learn(
    speech: Speech,
    settings: &Settings,
    start: &Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let examples = assemble(speech, settings, start, &run, progress)?;
    let description = &examples.recognizer.description;
    let vocabulary = description.output.vocabulary().cloned();
    let remedy = match settings.input.batch_frames {
        0 => "lower `train.batch_size`, cut long utterances",
        _ => "lower input.batch_frames, cut long utterances",
    };
    // The convolutions' outputs, before and after pooling.
    let convolved = 2 * settings.model.channels * description.front_end.raw_width;
    let stack = settings.input.stack;
    let Some(vocabulary) = vocabulary else {
        let task = FrameTask { examples };
        check_batches(&task, &settings.train, stack, convolved, remedy)?;
        let judge = |_: LoadSaved| Ok((task.evidence()?, ()));
        return Ok(teach(&task, &settings.train, run, progress, judge)?.0);
    };
    let spoken = examples.train.iter().filter(|entry| !entry.is_negative);
    let lengths = spoken.map(|entry| entry.target.len().max(1));
    let recognizer = &examples.recognizer;
    let transcriber = recognizer.transcriber(&Decoding::default(), progress)?;
    let task = CtcTask {
        symbols: lengths.clone().sum::<usize>() as f64 / lengths.count() as f64,
        decoder: transcriber.decoder,
        examples,
        vocabulary,
    };
    // CTC holds every logit and its gradient.
    let others = convolved + 2 * task.vocabulary.classes();
    check_batches(&task, &settings.train, stack, others, remedy)?;
    let path = Run::model_of(run.path());
    let judge = |load_saved: LoadSaved| {
        // A refitted model has heard the validation data, so it keeps what that said before.
        let heard = task.hear_held_out()?;
        let (evidence, odds) = (task.evidence(&heard), task.odds(&heard));
        load_saved()?;
        if settings.output.calibrate && Ranks::current().is_first() {
            task.examples.save(&path, Some(odds))?;
        }
        Ok((evidence, ()))
    };
    Ok(teach(&task, &settings.train, run, progress, judge)?.0)
}

/// For each of its `own` classes, the row in an `earlier` model. Frame labels have no names, so they
/// are the same only if there are as many.
fn rows_in(earlier: &Output, own: &Output) -> Vec<Option<usize>> {
    match (own, earlier) {
        (Output::Text(own), Output::Text(earlier)) => own.classes_in(earlier),
        (Output::Labels { counts }, Output::Labels { counts: earlier })
            if counts.len() == earlier.len() =>
        {
            (0..counts.len()).map(Some).collect()
        }
        _ => vec![None; own.classes()],
    }
}

fn assemble(
    speech: Speech,
    settings: &Settings,
    start: &Start<Description>,
    run: &Run,
    progress: &dyn Progress,
) -> Result<Examples> {
    let (mut split, [trained, held]) = (speech.split, speech.negatives);
    split.train.extend(trained);
    split.valid.extend(held);
    let mut returning = match speech.is_held_out && settings.train.refit > 0.0 {
        true => split.valid.clone(),
        false => Vec::new(),
    };
    let output = match speech.kind {
        Kind::Text(lexicon) => {
            let earlier = start.earlier().and_then(|own| own.output.vocabulary());
            let (split, returning) = (&mut split, &mut returning);
            let mut vocabulary = spell(split, returning, lexicon, settings, earlier, progress)?;
            vocabulary.spelling = speech.spelling;
            Output::Text(vocabulary)
        }
        Kind::Labels(classes) => {
            let mut counts = vec![0; classes];
            let entries = split.train.iter().chain(&returning);
            for &label in entries.flat_map(|entry| &entry.target) {
                counts[label as usize] += 1;
            }
            Output::Labels { counts }
        }
    };
    let Split { mut train, valid } = split;
    let front_end = match start.earlier() {
        // The weights expect their input on the scale that they were trained on.
        Some(earlier) => earlier.front_end.clone(),
        None => FrontEnd::fit(settings, &train, &speech.cache, speech.encoder)?,
    };
    for entry in train.iter().chain(&valid) {
        front_end.check(&entry.utterance, entry.cached.width)?;
    }
    let longest = train.iter().map(Entry::frames).max().unwrap_or(0);
    let description = Description {
        front_end,
        network: settings.model,
        output,
        longest,
        odds: None,
    };
    let trainee = Trainee::new(description, &settings.train, run.path())?;
    let (description, parameters) = (&trainee.model.description, trainee.parameters);
    let (outputs, noun) = match &description.output {
        Output::Text(vocabulary) => (vocabulary.symbols.len(), vocabulary.units.noun()),
        Output::Labels { counts } => (counts.len(), "label"),
    };
    let known = |earlier: &Description| rows_in(&earlier.output, &description.output);
    start.load_with_classes(&parameters, HEAD, known, noun, progress)?;
    let spoken = train.iter().filter(|entry| !entry.is_negative);
    let frames: usize = spoken.clone().map(Entry::frames).sum();
    let minutes = frames as f64 * settings.features.frame_seconds() / 60.0;
    let source = match description.front_end.archives {
        true => "in archives".into(),
        false => format!("at {} Hz", settings.features.sample_rate),
    };
    progress.note(&format!(
        "training {} on {} ({minutes:.1} minutes {source}) with {}, validating on {}",
        counted(parameters.count(), "parameter"),
        counted(spoken.count(), "utterance"),
        counted(outputs, noun),
        valid.len(),
    ));
    let (recognizer, own) = (Recognizer::new(trainee.model)?, train.len());
    train.extend(returning);
    Ok(Examples {
        augmenter: Augmenter::new(&settings.augment, &recognizer)?,
        own,
        is_held_out: speech.is_held_out,
        recognizer,
        parameters,
        model: trainee.network,
        settings: settings.clone(),
        cache: speech.cache,
        train,
        valid,
    })
}
