//! Labels over time, such as a hypnogram.

use std::fmt::Write;

use maud::{Markup, html};

use crate::chart::colour;

/// Longer timelines are thinned to this many columns.
const COLUMNS: usize = 2400;
/// The height of a level, in rem.
const LEVEL: f64 = 1.05;

/// Tracks of labelled steps above each other, on one axis of time.
#[derive(Clone, Debug)]
pub struct Timeline {
    levels: Vec<String>,
    /// For each column, the step that it shows. A gap has none.
    columns: Vec<Option<usize>>,
    tracks: Vec<(String, Vec<Option<usize>>)>,
    confidence: Vec<f32>,
    ticks: Vec<(f64, String)>,
}

impl Timeline {
    /// `levels` name the labels from the top down. `places` has each step's place in time, in
    /// ascending order from 0; those that are passed over are gaps.
    pub fn new(levels: &[impl AsRef<str>], places: &[usize]) -> Self {
        let length = places.last().map_or(0, |last| last.saturating_add(1));
        let count = length.min(COLUMNS);
        let start = |column: usize| (column as u128 * length as u128 / count as u128) as usize;
        let shown = |column: usize| {
            let step = places.partition_point(|&place| place < start(column));
            (*places.get(step)? < start(column + 1)).then_some(step)
        };
        Self {
            levels: levels.iter().map(|own| own.as_ref().to_owned()).collect(),
            columns: (0..count).map(shown).collect(),
            tracks: Vec::new(),
            confidence: Vec::new(),
            ticks: Vec::new(),
        }
    }

    /// Adds a track with each step's level, if it has one.
    #[must_use]
    pub fn track(mut self, name: &str, level_of: impl Fn(usize) -> Option<usize>) -> Self {
        let levels = self.columns.iter().map(|step| level_of((*step)?));
        self.tracks.push((name.to_owned(), levels.collect()));
        self
    }

    /// Adds each step's confidence, from 0 to 1, below the tracks.
    #[must_use]
    pub fn confidence(mut self, of_step: impl Fn(usize) -> f32) -> Self {
        let columns = self.columns.iter();
        self.confidence = columns.map(|step| step.map_or(0.0, &of_step)).collect();
        self
    }

    /// Writes `text` on the axis, at the share `at` of its length.
    #[must_use]
    pub fn tick(mut self, at: f64, text: &str) -> Self {
        self.ticks.push((at.clamp(0.0, 1.0), text.to_owned()));
        self
    }

    /// A bar for each run of one level, a line between neighbours, and grey where there is none.
    fn runs(&self, columns: &[Option<usize>]) -> Markup {
        let mut bars = vec![String::new(); self.levels.len()];
        let (mut joins, mut blanks) = (String::new(), String::new());
        let (mut left, mut before) = (0, None);
        for run in columns.chunk_by(|one, other| one == other) {
            let (level, width) = (run[0].filter(|&level| level < bars.len()), run.len());
            // Writing to a string cannot fail.
            let _ = match level {
                Some(level) => write!(bars[level], "M{left} {level}.2h{width}v.6h-{width}z"),
                None => write!(blanks, "M{left} 0h{width}v{}h-{width}z", bars.len()),
            };
            if let Some((from, to)) = before.zip(level) {
                let _ = write!(joins, "M{left} {from}.5V{to}.5");
            }
            (left, before) = (left + width, level);
        }
        html! {
            path.blank d=(blanks) {}
            path.join d=(joins) {}
            @for (level, bars) in bars.iter().enumerate() { path fill=(colour(level)) d=(bars) {} }
        }
    }

    pub(crate) fn markup(&self) -> Markup {
        let (width, height) = (self.columns.len().max(1), self.levels.len().max(1));
        let shares = self.confidence.iter();
        let outline = shares.map(|share| format!("V{:.0}h1", 100.0 * (1.0 - share)));
        html! {
            .timeline {
                @for (name, columns) in &self.tracks {
                    p.note { (name) }
                    .levels { @for level in &self.levels { span dir="auto" { (level) } } }
                    svg role="img" aria-label=(name) viewBox={ "0 0 " (width) " " (height) } preserveAspectRatio="none"
                        style=(format!("height:{:.2}rem", LEVEL * height as f64)) { (self.runs(columns)) }
                }
                @if !self.confidence.is_empty() {
                    p.note { "Confidence" }
                    .levels { span { "1" } span { "0" } }
                    svg role="img" aria-label="Confidence" viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none"
                        style=(format!("height:{:.2}rem", 2.0 * LEVEL)) {
                        path.confidence d={ "M0 100" @for part in outline { (part) } "V100z" } {}
                    }
                }
                .ticks { @for (at, text) in &self.ticks { span style=(format!("left:{:.1}%", 100.0 * at)) { (text) } } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_keep_their_width_and_a_long_timeline_is_thinned() {
        let levels = [Some(0), Some(1), Some(1), None];
        let drawn = Timeline::new(&["a", "b"], &[0, 1, 5, 6])
            .track("t", |step| levels[step])
            .markup()
            .into_string();
        for path in [
            "M2 0h3v2h-3zM6 0h1v2h-1z",
            "M1 0.5V1.5",
            "M0 0.2h1v.6h-1z",
            "M1 1.2h1v.6h-1zM5 1.2h1v.6h-1z",
        ] {
            assert!(
                drawn.contains(&format!("d=\"{path}\"")),
                "{path} in {drawn}"
            );
        }
        let long = Timeline::new(&["a"], &[0, usize::MAX / 2]);
        assert_eq!(
            (
                long.columns.len(),
                long.columns[0],
                long.columns[1],
                long.columns[COLUMNS - 1]
            ),
            (COLUMNS, Some(0), None, Some(1))
        );
    }
}
