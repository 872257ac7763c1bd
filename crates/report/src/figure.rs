//! The parts of a page.

use maud::{Markup, html};

use crate::words::{duration, number, percent};
use crate::{Chart, Heatmap, Timeline};

/// A cell of up to this many bytes, such as a number, stays on one line.
const SHORT: usize = 10;

/// A titled chart, picture, table or text, ready for a [`Page`](crate::Page).
#[derive(Clone, Debug)]
pub struct Figure {
    title: String,
    body: Markup,
    notes: Vec<String>,
    wide: bool,
}

impl Figure {
    fn new(title: &str, body: Markup) -> Self {
        Self {
            title: title.to_owned(),
            body,
            notes: Vec::new(),
            wide: false,
        }
    }

    /// Curves.
    pub fn chart(title: &str, chart: &Chart) -> Self {
        Self::new(title, chart.markup())
    }

    /// A matrix as a picture.
    pub fn heatmap(title: &str, heatmap: &Heatmap) -> Self {
        Self::new(title, heatmap.markup(title))
    }

    /// Labels over time.
    pub fn timeline(title: &str, timeline: &Timeline) -> Self {
        Self::new(title, timeline.markup())
    }

    /// A bar for each named part of some time, with its seconds.
    pub fn times(title: &str, parts: &[(impl AsRef<str>, f64)]) -> Self {
        let whole: f64 = parts.iter().map(|(_, seconds)| seconds).sum();
        let bars = parts.iter().map(|(name, seconds)| {
            (
                name.as_ref(),
                seconds / whole.max(f64::MIN_POSITIVE),
                vec![percent(*seconds, whole), duration(*seconds)],
            )
        });
        Self::with_bars(title, bars)
    }

    /// A bar for each named value, in proportion to the largest. One below zero has no length.
    pub fn bars(title: &str, values: &[(impl AsRef<str>, f64)]) -> Self {
        let largest = values
            .iter()
            .map(|(_, value)| *value)
            .fold(f64::MIN_POSITIVE, f64::max);
        Self::with_bars(
            title,
            values.iter().map(|(name, value)| {
                (
                    name.as_ref(),
                    value.max(0.0) / largest,
                    vec![number(*value)],
                )
            }),
        )
    }

    /// Each bar has its name, its share of the full length and the cells after it.
    fn with_bars<'a>(title: &str, bars: impl Iterator<Item = (&'a str, f64, Vec<String>)>) -> Self {
        Self::new(
            title,
            html! {
                table.bars {
                    @for (name, share, cells) in bars {
                        tr {
                            th { (name) }
                            td.bar { i style=(format!("width:{:.1}%", 100.0 * share)) {} }
                            @for cell in cells { td { (cell) } }
                        }
                    }
                }
            },
        )
    }

    /// Rows of text under `header`, which may be empty.
    pub fn table(
        title: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self::new(
            title,
            html! {
                table {
                    @if !header.is_empty() { tr { @for name in header { th { (name) } } } }
                    @for row in rows { tr { @for cell in row { td.short[cell.len() <= SHORT] dir="auto" { (cell) } } } }
                }
            },
        )
    }

    /// A compact [`table`](Self::table), whose rows are a name and then numbers.
    pub fn numbers(
        title: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self::new(
            title,
            html! { .numbers { (Self::table(title, header, rows).body) } },
        )
    }

    /// A paragraph for each of `paragraphs`.
    pub fn text(title: &str, paragraphs: &[String]) -> Self {
        Self::new(
            title,
            html! { @for paragraph in paragraphs { p { (paragraph) } } },
        )
    }

    /// Paragraphs that stand out.
    pub fn warnings(title: &str, warnings: &[String]) -> Self {
        Self::new(
            title,
            html! { @for warning in warnings { p.warning { (warning) } } },
        )
    }

    /// Adds a line below the figure.
    #[must_use]
    pub fn note(mut self, note: &str) -> Self {
        self.notes.push(note.to_owned());
        self
    }

    /// Gives the figure a whole row of the page.
    #[must_use]
    pub fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    pub(crate) fn markup(&self) -> Markup {
        html! {
            figure.wide[self.wide] {
                @if !self.title.is_empty() { figcaption { (self.title) } }
                (self.body)
                @for note in &self.notes { p.note { (note) } }
            }
        }
    }
}
