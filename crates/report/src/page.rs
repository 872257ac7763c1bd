//! A self-contained HTML page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::Figure;

const STYLE: &str = include_str!("page.css");
/// The page runs and fetches nothing, whatever text it quotes.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const RELOAD_SECONDS: u32 = 5;

/// Sections of figures under a title.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    status: String,
    live: bool,
    sections: Vec<Markup>,
}

impl Page {
    /// A page with `status` as the line below its title.
    pub fn new(title: &str, status: &str) -> Self {
        Self {
            title: title.to_owned(),
            status: status.to_owned(),
            live: false,
            sections: Vec::new(),
        }
    }

    /// Has the browser reload the page every few seconds.
    #[must_use]
    pub fn live(self, live: bool) -> Self {
        Self { live, ..self }
    }

    /// Adds a section, unless it has no figures.
    #[must_use]
    pub fn section(mut self, heading: &str, figures: impl IntoIterator<Item = Figure>) -> Self {
        let figures: Vec<Markup> = figures.into_iter().map(|figure| figure.markup()).collect();
        if !figures.is_empty() {
            self.sections
                .push(html! { h2 { (heading) } section { @for figure in figures { (figure) } } });
        }
        self
    }

    /// The whole document.
    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    @if self.live { meta http-equiv="refresh" content=(RELOAD_SECONDS); }
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    p.status { (self.status) }
                    @for section in &self.sections { (section) }
                }
            }
        };
        page.into_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Chart, Heatmap, Timeline};

    #[test]
    fn text_stays_text_in_every_place() {
        let text = "\"><script>";
        let figures = [
            Figure::chart(text, &Chart::new(text).line(text, [(0.0, 1.0)])),
            Figure::heatmap(text, &Heatmap::new(&[1.0], 1, text).mark(0.5, text)),
            Figure::timeline(
                text,
                &Timeline::new(&[text], &[0])
                    .track(text, |_| Some(0))
                    .tick(0.0, text),
            ),
            Figure::times(text, &[(text, 1.0)]),
            Figure::table(text, &[text], [vec![text.into()]]),
            Figure::text(text, &[text.into()]).note(text),
            Figure::warnings(text, &[text.into()]),
        ];
        let html = Page::new(text, text).section(text, figures).html();
        assert!(!html.contains("<script"));
        assert_eq!(html.matches("&quot;&gt;&lt;script&gt;").count(), 26);
    }
}
