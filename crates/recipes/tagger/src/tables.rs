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

fn row(name: &str, cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let cells = cells.into_iter().map(|cell| cell.to_string());
    [name.to_owned()].into_iter().chain(cells).collect()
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
    match value.is_nan() {
        true => "-".into(),
        false => format!("{value:.3}"),
    }
}

pub(crate) fn score_row(name: &str, scores: [f64; 3], count: impl ToString) -> Vec<String> {
    let mut cells = row(name, scores.map(score));
    cells.push(count.to_string());
    cells
}

pub(crate) fn headline(name: &str, metrics: &Metrics) -> Vec<String> {
    score_row(name, metrics.headline(), metrics.count)
}

pub(crate) fn headline_header() -> Vec<String> {
    row("", Metrics::NAMES.into_iter().chain(["count"]))
}

/// A row for each night, with its name.
pub(crate) fn of_sleep(nights: impl Iterator<Item = (String, Sleep)>) -> Option<TextTable> {
    let nights: Vec<_> = nights.map(|(name, night)| (name, night.cells())).collect();
    let header = row("", nights.first()?.1.iter().map(|(name, _)| name));
    let rows = nights
        .iter()
        .map(|(name, cells)| row(name, cells.iter().map(|(_, cell)| cell)));
    Some(table("Sleep, in minutes", header, rows))
}

impl Evaluation {
    /// The pooled scores beside the baseline's, those of each class, and the confusion matrix.
    pub fn pooled_tables(&self) -> Vec<TextTable> {
        let (classes, confusion) = (&self.pooled.classes, &self.pooled.confusion);
        let majority = &self.baselines.majority;
        let scores = [
            headline("model", &self.pooled),
            headline(&format!("always {}", majority.label), &majority.metrics),
        ];
        let of_classes = classes
            .iter()
            .map(|(name, own)| score_row(name, [own.precision, own.recall, own.f1], own.count));
        let header = row("", ["precision", "recall", "f1", "count"]);
        let mut tables = vec![
            table("Scores", headline_header(), scores),
            table("Classes", header, of_classes),
        ];
        if classes.len() <= MOST_CONFUSED {
            let title = "Confusion: scored down, predicted across";
            let rows = self.labels.iter().zip(confusion);
            let rows = rows.map(|(name, counts)| row(name, counts));
            tables.push(table(title, row("", &self.labels), rows));
        }
        tables
    }

    /// The scores and the sleep of each recording, if there are any.
    pub fn recording_tables(&self) -> Vec<TextTable> {
        let (mut rows, mut nights) = (Vec::new(), Vec::new());
        for (name, scores) in &self.recordings {
            let majority = score(scores.baselines.majority.metrics.accuracy);
            rows.push([headline(name, &scores.metrics), vec![majority]].concat());
            if let Some(night) = scores.sleep.clone() {
                nights.push((format!("{name}, scored"), night.scored));
                nights.push((format!("{name}, predicted"), night.predicted));
            }
        }
        let header = [headline_header(), vec!["majority's accuracy".into()]].concat();
        let scores = (!rows.is_empty()).then(|| table("Recordings", header, rows));
        let sleep = of_sleep(nights.into_iter());
        scores.into_iter().chain(sleep).collect()
    }
}
