//! From divided rows to a trained model and its scores.

use std::collections::HashMap;
use std::sync::Arc;

use refrain_data::Moments;
use refrain_dataset::names::listed;
use refrain_dataset::{Dataset, FAR};
use refrain_models::ForecastShape;
use refrain_recipes_core::{Result, Start, Trainee, ensure_data, ensure_settings, teach};
use refrain_report::words::{a_few, counted};
use refrain_train::{Outcome, Progress, Ranks, Run, save_model};

use crate::baselines::BaselineRules;
use crate::blind::weighed;
use crate::description::{APPLICATION, Description};
use crate::encoder::Encoder;
use crate::forecast::known_inputs;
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

/// The data of a run, and the role of each row.
pub(crate) struct Rows {
    pub dataset: Arc<Dataset>,
    pub split: Split,
    /// Whether the validation rows are taken from the training data.
    pub is_held_out: bool,
}

/// Fits the scalers, and trains and scores a model.
pub(crate) fn learn(
    rows: Rows,
    settings: &Settings,
    start: &Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Trained> {
    let (dataset, split, series) = (rows.dataset, rows.split, settings.series);
    let reads_targets = series.horizon > 0 || series.fill;
    let proportional = series.horizon > 0 && series.unbiased && series.transform == Transform::None;
    let spreads = Spreads::new(&dataset, &split, reads_targets, proportional)?;
    let mut encoder = match start.earlier() {
        Some(earlier) => {
            let mut own = earlier
                .encoder
                .forecast
                .iter()
                .flat_map(|own| &own.segments);
            let known = known_inputs(&dataset.layout, settings)?;
            ensure_settings!(
                own.all(|own| own.known == known),
                "the known inputs are those of the `run.init` model; leave out `columns.known`"
            );
            warn_of_other_units(&dataset, &split, &earlier.encoder, progress);
            earlier.encoder.clone()
        }
        None => Encoder::fit(&dataset, &split, settings, &spreads, progress)?,
    };
    let is_never_negative = |&target: &usize| {
        let is_negative = |role| {
            let sites = 0..dataset.sites.len();
            let mut values = sites.flat_map(|site| split.values(&dataset, role, site, target));
            values.any(|(_, value)| value < 0.0)
        };
        series.keep_sign && !is_negative(Role::Train) && !is_negative(Role::Valid)
    };
    encoder.gains.clear();
    encoder.never_negative = Vec::from_iter((0..encoder.targets.len()).filter(is_never_negative));
    encoder.check(&dataset, progress)?;
    let mut task = prepare(dataset, split, encoder, spreads, settings, &run, progress)?;
    if rows.is_held_out && settings.train.refit > 0.0 {
        let all = reach(&task.dataset, |site, step| {
            task.is_trained(true, site, step)
        });
        task.courses.push(Course::new(&all, settings));
    }
    // Each output has a target, a factor, and the terms of its loss.
    let description = &task.predictor.description;
    let others = 8 * description.encoder.outputs();
    // A forecaster of segments has a step for each segment of each target.
    let (stack, others) = description.gatherer().map_or((1, others), |own| {
        let ForecastShape {
            segment,
            inputs,
            known,
            targets,
            ..
        } = own.shape;
        (segment, segment * (8 + (inputs + known) / targets))
    });
    let remedy = "lower `train.batch_size` or `series.window`";
    refrain_recipes_core::memory::check_batches(&task, &settings.train, stack, others, remedy)?;
    start.load(&task.parameters)?;

    let score =
        |model: &Predictor, role| model.score(&task.dataset, task.split.has_role(role), progress);
    let evidence = |scores: &Evaluation, role| {
        let rows = (&*task.dataset, &task.split, role);
        weighed(scores, rows, task.is_by_site(), reads_targets)
    };
    let (outcome, (valid, test)) = teach(&task, &settings.train, run, progress, |load_saved| {
        let validated = task.calibrated()?;
        let valid = score(&validated, Role::Valid)?;
        let has_test = task.split.has(&task.dataset, Role::Test);
        // A refitted model has seen the validation rows, so it keeps what they said before that.
        let calibration = validated.description.calibration;
        if !has_test && calibration.is_empty() {
            return Ok((evidence(&valid, Role::Valid), (valid, None)));
        }
        let mut saved = task.finished(load_saved()?)?.into_owned();
        if !calibration.is_empty() {
            note_trust(&task.dataset.layout.targets, &calibration.trust, progress);
            saved.description.calibration = calibration;
            if Ranks::current().is_first() {
                save_model(
                    &saved.path,
                    APPLICATION,
                    &saved.description,
                    &task.parameters,
                )?;
            }
        }
        let test = has_test.then(|| score(&saved, Role::Test)).transpose()?;
        let judged = test
            .as_ref()
            .map_or((&valid, Role::Valid), |test| (test, Role::Test));
        Ok((evidence(judged.0, judged.1), (valid, test)))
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

fn warn_of_other_units(
    dataset: &Dataset,
    split: &Split,
    encoder: &Encoder,
    progress: &dyn Progress,
) {
    let targets = dataset.layout.targets.iter().zip(&encoder.targets);
    for (target, (name, scaler)) in targets.enumerate() {
        let values = split.training_values(dataset, target);
        let scaled: Moments = values.map(|value| scaler.apply(value)).collect();
        if scaled.mean().abs() > FAR || !(1.0 / (FAR * FAR)..FAR).contains(&scaled.deviation()) {
            progress.warn(&format!("{name} is on another scale than in the `run.init` model, whose scalers are kept; check its units"));
        }
    }
}

fn prepare(
    dataset: Arc<Dataset>,
    split: Split,
    encoder: Encoder,
    spreads: Spreads,
    settings: &Settings,
    run: &Run,
    progress: &dyn Progress,
) -> Result<SeriesTask> {
    let [reach, valid] = [Role::Train, Role::Valid].map(|role| split.reach(&dataset, role));
    let [trained, validated, tested] = [Role::Train, Role::Valid, Role::Test].map(|role| {
        let mut count = 0;
        for (site, step) in steps_of(&split.reach(&dataset, role)) {
            let chosen = split.has_role(role);
            encoder.each_observed(&dataset, site, step, chosen, |_, _| count += 1);
        }
        count
    });
    ensure_data!(
        trained > 0 && validated > 0 && (tested > 0 || !split.has(&dataset, Role::Test)),
        "{}: a forecast needs rows that follow each other within the training, the validation and the test rows; there are too few",
        dataset.name
    );
    let description = Description {
        interval: settings.series.interval,
        calibration: Default::default(),
        baselines: BaselineRules::fit(&dataset, &split, &encoder, &spreads, progress)?,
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
        let is_seen = |site, step| {
            [Role::Train, Role::Valid]
                .iter()
                .any(|&role| split.is(role, site, step))
        };
        for (site, end) in crate::split::reach(&dataset, is_seen) {
            let rows = description.encoder.encode(&dataset, site, 0..end)?;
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
