//! From tables or arrays to a trained model and its scores.

use anyhow::{Context, Result, ensure};
use refrain_data::{Moments, is_skewed};
use refrain_report::words::{a_few, counted};

use refrain_train::{Inventory, Outcome, Overrides, Progress, Run, differences, train_and_judge};

use super::baselines::BaselineRules;
use super::blind::weighed;
use super::encoder::Encoder;
use super::files::{Files, sample_settings};
use crate::dataset::{Dataset, FAR, Layout};
use crate::holdout::fit_to_few;
use crate::inventory::add_file;
use crate::starting::{averaged, new_parameters};

use super::memory::memory;
use super::predictor::Description;
use super::settings::Extent;
use super::split::{Role, Split, reach};
use super::spreads::Spreads;
use super::task::{Course, SeriesTask};
use super::{ColumnSettings, Data, Evaluation, Predictor, Settings, Transform};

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

/// Trains a model in `run` on the data that `overrides` names, or else on a simulated sample, or
/// goes on with it. Settings that are not given are those of the model that `run.init` names, or
/// else fitted to the data.
pub fn train(overrides: &Overrides, mut run: Run, progress: &dyn Progress) -> Result<Trained> {
    let (file, bare, overrides) =
        crate::exchange::initial::<Description>(&mut run, overrides, progress)?;
    let overrides = &overrides;
    let (earlier, weights) = file
        .as_deref()
        .map(Predictor::open_with_weights)
        .transpose()?
        .unzip();
    let earlier = earlier.map(|predictor| predictor.description);
    let mut defaults = Settings::default();
    if overrides.run()?.data.is_empty() {
        progress.note("no data given, so using the built-in sample: simulated soil profiles and their N2O flux");
        defaults = sample_settings();
    }
    let given = settle(overrides, defaults.clone(), earlier.as_ref())?;
    let (dataset, own) = read(&given, earlier.as_ref(), progress)?;
    let mut split = Split::new(&dataset, own, &given)?;
    split.check_overlap(&dataset, own, progress)?;

    let (is_held_out, (part, is_few)) = (
        split.lacks_validation(&dataset),
        split.plan(&dataset, &given),
    );
    defaults.split.held_out = part;
    defaults.fit(Extent {
        rows: split
            .reach(&dataset, Role::Train)
            .iter()
            .map(|&(_, end)| end)
            .sum(),
        is_skewed: split
            .training_targets(&dataset)
            .iter()
            .all(|values| is_skewed(values)),
        memory: if given.series.horizon > 0 {
            1
        } else {
            memory(&dataset, &split)?
        },
        is_forecast: given.series.horizon > 0,
        is_for_new_sites: !(given.split.test_sites.is_empty()
            && given.split.valid_sites.is_empty()),
        is_layered: dataset.layout.layers() > 1,
    });
    let asked = overrides.apply(&defaults)?.train;
    defaults.train.average = averaged(&asked);
    if is_few {
        fit_to_few(&mut defaults.train, &asked, is_held_out);
    }
    let settings = settle(overrides, defaults, earlier.as_ref())?;
    if is_held_out {
        split.hold_out(&dataset, &settings, progress)?;
    }
    run.declare(&settings, &inventory(&settings)?)?;

    let series = settings.series;
    let spreads = Spreads::new(
        &dataset,
        &split,
        series.horizon > 0,
        series.unbiased && series.transform == Transform::None,
    )?;
    let mut encoder = match earlier {
        Some(earlier) => {
            warn_of_other_units(
                &dataset.layout,
                &earlier.encoder,
                &split.training_targets(&dataset),
                progress,
            );
            earlier.encoder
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
    let mut task = prepare(dataset, split, encoder, spreads, &settings, &run, progress)?;
    if is_held_out && settings.train.refit > 0.0 {
        let all = reach(&task.dataset, |site, step| {
            !task.split.is(Role::Test, site, step)
        });
        task.courses.push(Course::new(&all, series.window));
    }
    weights
        .map(|weights| task.parameters.load(&weights))
        .transpose()?;
    bare.map(|bare| bare.load_into(&task.parameters))
        .transpose()?;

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
    let (mut valid, mut test) = (None, None);
    let outcome = train_and_judge(&task, &settings.train, run, progress, |load_saved| {
        let held_out = evidence(valid.insert(score(Role::Valid, false)?), Role::Valid);
        if task.split.reach(&task.dataset, Role::Test).is_empty() {
            return anyhow::Ok(held_out);
        }
        Ok(evidence(
            test.insert(score(Role::Test, load_saved()?)?),
            Role::Test,
        ))
    })?;
    Ok(Trained {
        outcome,
        valid: valid.context("the model was not scored")?,
        test,
    })
}

fn settle(
    overrides: &Overrides,
    mut defaults: Settings,
    earlier: Option<&Description>,
) -> Result<Settings> {
    if let Some(Description {
        layout,
        transform,
        encoder,
        network,
        ..
    }) = earlier
    {
        (defaults.model, defaults.series.transform) = (*network, *transform);
        defaults.series.horizon = encoder
            .forecast
            .as_ref()
            .map_or(0, |forecast| forecast.horizon);
        defaults.columns = ColumnSettings {
            target: layout.targets.clone(),
            missing: layout.missing.clone(),
            ..ColumnSettings::default()
        };
    }
    let settings = overrides.apply(&defaults)?;
    settings.validate()?;
    if earlier.is_some() {
        let mut own = settings.clone();
        (own.model.kind, own.model.hidden, own.model.layers) = (
            defaults.model.kind,
            defaults.model.hidden,
            defaults.model.layers,
        );
        (own.series.horizon, own.series.transform) =
            (defaults.series.horizon, defaults.series.transform);
        let changes = differences(&own, &settings)?;
        ensure!(
            changes.is_empty(),
            "the layers, the horizon and the transform must be those of the --init model, but {}; leave those settings out",
            changes.join("; ")
        );
    }
    Ok(settings)
}

/// The layout of an earlier model, with the names that this data has for its targets, sites and times.
fn inherit(earlier: &Layout, columns: &ColumnSettings) -> Result<Layout> {
    ensure!(
        columns.target.len() == earlier.targets.len(),
        "the --init model predicts {}, so --target takes as many names",
        a_few(&earlier.targets)
    );
    let names: Vec<String> = earlier
        .inputs
        .iter()
        .map(|input| input.name.clone())
        .collect();
    let is_known = |name: &&String| {
        earlier
            .inputs
            .iter()
            .any(|input| input.name.eq_ignore_ascii_case(name) || input.columns.contains(name))
    };
    let mut named = columns
        .inputs
        .iter()
        .chain(&columns.layered)
        .chain(&columns.categorical);
    if let Some(name) = named.find(|name| !is_known(name)) {
        anyhow::bail!(
            "the inputs are those of the --init model, which has no {name:?}; it has {}",
            a_few(&names)
        );
    }
    Ok(Layout {
        site: columns.site.clone().or(earlier.site.clone()),
        time: columns.time.clone().or(earlier.time.clone()),
        missing: columns.missing.clone(),
        targets: columns.target.clone(),
        ..earlier.clone()
    })
}

/// The data with the validation file's sites after its own, and the number of its own.
fn read(
    settings: &Settings,
    earlier: Option<&Description>,
    progress: &dyn Progress,
) -> Result<(Dataset, usize)> {
    let Settings {
        run,
        files,
        columns,
        ..
    } = settings;
    let data = Data {
        paths: run.data.clone(),
        targets: files.targets.clone(),
        attributes: files.attributes.clone(),
        dates: columns.dates,
    };
    let opened = Files::open(
        &data,
        columns
            .target
            .iter()
            .chain(&columns.inputs)
            .chain(&columns.site)
            .chain(&columns.time),
    )?;
    let layout = match earlier {
        Some(earlier) => inherit(&earlier.layout, columns)?,
        None => Layout::infer(&opened, settings, progress)?,
    };
    let mut dataset = opened.read(layout, true, progress)?;
    let own = dataset.sites.len();
    if let Some(path) = &run.valid {
        let data = Data {
            targets: files.valid_targets.clone(),
            dates: columns.dates,
            ..Data::new([path])
        };
        Files::open(&data, dataset.layout.names())?.add_to(&mut dataset, true, progress)?;
    }
    dataset.written = Vec::new();
    Ok((dataset, own))
}

fn inventory(settings: &Settings) -> Result<Inventory> {
    let (Settings { run, files, .. }, mut inventory) = (settings, Inventory::default());
    let others = [
        ("validation file", &run.valid),
        ("file of targets", &files.targets),
        ("file of validation targets", &files.valid_targets),
        ("file of attributes", &files.attributes),
    ];
    let others = others
        .into_iter()
        .filter_map(|(noun, path)| Some((noun, path.as_ref()?)));
    for (noun, path) in run
        .data
        .iter()
        .map(|path| ("data file", path))
        .chain(others)
    {
        add_file(&mut inventory, noun, path)?;
    }
    Ok(inventory)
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
            progress.warn(&format!("{name} is on another scale than in the --init model, whose scalers are kept; check its units"));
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
    ensure!(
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

    let parameters = new_parameters(&description, &settings.train)?;
    let model = description.build(parameters.builder())?;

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
        crate::names::listed(&inputs),
        if description.layout.layers() > 1 {
            format!(", over {}", counted(description.layout.layers(), "layer"))
        } else {
            String::new()
        }
    ));
    let detached = description.build(parameters.detached())?;
    Ok(SeriesTask {
        totals: Default::default(),
        drift: settings.series.drift as f32,
        predictor: Predictor::new(description, detached, run.path()),
        courses: vec![Course::new(&reach, settings.series.window)],
        spreads: settings.series.unbiased.then_some(spreads),
        parameters,
        model,
        dataset,
        split,
        valid,
    })
}
