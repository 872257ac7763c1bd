//! Scores as tables of text, for a terminal or a page.

use crate::{Evaluation, Metrics, Sleep};

/// A wider confusion matrix cannot be read.
const MOST_CONFUSED: usize = 24;

/// A title, a header and rows of cells.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TextTable {
    /// What it shows.
    pub title: String,
    /// The header, and then the rows. Each begins with its name.
    pub rows: Vec<Vec<String>>,
}

pub(crate) fn row(name: &str, cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    [name.to_owned()]
        .into_iter()
        .chain(cells.into_iter().map(|cell| cell.to_string()))
        .collect()
}

pub(crate) fn table(
    title: &str,
    header: Vec<String>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> TextTable {
    TextTable {
        title: title.to_owned(),
        rows: [header].into_iter().chain(rows).collect(),
    }
}

pub(crate) fn score(value: f64) -> String {
    if value.is_nan() {
        "-".into()
    } else {
        format!("{value:.3}")
    }
}

pub(crate) fn headline(name: &str, metrics: &Metrics) -> Vec<String> {
    row(
        name,
        metrics
            .headline()
            .map(score)
            .into_iter()
            .chain([metrics.count.to_string()]),
    )
}

pub(crate) fn headline_header() -> Vec<String> {
    row("", Metrics::NAMES.into_iter().chain(["count"]))
}

/// A row for each night, with its name.
pub(crate) fn of_sleep<'a>(nights: impl Iterator<Item = (String, &'a Sleep)>) -> Option<TextTable> {
    let nights: Vec<_> = nights.map(|(name, night)| (name, night.cells())).collect();
    let header = row("", nights.first()?.1.iter().map(|(name, _)| name));
    Some(table(
        "Sleep, in minutes",
        header,
        nights
            .iter()
            .map(|(name, cells)| row(name, cells.iter().map(|(_, cell)| cell))),
    ))
}

impl Evaluation {
    /// The pooled scores beside the baseline's, those of each class, and the confusion matrix.
    pub fn pooled_tables(&self) -> Vec<TextTable> {
        let Metrics {
            classes, confusion, ..
        } = &self.pooled;
        let majority = &self.baselines.majority;
        let scores = [
            headline("model", &self.pooled),
            headline(&format!("always {}", majority.label), &majority.metrics),
        ];
        let of_classes = classes.iter().map(|(name, class)| {
            row(
                name,
                [class.precision, class.recall, class.f1]
                    .map(score)
                    .into_iter()
                    .chain([class.count.to_string()]),
            )
        });
        let mut tables = vec![
            table("Scores", headline_header(), scores),
            table(
                "Classes",
                row("", ["precision", "recall", "f1", "count"]),
                of_classes,
            ),
        ];
        if classes.len() <= MOST_CONFUSED {
            let rows = self
                .labels
                .iter()
                .zip(confusion)
                .map(|(name, counts)| row(name, counts));
            tables.push(table(
                "Confusion: scored down, predicted across",
                row("", &self.labels),
                rows,
            ));
        }
        tables
    }

    /// The scores and the sleep of each recording, if there are any.
    pub fn recording_tables(&self) -> Vec<TextTable> {
        let rows = self.recordings.iter().map(|(name, scores)| {
            [
                headline(name, &scores.metrics),
                vec![score(scores.baselines.majority.metrics.accuracy)],
            ]
            .concat()
        });
        let scores = table(
            "Recordings",
            [headline_header(), vec!["majority's accuracy".into()]].concat(),
            rows,
        );
        let nights = self
            .recordings
            .iter()
            .filter_map(|(name, scores)| Some((name, scores.sleep.as_ref()?)));
        let nights = nights.flat_map(|(name, night)| {
            [
                (format!("{name}, scored"), &night.scored),
                (format!("{name}, predicted"), &night.predicted),
            ]
        });
        (!self.recordings.is_empty())
            .then_some(scores)
            .into_iter()
            .chain(of_sleep(nights))
            .collect()
    }
}
