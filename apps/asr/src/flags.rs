//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};
use refrain_cli::{CompletionFlags, ExportFlags, HardwareFlags, ImportFlags, TrainFlags};
use refrain_recipes_asr::Decoding;

const EXAMPLES: &str = "\
Examples:
  refrain-asr train                            Train on the built-in synthetic sample
  refrain-asr train train.csv --out runs/mine  Train on a manifest with columns path and text
  refrain-asr train --out runs/mine --resume   Go on after an interruption
  refrain-asr eval runs/mine test.csv
  refrain-asr transcribe runs/mine hello.wav
  refrain-asr lm train.csv --out mine.arpa     Then add --lm mine.arpa to eval and transcribe

DATA is a CSV, TSV or JSON Lines manifest, a Kaldi folder, a LibriSpeech tree, or a folder with a folder for each label.";

/// Train and run recurrent speech recognisers on a CPU
#[derive(Parser)]
#[command(name = "refrain-asr", version, after_help = EXAMPLES)]
pub struct Flags {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) hardware: HardwareFlags,
    /// Run the commands in a wav.scp. Without this, none is ever run
    #[arg(long, global = true)]
    pub(crate) allow_commands: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model. Settings that you leave out are fitted to the data
    Train(Box<Train>),
    /// Score a model: word and character error rates, or frame accuracy
    Eval(Eval),
    /// Print an id, a tab and the text for each utterance. With - as DATA, listen to standard input
    Transcribe(Transcribe),
    /// Place transcripts in time: write words.ctm, alignments.txt and symbols.txt
    Align {
        #[command(flatten)]
        input: Input,
        /// The folder for the three files
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
    },
    /// Write each utterance's log-posteriors as a Kaldi archive
    Posteriors {
        #[command(flatten)]
        input: Input,
        /// The archive, or - for standard output
        #[arg(long, value_name = "FILE.ark")]
        out: PathBuf,
        /// Subtract the log-priors, as a hybrid decoder needs
        #[arg(long)]
        likelihoods: bool,
    },
    /// Build a smoothed n-gram language model from transcripts
    Lm {
        /// Corpora, Kaldi text files, or .txt files with a sentence on each line
        #[arg(required = true)]
        data: Vec<PathBuf>,
        /// The model, or - for standard output
        #[arg(long, value_name = "FILE.arpa")]
        out: PathBuf,
        /// The words in the longest n-gram
        #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=10))]
        order: u8,
        /// Keep the sentences' case and punctuation, for a model that was trained so
        #[arg(long)]
        as_written: bool,
    },
    /// Report a corpus's hours, rates and lengths, and every bad entry
    Check {
        /// Corpora or recordings
        #[arg(required = true)]
        data: Vec<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Save a recording's features, with Kaldi's defaults, before deltas and normalisation
    Features {
        /// A recording, which is taken at its own sample rate
        audio: PathBuf,
        /// Where to write the [frames, values] array
        #[arg(long, value_name = "FILE.npy")]
        out: PathBuf,
        /// 13 cepstra or 23 log-mel energies
        #[arg(long, value_parser = ["mfcc", "fbank"], default_value = "mfcc")]
        kind: String,
        /// Save what this pretrained encoder makes of it instead
        #[arg(long, value_name = "NAME_OR_FOLDER", conflicts_with = "kind")]
        encoder: Option<String>,
    },
    /// Make a model of weights that were trained in PyTorch
    Import(ImportFlags),
    /// Write a model as ONNX, or as weights for PyTorch
    Export {
        #[command(flatten)]
        flags: ExportFlags,
        /// Let the graph take samples in place of features, as it does with --state or an encoder
        #[arg(long)]
        samples: bool,
    },
    /// Print a script that completes these commands in a shell
    Completions(CompletionFlags),
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub common: TrainFlags,
    /// A frozen pretrained encoder in front of the model, such as openai/whisper-tiny
    #[arg(long, value_name = "NAME_OR_FOLDER")]
    pub encoder: Option<String>,
    /// Audio that must give no words. May be repeated
    #[arg(long, value_name = "DATA")]
    pub negatives: Vec<PathBuf>,
    /// Recordings of noise to mix into the speech. May be repeated
    #[arg(long, value_name = "DATA")]
    pub noise: Vec<PathBuf>,
    /// Hear most noisy copies of the speech in simulated rooms
    #[arg(long)]
    pub rooms: bool,
    /// The recurrent cell
    #[arg(long, value_parser = ["rnn", "rnn-relu", "lstm", "gru"])]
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
    /// Channels of a convolutional front end along frequency; 0 for none
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=256))]
    pub channels: Option<u32>,
    /// Learn from transcripts, or from a label for each frame
    #[arg(long, value_parser = ["ctc", "frame"])]
    pub loss: Option<String>,
    /// The labels for --loss frame: a Kaldi archive, or a folder from align. May be repeated
    #[arg(long, value_name = "FILE")]
    pub alignments: Vec<PathBuf>,
    /// The number of labels [default: one more than the highest]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub classes: Option<u32>,
    /// A word and its phones on each line, for --units phones
    #[arg(long, value_name = "FILE")]
    pub lexicon: Option<PathBuf>,
    /// Where to keep features [default: $REFRAIN_CACHE, or refrain in the user's cache folder]
    #[arg(long, value_name = "FOLDER")]
    pub cache: Option<PathBuf>,
    /// The most that the cache keeps [default: $REFRAIN_CACHE_LIMIT, or 20]
    #[arg(long, value_name = "GB", value_parser = gigabytes, conflicts_with = "no_cache")]
    pub cache_limit: Option<f64>,
    /// Keep features in memory only
    #[arg(long, conflicts_with = "cache")]
    pub no_cache: bool,
    /// What the model outputs [default: words for a small, closed vocabulary, else chars]
    #[arg(long, value_parser = ["chars", "words", "bpe", "phones"])]
    pub units: Option<String>,
    /// Keep the transcripts' case and punctuation
    #[arg(long)]
    pub as_written: bool,
}

