//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};
use refrain_cli::{
    ColumnFlags, CompletionFlags, DatesFlag, ExportFlags, HardwareFlags, ImportFlags, TrainFlags,
    names, positive,
};

const EXAMPLES: &str = "\
Examples:
  refrain-tagger train                         Train on the built-in simulated nights
  refrain-tagger train nights/ --label stage --merge N1+N2+N3=NREM --out runs/sleep
  refrain-tagger train all.csv --id night --subject person --folds 5
  refrain-tagger train gestures.csv --id trial --per sequence
  refrain-tagger eval runs/sleep test/ --wake wake --step-seconds 30 --report test.html
  refrain-tagger predict runs/sleep new.csv --out stages.csv";

/// Label sequences, such as nights of sleep, with a packed BiGRU on a CPU
#[derive(Parser)]
#[command(name = "refrain-tagger", version, after_help = EXAMPLES)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) hardware: HardwareFlags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model on tables or folders of them. Settings that you leave out are fitted to the data
    Train(Box<Train>),
    /// Score a model: accuracy, kappa, F1 and confusion, pooled and for each recording
    Eval {
        #[command(flatten)]
        input: Input,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write each step's label and the probability of each class, as CSV
    Predict {
        #[command(flatten)]
        input: Input,
        /// Write to this file instead of standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Make a model of weights that were trained in PyTorch
    Import(ImportFlags),
    /// Write a model as ONNX, or as weights for PyTorch
    Export(ExportFlags),
    /// Print a script that completes these commands in a shell
    Completions(CompletionFlags),
}

/// What every command may need to know of its data.
#[derive(Args)]
pub struct Reading {
    /// The column that names each row's recording [default: each file is one]
    #[arg(long, value_name = "COL")]
    pub id: Option<String>,
    #[command(flatten)]
    pub dates: DatesFlag,
    /// The label of being awake, for total sleep time and the like
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true)]
    pub wake: Option<String>,
    /// The length of a step, for the same
    #[arg(long, value_name = "N", value_parser = positive)]
    pub step_seconds: Option<f64>,
}

#[derive(Args)]
pub struct Input {
    /// A run folder, or its model file
    pub run: PathBuf,
    /// CSV or TSV tables, or folders of them
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
    /// Also write a page with each recording's labels over time
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

fn merge(text: &str) -> Result<String, &'static str> {
    text.contains('=')
        .then(|| text.trim().to_owned())
        .ok_or("expected labels and their class, as in N1+N2+N3=NREM")
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub common: TrainFlags,
    /// The column of labels [default: label, stage or class]
    #[arg(long, value_name = "COL")]
    pub label: Option<String>,
    /// The column of subjects, whom no split divides [default: subject]
    #[arg(long, value_name = "COL")]
    pub subject: Option<String>,
    /// The inputs [default: all other columns, and the time]
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    pub inputs: Option<Vec<String>>,
    #[command(flatten)]
    pub columns: ColumnFlags,
    #[command(flatten)]
    pub reading: Reading,
    /// Join labels into one class. Repeat it, or put commas between
    #[arg(long, value_name = "A+B=C", value_delimiter = ',', allow_hyphen_values = true, value_parser = merge)]
    pub merge: Option<Vec<String>>,
    /// Labels that stand for none, beside empty cells and "unscored"
    #[arg(long, value_name = "LABELS", value_delimiter = ',', allow_hyphen_values = true, value_parser = names)]
    pub unscored: Option<Vec<String>>,
    /// Each class's weight in the loss: none, sqrt, balanced, or as in wake=2,REM=1.5 [default: sqrt]
    #[arg(long, value_name = "RULE", allow_hyphen_values = true)]
    pub class_weights: Option<String>,
    /// Scale the inputs by all training recordings, by each recording itself, or both ways [default: both]
    #[arg(long, value_parser = ["training", "recording", "both"])]
    pub normalize: Option<String>,
    /// What gets a label [default: step]
    #[arg(long, value_parser = ["step", "sequence"])]
    pub per: Option<String>,
    /// The recurrent cell [default: gru]
    #[arg(long, value_parser = ["rnn", "rnn-relu", "lstm", "gru"])]
    pub cell: Option<String>,
    /// Let each step's label depend on earlier steps only
    #[arg(long)]
    pub unidirectional: bool,
    /// Train on pieces of about this many steps, where recordings are longer
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub window: Option<u32>,
}
