//! Printing scores, and what a corpus holds.

use anyhow::{Result, ensure};
use refrain_audio::Subset;
use refrain_cli::{print, print_columns};
use refrain_decode::ErrorCounts;
use refrain_recipes_asr::{Checked, Errors, Evaluation, keep_held_out};
use serde_json::{Map, Value, json};

use crate::flags::Eval;
use crate::opened::Opened;

pub fn evaluate(mut opened: Opened, flags: Eval) -> Result<()> {
    let (alignments, json) = (&flags.alignments, flags.json);
    let (recognizer, progress) = (opened.recognizer.clone(), opened.progress);
    let mut utterances = opened.list()?.sound()?;
    keep_held_out(&mut utterances, Subset::Test, progress);
    let negatives = opened.list_of("negatives", &flags.negatives)?.sound()?;
    if alignments.is_empty() && (!recognizer.labels_frames() || !negatives.is_empty()) {
        let transcriber = recognizer.transcriber(&flags.search.decoding(), progress)?;
        let evaluation = transcriber.evaluate_with(&utterances, &negatives, progress)?;
        return error_rates(&evaluation, flags.errors, json);
    }
    let scores = recognizer.evaluate_frames(&utterances, alignments, progress)?;
    print(&match json {
        true => json!({ "count": scores.count, "frames": scores.frames, "frame_accuracy": scores.accuracy, "majority_accuracy": scores.majority_accuracy }).to_string(),
        false => format!(
            "utterances      {}\nframe accuracy  {:.2}% of {} frames\nmajority label  {:.2}%",
            scores.count, 100.0 * scores.accuracy, scores.frames, 100.0 * scores.majority_accuracy
        ),
    })
}

fn aligned<'a>(said: &'a str, heard: &'a str) -> Vec<[Option<&'a str>; 2]> {
    let [said, heard] = [said, heard].map(|text| Vec::from_iter(text.split_whitespace()));
    ErrorCounts::aligned(&said, &heard)
}

/// What was said above what was heard, and a letter under each error.
fn print_errors([id, said, heard]: &[String; 3]) -> Result<()> {
    let mut rows = ["said", "heard", ""].map(|name| vec![name.to_owned()]);
    for pair in aligned(said, heard) {
        let mark = match pair {
            [None, _] => "I",
            [_, None] => "D",
            [said, heard] if said != heard => "S",
            _ => "",
        };
        for (row, word) in rows.iter_mut().zip([pair[0], pair[1], Some(mark)]) {
            row.push(word.unwrap_or("*").into());
        }
    }
    print(&id.replace(char::is_control, " "))?;
    print_columns(&rows)?;
    print("")
}

fn error_rates(
    Evaluation {
        all,
        speakers,
        wrong,
        wordless,
        ..
    }: &Evaluation,
    lists_errors: bool,
    json: bool,
) -> Result<()> {
    let per_hour = wordless.false_alarms as f64 / wordless.hours.max(f64::MIN_POSITIVE);
    if json {
        let object = |errors: &Errors| {
            let (count, words, characters) = (errors.count, errors.words, errors.characters);
            json!({
                "count": count, "wer": words.rate(), "cer": characters.rate(), "words": words.reference_length,
                "substitutions": words.substitutions, "insertions": words.insertions, "deletions": words.deletions,
            })
        };
        let mut whole = object(all);
        let entry = |(name, errors): (&String, _)| (name.clone(), object(errors));
        whole["speakers"] = Map::from_iter(speakers.iter().map(entry)).into();
        if wordless.count > 0 {
            whole["wordless"] = json!({
                "count": wordless.count, "hours": wordless.hours, "with_words": wordless.with_words,
                "false_alarms": wordless.false_alarms, "false_alarms_per_hour": per_hour,
            });
        }
        if lists_errors {
            let entry = |[id, said, heard]: &[String; 3]| json!({ "id": id, "words": aligned(said, heard) });
            whole["errors"] = wrong.iter().map(entry).collect();
        }
        return print(&whole.to_string());
    }
    if lists_errors {
        wrong.iter().try_for_each(print_errors)?;
    }
    if wordless.count > 0 {
        print(&format!(
            "no words    {} of {} such utterances gave a word: {per_hour:.1} false alarms an hour, {} in {:.1} minutes",
            wordless.with_words,
            wordless.count,
            wordless.false_alarms,
            60.0 * wordless.hours
        ))?;
    }
    if all.count == 0 {
        return Ok(());
    }
    print(&format!("utterances  {}", all.count))?;
    for (name, unit, counts) in [
        ("WER", "words", all.words),
        ("CER", "characters", all.characters),
    ] {
        print(&format!(
            "{name}         {:.2}% ({} of {} {unit})",
            100.0 * counts.rate(),
            counts.errors(),
            counts.reference_length
        ))?;
    }
    let row = |name: &str, Errors { count, words, .. }: &Errors| {
        vec![
            name.into(),
            count.to_string(),
            words.reference_length.to_string(),
            words.substitutions.to_string(),
            words.insertions.to_string(),
            words.deletions.to_string(),
            format!("{:.2}%", 100.0 * words.rate()),
        ]
    };
    let header = [
        "speaker",
        "utterances",
        "words",
        "substitutions",
        "insertions",
        "deletions",
        "WER",
    ];
    let mut rows = vec![header.map(String::from).into()];
    rows.extend(speakers.iter().map(|(name, errors)| row(name, errors)));
    rows.push(row("all", all));
    print("")?;
    print_columns(&rows)
}

/// For a shell, it fails after the report if that has faults.
pub fn check(checked: &Checked, json: bool) -> Result<()> {
    let Checked {
        seconds,
        rates,
        widths,
        speakers,
        words,
        vocabulary,
        characters,
        faults,
        warnings,
        ..
    } = checked;
    let hours = seconds.iter().fold(0.0, |sum, seconds| sum + seconds) / 3600.0;
    let places = [0, seconds.len() / 2, seconds.len().saturating_sub(1)];
    let [shortest, median, longest] = places.map(|at| seconds.get(at).copied().unwrap_or(0.0));
    if json {
        let object: Value = json!({
            "count": seconds.len(), "hours": hours, "seconds": { "shortest": shortest, "median": median, "longest": longest },
            "rates": rates, "widths": widths, "speakers": speakers, "words": words, "vocabulary": vocabulary,
            "characters": characters, "faults": faults, "warnings": warnings,
        });
        print(&object.to_string())?;
    } else {
        let mut kinds = Vec::new();
        for (rate, count) in rates {
            kinds.push(format!("{count} at {rate} Hz"));
        }
        for (width, count) in widths {
            kinds.push(format!("{count} in archives of {width} features"));
        }
        let mut lines = vec![
            format!("utterances  {}", seconds.len()),
            format!("hours       {hours:.3}"),
            format!("rates       {}", kinds.join(", ")),
            format!("seconds     {shortest:.2} to {longest:.2}, median {median:.2}"),
            format!("speakers    {speakers}"),
            format!("words       {words}, {vocabulary} different"),
            format!("characters  {characters}"),
            format!("faults      {}", faults.len()),
        ];
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.extend(faults.iter().map(|fault| format!("bad: {fault}")));
        for line in lines {
            print(&line.replace(char::is_control, " "))?;
        }
    }
    ensure!(
        faults.is_empty() || refrain_cli::is_captured(),
        "bad entries: {}",
        faults.len()
    );
    Ok(())
}
