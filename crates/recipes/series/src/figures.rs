//! What the report shows of the validation rows.

use std::ops::Range;

use rand::seq::SliceRandom;
use refrain_dataset::format_date;
use refrain_recipes_core::Result;
use refrain_report::words::{counted, number};
use refrain_report::{Chart, Figure};
use refrain_tensor::Seed;
use refrain_train::Quiet;

use crate::fill::PASSES;
use crate::metrics::{Metrics, Sums, mean};
use crate::running::Way;
use crate::split::{Role, Span};
use crate::study::{LOOK_BACKS, SeriesTask};
use crate::{Comparison, Evaluation, Predictor, StepAhead, Summary};

/// The pictures are made from the last rows of a few sites, since each input takes a pass of its own.
const MOST_SITES: usize = 8;
const MOST_ROWS: usize = 2000;
const MOST_SITES_DRAWN: usize = 4;
const MOST_TARGETS_DRAWN: usize = 3;
const MOST_DOTS: usize = 1500;
const MOST_LISTED: usize = 30;
/// Each input takes a pass over all inputs, so the time grows with their square.
const MOST_SHUFFLED: usize = 100;

/// A step, its furthest prediction, and that one's interval.
type Point = (usize, f64, Option<[f64; 2]>);

/// What the model makes of the last validation rows of some sites.
struct Excerpts {
    /// Those rows, and the rows before them that warm the state.
    spans: Vec<Span>,
    /// For each span and target.
    lines: Vec<Vec<Vec<Point>>>,
    /// For each target, what was observed and predicted.
    pairs: Vec<Vec<(f64, f64)>>,
    /// The encoded rows.
    rows: Vec<Vec<f32>>,
}

pub(crate) fn draw(task: &SeriesTask) -> Result<Vec<Figure>> {
    let (model, targets) = (task.calibrated()?, &task.dataset.layout.targets);
    let mut figures =
        tables(&model.score(&task.dataset, task.split.has_role(Role::Valid), &Quiet)?);
    let mut excerpts = excerpts(task, &model)?;
    for (target, name) in targets.iter().enumerate().take(MOST_TARGETS_DRAWN) {
        for index in 0..excerpts.spans.len().min(MOST_SITES_DRAWN) {
            figures.push(over_time(task, &excerpts, index, target));
        }
        figures.push(scatter(name, &excerpts.pairs[target]));
    }
    excerpts.rows.shuffle(&mut Seed::new(0).rng());
    figures.push(importance(task, &model, &excerpts)?);
    Ok(figures)
}

fn excerpts(task: &SeriesTask, model: &Predictor) -> Result<Excerpts> {
    let (description, encoder) = (&model.description, &model.description.encoder);
    let stride = task.valid.len().div_ceil(MOST_SITES);
    let last = |(site, steps): &Span| (*site, steps.end.saturating_sub(MOST_ROWS)..steps.end);
    let spans = Vec::from_iter(task.valid.iter().step_by(stride).map(last));
    let targets = encoder.targets.len();
    let mut lines = vec![vec![Vec::<Point>::new(); targets]; spans.len()];
    let (mut pairs, mut rows) = (vec![Vec::new(); targets], Vec::new());
    let way = Way::of(&|_, _| true, PASSES);
    model.run(&task.dataset, &spans, way, |site, seen| {
        rows.push(seen.encoded.to_vec());
        let predicted = |output| encoder.predicted(output, seen.outputs[output]);
        for (output, line) in (encoder.outputs() - targets..).zip(&mut lines[seen.sequence]) {
            let scaled = seen.outputs[output];
            let bounds = description.bounds(output, scaled, seen.scales);
            line.extend((!scaled.is_nan()).then(|| (seen.step, predicted(output), bounds)));
        }
        task.each_valid(site, &seen, |output, observed| {
            if output % targets < MOST_TARGETS_DRAWN {
                pairs[output % targets].push((observed, predicted(output)));
            }
        });
    })?;
    for line in lines.iter_mut().flatten() {
        line.sort_by_key(|own| own.0);
    }
    Ok(Excerpts {
        spans,
        lines,
        pairs,
        rows,
    })
}

