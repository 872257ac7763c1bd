//! Results, in forms that keep users' text as text.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use refrain_data::spreadsheet_safe;
use refrain_train::Run;

use crate::arguments::{arguments, shell_word};
use crate::capture::{Results, is_captured};
use crate::replacement::{cannot_write, check_writable};

/// The reader of standard output has gone, as `head` does. That ends a program quietly.
#[derive(Debug)]
pub(crate) struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

/// Writes a line to standard output. Of several ranks, the first alone does.
pub fn print(line: &str) -> Result<()> {
    if !refrain_train::Ranks::current().is_first() {
        return Ok(());
    }
    match writeln!(Results, "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints rows in aligned columns: a name, and then numbers. Names come from the user's files, so
/// they lose whatever would steer the terminal.
pub fn print_columns(rows: &[Vec<String>]) -> Result<()> {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = cell.chars().count().max(widths[column]);
    }
    let aligned = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column] - cell.chars().count());
        match column {
            0 => format!("{cell}{padding}"),
            _ => format!("  {padding}{cell}"),
        }
    };
    rows.iter().try_for_each(|row| {
        let line = String::from_iter(row.iter().enumerate().map(aligned));
        print(line.replace(char::is_control, " ").trim_end())
    })
}

/// `text` as one cell of a tab-separated row, which a spreadsheet takes as text.
pub fn table_cell(text: &str) -> String {
    spreadsheet_safe(&text.replace(char::is_control, " ")).into_owned()
}

/// Checks, before any work, that `out` can be written and would not replace one of `inputs` or
/// a part of a run.
pub fn check_output(out: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    let name = out.display();
    ensure!(
        !out.is_dir(),
        "{name}: it is a folder, and --out takes a file"
    );
    let has_folder = folder.is_none_or(Path::is_dir);
    ensure!(has_folder, "{name}: its folder does not exist");
    check_writable(out).with_context(|| cannot_write(out))?;
    let target = out.canonicalize();
    ensure!(
        !Run::owns(target.as_deref().unwrap_or(out)),
        "{name}: that name belongs to the run, and was not overwritten; choose another file"
    );
    let Ok(target) = target else {
        return Ok(());
    };
    let mut inputs = inputs.iter().flat_map(|own| own.as_ref().canonicalize());
    let is_weights = out.extension().is_some_and(|own| own == "safetensors");
    ensure!(
        !inputs.any(|input| input == target) && !is_weights,
        "{name}: it is an input or a part of a run, and was not overwritten; choose another file"
    );
    Ok(())
}

/// Suggests this program's `command` on the model in `run`, with `rest` after it.
pub fn suggest(command: &str, run: &Path, rest: &str) -> Result<()> {
    let Some(program) = arguments().first().filter(|_| !is_captured()) else {
        return Ok(());
    };
    let (program, run) = (shell_word(program.as_ref()), shell_word(run));
    print(&format!("next: {program} {command} {run} {rest}"))
}

/// Suggests `predict` on the model in `run`. A sample has no file, so its `example` table is left
/// in that folder to try the model on.
pub fn suggest_prediction(run: &Path, example: Option<String>) -> Result<()> {
    let (path, mut data) = (run.join("example.csv"), "DATA".to_owned());
    if let Some(example) = example {
        crate::write_file(&path, |file| file.write_all(example.as_bytes()))?;
        data = shell_word(&path);
    }
    suggest("predict", run, &data)
}
