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
    let title = format!(
        "Run {}",
        path.file_name().unwrap_or(path.as_os_str()).display()
    );
    let status = format!(
        "{}. Written {}.",
        view.status,
        now.strftime("%Y-%m-%d %H:%M:%S %Z")
    );
    Page::new(&title, &status)
        .live(view.live)
        .section(
            "Verdict",
            view.verdict
                .map(|verdict| Figure::text("", &verdict.lines).wide()),
        )
        .section("Summary", summary(view, history))
        .section("Learning", learning(history))
        .section(&view.figures.0, view.figures.1.clone())
        .section("Time and memory", speed(&view.account, history))
        .section("Settings", settings(&view.run.settings))
        .html()
}

fn listed(scores: &Scores) -> String {
    let scores: Vec<String> = scores
        .iter()
        .map(|(name, score)| format!("{name} {}", number(*score)))
        .collect();
    scores.join(", ")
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
    let sentences = best
        .into_iter()
        .chain(view.sentences.iter().cloned())
        .collect::<Vec<_>>();
    let warnings = &history.warnings;
    let text = (!sentences.is_empty()).then(|| Figure::text("", &sentences).wide());
    text.into_iter()
        .chain((!warnings.is_empty()).then(|| Figure::warnings("Warnings", warnings).wide()))
        .collect()
}

fn by_step(history: &History, value: impl Fn(&Stretch) -> f64) -> impl Iterator<Item = (f64, f64)> {
    history
        .stretches
        .all()
        .iter()
        .map(move |stretch| (stretch.last_step as f64, value(stretch)))
}

fn learning(history: &History) -> Vec<Figure> {
    let epochs = history.epochs.iter();
    let names = history.epochs.iter().flat_map(|epoch| epoch.valid.keys());
    let held_out = |name: &str| -> Vec<_> {
        epochs
            .clone()
            .filter_map(|epoch| Some((epoch.epoch as f64, *epoch.valid.get(name)?)))
            .filter(|(_, score)| !score.is_nan())
            .collect()
    };
    let loss = Chart::new("epoch")
        .line(
            "training",
            epochs
                .clone()
                .map(|epoch| (epoch.epoch as f64, epoch.train_loss)),
        )
        .line("held out", held_out(Tally::LOSS));
    let mut figures = vec![Figure::chart("Loss", &loss.logarithmic_if_wide())];
    for name in names
        .filter(|name| *name != Tally::LOSS)
        .collect::<BTreeSet<_>>()
    {
        figures.push(Figure::chart(
            name,
            &Chart::new("epoch")
                .line("held out", held_out(name))
                .logarithmic_if_wide(),
        ));
    }
    let mean = |sum: fn(&Stretch) -> f64| {
        let points = by_step(history, move |stretch| {
            sum(stretch) / (stretch.totals.steps - stretch.totals.skipped) as f64
        });
        Chart::new("step").line("", points).logarithmic_if_wide()
    };
    figures.extend([
        Figure::chart("Training loss", &mean(|stretch| stretch.loss)),
        Figure::chart(
            "Gradient norm, before clipping",
            &mean(|stretch| stretch.norm),
        ),
        Figure::chart(
            "Learning rate",
            &Chart::new("step").line("", by_step(history, |stretch| stretch.last_lr)),
        ),
    ]);
    figures
}

fn speed(account: &Account, history: &History) -> Vec<Figure> {
    let mut figures = vec![Figure::times("Where the time went", &account.parts())];
    let layers: Vec<_> = account
        .layers()
        .into_iter()
        .map(|(name, [forward, backward])| (name, forward + backward))
        .collect();
    if !layers.is_empty() {
        figures.push(Figure::times("Forward and backward, by layer", &layers));
    }
    let mut phases = Chart::new("step");
    let all = account.totals.times.phases().into_iter().enumerate();
    for (index, (name, _)) in all.filter(|(_, (_, seconds))| *seconds > 0.0) {
        phases = phases.line(
            name,
            by_step(history, |Stretch { totals, .. }| {
                1e3 * totals.times.phases()[index].1 / totals.steps as f64
            }),
        );
    }
    let one = |value: fn(&Stretch) -> f64| Chart::new("step").line("", by_step(history, value));
    figures.extend([
        Figure::chart("Milliseconds a step", &phases),
        Figure::chart(
            &format!("Speed, in {}s a second", account.item),
            &one(|stretch| stretch.totals.items_per_second()),
        ),
        Figure::chart(
            "Memory, in MB",
            &one(|stretch| stretch.totals.memory_mb.map_or(f64::NAN, f64::from)),
        ),
    ]);
    figures
}

fn settings(table: &Table) -> Vec<Figure> {
    let figure = |title: &str, keys: &Table| {
        Figure::table(
            title,
            &[],
            flatten(keys)
                .into_iter()
                .map(|(key, value)| vec![key, value]),
        )
    };
    let mut loose = table.clone();
    loose.retain(|_, value| !value.is_table());
    let sections = table.iter().filter_map(|(name, value)| {
        Some(figure(
            name,
            value.as_table().filter(|keys| !keys.is_empty())?,
        ))
    });
    (!loose.is_empty())
        .then(|| figure("", &loose))
        .into_iter()
        .chain(sections)
        .collect()
}
