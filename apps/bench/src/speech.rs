//! The speed of speech features and of beam search, on one thread.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use refrain_assets::spoken_digits;
use refrain_audio::{Audio, Extractor, FeatureConfig, Listing, Reading, extract_all};
use refrain_decode::{Alphabet, Decoder, LanguageModel, Role, Search};
use serde_json::json;

use crate::measure::{quantiles, report, time_calls};

#[derive(Args)]
pub struct SpeechFlags {
    /// Instead, time MFCC on the audio of a corpus [default: the synthetic sample]
    #[arg(long, value_name = "DATA", num_args = 0..=1, conflicts_with_all = ["workloads", "peak", "steady", "lengths"])]
    pub mfcc: Option<Option<PathBuf>>,
    /// Instead, time beam search on a character model's archive from refrain-asr posteriors
    #[arg(long, value_name = "FILE.ark", requires = "symbols", conflicts_with_all = ["workloads", "peak", "steady", "lengths", "mfcc"])]
    pub beam: Option<PathBuf>,
    /// That model's symbols.txt, from refrain-asr align
    #[arg(long, value_name = "FILE", requires = "beam")]
    symbols: Option<PathBuf>,
    /// The language model of the search
    #[arg(long, value_name = "FILE.arpa", requires = "beam")]
    lm: Option<PathBuf>,
    /// Its width
    #[arg(long, value_name = "N", default_value_t = 32, requires = "beam")]
    width: u16,
}

/// The median milliseconds of `pass`, after one to warm up.
fn median_ms<T>(duration: Duration, pass: impl Fn() -> Result<T>) -> Result<f64> {
    black_box(pass()?);
    Ok(quantiles(&time_calls(1, duration, pass)?)[0])
}

/// Decoding the files is not timed.
pub fn mfcc(data: Option<&Path>, duration: Duration, json: bool) -> Result<()> {
    let recordings: Vec<Audio> = match data {
        Some(data) => {
            let utterances = Listing::read(data, Reading::default())?.sound()?;
            Result::from_iter(utterances.iter().map(|utterance| utterance.read()))?
        }
        None => Result::from_iter(spoken_digits().map(|clip| Audio::decode(clip.id, clip.audio)))?,
    };
    let first = recordings.first().context("there are no recordings")?;
    let (rate, mut config) = (first.rate(), FeatureConfig::default());
    config.sample_rate = rate;
    let extractor = Extractor::new(&config)?;
    let frames = |audio: &Audio| Ok(black_box(extractor.extract(audio)?).frames());
    let pass = || recordings.iter().map(frames).sum::<Result<usize>>();
    let median = median_ms(duration, pass)?;
    let seconds: f64 = recordings.iter().map(Audio::seconds).sum();
    let object = json!({ "workload": "mfcc", "median_ms": median, "audio_seconds": seconds });
    let text = format!("mfcc  median {median:.1} ms for {seconds:.0} s of audio at {rate} Hz");
    report(json, object, text)
}

/// The JSON has the transcripts too, since speed counts only beside their errors.
pub fn beam(archive: &Path, flags: &SpeechFlags, duration: Duration, json: bool) -> Result<()> {
    let read = |path: &PathBuf| {
        std::fs::read_to_string(path).with_context(|| format!("{}: cannot read it", path.display()))
    };
    let table = read(flags.symbols.as_ref().context("--symbols is needed")?)?;
    let names = table.lines().filter_map(|line| line.split(' ').next());
    let symbols = Vec::from_iter(names.filter_map(|name| match name {
        "<sil>" => None,
        "<space>" => Some((String::new(), Role::First)),
        _ => Some((name.into(), Role::Inside)),
    }));
    let (classes, mut search) = (symbols.len(), Search::default());
    search.width = flags.width.into();
    if let Some(path) = &flags.lm {
        let model = LanguageModel::from_arpa(read(path)?.lines());
        search.model = Some(model.with_context(|| path.display().to_string())?);
    }
    let decoder = Decoder::beam(Alphabet::new(symbols, 0), search);

    let utterances = Listing::read(archive, Reading::default())?.sound()?;
    let (extractor, mut all) = (Extractor::new(&FeatureConfig::default())?, Vec::new());
    for scores in extract_all(&utterances, &extractor, f64::INFINITY, || ()) {
        all.extend(scores?);
    }
    ensure!(
        all.iter().all(|scores| scores.width() == classes),
        "{}: its matrices do not have the {classes} classes of --symbols",
        archive.display()
    );
    let text = |scores: &[f32]| {
        Ok(Vec::from_iter(decoder.decode(scores)?.into_iter().map(|word| word.text)).join(" "))
    };
    let pass = || -> Result<Vec<_>> { all.iter().map(|scores| text(scores.values())).collect() };
    let median = median_ms(duration, pass)?;
    let steps = all.iter().map(|scores| scores.frames()).sum::<usize>();
    let (width, texts) = (flags.width, json.then(pass).transpose()?);
    let object = json!({ "workload": "beam", "median_ms": median, "steps": steps, "texts": texts });
    let line = format!("beam  median {median:.1} ms for {steps} steps at width {width}");
    report(json, object, line)
}
