//! The commands whose result is a file for another program.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use refrain_audio::{Audio, Extractor, FeatureConfig, FeatureKind, Subset};
use refrain_cli::{Given, Held, Output, print};
use refrain_recipes_asr::{keep_subsets, normalize, read_sentences};
use refrain_train::Progress;

use crate::names::{check_format, extension};
use crate::opened::{Opened, check_output};

pub fn align(mut opened: Opened, folder: &Path) -> Result<()> {
    let (recognizer, progress) = (opened.recognizer.clone(), opened.progress);
    let (symbols, mut utterances) = (recognizer.symbols()?, opened.list()?.sound()?);
    let transcribed = [Subset::Train, Subset::Valid, Subset::Test];
    keep_subsets(&mut utterances, &transcribed, progress);
    std::fs::create_dir_all(folder)
        .with_context(|| format!("{}: cannot make the folder", folder.display()))?;
    let create = |name| Output::create(Some(&folder.join(name)));
    let mut words = create("words.ctm")?;
    let mut labels = create("alignments.txt")?;
    let mut table = create("symbols.txt")?;
    for (number, symbol) in symbols.iter().enumerate() {
        writeln!(table, "{symbol} {number}")?;
    }
    let mut count = 0;
    recognizer.align(&utterances, progress, |utterance, alignment| {
        let key = utterance.key();
        for word in &alignment.words {
            let times = format_args!("{:.2} {:.2}", word.start, word.end - word.start);
            let (text, confidence) = (&word.word, word.confidence);
            writeln!(words, "{key} 1 {times} {text} {confidence:.3}")?;
        }
        write!(labels, "{key}")?;
        for label in &alignment.labels {
            write!(labels, " {label}")?;
        }
        count += 1;
        Ok(writeln!(labels)?)
    })?;
    for output in [words, labels, table] {
        output.finish()?;
    }
    let (total, folder) = (utterances.len(), folder.display());
    print(&format!(
        "aligned {count} of {total} utterances, in {folder}"
    ))
}

pub fn posteriors(mut opened: Opened, out: &Path, likelihoods: bool) -> Result<()> {
    let utterances = opened.list()?.sound()?;
    opened.check_output(out, &utterances, [].into_iter())?;
    check_format(out, &["ark"])?;
    let mut output = Output::create(Some(out))?;
    let recognizer = &opened.recognizer;
    recognizer.write_posteriors(&utterances, likelihoods, &mut output, opened.progress)?;
    output.finish()
}

pub fn language_model(
    data: &[PathBuf],
    out: &Path,
    order: usize,
    as_written: bool,
    progress: &dyn Progress,
) -> Result<()> {
    check_output(out, data)?;
    check_format(out, &["arpa", "gz"])?;
    let mut sentences = read_sentences(data, progress)?;
    if !as_written {
        normalize(&mut sentences);
        anyhow::ensure!(
            !sentences.is_empty(),
            "{}: it has nothing but punctuation",
            data[0].display()
        );
    }
    let mut output = Output::create(Some(out))?;
    let counts = if extension(out) == "gz" {
        let mut packed = BufWriter::new(GzEncoder::new(&mut output, Compression::default()));
        let counts = refrain_decode::write_arpa(&sentences, order, &mut packed)?;
        let encoder = packed.into_inner().map_err(|error| error.into_error())?;
        encoder.finish()?;
        counts
    } else {
        refrain_decode::write_arpa(&sentences, order, &mut output)?
    };
    output.finish()?;
    let describe = |(length, count)| format!("{count} {length}-grams");
    let counts = Vec::from_iter((1..).zip(counts).map(describe)).join(", ");
    progress.note(&format!("{counts}; sentences: {}", sentences.len()));
    Ok(())
}

pub fn features(
    path: &Path,
    mut held: Held,
    out: &Path,
    kind: &str,
    encoder: Option<&str>,
    progress: &dyn Progress,
) -> Result<()> {
    anyhow::ensure!(
        out != "-",
        "an array is not written to standard output; give --out a file"
    );
    check_output(out, &[path])?;
    check_format(out, &["npy"])?;
    let given = match held.take("audio", &[]).pop() {
        Some(Given::Table(_, mut recordings)) => recordings.pop(),
        _ => None,
    };
    let audio = given.map_or_else(
        || Audio::read(path),
        |(samples, rate)| Audio::new(samples, rate),
    )?;
    let mut config = FeatureConfig::default();
    config.kind = match kind {
        "fbank" => FeatureKind::Fbank,
        _ => FeatureKind::Mfcc,
    };
    config.sample_rate = audio.rate();
    let own = || Extractor::new(&config).and_then(|extractor| extractor.extract(&audio));
    let features = match encoder {
        Some(name) => refrain_recipes_asr::encode(name, &audio)?,
        None => own().with_context(|| path.display().to_string())?,
    };
    if features.frames() == 0 {
        progress.warn(&format!(
            "{} is shorter than one window, so it has no frames",
            path.display()
        ));
    }
    Ok(features.write_npy(out)?)
}
