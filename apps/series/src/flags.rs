//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};
use refrain_cli::{
    ColumnFlags, CompletionFlags, DatesFlag, ExportFlags, HardwareFlags, ImportFlags, TrainFlags,
    names,
};

const EXAMPLES: &str = "\
Examples:
  refrain-series train                         Train on the built-in simulated sample
  refrain-series train soil.csv --target n2o --layered moisture,temperature --test-sites A,B --out runs/soil
  refrain-series train load.csv --target demand --horizon 24 --test-after 2024-01-01
  refrain-series train flux.csv --target nee --fill --interval 0.9
  refrain-series train X.npy --targets Y.npy
  refrain-series eval runs/soil soil.csv --sites A,B
  refrain-series predict runs/soil new.csv --out predicted.csv
  refrain-series predict runs/load load.csv --last";

/// Regress, forecast and fill time series with recurrent networks
#[derive(Parser)]
#[command(name = "refrain-series", version, after_help = EXAMPLES)]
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
    /// Score a model in the target's units, beside simple baselines
    Eval(Eval),
    /// Write the predictions for every row, as CSV, Parquet or an array
    Predict {
        #[command(flatten)]
        input: Input,
        /// Write to this file instead of standard output. A .npy takes the predictions for an array
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Predict from each site's last row alone. For a forecast, that is the last with a target
        #[arg(long, conflicts_with = "after")]
        last: bool,
        /// Predict from the rows from this time on. Earlier rows are still read
        #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
        after: Option<String>,
    },
    /// Make a model of weights that were trained in PyTorch
    Import(ImportFlags),
    /// Write a model as ONNX, or as weights for PyTorch
    Export(ExportFlags),
    /// Print a script that completes these commands in a shell
    Completions(CompletionFlags),
}

/// The files and forms that every command may need beside its data.
#[derive(Args)]
pub struct Companions {
    /// The targets of an array of inputs, shaped [time, site, target]
    #[arg(long, value_name = "Y.npy")]
    pub targets: Option<PathBuf>,
    /// A table of attributes with a row for each site; repeat it to join several. The model keeps those of training
    #[arg(long = "static", value_name = "FILE")]
    pub attributes: Vec<PathBuf>,
    #[command(flatten)]
    pub dates: DatesFlag,
}

#[derive(Args)]
pub struct Input {
    /// A run folder, or its model file
    pub run: PathBuf,
    /// Tables, such as CSV, Parquet, .xlsx or NetCDF, or a .npy or .npz array
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    #[command(flatten)]
    pub companions: Companions,
    /// Steps to take at once. It changes the memory needed, and not the result [default: 512]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub window: Option<u32>,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub input: Input,
    /// Score these sites alone
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = names)]
    pub sites: Vec<String>,
    /// Score from this time on. Earlier rows warm the state
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub after: Option<String>,
    /// Score the rows before this time
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub before: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub common: TrainFlags,
    /// The columns to predict
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    pub target: Option<Vec<String>>,
    /// The column of sites [default: site]
    #[arg(long, value_name = "COL")]
    pub site: Option<String>,
    /// The inputs beside the layered ones, or the names of an array's features [default: all other columns]
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    pub inputs: Option<Vec<String>>,
    /// Make a layer axis of moisture_1, moisture_2 and so on, for each prefix
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',', value_parser = names)]
    pub layered: Option<Vec<String>>,
    #[command(flatten)]
    pub columns: ColumnFlags,
    #[command(flatten)]
    pub companions: Companions,
    /// The targets of the array in --valid
    #[arg(long, value_name = "Y.npy")]
    pub valid_targets: Option<PathBuf>,
    /// The network [default: segrnn for a forecast, else cnn-gru for layers, else gru]
    #[arg(long, value_parser = ["cnn-gru", "gru", "lstm", "segrnn"])]
    pub model: Option<String>,
    /// Forecast this many steps from each row, with past targets as inputs
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=10_000))]
    pub horizon: Option<u32>,
    /// The inputs of a forecast whose future is known, such as holidays or a weather forecast
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    pub known: Option<Vec<String>>,
    /// Estimate the gaps in the targets, from the rows on both sides
    #[arg(long)]
    pub fill: bool,
    /// Give each prediction an interval that holds this share of the values, such as 0.9
    #[arg(long, value_name = "SHARE")]
    pub interval: Option<f64>,
    /// The look-back of segrnn. For the others, the steps that gradients go back through
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub window: Option<u32>,
    /// The curve between the network's output and the targets [default: asinh if they are strongly skewed]
    #[arg(long, value_parser = ["none", "asinh"])]
    pub transform: Option<String>,
    /// Sites that choose the best epoch
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = names)]
    pub valid_sites: Option<Vec<String>>,
    /// Rows from this time on do so
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub valid_after: Option<String>,
    /// Sites that are only scored, at the end
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = names)]
    pub test_sites: Option<Vec<String>>,
    /// Rows from this time on are too
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    pub test_after: Option<String>,
}
