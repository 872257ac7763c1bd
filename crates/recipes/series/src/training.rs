//! From divided rows to a trained model and its scores.

use std::collections::HashMap;

use refrain_data::Moments;
use refrain_dataset::FAR;
use refrain_dataset::names::listed;
use refrain_recipes_core::{Result, Start, Trainee, ensure_data, ensure_settings, teach};
use refrain_report::words::{a_few, counted};
use refrain_train::{Outcome, Progress, Ranks, Run, save_model};

use crate::baselines::BaselineRules;
use crate::blind::weighed;
use crate::description::{APPLICATION, Description};
use crate::encoder::Encoder;
use crate::forecast::known_inputs;
use crate::segments::Gatherer;
use crate::split::{Role, Split, reach, steps_of};
use crate::spreads::Spreads;
use crate::study::{Course, SeriesTask};
use crate::{Evaluation, Predictor, Settings, Transform};

/// A finished run, with the scores of its best model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// How it went.
    pub outcome: Outcome,
    /// On the validation rows, before any refit.
    pub valid: Evaluation,
    /// On the test rows, if there are any. They took no part in training, scaling or stopping.
    pub test: Option<Evaluation>,
}

/// Fits the scalers, and trains and scores a model.
pub(crate) fn learn(
    split: Split,
    settings: &Settings,
    start: &Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Trained> {
    let series = settings.series;
    let proportional = series.horizon > 0 && series.unbiased && series.transform == Transform::None;
    let spreads = Spreads::new(&split, series.reads_targets(), proportional)?;
    let mut encoder = match start.earlier() {
        Some(Description { encoder, .. }) => {
            let known = known_inputs(&split.dataset.layout, settings)?;
            ensure_settings!(
                encoder.segments().is_none_or(|own| own.known == known),
                "the known inputs are those of the `run.init` model; leave out `columns.known`"
            );
            warn_of_other_units(&split, encoder, progress);
            encoder.clone()
        }
        None => Encoder::fit(&split, settings, &spreads, progress)?,
    };
    let is_never_negative = |&target: &usize| {
        let is_negative = |role| split.all_values(role, target).any(|value| value < 0.0);
        series.keep_sign && !is_negative(Role::Train) && !is_negative(Role::Valid)
    };
    encoder.gains.clear();
    encoder.never_negative = Vec::from_iter((0..encoder.targets.len()).filter(is_never_negative));
    encoder.check(&split.dataset, progress)?;
    let mut task = prepare(split, encoder, spreads, settings, &run, progress)?;
    if task.split.is_held_out && settings.train.refit > 0.0 {
        let is_trained = |site, step| task.is_trained(true, site, step);
        let all = reach(&task.dataset, is_trained);
        task.courses.push(Course::new(&all, settings));
    }
    // Each output has a target, a factor, and the terms of its loss.
    let description = &task.predictor.description;
    let (mut stack, mut others) = (1, 8 * description.encoder.outputs());
    // A forecaster of segments has a step for each segment of each target.
    if let Some(Gatherer { shape, .. }) = description.gatherer() {
        stack = shape.segment;
        others = stack * (8 + (shape.inputs + shape.known) / shape.targets);
    }
    let remedy = "lower `train.batch_size` or `series.window`";
    refrain_recipes_core::memory::check_batches(&task, &settings.train, stack, others, remedy)?;
    start.load(&task.parameters)?;

    let score =
        |model: &Predictor, role| model.score(&task.dataset, task.split.has_role(role), progress);
    let (outcome, (valid, test)) = teach(&task, &settings.train, run, progress, |load_saved| {
        let validated = task.calibrated()?;
        let valid = score(&validated, Role::Valid)?;
        let has_test = task.split.has(Role::Test);
        // A refitted model has seen the validation rows, so it keeps what they said before that.
        let calibration = validated.description.calibration;
        if !has_test && calibration.is_empty() {
            return Ok((weighed(&valid, &task, Role::Valid), (valid, None)));
        }
        let mut saved = task.finished(load_saved()?)?.into_owned();
        if !calibration.is_empty() {
            note_trust(&task.dataset.layout.targets, &calibration.trust, progress);
            saved.description.calibration = calibration;
            if Ranks::current().is_first() {
                let (path, description) = (&saved.path, &saved.description);
                save_model(path, APPLICATION, description, &task.parameters)?;
            }
        }
        let test = has_test.then(|| score(&saved, Role::Test)).transpose()?;
        let evidence = match &test {
            Some(test) => weighed(test, &task, Role::Test),
            None => weighed(&valid, &task, Role::Valid),
        };
        Ok((evidence, (valid, test)))
    })?;
    Ok(Trained {
        outcome,
        valid,
        test,
    })
}

fn note_trust(targets: &[String], trust: &[f64], progress: &dyn Progress) {
    let doubted = targets.iter().zip(trust).filter(|own| *own.1 < 0.5);
    let names = Vec::from_iter(doubted.map(|(name, _)| name.clone()));
    if !names.is_empty() {
        let names = a_few(&names);
        progress.note(&format!("the validation rows bear out little of the changes that the network expects, so the forecasts stay near the latest value for {names}"));
    }
}

fn warn_of_other_units(split: &Split, encoder: &Encoder, progress: &dyn Progress) {
    let targets = split.dataset.layout.targets.iter().zip(&encoder.targets);
    for (target, (name, scaler)) in targets.enumerate() {
        let values = split.all_values(Role::Train, target);
        let scaled: Moments = values.map(|value| scaler.apply(value)).collect();
        if scaled.mean().abs() > FAR || !(1.0 / (FAR * FAR)..FAR).contains(&scaled.deviation()) {
            progress.warn(&format!("{name} is on another scale than in the `run.init` model, whose scalers are kept; check its units"));
        }
    }
}

fn prepare(
    split: Split,
    encoder: Encoder,
    spreads: Spreads,
    settings: &Settings,
    run: &Run,
    progress: &dyn Progress,
) -> Result<SeriesTask> {
    let dataset = split.dataset.clone();
    let [reach, valid] = [Role::Train, Role::Valid].map(|role| split.reach(role));
    let [trained, validated, tested] = [Role::Train, Role::Valid, Role::Test].map(|role| {
        let mut count = 0;
        for (site, step) in steps_of(&split.reach(role)) {
            let chosen = split.has_role(role);
            encoder.each_observed(&dataset, site, step, chosen, |_, _| count += 1);
        }
        count
    });
    ensure_data!(
        trained > 0 && validated > 0 && (tested > 0 || !split.has(Role::Test)),
        "{}: a forecast needs rows that follow each other within the training, the validation and the test rows; there are too few",
        dataset.name
    );
    let description = Description {
        interval: settings.series.interval,
        calibration: Default::default(),
        baselines: BaselineRules::fit(&split, &encoder, &spreads, progress)?,
        layout: dataset.layout.clone(),
        transform: settings.series.transform,
        encoder,
        network: settings.model,
        imported: false,
    };

    let groups = description.encoder.groups(&description.layout);
    let mut inputs = listed(&Vec::from_iter(groups.into_iter().map(|group| group.name)));
    if description.layout.layers() > 1 {
        inputs += &format!(", over {}", counted(description.layout.layers(), "layer"));
    }
    progress.note(&format!(
        "training on {} of {}, validating on {}; the inputs are {inputs}",
        counted(trained, "value"),
        counted(reach.len(), "site"),
        counted(validated, "value"),
    ));
    let span = |(site, end)| {
        let first = (0..end).find(|&step| split.is(Role::Valid, site, step));
        (site, first.unwrap_or(0)..end)
    };
    let valid = Vec::from_iter(valid.into_iter().map(span));
    let mut tracks = HashMap::new();
    if let Some(gatherer) = description.gatherer() {
        let is_seen =
            |site, step| split.is(Role::Train, site, step) || split.is(Role::Valid, site, step);
        for (site, end) in crate::split::reach(&dataset, is_seen) {
            let encoder = &description.encoder;
            let rows = encoder.encode(&dataset, (site, 0..end), None, |_| false)?;
            tracks.insert(site, gatherer.track(&dataset, site, 0, rows));
        }
    }
    let trainee = Trainee::new(description, &settings.train, run.path())?;
    Ok(SeriesTask {
        totals: Default::default(),
        series: settings.series,
        tracks,
        predictor: Predictor::new(trainee.model),
        courses: vec![Course::new(&reach, settings)],
        spreads: settings.series.unbiased.then_some(spreads),
        parameters: trainee.parameters,
        model: trainee.network,
        dataset,
        split,
        valid,
    })
}
