//! A self-contained HTML page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::Figure;
use crate::figure::clipped;
use crate::words::counted;

const STYLE: &str = include_str!("page.css");
/// The page runs and fetches nothing, whatever text it quotes.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const RELOAD_SECONDS: u32 = 5;
/// The bytes of all figures, which leaves the rest of 5 MB to the headings and the style.
const MOST_BYTES: usize = 4_500_000;

/// Sections of figures under a title. To stay under 5 MB, its largest sections lose their last figures.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    status: String,
    live: bool,
    sections: Vec<(String, Vec<Markup>)>,
}

impl Page {
    /// A page with `status` as the line below its title.
    pub fn new(title: &str, status: &str) -> Self {
        Self {
            title: clipped(title),
            status: clipped(status),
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
            self.sections.push((clipped(heading), figures));
        }
        self
    }

    /// The sections, each with the figures that fit in an even share of what smaller ones leave.
    fn body(&self) -> Markup {
        let bytes = |figures: &[Markup]| figures.iter().map(|figure| figure.0.len()).sum::<usize>();
        let mut sizes = Vec::from_iter(self.sections.iter().map(|(_, figures)| bytes(figures)));
        sizes.sort_unstable();
        let (mut rest, mut share) = (MOST_BYTES, 0);
        for (done, size) in sizes.iter().enumerate() {
            share = rest / (sizes.len() - done);
            rest -= share.min(*size);
        }
        html! {
            @for (heading, figures) in &self.sections {
                @let mut room = share;
                @let fits = |figure: &&Markup| room.checked_sub(figure.0.len()).map(|left| room = left).is_some();
                @let shown = Vec::from_iter(figures.iter().filter(fits));
                h2 { (heading) }
                section { @for figure in &shown { (figure) } }
                @if shown.len() < figures.len() {
                    p.note { "There is no room here for " (counted(figures.len() - shown.len(), "more figure")) "." }
                }
            }
        }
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
                    (self.body())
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
    fn a_page_of_any_size_stays_under_5_mb_and_says_what_it_leaves_out() {
        let long = "<".repeat(2_000_000);
        let rows = (0..200_000).map(|row| vec![row.to_string()]);
        let places = Vec::from_iter(0..2400);
        let timeline = Timeline::new(&["a", "b"], &places).track("", |step| Some(step % 2));
        let many = || vec![Figure::timeline("", &timeline); 100];
        let html = Page::new(&long, &long)
            .section("Nights", many())
            .section("Rows", [Figure::numbers("", &[], rows)])
            .section("Days", many())
            .section(
                "Last",
                [Figure::table(
                    "",
                    &[],
                    [vec![long.clone()], vec!["end".into()]],
                )],
            )
            .html();
        assert!(
            (4_300_000..5_000_000).contains(&html.len()),
            "{}",
            html.len()
        );
        assert_eq!(html.matches(" more figures.").count(), 2);
        assert!(html.contains(" more rows.") && html.contains(">end<"));
    }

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
