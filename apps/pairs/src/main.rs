//! `refrain-pairs`: find duplicate questions with a Siamese LSTM on a CPU.

mod flags;
mod search;
mod words;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use flags::{Command, Flags, Input, Train};
use refrain_cli::{CsvOutput, check_output, conclude, next_command, print, shell_word};
use refrain_data::Lines;
use refrain_recipes_pairs::{self as pairs, APPLICATION, Corpus, Matcher, Settings};
use refrain_tensor::Recycler;
use refrain_text::Normalizer;
use refrain_train::{Progress, Ranks, Run};
use words::{STANDARD_INPUT, cells, digit};

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

/// The held-out pairs of the sample that are left in the run folder.
const EXAMPLES: usize = 10;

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
        Command::Import(flags) => flags.run(pairs::import, progress),
        Command::Export(flags) => flags.run(pairs::export),
        Command::Eval { input, json } => evaluate(input, json, progress),
        Command::Predict { input, out } => predict(input, out.as_deref(), progress),
        Command::Search(flags) => search::run(flags, progress),
        Command::Normalize { normalizer, files } => normalize(normalizer, &files),
    })
}

fn train(flags: Train, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags.common.open::<Settings>(APPLICATION, |overrides| {
        overrides.set("model", "kind", flags.model);
        overrides.set("model", "max_tokens", flags.max_tokens);
        overrides.set_path("files", "vectors", flags.vectors.as_deref());
        overrides.set_path("files", "tokenizer", flags.tokenizer.as_deref());
        overrides.set("text", "max_vectors", flags.max_vectors);
        let is_trainable = flags.embedding.map(|mode| mode == "trainable");
        overrides.set("text", "train_vectors", is_trainable);
        overrides.set("text", "units", flags.units);
        overrides.set("text", "normalizer", flags.normalizer);
        overrides.set("text", "columns", flags.columns.map(|columns| columns.0));
    })?;
    let folder = run.path().to_owned();
    let corpus = Corpus::read(&overrides, progress)?;
    let outcome = pairs::train(corpus, &overrides, run, progress)?;
    if !Ranks::current().is_first() {
        return Ok(());
    }
    let [accuracy, f1, auc] =
        ["accuracy", "f1", "auc"].map(|name| outcome.best.valid.get(name).unwrap_or(&f64::NAN));
    let percent = 100.0 * accuracy;
    let scores = format!("held-out accuracy {percent:.2}%, F1 {f1:.3}, AUC {auc:.3}");
    conclude(&scores, &outcome, &folder, progress)?;
    if !overrides.run()?.data.is_empty() {
        return print(&next_command("predict", &folder, "PAIRS"));
    }

    // The sample has no file, so a few of its pairs are left in the run folder to try the model on.
    let path = folder.join("example.csv");
    let header = ["id", "question1", "question2", "is_duplicate"];
    let mut example = CsvOutput::new(Some(&path), &header)?;
    for pair in Corpus::sample().valid.iter().take(EXAMPLES) {
        let label = digit(pair.label == Some(true));
        example.row(&[&pair.id, &pair.left, &pair.right, label])?;
    }
    example.finish()?;
    print(&next_command("predict", &folder, &shell_word(&path)))
}

fn evaluate(input: Input, json: bool, progress: &dyn Progress) -> Result<()> {
    let columns = input.columns.unwrap_or_default().0;
    let result = Matcher::open(&input.run)?.evaluate(&input.data, &columns, progress)?;
    if json {
        return print(&serde_json::to_string(&result)?);
    }
    print(&format!(
        "pairs {}, AUC {:.4}, log loss {:.4}, threshold {}",
        result.count, result.auc, result.log_loss, result.threshold
    ))?;
    print("              accuracy      F1  precision  recall")?;
    for (name, row) in [
        ("model", result.decisions),
        ("word overlap", result.baselines.word_overlap),
        ("majority", result.baselines.majority),
    ] {
        print(&format!(
            "{name:<12}  {:7.2}%  {:6.4}  {:9.4}  {:6.4}",
            100.0 * row.accuracy,
            row.f1,
            row.precision,
            row.recall
        ))?;
    }
    Ok(())
}

fn predict(input: Input, out: Option<&Path>, progress: &dyn Progress) -> Result<()> {
    if let Some(out) = out {
        let inputs = [&input.data[..], &[Run::model_of(&input.run)]].concat();
        check_output(out, &inputs)?;
    }
    let matcher = Matcher::open(&input.run)?;
    let columns = input.columns.unwrap_or_default().0;
    let mut output = CsvOutput::new(out, &["id", "probability", "is_duplicate"])?;
    matcher.predict_files(&input.data, &columns, progress, |pair, prediction| {
        let (probability, is_duplicate) = cells(prediction);
        output.row(&[&pair.id, &probability, is_duplicate])
    })?;
    output.finish()
}

fn normalize(name: String, files: &[PathBuf]) -> Result<()> {
    let normalizer: Normalizer = serde_json::from_value(name.into())?;
    let each_line = |name: &Path, reader: &mut dyn Read| {
        Lines::new(name, reader).try_for_each(|line| print(&normalizer.apply(&line?)))
    };
    if files.is_empty() {
        return each_line(Path::new(STANDARD_INPUT), &mut std::io::stdin());
    }
    for path in files {
        let unreadable = || format!("{}: cannot read it", path.display());
        each_line(path, &mut File::open(path).with_context(unreadable)?)?;
    }
    Ok(())
}
