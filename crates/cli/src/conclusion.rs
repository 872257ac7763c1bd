//! What a training run ends by saying.

use std::path::Path;

use anyhow::Result;
use refrain_recipes_core::folds::FOLDS_FILE;
use refrain_train::{Outcome, Progress};

use crate::capture::keep;
use crate::output::{print, print_columns};

/// Prints any folds, the held-out `scores` with where the model is, then the verdict, and then the speed.
pub fn conclude(
    scores: &str,
    outcome: &Outcome,
    run: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    keep(|own| own.outcome = Some(outcome.clone()));
    if let Some((_, first)) = outcome.folds.first() {
        let mut rows = vec![Vec::from_iter(
            [String::new()].into_iter().chain(first.keys().cloned()),
        )];
        for (name, scores) in &outcome.folds {
            let cells = scores.values().map(|score| format!("{score:.4}"));
            rows.push([name.clone()].into_iter().chain(cells).collect());
        }
        print_columns(&rows)?;
        let file = run.join(FOLDS_FILE);
        print(&format!(
            "those are out of fold, and are in {}\n",
            file.display()
        ))?;
    }
    let (last, best, run) = (outcome.epochs, outcome.best.epoch, run.display());
    let refit = match outcome.is_refitted {
        true => format!(", then trained on all its data until epoch {last}"),
        false => String::new(),
    };
    print(&format!("{scores} (epoch {best}){refit}, saved in {run}"))?;
    // Names come from the user's files, and must not steer the terminal.
    let mut lines = outcome.verdict.iter().flat_map(|verdict| &verdict.lines);
    lines.try_for_each(|line| print(&line.replace(char::is_control, " ")))?;
    outcome.speed.iter().for_each(|line| progress.note(line));
    Ok(())
}
