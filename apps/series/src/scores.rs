//! Scores as tables of text.

use anyhow::Result;
use refrain_cli::print;
use refrain_recipes::series::{Evaluation, Metrics};

/// Four decimals, or five significant digits where those would show too few or too many.
fn cell(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "-".into(),
        0.0 | 0.001..1e5 => format!("{value:.4}"),
        _ => format!("{value:.3e}"),
    }
}

/// Prints each target's scores beside the baselines', then those of up to `most_sites` sites, and
/// whether the model lost. `rows` says what was scored.
pub fn print_scores(rows: &str, evaluation: &Evaluation, most_sites: usize) -> Result<()> {
    for (target, summary) in &evaluation.targets {
        let sites = summary
            .sites
            .iter()
            .filter(|_| (2..=most_sites).contains(&summary.sites.len()));
        let sites = sites.map(|(name, scores)| (format!("  site {name}"), scores.model));
        let mut lines: Vec<(String, Metrics)> = summary
            .overall
            .rows()
            .map(|(name, metrics)| (name.to_owned(), metrics))
            .collect();
        lines.splice(1..1, sites);
        let width = lines
            .iter()
            .map(|(name, _)| name.chars().count())
            .max()
            .unwrap_or(0);
        let line = |name: &str, cells: [String; 5]| {
            format!(
                "{name:<width$}{}",
                String::from_iter(cells.map(|cell| format!(" {cell:>10}")))
            )
        };
        show(&format!("{target}, {} {rows}", summary.overall.count))?;
        show(&line("", Metrics::NAMES.map(String::from)))?;
        lines
            .iter()
            .try_for_each(|(name, metrics)| show(&line(name, metrics.values().map(cell))))?;
    }
    evaluation.losses().iter().try_for_each(|line| show(line))
}

/// Names come from the user's file, and must not steer the terminal.
fn show(line: &str) -> Result<()> {
    print(&line.replace(char::is_control, " "))
}
