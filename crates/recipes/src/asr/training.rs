//! From a corpus to a trained model.

use anyhow::{Result, ensure};
use refrain_audio::{Features, Utterance};
use refrain_report::words::{a_few, counted};
use refrain_tensor::{Seed, ctc_min_frames};
use refrain_train::{Outcome, Overrides, Progress, Run};

use super::corpus::{name, transcripts};
use super::front_end::FrontEnd;
use super::pretrained::Pretrained;
use super::recogniser::{Description, Recogniser};
use super::task::{CtcTask, TrainingExample, ValidationExample};
use super::vocabulary::Vocabulary;
use super::{Corpus, Settings};
use crate::starting::new_parameters;

/// Trains a model in `run`, or goes on with it. Settings that `overrides` does not give are those
/// of the model that `run.init` names, or else fitted to the corpus.
pub fn train(
    corpus: &Corpus,
    overrides: &Overrides,
    mut run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    transcripts(corpus.train.iter().chain(&corpus.valid), progress)?;
    let pretrained = run
        .initial_model(overrides)?
        .as_deref()
        .map(Pretrained::open)
        .transpose()?;
    let mut defaults = Settings::fitted(&corpus.train);
    pretrained
        .iter()
        .for_each(|pretrained| pretrained.lend_settings(&mut defaults));
    let settings = overrides.apply(&defaults)?;
    settings.validate()?;

    match &pretrained {
        Some(pretrained) => pretrained.check(&settings)?,
        None if settings.train.freeze.is_empty() => (),
        None => progress.warn("without --init, the frozen weights keep their random values"),
    }
    run.declare(&settings, &corpus.inventory(progress)?)?;
    let corpus =
        corpus.with_validation(Seed::new(settings.train.seed).named("holdout"), progress)?;
    let task = prepare(&corpus, &settings, pretrained.as_ref(), progress)?;
    Ok(refrain_train::train(&task, &settings.train, run, progress)?)
}

fn prepare(
    corpus: &Corpus,
    settings: &Settings,
    pretrained: Option<&Pretrained>,
    progress: &dyn Progress,
) -> Result<CtcTask> {
    let texts = corpus
        .train
        .iter()
        .map(Utterance::transcript)
        .collect::<Result<Vec<_>, _>>()?;
    let vocabulary = Vocabulary::of(settings.text.units, &texts);
    ensure!(
        vocabulary.classes() > 1,
        "every training transcript is empty"
    );
    let (vocabulary, (front_end, frames)) = match pretrained.map(Pretrained::description) {
        // The weights expect their input on the scale that they were trained on.
        Some(earlier) => (
            vocabulary.joined(&earlier.vocabulary),
            (
                earlier.front_end.clone(),
                earlier.front_end.frames(&corpus.train, progress)?,
            ),
        ),
        None => (
            vocabulary,
            FrontEnd::fit(
                settings.features.clone(),
                settings.input.stack,
                &corpus.train,
                progress,
            )?,
        ),
    };
    let valid = corpus
        .valid
        .iter()
        .zip(front_end.frames(&corpus.valid, progress)?);
    let valid = valid.map(|(utterance, frames)| {
        Ok(ValidationExample {
            id: utterance.id.clone(),
            frames,
            text: utterance.transcript()?.to_owned(),
        })
    });
    let valid = valid.collect::<Result<Vec<_>>>()?;

    vocabulary.warn_of_unknown(
        &valid
            .iter()
            .map(|example| example.text.as_str())
            .collect::<Vec<_>>(),
        progress,
    );
    let description = Description {
        front_end,
        network: settings.model,
        vocabulary,
    };
    let train = training_examples(&description, &corpus.train, frames, progress)?;
    let parameters = new_parameters(&settings.train);
    let model = description.build(parameters.builder())?;
    if let Some(pretrained) = pretrained {
        pretrained.load_into(&parameters, &description.vocabulary, progress)?;
    }
    let frames: usize = train.iter().map(|example| example.frames.frames()).sum();
    progress.note(&format!(
        "training {} on {} ({:.1} minutes at {} Hz) with {}, validating on {}",
        counted(parameters.count(), "parameter"),
        counted(train.len(), "utterance"),
        frames as f64 * settings.features.frame_seconds() / 60.0,
        settings.features.sample_rate,
        counted(
            description.vocabulary.classes() - 1,
            settings.text.units.noun()
        ),
        valid.len(),
    ));
    let recogniser = Recogniser {
        model: description.build(parameters.detached())?,
        description,
    };
    Ok(CtcTask {
        parameters,
        model,
        recogniser,
        masking: settings.masking,
        train,
        valid,
    })
}

/// The utterances that CTC can learn from. The others are named in a warning.
fn training_examples(
    description: &Description,
    utterances: &[Utterance],
    frames: Vec<Features>,
    progress: &dyn Progress,
) -> Result<Vec<TrainingExample>> {
    let (mut examples, mut too_short) = (Vec::new(), Vec::new());
    for (utterance, frames) in utterances.iter().zip(frames) {
        let target = description.vocabulary.encode(utterance.transcript()?);
        match target
            .filter(|target| description.front_end.steps(&frames) >= ctc_min_frames(target).max(1))
        {
            Some(target) => examples.push(TrainingExample {
                name: name(utterance),
                frames,
                target,
            }),
            None => too_short.push(name(utterance)),
        }
    }
    let advice = if description.front_end.stack > 1 {
        "; a lower --stack gives the model more steps"
    } else {
        ""
    };
    ensure!(
        !examples.is_empty(),
        "every utterance is too short for its transcript: {}{advice}",
        a_few(&too_short)
    );
    if !too_short.is_empty() {
        let count = counted(too_short.len(), "utterance");
        progress.warn(&format!(
            "skipping {count} too short for the transcript: {}{advice}",
            a_few(&too_short)
        ));
    }
    Ok(examples)
}
