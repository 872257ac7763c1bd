//! A run's report.

use std::collections::BTreeSet;

use refrain_report::words::number;
use refrain_report::{Chart, Figure, Page};
use toml::Table;

use super::history::{History, Stretch};
use crate::diagnosis::Account;
use crate::run::flatten;
use crate::{Best, Run, Scores, Tally, Verdict};

/// What a report shows beside the history.
pub(crate) struct View<'a> {
    /// How the run stands, as a sentence without its full stop.
    pub status: &'a str,
    pub live: bool,
    pub run: &'a Run,
    pub best: Option<&'a Best>,
    /// Whether training went on from `best` with the held-out examples too.
    pub is_refit: bool,
    pub verdict: Option<&'a Verdict>,
    pub account: Account<'a>,
    /// What that says, in the user's terms.
    pub sentences: &'a [String],
    /// The task's figures, under a heading that says which model they show.
    pub figures: &'a (String, Vec<Figure>),
}

pub(super) fn html(view: &View, history: &History) -> String {
    let (path, now) = (view.run.path(), jiff::Zoned::now());
    let name = path.file_name().unwrap_or(path.as_os_str());
    let written = now.strftime("%Y-%m-%d %H:%M:%S %Z");
    let status = format!("{}. Written {written}.", view.status);
    let verdict = view.verdict.map(|own| Figure::text("", &own.lines).wide());
    Page::new(&format!("Run {}", name.display()), &status)
        .live(view.live)
        .section("Verdict", verdict)
        .section("Summary", summary(view, history))
        .section("Learning", learning(history))
        .section(&view.figures.0, view.figures.1.clone())
        .section("Time and memory", speed(&view.account, history))
        .section("Settings", settings(&view.run.settings))
        .html()
}

fn listed(scores: &Scores) -> String {
    let one = |(name, &score)| format!("{name} {}", number(score));
    Vec::from_iter(scores.iter().map(one)).join(", ")
}

fn summary(view: &View, history: &History) -> Vec<Figure> {
    let best = view.best.map(|best| {
        let (epoch, scores) = (best.epoch, listed(&best.valid));
        match view.is_refit {
            true => format!(
                "Held out after epoch {epoch}: {scores}. Training went on with those examples too."
            ),
            false => {
                format!("The model that is kept is that of epoch {epoch}. Held out: {scores}.")
            }
        }
    });
    let sentences = Vec::from_iter(best.into_iter().chain(view.sentences.iter().cloned()));
    let warnings = &history.warnings;
    let text = (!sentences.is_empty()).then(|| Figure::text("", &sentences).wide());
    let warned = (!warnings.is_empty()).then(|| Figure::warnings("Warnings", warnings).wide());
    text.into_iter().chain(warned).collect()
}

fn by_step(history: &History, value: impl Fn(&Stretch) -> f64) -> impl Iterator<Item = (f64, f64)> {
    let stretches = history.stretches.all().iter();
    stretches.map(move |stretch| (stretch.last_step as f64, value(stretch)))
}

/// A chart of one line over the steps.
fn curve(history: &History, value: impl Fn(&Stretch) -> f64) -> Chart {
    Chart::new("step").line("", by_step(history, value))
}

fn learning(history: &History) -> Vec<Figure> {
    let epochs = &history.epochs;
    let names = BTreeSet::from_iter(epochs.iter().flat_map(|epoch| epoch.valid.keys()));
    let held_out = |name: &str| -> Vec<_> {
        let points = epochs
            .iter()
            .filter_map(|own| Some((own.epoch as f64, *own.valid.get(name)?)));
        points.filter(|(_, score)| !score.is_nan()).collect()
    };
    let training = epochs.iter().map(|own| (own.epoch as f64, own.train_loss));
    let loss = Chart::new("epoch")
        .line("training", training)
        .line("held out", held_out(Tally::LOSS));
    let mut figures = vec![Figure::chart("Loss", &loss.logarithmic_if_wide())];
    for name in names.into_iter().filter(|name| *name != Tally::LOSS) {
        let chart = Chart::new("epoch").line("held out", held_out(name));
        figures.push(Figure::chart(name, &chart.logarithmic_if_wide()));
    }
    let mean = |sum: fn(&Stretch) -> f64| {
        let taken = |stretch: &Stretch| (stretch.totals.steps - stretch.totals.skipped) as f64;
        curve(history, |stretch| sum(stretch) / taken(stretch)).logarithmic_if_wide()
    };
    figures.extend([
        Figure::chart("Training loss", &mean(|stretch| stretch.loss)),
        Figure::chart("Gradient norm, before clipping", &mean(|own| own.norm)),
        Figure::chart("Learning rate", &curve(history, |stretch| stretch.last_lr)),
    ]);
    figures
}

fn speed(account: &Account, history: &History) -> Vec<Figure> {
    let mut figures = vec![Figure::times("Where the time went", &account.parts())];
    let layers = account.layer_totals();
    if !layers.is_empty() {
        figures.push(Figure::times("Forward and backward, by layer", &layers));
    }
    let mut phases = Chart::new("step");
    let all = account.totals.times.phases().into_iter().enumerate();
    for (index, (name, _)) in all.filter(|(_, (_, seconds))| *seconds > 0.0) {
        let points = by_step(history, |Stretch { totals, .. }| {
            1e3 * totals.times.phases()[index].1 / totals.steps as f64
        });
        phases = phases.line(name, points);
    }
    let speed = curve(history, |stretch| stretch.totals.items_per_second());
    let memory = |stretch: &Stretch| stretch.totals.memory_mb.map_or(f64::NAN, f64::from);
    figures.extend([
        Figure::chart("Milliseconds a step", &phases),
        Figure::chart(&format!("Speed, in {}s a second", account.item), &speed),
        Figure::chart("Memory, in MB", &curve(history, memory)),
    ]);
    figures
}

fn settings(table: &Table) -> Vec<Figure> {
    let figure = |title: &str, keys: &Table| {
        let rows = flatten(keys).into_iter().map(|(key, text)| vec![key, text]);
        (!keys.is_empty()).then(|| Figure::table(title, &[], rows))
    };
    let mut loose = table.clone();
    loose.retain(|_, value| !value.is_table());
    let section = |(name, value): (&String, &toml::Value)| figure(name, value.as_table()?);
    let sections = table.iter().filter_map(section);
    figure("", &loose).into_iter().chain(sections).collect()
}
