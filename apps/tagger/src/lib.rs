//! The commands of `refrain-tagger`, for its binary and for the Python package.
//! Rust programs use `refrain-recipes` instead.

mod flags;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
#[doc(hidden)]
pub use flags::Flags;
use flags::{Command, Input, Train};
use refrain_cli::{
    CsvOutput, Given, HardwareFlags, Held, Program, check_output, conclude, print, print_columns,
    suggest_prediction, write_file,
};
use refrain_recipes_tagger::{
    self as tagger, APPLICATION, CrossValidation, Data, Labeler, Predictions, Settings,
    SleepSettings, TextTable, sample_table,
};
use refrain_train::{Progress, Quiet, Ranks, Run};

impl Program for Flags {
    fn hardware(&self) -> HardwareFlags {
        let training = match &self.command {
            Command::Train(flags) => Some(&flags.common),
            _ => None,
        };
        self.hardware
            .for_training::<Settings>(training, APPLICATION)
    }

    fn execute(self, held: Held, progress: &dyn Progress) -> Result<()> {
        match self.command {
            Command::Train(flags) => train(*flags, held, progress),
            Command::Completions(flags) => flags.print::<Self>(),
            Command::Import(flags) => flags.run(tagger::import, progress),
            Command::Export(flags) => flags.run(tagger::export),
            Command::Eval { input, json } => evaluate(input, held, json, progress),
            Command::Predict { input, out } => predict(input, held, out.as_deref(), progress),
        }
    }
}

fn data_of(given: Vec<Given>) -> Result<Data> {
    Ok(match Given::divide(given)? {
        (paths, tables) if tables.is_empty() => Data::new(paths),
        (_, tables) => Data::from_tables(tables),
    })
}

fn print_tables(tables: impl IntoIterator<Item = TextTable>) -> Result<()> {
    tables.into_iter().try_for_each(|table| {
        print(&table.title)?;
        print_columns(&table.rows)?;
        print("")
    })
}

fn train(flags: Train, mut held: Held, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags
        .common
        .open_with::<Settings>(APPLICATION, &held, |overrides| {
            flags.columns.set(&flags.reading.dates, overrides);
            overrides.set("columns", "label", flags.label);
            overrides.set("columns", "id", flags.reading.id);
            overrides.set("columns", "subject", flags.subject);
            overrides.set("columns", "inputs", flags.inputs);
            overrides.set("labels", "merge", flags.merge);
            overrides.set("labels", "unscored", flags.unscored);
            overrides.set("labels", "weights", flags.class_weights);
            overrides.set("tagging", "normalize", flags.normalize);
            overrides.set("tagging", "window", flags.window);
            overrides.set("sleep", "wake", flags.reading.wake);
            overrides.set("sleep", "step_seconds", flags.reading.step_seconds);
            overrides.set("model", "per", flags.per);
            overrides.set("model", "cell", flags.cell);
            let bidirectional = flags.unidirectional.then_some(false);
            overrides.set("model", "bidirectional", bidirectional);
        })?;
    let folder = run.path().to_owned();
    let is_sample = held.data.is_empty() && overrides.run()?.data.is_empty();
    let trained = if held.data.is_empty() {
        tagger::train(&overrides, run, progress)?
    } else {
        let valid = held.data.remove("valid").map(data_of).transpose()?;
        tagger::train_on(
            &data_of(held.take("data", &[]))?,
            valid.as_ref(),
            &overrides,
            run,
            progress,
        )?
    };
    if !Ranks::current().is_first() {
        return Ok(());
    }
    match &trained.cross_validation {
        Some(results) => save_folds(results, &folder)?,
        None => print_tables(trained.valid.pooled_tables())?,
    }
    let (name, scores) = match &trained.cross_validation {
        Some(results) => ("out-of-fold", &results.pooled.pooled),
        None => ("held-out", &trained.valid.pooled),
    };
    let (accuracy, kappa) = (scores.accuracy, scores.kappa);
    let headline = format!("{name} accuracy {accuracy:.3}, kappa {kappa:.3}");
    conclude(&headline, &trained.outcome, &folder, progress)?;
    suggest_prediction(&folder, is_sample.then(sample_table))
}

fn fold_files(folder: &Path) -> [PathBuf; 3] {
    ["folds.csv", "folds.json", "folds.html"].map(|name| folder.join(name))
}

fn save_folds(results: &CrossValidation, folder: &Path) -> Result<()> {
    let [table, json, page] = fold_files(folder);
    let mut output = CsvOutput::new(Some(&table), &results.header())?;
    results.each_row(|cells| output.row(cells))?;
    output.finish()?;
    write_file(&json, |file| {
        writeln!(file, "{}", serde_json::to_string(results)?)
    })?;
    write_file(&page, |file| file.write_all(results.report().as_bytes()))?;
    print_tables([results.table()])?;
    print_tables(results.pooled.pooled_tables())?;
    let (table, page) = (table.display(), page.display());
    print(&format!(
        "those are out of fold; the predictions are in {table} and {page}"
    ))
}

/// Checks the outputs, makes the predictions and writes their report.
fn label(
    input: Input,
    mut held: Held,
    out: Option<&Path>,
    make: fn(&Labeler, &Data, &dyn Progress) -> refrain_recipes_tagger::Result<Predictions>,
    progress: &dyn Progress,
) -> Result<Predictions> {
    let (mut data, mut sleep) = (
        data_of(held.take("data", &input.data))?,
        SleepSettings::default(),
    );
    (data.id, data.dates) = (input.reading.id, input.reading.dates.order());
    (sleep.wake, sleep.step_seconds) = (input.reading.wake, input.reading.step_seconds);
    ensure!(
        out.is_none() || out != input.report.as_deref(),
        "--out and --report need different files"
    );
    for path in out.into_iter().chain(input.report.as_deref()) {
        let inputs = [data.files(&Quiet)?, vec![Run::model_of(&input.run)]].concat();
        check_output(path, &[inputs, fold_files(&input.run).into()].concat())?;
    }
    let labeler = Arc::unwrap_or_clone(held.open(&input.run, Labeler::open)?);
    let predictions = make(&labeler.sleep(sleep)?, &data, progress)?;
    if let Some(path) = &input.report {
        write_file(path, |file| file.write_all(predictions.report().as_bytes()))?;
    }
    Ok(predictions)
}

fn evaluate(input: Input, held: Held, json: bool, progress: &dyn Progress) -> Result<()> {
    let evaluation = label(input, held, None, Labeler::compare, progress)?.evaluation();
    match json {
        true => print(&serde_json::to_string(&evaluation)?),
        false => print_tables([evaluation.pooled_tables(), evaluation.recording_tables()].concat()),
    }
}

fn predict(input: Input, held: Held, out: Option<&Path>, progress: &dyn Progress) -> Result<()> {
    if input.reading.wake.is_some() && input.report.is_none() {
        progress
            .warn("the figures of a night's sleep go on the page that --report FILE.html writes");
    }
    let predictions = label(input, held, out, Labeler::predict, progress)?;
    let mut output = CsvOutput::new(out, &predictions.header())?;
    predictions.each_row(|cells| output.row(cells))?;
    output.finish()
}
