//! From divided rows to a trained model and its scores.

use refrain_data::Moments;
use refrain_dataset::{Dataset, FAR, Layout};
use refrain_recipes_core::{Result, ensure_data};
use refrain_recipes_core::{Start, Trainee, teach};
use refrain_report::words::counted;
use refrain_train::{Outcome, Progress, Run};

use crate::baselines::BaselineRules;
use crate::blind::weighed;
use crate::encoder::Encoder;
use crate::predictor::Description;
use crate::split::{Role, Split, reach};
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
    let Rows {
        dataset,
        split,
        is_held_out,
    } = rows;
    let series = settings.series;
    let spreads = Spreads::new(
        &dataset,
        &split,
        series.horizon > 0,
        series.unbiased && series.transform == Transform::None,
    )?;
    let mut encoder = match start.earlier() {
        Some(earlier) => {
            warn_of_other_units(
                &dataset.layout,
                &earlier.encoder,
                &split.training_targets(&dataset),
                progress,
            );
            earlier.encoder.clone()
        }
        None => Encoder::fit(&dataset, &split, series, &spreads, progress)?,
    };
    let is_never_negative = |&target: &usize| {
        let mut values = dataset.sites.iter().enumerate().flat_map(|(index, site)| {
            site.target(target, 0..site.len())
                .enumerate()
                .map(move |(step, value)| (index, step, value))
        });
        series.keep_sign
            && !values.any(|(site, step, value)| value < 0.0 && !split.is(Role::Test, site, step))
    };
    encoder.gains.clear();
    encoder.never_negative = (0..encoder.targets.len())
        .filter(is_never_negative)
        .collect();
    encoder.check(&dataset, progress)?;
    let mut task = prepare(dataset, split, encoder, spreads, settings, &run, progress)?;
    if is_held_out && settings.train.refit > 0.0 {
        let all = reach(&task.dataset, |site, step| {
            !task.split.is(Role::Test, site, step)
        });
        task.courses.push(Course::new(&all, series.window));
    }
    start.load(&task.parameters)?;
    drop(start);

    let score = |role, is_refitted| {
        task.finished(is_refitted)?.score(
            &task.dataset,
            |site, step| task.split.is(role, site, step),
            progress,
        )
    };
    let evidence = |scores: &Evaluation, role| {
        let is_forecast = settings.series.horizon > 0;
        weighed(
            scores,
            (&task.dataset, &task.split, role),
            task.is_by_site(),
            is_forecast,
        )
    };
    let (outcome, (valid, test)) = teach(&task, &settings.train, run, progress, |load_saved| {
        let valid = score(Role::Valid, false)?;
        if task.split.reach(&task.dataset, Role::Test).is_empty() {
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
    layout: &Layout,
    encoder: &Encoder,
    targets: &[Vec<f64>],
    progress: &dyn Progress,
) {
    for ((name, scaler), values) in layout.targets.iter().zip(&encoder.targets).zip(targets) {
        let scaled: Moments = values.iter().map(|&value| scaler.apply(value)).collect();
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
        for (site, end) in split.reach(&dataset, role) {
            (0..end).for_each(|step| {
                encoder.each_observed(
                    &dataset.sites[site],
                    step,
                    |row| split.is(role, site, row),
                    |_, _| count += 1,
                )
            });
        }
        count
    });
    ensure_data!(
        trained > 0
            && validated > 0
            && (tested > 0 || split.reach(&dataset, Role::Test).is_empty()),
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

    let inputs: Vec<String> = description
        .encoder
        .groups(&description.layout)
        .into_iter()
        .map(|group| group.name)
        .collect();
    progress.note(&format!(
        "training on {} of {}, validating on {}; the inputs are {}{}",
        counted(trained, "value"),
        counted(reach.len(), "site"),
        counted(validated, "value"),
        refrain_dataset::names::listed(&inputs),
        if description.layout.layers() > 1 {
            format!(", over {}", counted(description.layout.layers(), "layer"))
        } else {
            String::new()
        }
    ));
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
