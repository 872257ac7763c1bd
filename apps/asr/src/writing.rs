//! The commands whose result is a file for another program.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use refrain_audio::{Audio, Extractor, FeatureConfig, FeatureKind};
use refrain_cli::{Output, print};
use refrain_recipes_asr::{normalize, read_sentences};
use refrain_train::Progress;

use crate::opened::{Opened, check_output};

pub fn align(opened: &Opened, folder: &Path) -> Result<()> {
    let (symbols, utterances) = (opened.recognizer.symbols()?, opened.list()?.sound()?);
    std::fs::create_dir_all(folder)
        .with_context(|| format!("{}: cannot make the folder", folder.display()))?;
    let create = |name| Output::create(Some(&folder.join(name)));
    let mut words = create("words.ctm")?;
    let mut labels = create("alignments.txt")?;
    let mut table = create("symbols.txt")?;
    symbols
        .iter()
        .enumerate()
        .try_for_each(|(number, symbol)| writeln!(table, "{symbol} {number}"))?;
    let mut count = 0;
    opened
        .recognizer
        .align(&utterances, opened.progress, |utterance, alignment| {
            let key = utterance.key();
            for word in &alignment.words {
                writeln!(
                    words,
                    "{key} 1 {:.2} {:.2} {} {:.3}",
                    word.start,
                    word.end - word.start,
                    word.word,
                    word.confidence
                )?;
            }
            write!(labels, "{key}")?;
            alignment
                .labels
                .iter()
                .try_for_each(|label| write!(labels, " {label}"))?;
            count += 1;
            Ok(writeln!(labels)?)
        })?;
    [words, labels, table]
        .into_iter()
        .try_for_each(Output::finish)?;
    print(&format!(
        "aligned {count} of {} utterances, in {}",
        utterances.len(),
        folder.display()
    ))
}

pub fn posteriors(opened: &Opened, out: &Path, likelihoods: bool) -> Result<()> {
    let utterances = opened.list()?.sound()?;
    opened.check_output(out, &utterances, [].into_iter())?;
    let mut output = Output::create(Some(out))?;
    opened
        .recognizer
        .write_posteriors(&utterances, likelihoods, &mut output, opened.progress)?;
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
    let counts = if out
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
    {
        let mut packed = std::io::BufWriter::new(flate2::write::GzEncoder::new(
            &mut output,
            flate2::Compression::default(),
        ));
        let counts = refrain_decode::write_arpa(&sentences, order, &mut packed)?;
        packed
            .into_inner()
            .map_err(|error| error.into_error())?
            .finish()?;
        counts
    } else {
        refrain_decode::write_arpa(&sentences, order, &mut output)?
    };
    output.finish()?;
    let counts = Vec::from_iter(
        (1..)
            .zip(counts)
            .map(|(length, count)| format!("{count} {length}-grams")),
    );
    progress.note(&format!(
        "{}; sentences: {}",
        counts.join(", "),
        sentences.len()
    ));
    Ok(())
}

pub fn features(path: &Path, out: &Path, kind: &str, progress: &dyn Progress) -> Result<()> {
    anyhow::ensure!(
        out != "-",
        "an array is not written to standard output; give --out a file"
    );
    check_output(out, &[path])?;
    let audio = Audio::read(path)?;
    let kind = if kind == "fbank" {
        FeatureKind::Fbank
    } else {
        FeatureKind::Mfcc
    };
    let mut config = FeatureConfig::default();
    config.kind = kind;
    config.sample_rate = audio.rate();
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