/// The RMSE of the model and of each baseline.
fn by_step(target: &str, summary: &Summary) -> Figure {
    let mut chart = Chart::new("steps ahead");
    let names = summary.overall.rows().map(|row| row.0);
    for name in names.filter(|name| !["mean", "ridge"].contains(name)) {
        let error = |own: &StepAhead| {
            let (_, metrics) = own.scores.rows().find(|row| row.0 == name)?;
            Some((own.step as f64, metrics.rmse))
        };
        chart = chart.line(name, summary.steps.iter().filter_map(error));
    }
    Figure::chart(&format!("{target}: RMSE by step"), &chart)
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
        let mut note = counted(summary.overall.count, "value");
        note.extend(summary.overall.intervals.map(|own| format!("; {own}")));
        figures.push(table.note(&note));
        figures.extend((summary.steps.len() > 1).then(|| by_step(target, summary)));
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

fn over_time(task: &SeriesTask, excerpts: &Excerpts, index: usize, target: usize) -> Figure {
    let (description, line) = (&task.predictor.description, &excerpts.lines[index][target]);
    let (encoder, targets) = (&description.encoder, &description.layout.targets);
    let (index, steps) = &excerpts.spans[index];
    let site = &task.dataset.sites[*index];
    let observed = |role| {
        let has_role = move |&step: &usize| task.split.is(role, *index, step);
        let steps = steps.clone().filter(has_role);
        steps.map(|step| (site.times[step], site.targets(step)[target]))
    };
    // A forecast is drawn at its furthest step.
    let forecast = encoder.forecast.as_ref();
    let name = forecast.map_or("predicted".into(), |forecast| {
        format!("forecast {} ahead", counted(forecast.horizon, "step"))
    });
    let lead = |step| forecast.map_or(0.0, |own| own.lead(site, step, own.horizon));
    let time = |step: usize| site.times[step] + lead(step);
    let mut chart = Chart::new("time")
        .tight()
        .dots("observed, held out", observed(Role::Valid))
        .line(&name, line.iter().map(|own| (time(own.0), own.1)));
    if let Some(level) = description.interval {
        let ranges = Vec::from_iter(line.iter().filter_map(|own| Some((time(own.0), own.2?))));
        chart = chart.band(&format!("{}% interval", number(100.0 * level)), &ranges);
    }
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

fn importance(task: &SeriesTask, model: &Predictor, excerpts: &Excerpts) -> Result<Figure> {
    let description = &task.predictor.description;
    let groups = description.encoder.groups(&description.layout);
    if groups.len() > MOST_SHUFFLED {
        let note = format!("It is computed for up to {MOST_SHUFFLED} inputs.");
        return Ok(Figure::text("Permutation importance", &[note]));
    }
    let means = &description.baselines.means;
    let (rows, spans) = (&excerpts.rows, &excerpts.spans);
    let read: usize = spans.iter().map(|(_, steps)| steps.len()).sum();
    let wanted = task.sample(description.gatherer().map_or(usize::MAX, |_| {
        (LOOK_BACKS / 2 / means.len()).max(32) * task.valid_rows().div_ceil(read)
    }));
    let nse = |values: Range<usize>| -> Result<f64> {
        let alter = |site: usize, step: usize, row: &mut [f32]| {
            let donor = &rows[(site * MOST_ROWS + step) % rows.len()];
            row[values.clone()].copy_from_slice(&donor[values.clone()]);
        };
        let (mut way, mut sums) = (Way::of(&wanted, PASSES), vec![Sums::default(); means.len()]);
        way.alter = Some(&alter);
        let encoder = &model.description.encoder;
        model.run(&task.dataset, spans, way, |site, seen| {
            task.each_valid(site, &seen, |output, observed| {
                let predicted = encoder.predicted(output, seen.outputs[output]);
                let target = output % means.len();
                sums[target].add(observed, predicted, means[target]);
            });
        })?;
        let each = sums.iter().zip(means);
        Ok(mean(each.map(|(sums, &centre)| sums.metrics(centre).nse)))
    };
    let (whole, mut falls) = (nse(0..0)?, Vec::new());
    for group in groups {
        falls.push((group.name, whole - nse(group.values)?));
    }
    falls.sort_by(|a, b| b.1.total_cmp(&a.1));
    falls.truncate(MOST_LISTED);
    Ok(Figure::bars("Permutation importance", &falls).note("How far NSE falls when an input's rows are shuffled across times and sites. Inputs that resemble each other share their importance."))
}
