//! The command line.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand, value_parser};
use refrain_cli::{CompletionFlags, ExportFlags, HardwareFlags, Held, ImportFlags, TrainFlags};
use refrain_recipes_pairs::Matcher;
use refrain_text::files::Question;

const EXAMPLES: &str = "\
Examples:
  refrain-pairs train                          Train on the built-in synthetic sample
  refrain-pairs train train.csv --vectors glove.6B.50d.txt --out runs/mine
  refrain-pairs eval runs/mine dev.csv
  refrain-pairs predict runs/mine test.csv --out scores.csv
  refrain-pairs search runs/mine questions.txt --query 'How do I learn Rust?'";

const NORMALIZERS: [&str; 3] = ["unicode", "quora", "none"];

/// Find duplicate questions with a Siamese LSTM on a CPU
#[derive(Parser)]
#[command(name = "refrain-pairs", version, after_help = EXAMPLES)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) hardware: HardwareFlags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model. Settings that you leave out are fitted to the data
    Train(Box<Train>),
    /// Score a model on labelled pairs, beside simple baselines
    Eval {
        #[command(flatten)]
        input: Input,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write id, probability and is_duplicate for each pair as CSV, or its score or class
    Predict {
        #[command(flatten)]
        input: Input,
        /// Write to this file instead of standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// List the likeliest duplicates of a new question, or of each question in a file, as CSV
    Search(Search),
    /// Divide questions into groups of duplicates, each with a representative, as CSV
    Cluster(Listed),
    /// Write a vector for each question
    Embed {
        #[command(flatten)]
        input: Questions,
        /// FILE.npy for an array in the order of the questions, or FILE.parquet with their ids and texts
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Print the tokens of each line of standard input
    Normalize {
        /// How to clean a line
        #[arg(long, value_name = "NAME", value_parser = NORMALIZERS, default_value = "unicode")]
        normalizer: String,
        /// Read these files instead
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Make a model of weights that were trained in PyTorch
    Import(ImportFlags),
    /// Write a model as ONNX, or as weights for PyTorch
    Export(ExportFlags),
    /// Print a script that completes these commands in a shell
    Completions(CompletionFlags),
}

/// The names of `--columns`.
#[derive(Clone, Default)]
pub struct ColumnNames(pub Vec<String>);

fn column_names(text: &str) -> Result<ColumnNames, &'static str> {
    let names: Vec<String> = text.split(',').map(|name| name.trim().to_owned()).collect();
    let is_sound = (2..=3).contains(&names.len()) && !names.iter().any(String::is_empty);
    is_sound
        .then_some(ColumnNames(names))
        .ok_or("expected the names of two questions and a label, with commas between")
}

fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or("expected a number from 0 to 1")
}

#[derive(Args)]
pub struct Input {
    /// A run folder, or its model file
    pub run: PathBuf,
    /// CSV, TSV or JSON Lines files of pairs
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// The columns [default: those of training, or else usual names]
    #[arg(long, value_name = "LEFT,RIGHT,LABEL", value_parser = column_names)]
    pub columns: Option<ColumnNames>,
}

#[derive(Args)]
pub struct Search {
    #[command(flatten)]
    pub listed: Listed,
    /// A question to look for; - reads one from each line of standard input [default: each in the file]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub query: Vec<String>,
    /// How many to list for each
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u32).range(1..))]
    pub top: u32,
}

#[derive(Args)]
pub struct Questions {
    /// A run folder, or its model file
    pub run: PathBuf,
    /// A question on each line, or a table of questions or of pairs
    pub questions: PathBuf,
    /// The table's column of questions [default: a usual name]
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
}

impl Questions {
    /// The model and the questions.
    pub fn open(&self, mut held: Held) -> anyhow::Result<(Arc<Matcher>, Vec<Question>)> {
        let matcher = held.open(&self.run, Matcher::open)?;
        let given = held.take("questions", std::slice::from_ref(&self.questions));
        let questions = matcher.read_questions(&given[0], self.column.as_deref())?;
        Ok((matcher, questions))
    }
}

#[derive(Args)]
pub struct Listed {
    #[command(flatten)]
    pub input: Questions,
    /// Compare every question with every other, even in a long list
    #[arg(long)]
    pub exact: bool,
    /// The probability from which a question is called a duplicate [default: the model's, for a list with few duplicates]
    #[arg(long, value_name = "P", value_parser = probability)]
    pub threshold: Option<f64>,
    /// Where to keep the encoded questions for the next search [default: in the run folder, for a large file]
    #[arg(long, value_name = "FILE")]
    pub index: Option<PathBuf>,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub common: TrainFlags,
    /// A frozen pretrained encoder in front of the model, such as sentence-transformers/all-MiniLM-L6-v2
    #[arg(long, value_name = "NAME_OR_FOLDER")]
    pub encoder: Option<String>,
    /// What the labels are [default: by their values]
    #[arg(long, value_parser = ["duplicates", "scores", "classes"])]
    pub labels: Option<String>,
    /// The network [default: pooled; aligned with an encoder, members, scores, classes or duplicates alone]
    #[arg(long, value_parser = ["concat", "pooled", "aligned"])]
    pub model: Option<String>,
    /// GloVe, word2vec or fastText vectors as text, plain or gzipped [default: learn them]
    #[arg(long, value_name = "FILE")]
    pub vectors: Option<PathBuf>,
    /// The file's first words to keep, beside those of the training data [default: 100000]
    #[arg(long, value_name = "N")]
    pub max_vectors: Option<u32>,
    /// Whether training changes the vectors [default: trainable]
    #[arg(long, value_parser = ["frozen", "trainable"])]
    pub embedding: Option<String>,
    /// What the vocabulary is made of [default: words]
    #[arg(long, value_parser = ["words", "bpe"], conflicts_with = "tokenizer")]
    pub units: Option<String>,
    /// A Hugging Face tokenizer.json to use instead
    #[arg(long, value_name = "FILE")]
    pub tokenizer: Option<PathBuf>,
    /// How to clean a question [default: unicode, or none with --tokenizer]
    #[arg(long, value_name = "NAME", value_parser = NORMALIZERS)]
    pub normalizer: Option<String>,
    /// Longer questions are cut [default: 35 for concat, else 64]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    pub max_tokens: Option<u32>,
    /// The columns [default: usual names]
    #[arg(long, value_name = "LEFT,RIGHT,LABEL", value_parser = column_names)]
    pub columns: Option<ColumnNames>,
}