#[derive(Args, Clone)]
pub struct Input {
    /// A run folder, or its model file
    pub run: PathBuf,
    /// Corpora or recordings
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("data", |data| data.required(false).required_unless_present("negatives")))]
pub struct Eval {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub search: Search,
    /// The labels, for a model trained with --loss frame. May be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["beam", "lm", "words", "negatives", "errors"])]
    pub alignments: Vec<PathBuf>,
    /// Audio that must give no words, for the false alarms an hour. May be repeated
    #[arg(long, value_name = "DATA")]
    pub negatives: Vec<PathBuf>,
    /// List each utterance that has errors, with its words aligned
    #[arg(long)]
    pub errors: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Transcribe {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub search: Search,
    /// Write to this file instead of standard output. A .json or .jsonl name implies --json, and .srt or .vtt gives subtitles
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Print a JSON object for each utterance, with the times and confidence of its words
    #[arg(long)]
    pub json: bool,
    /// The sample rate of raw 16-bit audio on standard input [default: the model's]
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u32).range(1000..=768_000))]
    pub rate: Option<u32>,
}

#[derive(Args)]
pub struct Search {
    /// Search with this many hypotheses [default: 32 with --lm, --words or phones; else greedy]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    beam: Option<u16>,
    /// An n-gram language model, which may be gzipped
    #[arg(long, value_name = "FILE.arpa")]
    lm: Option<PathBuf>,
    /// Output only these words, one on each line
    #[arg(long, value_name = "FILE")]
    words: Option<PathBuf>,
    /// How much the language model counts [default: 0.5]
    #[arg(long, value_name = "X", requires = "lm", value_parser = |text: &str| within(text, 0.0))]
    lm_weight: Option<f32>,
    /// What is added to the score for each word [default: 1.5]
    #[arg(long, value_name = "X", requires = "lm", allow_negative_numbers = true, value_parser = |text: &str| within(text, -20.0))]
    word_bonus: Option<f32>,
}

pub fn gigabytes(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&number| number >= 0.0);
    number.ok_or("expected a number of gigabytes, such as 50 or 0.5")
}

fn within(text: &str, least: f32) -> Result<f32, String> {
    text.parse()
        .ok()
        .filter(|number| (least..=20.0).contains(number))
        .ok_or(format!("expected a number from {least} to 20"))
}

impl Search {
    pub fn decoding(self) -> Decoding {
        let mut decoding = Decoding::default();
        (decoding.beam, decoding.lm, decoding.words) =
            (self.beam.map(usize::from), self.lm, self.words);
        (decoding.lm_weight, decoding.word_bonus) = (self.lm_weight, self.word_bonus);
        decoding
    }
}
