//! What the report shows of the validation rows.

use std::ops::Range;

use rand::seq::SliceRandom;
use refrain_dataset::format_date;
use refrain_recipes_core::Result;
use refrain_report::words::{counted, number};
use refrain_report::{Chart, Figure};
use refrain_tensor::Seed;
use refrain_train::Quiet;

use crate::metrics::{Metrics, Sums, mean};
use crate::split::Role;
use crate::study::SeriesTask;
use crate::{Comparison, Evaluation};

/// The pictures are made from the last rows of a few sites, since each input takes a pass of its own.
const MOST_SITES: usize = 8;
const MOST_ROWS: usize = 2000;
const MOST_SITES_DRAWN: usize = 4;
const MOST_TARGETS_DRAWN: usize = 3;
const MOST_DOTS: usize = 1500;
const MOST_LISTED: usize = 30;
/// Each input takes a pass over all inputs, so the time grows with their square.
const MOST_SHUFFLED: usize = 100;

/// The last validation rows of a site, and the rows before them that warm the state.
struct Excerpt {
    site: usize,
    steps: Range<usize>,
    encoded: Vec<f32>,
}

pub(crate) fn draw(task: &SeriesTask) -> Result<Vec<Figure>> {
    let (dataset, description) = (&task.dataset, &task.predictor.description);
    let is_valid = task.split.has_role(Role::Valid);
    let mut figures = tables(&task.finished(false)?.score(dataset, is_valid, &Quiet)?);

    let mut excerpts = Vec::new();
    let stride = task.valid.len().div_ceil(MOST_SITES);
    for &(site, Range { end, .. }) in task.valid.iter().step_by(stride) {
        let steps = end.saturating_sub(MOST_ROWS)..end;
        excerpts.push(Excerpt {
            site,
            encoded: description.encoder.encode(dataset, site, steps.clone())?,
            steps,
        });
    }
    let predicted = predict(task, &excerpts, rows_of(&excerpts))?;
    let targets = &description.layout.targets;
    for (target, name) in targets.iter().enumerate().take(MOST_TARGETS_DRAWN) {
        for (excerpt, predicted) in excerpts.iter().zip(&predicted).take(MOST_SITES_DRAWN) {
            figures.push(over_time(task, excerpt, predicted, target));
        }
        let mut pairs = Vec::new();
        each_pair(task, &excerpts, &predicted, |which, observed, predicted| {
            pairs.extend((which == target).then_some((observed, predicted)))
        });
        figures.push(scatter(name, &pairs));
    }
    figures.push(importance(task, &excerpts, &predicted)?);
    Ok(figures)
}

/// A copy of each excerpt's encoded rows.
fn rows_of(excerpts: &[Excerpt]) -> Vec<Vec<f32>> {
    Vec::from_iter(excerpts.iter().map(|excerpt| excerpt.encoded.clone()))
}

fn tables(evaluation: &Evaluation) -> Vec<Figure> {
    let losses = evaluation.losses();
    let mut figures = Vec::new();
    if !losses.is_empty() {
        figures.push(Figure::warnings("Against the baselines", &losses));
    }
    let cells = |name: &str, metrics: Metrics| {
        let scores = metrics.values().map(number);
        [name.to_owned()].into_iter().chain(scores).collect()
    };
    let header: Vec<&str> = [""].into_iter().chain(Metrics::NAMES).collect();
    for (target, summary) in evaluation.targets.iter().take(MOST_LISTED) {
        let rows = summary.rows().map(|(name, metrics)| cells(name, metrics));
        let table = Figure::table(&format!("{target} on the validation rows"), &header, rows);
        figures.push(table.note(&counted(summary.overall.count, "value")));
        if summary.sites.len() > 1 {
            let mut sites: Vec<(&String, &Comparison)> = summary.sites.iter().collect();
            sites.sort_by(|a, b| b.1.model.rmse.total_cmp(&a.1.model.rmse));
            sites.truncate(MOST_LISTED);
            let rows = sites.iter().map(|(name, scores)| cells(name, scores.model));
            let title = format!("{target} by site, largest error first");
            figures.push(Figure::table(&title, &header, rows));
        }
    }
    figures
}

/// Each excerpt's outputs in the targets' units, from these encoded rows.
fn predict(task: &SeriesTask, excerpts: &[Excerpt], rows: Vec<Vec<f32>>) -> Result<Vec<Vec<f64>>> {
    let predictor = task.finished(false)?;
    let (description, mut predicted) = (&predictor.description, vec![Vec::new(); excerpts.len()]);
    let width = description.width();
    let lengths = Vec::from_iter(excerpts.iter().map(|excerpt| excerpt.steps.len()));
    let encode = |sequence: usize, steps: Range<usize>| {
        Ok(rows[sequence][steps.start * width..steps.end * width].to_vec())
    };
    task.predictor.run(&lengths, encode, |seen| {
        predicted[seen.sequence].extend(description.encoder.all_predicted(seen.outputs));
    })?;
    Ok(predicted)
}

