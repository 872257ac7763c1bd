//! The commands of `refrain-asr`, for its binary and for the Python package.
//! Rust programs use `refrain-recipes` instead.

mod flags;
mod names;
mod opened;
mod reports;
mod subtitles;
mod transcripts;
mod writing;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
#[doc(hidden)]
pub use flags::Flags;
use flags::{Command, Train};
use opened::{Opened, list};
use refrain_audio::{Reading, Source};
use refrain_cli::{HardwareFlags, Held, Program, conclude, shell_word, suggest};
use refrain_recipes_asr::{
    self as asr, APPLICATION, Corpus, Decoding, Format, Recognizer, Settings,
};
use refrain_train::{Progress, Ranks};
#[doc(hidden)]
pub use transcripts::object as transcript_json;

impl Program for Flags {
    fn hardware(&self) -> HardwareFlags {
        let training = match &self.command {
            Command::Train(flags) => Some(&flags.common),
            _ => None,
        };
        self.hardware
            .for_training::<Settings>(training, APPLICATION)
    }

    fn execute(self, mut held: Held, progress: &dyn Progress) -> Result<()> {
        let mut reading = Reading::default();
        reading.allow_commands = self.allow_commands;
        let open = |input, held| Opened::new(input, held, self.allow_commands, progress);
        match self.command {
            Command::Train(flags) => train(*flags, held, reading, progress),
            Command::Completions(flags) => flags.print::<Self>(),
            Command::Import(flags) => flags.run(asr::import, progress),
            Command::Export { flags, samples } => {
                anyhow::ensure!(
                    flags.is_onnx() || !samples,
                    "--samples is for a graph, so name the file .onnx"
                );
                flags.run(|run, format| match format {
                    Format::Onnx if samples => asr::export(run, Format::OnnxFromSamples),
                    _ => asr::export(run, format),
                })
            }
            Command::Eval(flags) => reports::evaluate(open(flags.input.clone(), held)?, flags),
            Command::Transcribe(flags) => transcripts::transcribe(
                open(flags.input, held)?,
                &flags.search.decoding(),
                flags.out.as_deref(),
                flags.rate,
                flags.json,
            ),
            Command::Align { input, out } => writing::align(open(input, held)?, &out),
            Command::Posteriors {
                input,
                out,
                likelihoods,
            } => writing::posteriors(open(input, held)?, &out, likelihoods),
            Command::Lm {
                data,
                out,
                order,
                as_written,
            } => writing::language_model(&data, &out, order.into(), as_written, progress),
            Command::Check { data, json } => reports::check(
                &asr::check_listing(&list(held.take("data", &data), reading)?, progress)?,
                json,
            ),
            Command::Features {
                audio,
                out,
                kind,
                encoder,
            } => writing::features(&audio, held, &out, &kind, encoder.as_deref(), progress),
        }
    }
}

impl Flags {
    /// How `transcribe` is to find the words.
    #[doc(hidden)]
    pub fn decoding(self) -> Decoding {
        match self.command {
            Command::Transcribe(flags) => flags.search.decoding(),
            _ => Decoding::default(),
        }
    }
}

fn train(
    flags: Train,
    mut held: Held,
    mut reading: Reading,
    progress: &dyn Progress,
) -> Result<()> {
    let (mut run, overrides) =
        flags
            .common
            .open_with::<Settings>(APPLICATION, &held, |overrides| {
                overrides.set(
                    "pretrained",
                    "encoder",
                    flags.encoder.map(refrain_cli::encoder_name),
                );
                overrides.set_paths("files", "negatives", &flags.negatives);
                overrides.set_paths("files", "noise", &flags.noise);
                overrides.set("augment", "rooms", flags.rooms.then_some(0.7));
                overrides.set("model", "cell", flags.cell);
                let bidirectional = flags.unidirectional.then_some(false);
                overrides.set("model", "bidirectional", bidirectional);
                overrides.set("features", "kind", flags.features);
                overrides.set("input", "stack", flags.stack);
                overrides.set("model", "channels", flags.channels);
                overrides.set("output", "units", flags.units);
                overrides.set("output", "normalize", flags.as_written.then_some(false));
                overrides.set("output", "loss", flags.loss);
                overrides.set("output", "classes", flags.classes);
                overrides.set_path("files", "lexicon", flags.lexicon.as_deref());
                overrides.set_paths("files", "alignments", &flags.alignments);
            })?;

    let files = overrides.run()?;
    let initial = run.initial_model(&overrides)?;
    // Bare weights have no preference, and the recipe reports a model that is damaged.
    if let Some(Ok(earlier)) = initial.as_deref().map(Recognizer::open) {
        reading.prefer_audio = earlier.reading().prefer_audio;
    }
    reading.prefer_audio |= overrides
        .apply(&Settings::default())?
        .pretrained
        .encoder
        .is_some();
    let mut listed = |name, paths: &[PathBuf]| {
        let given = Some(held.take(name, paths)).filter(|own| !own.is_empty());
        given
            .map(|own| list(own, reading).map(|own| asr::noted(own, progress)))
            .transpose()
    };
    let (data, valid) = (
        listed("data", &files.data)?,
        listed("valid", files.valid.as_slice())?,
    );
    let (is_sample, mut corpus) = (data.is_none(), Corpus::of(data, valid, reading, progress));
    if !flags.no_cache && !is_sample {
        corpus.cache = flags.cache.or_else(default_cache);
        corpus.cache_limit = flags.cache_limit;
        let usual = std::env::var("REFRAIN_CACHE_LIMIT").unwrap_or_default();
        if flags.cache_limit.is_none() && !usual.is_empty() {
            let wrong = |cause| anyhow!("REFRAIN_CACHE_LIMIT is {usual:?}; {cause}");
            corpus.cache_limit = Some(flags::gigabytes(&usual).map_err(wrong)?);
        }
    }
    let folder = run.path().to_owned();
    let outcome = asr::train(&corpus, &overrides, run, progress)?;
    if !Ranks::current().is_first() {
        return Ok(());
    }
    let valid = &outcome.best.valid;
    if let Some(accuracy) = valid.get("frame_accuracy") {
        let scores = format!("held-out frame accuracy {:.2}%", 100.0 * accuracy);
        conclude(&scores, &outcome, &folder, progress)?;
        return suggest("posteriors", &folder, "DATA --out FILE.ark");
    }
    let [wer, cer] = ["wer", "cer"].map(|name| 100.0 * valid.get(name).unwrap_or(&f64::NAN));
    let scores = format!("held-out WER {wer:.2}%, CER {cer:.2}%");
    conclude(&scores, &outcome, &folder, progress)?;

    // The sample has no files, so one of its clips is left in the run folder to try the model on.
    let example = match &corpus.valid.last().unwrap_or(&corpus.train[0]).source {
        Source::Memory(audio) => {
            let path = folder.join("example.flac");
            std::fs::write(&path, audio)
                .with_context(|| format!("{}: cannot write it", path.display()))?;
            shell_word(&path)
        }
        _ => "AUDIO".to_owned(),
    };
    suggest("transcribe", &folder, &example)
}

/// The user's cache folder, as each system has it.
fn default_cache() -> Option<PathBuf> {
    let variable = |name| {
        let value = std::env::var_os(name)?;
        (!value.is_empty()).then(|| PathBuf::from(value))
    };
    let general = || {
        variable("XDG_CACHE_HOME")
            .or_else(|| variable("LOCALAPPDATA"))
            .or_else(|| Some(variable("HOME")?.join(".cache")))
    };
    variable("REFRAIN_CACHE").or_else(|| Some(general()?.join("refrain")))
}
