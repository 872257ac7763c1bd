//! Scores as tables of text.

use anyhow::Result;
use refrain_cli::{print, print_columns};
use refrain_recipes_series::{Evaluation, Metrics, StepAhead};

/// Four decimals, or five significant digits where those would show too few or too many.
fn cell(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "-".into(),
        0.0 | 0.001..1e5 => format!("{value:.4}"),
        _ => format!("{value:.3e}"),
    }
}

fn row(name: &str, metrics: Metrics) -> Vec<String> {
    let cells = metrics.values().map(cell);
    [name.to_owned()].into_iter().chain(cells).collect()
}

/// Prints each target's scores beside the baselines', then those of up to `most_sites` sites, and
/// whether the model lost. `row_is` says what was scored.
pub fn print_scores(row_is: &str, evaluation: &Evaluation, most_sites: usize) -> Result<()> {
    for (target, summary) in &evaluation.targets {
        let mut rows = Vec::from_iter(summary.rows().map(|(name, metrics)| row(name, metrics)));
        if (2..=most_sites).contains(&summary.sites.len()) {
            let sites = summary.sites.iter();
            let sites = sites.map(|(name, scores)| row(&format!("  site {name}"), scores.model));
            rows.splice(1..1, sites);
        }
        let header = [""].into_iter().chain(Metrics::NAMES).map(String::from);
        rows.insert(0, header.collect());
        let count = summary.overall.count;
        let plural = if count == 1 { "" } else { "s" };
        show(&format!("{target}, {count} {row_is}{plural}"))?;
        print_columns(&rows)?;
        summary
            .overall
            .intervals
            .iter()
            .try_for_each(|own| print(&own.to_string()))?;
    }
    evaluation.losses().iter().try_for_each(|line| show(line))
}

/// Prints a forecast's RMSE at each step ahead beside the baselines', as the mean over its targets.
pub fn print_steps(evaluation: &Evaluation) -> Result<()> {
    let mut rows = Vec::new();
    for StepAhead { step, scores, .. } in &evaluation.summary.steps {
        let mut cells = Vec::from_iter(scores.rows().map(|(name, own)| (name, own.rmse)));
        cells.extend(
            scores
                .intervals
                .iter()
                .flat_map(|own| [("coverage", own.coverage), ("width", own.width)]),
        );
        if rows.is_empty() {
            let names = ["RMSE at step"]
                .into_iter()
                .chain(cells.iter().map(|own| own.0));
            rows.push(names.map(String::from).collect());
        }
        rows.push(
            [step.to_string()]
                .into_iter()
                .chain(cells.iter().map(|own| cell(own.1)))
                .collect(),
        );
    }
    rows.extend((!rows.is_empty()).then(Vec::new));
    print_columns(&rows)
}

/// Names come from the user's file, and must not steer the terminal.
fn show(line: &str) -> Result<()> {
    print(&line.replace(char::is_control, " "))
}
