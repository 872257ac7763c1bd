//! `refrain-asr`: train and run recurrent speech recognisers on a CPU.

mod flags;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use refrain_audio::{Audio, Extractor, FeatureConfig, FeatureKind, Source, is_audio_file};
use refrain_cli::{next_command, print, shell_word, write_table};
use refrain_recipes::asr::{self, APPLICATION, Corpus, Recogniser, Settings, read_all};
use refrain_train::{Progress, Run};

use flags::{Command, Flags, Train};

fn main() -> ExitCode {
    let flags = Flags::parse();
    let training = match &flags.command {
        Command::Train(flags) => Some(&flags.common),
        _ => None,
    };
    let threads = flags.threads.or_recorded::<Settings>(training, APPLICATION);
    refrain_cli::run(threads, |progress| match flags.command {
        Command::Train(flags) => train(*flags, progress),
        Command::Eval { run, data, json } => evaluate(&run, &data, json, progress),
        Command::Transcribe { run, data, out } => transcribe(&run, &data, out.as_deref(), progress),
        Command::Features { audio, out, kind } => features(&audio, &out, &kind, progress),
    })
}

fn train(flags: Train, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags.common.open::<Settings>(APPLICATION, |overrides| {
        overrides.set("model", "cell", flags.cell);
        overrides.set(
            "model",
            "bidirectional",
            flags.unidirectional.then_some(false),
        );
        overrides.set("features", "kind", flags.features);
        overrides.set("input", "stack", flags.stack);
        overrides.set("text", "units", flags.units);
    })?;

    let corpus = Corpus::read(&overrides.run()?, progress)?;
    let folder = run.path().to_owned();
    let best = asr::train(&corpus, &overrides, run, progress)?.best;
    let [wer, cer] = ["wer", "cer"].map(|name| 100.0 * best.valid.get(name).unwrap_or(&f64::NAN));
    print(&format!(
        "held-out WER {wer:.2}%, CER {cer:.2}% (epoch {}), saved in {}",
        best.epoch,
        folder.display()
    ))?;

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
    print(&next_command("transcribe", &folder, &example))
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
        check_output(out, &[data, &[Run::model_of(run)]].concat())?;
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
