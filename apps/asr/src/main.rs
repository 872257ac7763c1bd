//! `refrain-asr`: train and run recurrent speech recognisers on a CPU.

mod flags;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use refrain_audio::{Audio, Extractor, FeatureConfig, FeatureKind, Source, is_audio_file};
use refrain_cli::{print, shell_word, write_table};
use refrain_recipes::asr::{self, Corpus, Recogniser, Settings, read_all};
use refrain_train::{Progress, RunFolder};

use flags::{Command, Flags, Train};

fn main() -> ExitCode {
    let flags = Flags::parse();
    refrain_cli::run(flags.threads.count(), |progress| match flags.command {
        Command::Train(flags) => train(flags, progress),
        Command::Eval { run, data, json } => evaluate(&run, &data, json, progress),
        Command::Transcribe { run, data, out } => transcribe(&run, &data, out.as_deref(), progress),
        Command::Features { audio, out, kind } => features(&audio, &out, &kind, progress),
    })
}

fn train(flags: Train, progress: &dyn Progress) -> Result<()> {
    let common = &flags.common;
    let mut overrides = common.overrides::<Settings>()?;
    overrides.set("model", "cell", flags.cell);
    overrides.set(
        "model",
        "bidirectional",
        flags.unidirectional.then_some(false),
    );
    overrides.set("features", "kind", flags.features);
    overrides.set("input", "stack", flags.stack);
    overrides.set("text", "units", flags.units);

    let mut corpus = if common.data.is_empty() {
        progress.note("no data given, so using the built-in sample: synthetic spoken digits, with some voices held out");
        Corpus::sample()
    } else {
        Corpus {
            train: read_all(&common.data)?,
            valid: Vec::new(),
        }
    };
    if let Some(valid) = &common.valid {
        corpus.valid = read_all(&[valid])?;
    }
    let run = common.run_folder("asr");
    let best = asr::train(&corpus, &overrides, &run, progress)?;
    let [wer, cer] = ["wer", "cer"].map(|name| 100.0 * best.valid[name]);
    print(&format!(
        "held-out WER {wer:.2}%, CER {cer:.2}% (epoch {}), saved in {}",
        best.epoch,
        run.display()
    ))?;

    // The sample has no files, so one of its clips is left in the run folder to try the model on.
    let example = match &corpus.valid.last().unwrap_or(&corpus.train[0]).source {
        Source::Memory(audio) => {
            let path = run.join("example.flac");
            std::fs::write(&path, audio)
                .with_context(|| format!("{}: cannot write it", path.display()))?;
            shell_word(&path)
        }
        _ => "AUDIO".to_owned(),
    };
    let program = std::env::args_os()
        .next()
        .map_or_else(|| "refrain-asr".into(), PathBuf::from);
    print(&format!(
        "next: {} transcribe {} {example}",
        shell_word(&program),
        shell_word(&run)
    ))
}

fn evaluate(run: &Path, data: &[PathBuf], json: bool, progress: &dyn Progress) -> Result<()> {
    let result = Recogniser::open(run)?.evaluate(&read_all(data)?, progress)?;
    let (wer, cer) = (result.words.rate(), result.characters.rate());
    if json {
        return print(
            &serde_json::json!({ "count": result.count, "wer": wer, "cer": cer }).to_string(),
        );
    }
    print(&format!("utterances  {}", result.count))?;
    for (name, unit, counts) in [
        ("WER", "words", result.words),
        ("CER", "characters", result.characters),
    ] {
        print(&format!(
            "{name}         {:.2}% ({} of {} {unit})",
            100.0 * counts.rate(),
            counts.errors(),
            counts.reference_length
        ))?;
    }
    Ok(())
}

fn transcribe(
    run: &Path,
    data: &[PathBuf],
    out: Option<&Path>,
    progress: &dyn Progress,
) -> Result<()> {
    let (recogniser, utterances) = (Recogniser::open(run)?, read_all(data)?);
    if let Some(out) = out {
        check_output(out, &[data, &[RunFolder::model_of(run)]].concat())?;
    }
    let texts = recogniser.transcribe(&utterances, progress)?;
    write_table(
        out,
        utterances
            .iter()
            .zip(&texts)
            .map(|(utterance, text)| vec![&utterance.id[..], text]),
    )
}

fn features(path: &Path, out: &Path, kind: &str, progress: &dyn Progress) -> Result<()> {
    check_output(out, &[path])?;
    let audio = Audio::read(path)?;
    let kind = if kind == "fbank" {
        FeatureKind::Fbank
    } else {
        FeatureKind::Mfcc
    };
    let config = FeatureConfig {
        kind,
        sample_rate: audio.rate(),
        ..FeatureConfig::default()
    };
    let features = Extractor::new(&config).and_then(|extractor| extractor.extract(&audio));
    let features = features.with_context(|| path.display().to_string())?;
    if features.frames() == 0 {
        progress.warn(&format!(
            "{} is shorter than one window, so it has no frames",
            path.display()
        ));
    }
    Ok(features.write_npy(out)?)
}

/// `--out *.wav`, with the name forgotten, must not cost a recording.
fn check_output(out: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    ensure!(
        !(out.exists() && is_audio_file(out)),
        "{}: it is a recording, and was not overwritten; choose another --out",
        out.display()
    );
    refrain_cli::check_output(out, inputs)
}
