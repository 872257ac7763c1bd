//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};
use refrain_cli::{Threads, TrainFlags};

const EXAMPLES: &str = "\
Examples:
  refrain-asr train                            Train on the built-in synthetic sample
  refrain-asr train train.csv --out runs/mine  Train on a manifest with columns path and text
  refrain-asr train --out runs/mine --resume   Go on after an interruption
  refrain-asr eval runs/mine test.csv
  refrain-asr transcribe runs/mine hello.wav";

/// Train and run recurrent speech recognisers on a CPU
#[derive(Parser)]
#[command(name = "refrain-asr", version, after_help = EXAMPLES)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub threads: Threads,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model. Settings that you leave out are fitted to the data
    Train(Box<Train>),
    /// Score a model on manifests: word and character error rates
    Eval {
        /// A run folder, or its model file
        run: PathBuf,
        /// Manifests with transcripts
        #[arg(required = true)]
        data: Vec<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print an id, a tab and the text for each utterance
    Transcribe {
        /// A run folder, or its model file
        run: PathBuf,
        /// WAV or FLAC files, or manifests
        #[arg(required = true, value_name = "AUDIO|DATA")]
        data: Vec<PathBuf>,
        /// Write to this file instead of standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Save a recording's features, with Kaldi's defaults, before deltas and normalisation
    Features {
        /// A WAV or FLAC file, which is taken at its own sample rate
        audio: PathBuf,
        /// Where to write the [frames, values] array
        #[arg(long, value_name = "FILE.npy")]
        out: PathBuf,
        /// 13 cepstra or 23 log-mel energies
        #[arg(long, value_parser = ["mfcc", "fbank"], default_value = "mfcc")]
        kind: String,
    },
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub common: TrainFlags,
    /// The recurrent cell
    #[arg(long, value_parser = ["rnn", "lstm", "gru"])]
    pub cell: Option<String>,
    /// Let each frame's output depend on earlier frames only
    #[arg(long)]
    pub unidirectional: bool,
    /// The features of a frame
    #[arg(long, value_parser = ["mfcc", "fbank"])]
    pub features: Option<String>,
    /// Frames to join into one step of the model
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=16))]
    pub stack: Option<u32>,
    /// What the model outputs [default: words for a small, closed vocabulary, else chars]
    #[arg(long, value_parser = ["chars", "words"])]
    pub units: Option<String>,
}
