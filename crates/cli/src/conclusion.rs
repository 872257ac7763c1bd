//! What a training run ends by saying.

use std::path::Path;

use anyhow::Result;
use refrain_train::{Outcome, Progress};

use crate::output::print;

/// Prints the held-out `scores` with where the model is, then the verdict, and then the speed.
pub fn conclude(
    scores: &str,
    outcome: &Outcome,
    run: &Path,
    progress: &dyn Progress,
) -> Result<()> {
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
