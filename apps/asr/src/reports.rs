//! Printing scores, and what a corpus holds.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use refrain_cli::{print, print_columns};
use refrain_recipes_asr::{Checked, Decoding, Errors, Evaluation};
use serde_json::{Map, Value, json};

use crate::opened::Opened;

pub fn evaluate(
    opened: &Opened,
    decoding: &Decoding,
    alignments: &[PathBuf],
    json: bool,
) -> Result<()> {
    let Opened {
        recognizer,
        progress,
        ..
    } = opened;
    let utterances = opened.list()?.sound()?;
    if alignments.is_empty() && !recognizer.labels_frames() {
        return error_rates(
            &recognizer
                .transcriber(decoding, *progress)?
                .evaluate(&utterances, *progress)?,
            json,
        );
    }
    let scores = recognizer.evaluate_frames(&utterances, alignments, *progress)?;
    print(&match json {
        true => json!({ "count": scores.count, "frames": scores.frames, "frame_accuracy": scores.accuracy, "majority_accuracy": scores.majority_accuracy }).to_string(),
        false => format!(
            "utterances      {}\nframe accuracy  {:.2}% of {} frames\nmajority label  {:.2}%",
            scores.count, 100.0 * scores.accuracy, scores.frames, 100.0 * scores.majority_accuracy
        ),
    })
}

fn error_rates(Evaluation { all, speakers, .. }: &Evaluation, json: bool) -> Result<()> {
    if json {
        let object = |Errors {
                          count,
                          words,
                          characters,
                          ..
                      }: &Errors| {
            json!({
                "count": count, "wer": words.rate(), "cer": characters.rate(), "words": words.reference_length,
                "substitutions": words.substitutions, "insertions": words.insertions, "deletions": words.deletions,
            })
        };
        let mut whole = object(all);
        whole["speakers"] = Map::from_iter(
            speakers
                .iter()
                .map(|(name, errors)| (name.clone(), object(errors))),
        )
        .into();
        return print(&whole.to_string());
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
    let row = |(name, Errors { count, words, .. }): (&str, &Errors)| {
        let counts = [
            *count,
            words.reference_length,
            words.substitutions,
            words.insertions,
            words.deletions,
        ]
        .map(|count| count.to_string());
        [name.into()]
            .into_iter()
            .chain(counts)
            .chain([format!("{:.2}%", 100.0 * words.rate())])
            .collect()
    };
    let header = [
        "speaker",
        "utterances",
        "words",
        "substitutions",
        "insertions",
        "deletions",
        "WER",
    ]
    .map(String::from)
    .into();
    let rows = speakers
        .iter()
        .map(|(name, errors)| (name.as_str(), errors))
        .chain([("all", all)])
        .map(row);
    print("")?;
    print_columns(&Vec::from_iter([header].into_iter().chain(rows)))
}

/// Fails after the report, if it has faults.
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
    let [shortest, median, longest] = [
        seconds.first(),
        seconds.get(seconds.len() / 2),
        seconds.last(),
    ]
    .map(|seconds| seconds.copied().unwrap_or(0.0));
    if json {
        let object: Value = json!({
            "count": seconds.len(), "hours": hours, "seconds": { "shortest": shortest, "median": median, "longest": longest },
            "rates": rates, "widths": widths, "speakers": speakers, "words": words, "vocabulary": vocabulary,
            "characters": characters, "faults": faults, "warnings": warnings,
        });
        print(&object.to_string())?;
    } else {
        let kinds = rates
            .iter()
            .map(|(rate, count)| format!("{count} at {rate} Hz"));
        let kinds = Vec::from_iter(
            kinds.chain(
                widths
                    .iter()
                    .map(|(width, count)| format!("{count} in archives of {width} features")),
            ),
        );
        let summary = [
            format!("utterances  {}", seconds.len()),
            format!("hours       {hours:.3}"),
            format!("rates       {}", kinds.join(", ")),
            format!("seconds     {shortest:.2} to {longest:.2}, median {median:.2}"),
            format!("speakers    {speakers}"),
            format!("words       {words}, {vocabulary} different"),
            format!("characters  {characters}"),
            format!("faults      {}", faults.len()),
        ];
        let entries = warnings
            .iter()
            .map(|warning| format!("warning: {warning}"))
            .chain(faults.iter().map(|fault| format!("bad: {fault}")));
        summary
            .into_iter()
            .chain(entries)
            .try_for_each(|line| print(&line.replace(char::is_control, " ")))?;
    }
    ensure!(faults.is_empty(), "bad entries: {}", faults.len());
    Ok(())
}
