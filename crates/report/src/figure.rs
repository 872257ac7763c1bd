//! The parts of a page.

use maud::{Markup, html};

use crate::words::{duration, percent};
use crate::{Chart, Heatmap};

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

    /// A bar for each named part of some time, with its seconds.
    pub fn times(title: &str, parts: &[(impl AsRef<str>, f64)]) -> Self {
        let whole: f64 = parts.iter().map(|(_, seconds)| seconds).sum();
        let width = |seconds: f64| {
            format!(
                "width:{:.1}%",
                100.0 * seconds / whole.max(f64::MIN_POSITIVE)
            )
        };
        Self::new(
            title,
            html! {
                table.times {
                    @for (name, seconds) in parts {
                        tr {
                            th { (name.as_ref()) }
                            td.bar { i style=(width(*seconds)) {} }
                            td { (percent(*seconds, whole)) }
                            td { (duration(*seconds)) }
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
                    @for row in rows { tr { @for cell in row { td dir="auto" { (cell) } } } }
                }
            },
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
