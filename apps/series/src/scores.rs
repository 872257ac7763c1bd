//! Scores as tables of text.

use anyhow::Result;
use refrain_cli::{print, print_columns};
use refrain_recipes_series::{Evaluation, Metrics};

/// Four decimals, or five significant digits where those would show too few or too many.
fn cell(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "-".into(),
        0.0 | 0.001..1e5 => format!("{value:.4}"),
        _ => format!("{value:.3e}"),
    }
}

/// Prints each target's scores beside the baselines', then those of up to `most_sites` sites, and
/// whether the model lost. `rows_are` says what was scored.
pub fn print_scores(rows_are: &str, evaluation: &Evaluation, most_sites: usize) -> Result<()> {
    for (target, summary) in &evaluation.targets {
        let sites = summary
            .sites
            .iter()
            .filter(|_| (2..=most_sites).contains(&summary.sites.len()));
        let sites = sites.map(|(name, scores)| (format!("  site {name}"), scores.model));
        let mut lines: Vec<(String, Metrics)> = summary
            .rows()
            .map(|(name, metrics)| (name.to_owned(), metrics))
            .collect();
        lines.splice(1..1, sites);
        let header = [""]
            .into_iter()
            .chain(Metrics::NAMES)
            .map(String::from)
            .collect();
        let rows = lines.into_iter().map(|(name, metrics)| {
            [name]
                .into_iter()
                .chain(metrics.values().map(cell))
                .collect()
        });
        show(&format!("{target}, {} {rows_are}", summary.overall.count))?;
        print_columns(&Vec::from_iter([header].into_iter().chain(rows)))?;
    }
    evaluation.losses().iter().try_for_each(|line| show(line))
}

/// Names come from the user's file, and must not steer the terminal.
fn show(line: &str) -> Result<()> {
    print(&line.replace(char::is_control, " "))
}
