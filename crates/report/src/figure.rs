//! The parts of a page.

use maud::{Markup, PreEscaped, html};

use crate::words::{counted, duration, number, percent};
use crate::{Chart, Heatmap, Timeline};

/// A cell of up to this many bytes, such as a number, stays on one line.
const SHORT: usize = 10;

/// The characters of a cell or a paragraph that are shown.
const LONGEST_TEXT: usize = 4000;
/// The bytes after which a table or a list ends.
const LONGEST_LIST: usize = 200_000;

pub(crate) fn clipped(text: &str) -> String {
    let end = text.char_indices().nth(LONGEST_TEXT);
    end.map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A titled chart, picture, table or text, ready for a [`Page`](crate::Page).
///
/// Very long texts are cut, and so are tables and lists, with a note of how many rows are left out.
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
            title: clipped(title),
            body,
            notes: Vec::new(),
            wide: false,
        }
    }

    /// As many of `rows` as there is room for, within the markup that `frame` gives.
    fn list(
        title: &str,
        rows: impl Iterator<Item = Markup>,
        frame: impl FnOnce(Markup) -> Markup,
    ) -> Self {
        let (mut shown, mut others) = (String::new(), 0);
        for row in rows {
            match shown.len() < LONGEST_LIST {
                true => shown += &row.0,
                false => others += 1,
            }
        }
        let mut figure = Self::new(title, frame(PreEscaped(shown)));
        let note = || format!("There is no room here for {}.", counted(others, "more row"));
        figure.notes.extend((others > 0).then(note));
        figure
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
            let cells = vec![percent(*seconds, whole), duration(*seconds)];
            (name.as_ref(), seconds / whole.max(f64::MIN_POSITIVE), cells)
        });
        Self::with_bars(title, bars)
    }

    /// A bar for each named value, in proportion to the largest. One below zero has no length.
    pub fn bars(title: &str, values: &[(impl AsRef<str>, f64)]) -> Self {
        let numbers = values.iter().map(|(_, value)| *value);
        let largest = numbers.fold(f64::MIN_POSITIVE, f64::max);
        let bars = values.iter().map(|(name, value)| {
            let share = value.max(0.0) / largest;
            (name.as_ref(), share, vec![number(*value)])
        });
        Self::with_bars(title, bars)
    }

    /// Each bar has its name, its share of the full length and the cells after it.
    fn with_bars<'a>(title: &str, bars: impl Iterator<Item = (&'a str, f64, Vec<String>)>) -> Self {
        let rows = bars.map(|(name, share, cells)| {
            html! {
                tr {
                    th { (clipped(name)) }
                    td.bar { i style=(format!("width:{:.1}%", 100.0 * share)) {} }
                    @for cell in cells { td { (cell) } }
                }
            }
        });
        Self::list(title, rows, |rows| html! { table.bars { (rows) } })
    }

    /// Rows of text under `header`, which may be empty.
    pub fn table(
        title: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let rows = rows.into_iter().map(|row| html! {
            tr { @for cell in row { td.short[cell.len() <= SHORT] dir="auto" { (clipped(&cell)) } } }
        });
        let header = html! { @if !header.is_empty() { tr { @for name in header { th { (clipped(name)) } } } } };
        Self::list(title, rows, |rows| html! { table { (header) (rows) } })
    }

    /// A compact [`table`](Self::table), whose rows are a name and then numbers.
    pub fn numbers(
        title: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let table = Self::table(title, header, rows);
        let body = html! { .numbers { (table.body) } };
        Self { body, ..table }
    }

    /// A paragraph for each of `paragraphs`.
    pub fn text(title: &str, paragraphs: &[String]) -> Self {
        let row = |text: &String| html! { p { (clipped(text)) } };
        Self::list(title, paragraphs.iter().map(row), |rows| rows)
    }

    /// Paragraphs that stand out.
    pub fn warnings(title: &str, warnings: &[String]) -> Self {
        let row = |text: &String| html! { p.warning { (clipped(text)) } };
        Self::list(title, warnings.iter().map(row), |rows| rows)
    }

    /// Adds a line below the figure.
    #[must_use]
    pub fn note(mut self, note: &str) -> Self {
        self.notes.push(clipped(note));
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
