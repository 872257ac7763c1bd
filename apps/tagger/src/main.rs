//! `refrain-tagger`: label sequences, such as nights of sleep, with a packed BiGRU on a CPU.

mod flags;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use flags::{Command, Flags, Input, Train};
use refrain_cli::{
    CsvOutput, check_output, conclude, print, print_columns, suggest_prediction, write_file,
};
use refrain_recipes_tagger::{
    self as tagger, APPLICATION, CrossValidation, Data, Labeler, Predictions, Settings,
    SleepSettings, TextTable, sample_table,
};
use refrain_tensor::Recycler;
use refrain_train::{Progress, Quiet, Ranks, Run};

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

fn main() -> ExitCode {
    let flags = Flags::parse();
    let training = match &flags.command {
        Command::Train(flags) => Some(&flags.common),
        _ => None,
    };
    let hardware = flags
        .hardware
        .for_training::<Settings>(training, APPLICATION);
    refrain_cli::run(hardware, |progress| match flags.command {
        Command::Train(flags) => train(*flags, progress),
        Command::Completions(flags) => flags.print::<Flags>(),
        Command::Import(flags) => flags.run(tagger::import, progress),
        Command::Export(flags) => flags.run(tagger::export),
        Command::Eval { input, json } => evaluate(input, json, progress),
        Command::Predict { input, out } => predict(input, out.as_deref(), progress),
    })
}

fn print_tables(tables: impl IntoIterator<Item = TextTable>) -> Result<()> {
    tables.into_iter().try_for_each(|table| {
        print(&table.title)?;
        print_columns(&table.rows)?;
        print("")
    })
}

fn train(flags: Train, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags.common.open::<Settings>(APPLICATION, |overrides| {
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
    let trained = tagger::train(&overrides, run, progress)?;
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
    suggest_prediction(&folder, overrides.run()?.data.is_empty().then(sample_table))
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
    out: Option<&Path>,
    make: fn(&Labeler, &Data, &dyn Progress) -> refrain_recipes_tagger::Result<Predictions>,
    progress: &dyn Progress,
) -> Result<Predictions> {
    let (mut data, mut sleep) = (Data::new(input.data), SleepSettings::default());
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
    let predictions = make(&Labeler::open(&input.run)?.sleep(sleep)?, &data, progress)?;
    if let Some(path) = &input.report {
        write_file(path, |file| file.write_all(predictions.report().as_bytes()))?;
    }
    Ok(predictions)
}

fn evaluate(input: Input, json: bool, progress: &dyn Progress) -> Result<()> {
    let evaluation = label(input, None, Labeler::compare, progress)?.evaluation();
    match json {
        true => print(&serde_json::to_string(&evaluation)?),
        false => print_tables([evaluation.pooled_tables(), evaluation.recording_tables()].concat()),
    }
}

fn predict(input: Input, out: Option<&Path>, progress: &dyn Progress) -> Result<()> {
    if input.reading.wake.is_some() && input.report.is_none() {
        progress
            .warn("the figures of a night's sleep go on the page that --report FILE.html writes");
    }
    let predictions = label(input, out, Labeler::predict, progress)?;
    let mut output = CsvOutput::new(out, &predictions.header())?;
    predictions.each_row(|cells| output.row(cells))?;
    output.finish()
}
