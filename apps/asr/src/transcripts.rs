//! Printing transcripts, of files and of standard input.

use std::io::{IsTerminal, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use refrain_cli::{Output, table_cell};
use refrain_recipes_asr::{Decoding, Error, TimedWord, Transcriber, Transcript};
use serde_json::{Value, json};

use crate::names::{JSON, check_format, extension};
use crate::opened::Opened;

const STDIN: &str = "stdin";
const SUBTITLES: [&str; 2] = ["srt", "vtt"];

/// An entry that cannot be read is named, and fails the command once the others are done.
pub fn transcribe(
    mut opened: Opened,
    decoding: &Decoding,
    out: Option<&Path>,
    rate: Option<u32>,
    json: bool,
) -> Result<()> {
    let json = json || out.is_some_and(|out| JSON.contains(&extension(out).as_str()));
    let (recognizer, progress, data) = (
        opened.recognizer.clone(),
        opened.progress,
        &opened.input.data,
    );
    let is_live = data.iter().any(|path| path == "-" || path == "/dev/stdin");
    ensure!(
        !is_live || data.len() == 1,
        "- reads standard input, and must be the only DATA"
    );
    ensure!(
        is_live || rate.is_none(),
        "--rate is for raw audio on standard input; a file says its own rate"
    );
    let listing = match is_live {
        true => Default::default(),
        false => opened.list()?,
    };
    let subtitles = out
        .map(extension)
        .filter(|own| !json && SUBTITLES.contains(&own.as_str()));
    let is_one = listing
        .utterances
        .windows(2)
        .all(|two| two[0].source == two[1].source);
    ensure!(
        subtitles.is_none() || is_one && !is_live,
        "subtitles are for one recording, in a file and not on standard input"
    );
    if let Some(out) = out {
        let others = decoding.lm.iter().chain(&decoding.words);
        opened.check_output(out, &listing.utterances, others)?;
        let plain = ["tsv", "txt", "jsonl", "srt", "vtt"];
        check_format(out, if json { &JSON[..] } else { &plain })?;
    }
    let transcriber = recognizer.transcriber(decoding, progress)?;
    let mut output = Output::create(out)?;
    if is_live {
        if std::io::stdin().is_terminal() {
            anyhow::bail!("standard input is a terminal; pipe audio into it");
        }
        if !recognizer.can_stream() {
            progress.note("this model looks ahead, so its words come some seconds late; one trained with --unidirectional does not");
        }
        listen(&transcriber, rate, json, &mut output)?;
        return output.finish();
    }

    let mut faults = Vec::from_iter(listing.faults.into_iter().map(anyhow::Error::from));
    let (mut done, mut words) = (0, Vec::new());
    transcriber.transcribe(&listing.utterances, progress, |utterance, transcript| {
        done += usize::from(transcript.is_ok());
        match transcript {
            Ok(transcript) if subtitles.is_some() => {
                let offset = utterance.segment.map_or(0.0, |own| own.offset);
                for mut word in transcript.words {
                    (word.start, word.end) = (word.start + offset, word.end + offset);
                    words.push(word);
                }
            }
            Ok(transcript) if json => writeln!(output, "{}", object(&utterance.id, &transcript))?,
            Ok(transcript) => {
                let id = table_cell(&utterance.id);
                writeln!(output, "{id}\t{}", table_cell(&transcript.text()))?;
            }
            Err(fault) => faults.push(fault.into()),
        }
        Ok(output.flush()?)
    })?;
    if let Some(format) = subtitles {
        words.sort_by(|one, other| one.start.total_cmp(&other.start));
        crate::subtitles::write(&mut output, &words, format == "vtt")?;
    }
    if done > 0 {
        output.finish()?;
    }
    if faults.len() > 1 {
        for fault in &faults {
            progress.warn(&format!("{fault:#}"));
        }
        let (failed, total) = (faults.len(), faults.len() + done);
        let cause = format!("{failed} of the {total} entries could not be transcribed");
        return Err(Error::Data(cause.into()).into());
    }
    faults.pop().map_or(Ok(()), Err)
}

/// Text is one line that grows. JSON has an object for the words that settle together, and then
/// one for all.
fn listen(
    transcriber: &Transcriber,
    rate: Option<u32>,
    json: bool,
    output: &mut Output,
) -> Result<()> {
    let mut begun = false;
    let all = transcriber.stream("standard input", std::io::stdin(), rate, |settled| {
        if json {
            let mut object = object(STDIN, settled);
            object["partial"] = true.into();
            writeln!(output, "{object}")?;
        } else if std::mem::replace(&mut begun, true) {
            write!(output, " {}", settled.text())?;
        } else {
            write!(output, "{STDIN}\t{}", table_cell(&settled.text()))?;
        }
        Ok(output.flush()?)
    });
    match all {
        _ if begun => writeln!(output)?,
        Ok(ref all) if json => writeln!(output, "{}", object(STDIN, all))?,
        Ok(_) => writeln!(output, "{STDIN}\t")?,
        Err(_) => {}
    }
    Ok(all.map(drop)?)
}

/// What `transcribe --json` prints for an utterance.
pub fn object(id: &str, transcript: &Transcript) -> Value {
    let round = |number: f64| (number * 1000.0).round() / 1000.0;
    let word = |word: &TimedWord| json!({ "word": word.word, "start": round(word.start), "end": round(word.end), "confidence": round(word.confidence.into()) });
    json!({ "id": id, "text": transcript.text(), "words": Vec::from_iter(transcript.words.iter().map(word)) })
}
