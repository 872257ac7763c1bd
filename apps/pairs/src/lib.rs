//! The commands of `refrain-pairs`, for its binary and for the Python package.
//! Rust programs use `refrain-recipes` instead.

mod embed;
mod flags;
mod search;
mod words;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
#[doc(hidden)]
pub use flags::Flags;
use flags::{Command, Input, Train};
use refrain_cli::{
    CsvOutput, HardwareFlags, Held, Program, check_output, conclude, print, print_columns,
    shell_word, suggest,
};
use refrain_data::Lines;
use refrain_recipes_pairs::{
    self as pairs, APPLICATION, Corpus, Grades, Labels, Matcher, Settings,
};
use refrain_text::Normalizer;
use refrain_train::{Progress, Ranks, Run};
use words::{STANDARD_INPUT, cells, digit};

/// The held-out pairs of the sample that are left in the run folder.
const EXAMPLES: usize = 10;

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
            Command::Import(flags) => flags.run(pairs::import, progress),
            Command::Export(flags) => flags.run(pairs::export),
            Command::Eval { input, json } => evaluate(input, held, json, progress),
            Command::Predict { input, out } => predict(input, held, out.as_deref(), progress),
            Command::Search(flags) => search::run(flags, held, progress),
            Command::Cluster(flags) => search::cluster(&flags, held, progress),
            Command::Embed { input, out } => embed::run(&input, held, &out, progress),
            Command::Normalize { normalizer, files } => normalize(normalizer, &files),
        }
    }
}

fn train(flags: Train, mut held: Held, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags
        .common
        .open_with::<Settings>(APPLICATION, &held, |overrides| {
            overrides.set(
                "pretrained",
                "encoder",
                flags.encoder.map(refrain_cli::encoder_name),
            );
            overrides.set("text", "labels", flags.labels);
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
    let named = overrides.run()?;
    let (data, valid) = (
        held.take("data", &named.data),
        held.take("valid", named.valid.as_slice()),
    );
    let (corpus, is_sample) = (
        Corpus::read_from(&data, &valid, &overrides, progress)?,
        data.is_empty(),
    );
    drop((data, valid));
    let outcome = pairs::train(corpus, &overrides, run, progress)?;
    if !Ranks::current().is_first() {
        return Ok(());
    }
    let valid = &outcome.best.valid;
    let [accuracy, f1, auc, macro_f1, pearson, spearman] =
        ["accuracy", "f1", "auc", "macro_f1", "pearson", "spearman"]
            .map(|name| valid.get(name).unwrap_or(&f64::NAN));
    let percent = 100.0 * accuracy;
    let scores = match () {
        () if valid.contains_key("pearson") => {
            format!("held-out Pearson {pearson:.3}, Spearman {spearman:.3}")
        }
        () if valid.contains_key("macro_f1") => {
            format!("held-out accuracy {percent:.2}%, macro F1 {macro_f1:.3}")
        }
        () => format!("held-out accuracy {percent:.2}%, F1 {f1:.3}, AUC {auc:.3}"),
    };
    conclude(&scores, &outcome, &folder, progress)?;
    if !is_sample {
        return suggest("predict", &folder, "PAIRS");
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
    suggest("predict", &folder, &shell_word(&path))
}

fn evaluate(input: Input, mut held: Held, json: bool, progress: &dyn Progress) -> Result<()> {
    let columns = input.columns.unwrap_or_default().0;
    let (matcher, data) = (
        held.open(&input.run, Matcher::open)?,
        held.take("data", &input.data),
    );
    if *matcher.labels() != Labels::Duplicates {
        let grades = matcher.grade(&data, &columns, progress)?;
        return if json {
            print(&serde_json::to_string(&grades)?)
        } else {
            print_grades(&grades)
        };
    }
    let result = matcher.evaluate(&data, &columns, progress)?;
    if json {
        return print(&serde_json::to_string(&result)?);
    }
    print(&format!(
        "pairs {}, AUC {:.4}, log loss {:.4}, threshold {}",
        result.count, result.auc, result.log_loss, result.threshold
    ))?;
    print("              accuracy      F1  precision  recall")?;
    for (name, row) in [
        ("model", Some(result.decisions)),
        ("encoder", result.baselines.encoder),
        ("word overlap", Some(result.baselines.word_overlap)),
        ("majority", Some(result.baselines.majority)),
    ] {
        let Some(row) = row else { continue };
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

fn print_grades(grades: &Grades) -> Result<()> {
    let row = |name: &str, cells: Vec<String>| [vec![name.to_owned()], cells].concat();
    let shown = |own: &f64| format!("{own:.4}");
    print(&format!("pairs {}", grades.count))?;
    let mut rows = vec![
        row("", grades.scores.keys().cloned().collect()),
        row("model", grades.scores.values().map(shown).collect()),
    ];
    rows.extend(
        grades
            .baselines
            .iter()
            .map(|(name, own)| row(&name.replace('_', " "), own.values().map(shown).collect())),
    );
    print_columns(&rows)?;
    if grades.classes.is_empty() {
        return Ok(());
    }
    rows = vec![
        ["class", "precision", "recall", "F1", "pairs"]
            .map(String::from)
            .into(),
    ];
    for (name, own) in &grades.classes {
        rows.push(row(
            name,
            [own.precision, own.recall, own.f1]
                .iter()
                .map(shown)
                .chain([own.count.to_string()])
                .collect(),
        ));
    }
    print("")?;
    print_columns(&rows)
}

fn predict(
    input: Input,
    mut held: Held,
    out: Option<&Path>,
    progress: &dyn Progress,
) -> Result<()> {
    if let Some(out) = out {
        let inputs = [&input.data[..], &[Run::model_of(&input.run)]].concat();
        check_output(out, &inputs)?;
    }
    let (matcher, data) = (
        held.open(&input.run, Matcher::open)?,
        held.take("data", &input.data),
    );
    let columns = input.columns.unwrap_or_default().0;
    let header: &[&str] = match matcher.labels() {
        Labels::Scores(_) => &["id", "score"],
        Labels::Classes(_) => &["id", "label", "probability"],
        _ => &["id", "probability", "is_duplicate"],
    };
    let mut output = CsvOutput::new(out, header)?;
    matcher.predict_files(&data, &columns, progress, |pair, prediction| {
        let (probability, is_duplicate) = cells(prediction);
        match matcher.labels() {
            Labels::Scores(_) => output.row(&[&pair.id, &format!("{:.6}", prediction.value)]),
            Labels::Classes(names) => {
                output.row(&[&pair.id, &names[prediction.value as usize], &probability])
            }
            _ => output.row(&[&pair.id, &probability, is_duplicate]),
        }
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