/// Calls `visit` with the target, the observed and the predicted value of each validation value.
fn each_pair(
    task: &SeriesTask,
    excerpts: &[Excerpt],
    predicted: &[Vec<f64>],
    mut visit: impl FnMut(usize, f64, f64),
) {
    let encoder = &task.predictor.description.encoder;
    let is_valid = task.split.has_role(Role::Valid);
    for (Excerpt { site, steps, .. }, predicted) in excerpts.iter().zip(predicted) {
        for (step, outputs) in steps.clone().zip(predicted.chunks_exact(encoder.outputs())) {
            encoder.each_observed(&task.dataset, *site, step, is_valid, |output, value| {
                visit(output % encoder.targets.len(), value, outputs[output]);
            });
        }
    }
}

fn over_time(task: &SeriesTask, excerpt: &Excerpt, predicted: &[f64], target: usize) -> Figure {
    let (description, steps) = (&task.predictor.description, &excerpt.steps);
    let (encoder, targets) = (&description.encoder, &description.layout.targets);
    let site = &task.dataset.sites[excerpt.site];
    let observed = |role| {
        let has_role = move |&step: &usize| task.split.is(role, excerpt.site, step);
        let steps = steps.clone().filter(has_role);
        steps.map(|step| (site.times[step], site.targets(step)[target]))
    };
    // A forecast is drawn at its furthest step.
    let forecast = encoder.forecast.as_ref();
    let name = forecast.map_or("predicted".into(), |forecast| {
        format!("forecast {} ahead", counted(forecast.horizon, "step"))
    });
    let lead = |step| forecast.map_or(0.0, |own| own.lead(site, step, own.horizon));
    let times = steps.clone().map(|step| site.times[step] + lead(step));
    let last = predicted
        .chunks_exact(encoder.outputs())
        .map(|outputs| outputs[outputs.len() - targets.len() + target]);
    let mut chart = Chart::new("time")
        .tight()
        .dots("observed, held out", observed(Role::Valid))
        .line(&name, times.zip(last));
    if observed(Role::Train).next().is_some() {
        chart = chart.dots("observed, trained on", observed(Role::Train));
    }
    if task.dataset.are_dates {
        chart = chart.labelled(format_date);
    }
    let title = format!("{} over time, {}", targets[target], site.label());
    Figure::chart(&title, &chart)
}

fn scatter(name: &str, pairs: &[(f64, f64)]) -> Figure {
    let observed = pairs.iter().map(|pair| pair.0);
    let ends = [f64::min, f64::max].map(|end| observed.clone().reduce(end).unwrap_or(f64::NAN));
    let stride = pairs.len().div_ceil(MOST_DOTS).max(1);
    let chart = Chart::new("observed")
        .tight()
        .dots("predicted", pairs.iter().copied().step_by(stride))
        .line("equal", ends.map(|end| (end, end)));
    Figure::chart(&format!("{name}: predicted against observed"), &chart)
}

fn importance(task: &SeriesTask, excerpts: &[Excerpt], predicted: &[Vec<f64>]) -> Result<Figure> {
    let description = &task.predictor.description;
    let groups = description.encoder.groups(&description.layout);
    if groups.len() > MOST_SHUFFLED {
        let note = format!("It is computed for up to {MOST_SHUFFLED} inputs.");
        return Ok(Figure::text("Permutation importance", &[note]));
    }
    let means = &description.baselines.means;
    let nse = |predicted: &[Vec<f64>]| {
        let mut sums = vec![Sums::default(); means.len()];
        each_pair(task, excerpts, predicted, |target, observed, predicted| {
            sums[target].add(observed, predicted, means[target])
        });
        mean((0..means.len()).map(|target| sums[target].metrics(means[target]).nse))
    };
    let (width, whole, mut falls) = (description.width(), nse(predicted), Vec::new());
    let mut donors: Vec<&[f32]> = excerpts
        .iter()
        .flat_map(|excerpt| excerpt.encoded.chunks_exact(width))
        .collect();
    donors.shuffle(&mut Seed::new(0).rng());
    for group in groups {
        let mut rows = rows_of(excerpts);
        let takers = rows.iter_mut().flat_map(|own| own.chunks_exact_mut(width));
        for (row, donor) in takers.zip(&donors) {
            row[group.values.clone()].copy_from_slice(&donor[group.values.clone()]);
        }
        falls.push((group.name, whole - nse(&predict(task, excerpts, rows)?)));
    }
    falls.sort_by(|a, b| b.1.total_cmp(&a.1));
    falls.truncate(MOST_LISTED);
    Ok(Figure::bars("Permutation importance", &falls).note("How far NSE falls when an input's rows are shuffled across times and sites. Inputs that resemble each other share their importance."))
}
