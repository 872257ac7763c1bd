//! From divided rows to a trained model and its scores.

use refrain_data::Moments;
use refrain_dataset::names::listed;
use refrain_dataset::{Dataset, FAR};
use refrain_recipes_core::{Result, Start, Trainee, ensure_data, teach};
use refrain_report::words::counted;
use refrain_train::{Outcome, Progress, Run};

use crate::baselines::BaselineRules;
use crate::blind::weighed;
use crate::encoder::Encoder;
use crate::predictor::Description;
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
    pub dataset: Dataset,
    pub split: Split,
    /// Whether the validation rows are taken from the training data.
    pub is_held_out: bool,
}

/// Fits the scalers, and trains and scores a model.
pub(crate) fn learn(
    rows: Rows,
    settings: &Settings,
    start: Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Trained> {
    let (dataset, split, series) = (rows.dataset, rows.split, settings.series);
    let is_forecast = series.horizon > 0;
    let proportional = series.unbiased && series.transform == Transform::None;
    let spreads = Spreads::new(&dataset, &split, is_forecast, proportional)?;
    let mut encoder = match start.earlier() {
        Some(earlier) => {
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
            !task.split.is(Role::Test, site, step)
        });
        task.courses.push(Course::new(&all, series.window));
    }
    // Each output has a target, a factor, and the terms of its loss.
    let others = 8 * task.predictor.description.encoder.outputs();
    let remedy = "lower `train.batch_size` or `series.window`";
    refrain_recipes_core::memory::check_batches(&task, &settings.train, 1, others, remedy)?;
    start.load(&task.parameters)?;
    drop(start);

    let score = |role, is_refitted| {
        let predictor = task.finished(is_refitted)?;
        predictor.score(&task.dataset, task.split.has_role(role), progress)
    };
    let evidence = |scores: &Evaluation, role| {
        let rows = (&task.dataset, &task.split, role);
        weighed(scores, rows, task.is_by_site(), is_forecast)
    };
    let (outcome, (valid, test)) = teach(&task, &settings.train, run, progress, |load_saved| {
        let valid = score(Role::Valid, false)?;
        if !task.split.has(&task.dataset, Role::Test) {
            return Ok((evidence(&valid, Role::Valid), (valid, None)));
        }
        let test = score(Role::Test, load_saved()?)?;
        Ok((evidence(&test, Role::Test), (valid, Some(test))))
    })?;
    Ok(Trained {
        outcome,
        valid,
        test,
    })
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
    dataset: Dataset,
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
    let valid = valid.into_iter().map(span).collect();
    let trainee = Trainee::new(description, &settings.train, run.path())?;
    Ok(SeriesTask {
        totals: Default::default(),
        drift: settings.series.drift as f32,
        predictor: Predictor::new(trainee.model),
        courses: vec![Course::new(&reach, settings.series.window)],
        spreads: settings.series.unbiased.then_some(spreads),
        parameters: trainee.parameters,
        model: trainee.network,
        dataset,
        split,
        valid,
    })
}
