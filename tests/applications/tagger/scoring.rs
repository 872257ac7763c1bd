//! Scores, summaries of sleep and cross-validation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{SMALL, STAGES, nights, number, predict, scores, trained, with_each, with_nights};
use crate::scratch::{csv, noise, parsed};

#[test]
fn the_scores_are_those_of_the_predictions_pooled_and_for_each_recording() {
    let scratch = trained("--epochs 10 --hidden 8");
    let (rows, mut counts) = (nights(), BTreeMap::<_, usize>::new());
    let (found, predicted) = (
        scores(&scratch, &csv(&rows), ""),
        predict(&scratch, csv(&rows)),
    );
    for (row, predicted) in rows.iter().zip(&predicted).skip(1) {
        for night in ["", &row[0]] {
            *counts.entry((night, &*row[5], &*predicted[2])).or_default() += 1;
        }
    }
    let labels = ["N1", "N2", "REM", "wake"];
    for (night, found) in [("", &found), ("n2", &found["recordings"]["n2"])] {
        let confusion = labels.map(|scored| {
            labels.map(|predicted| {
                counts
                    .get(&(night, scored, predicted))
                    .copied()
                    .unwrap_or(0)
            })
        });
        let total = confusion.as_flattened().iter().sum::<usize>() as f64;
        assert_eq!(found["confusion"], json!(confusion));
        assert_eq!(
            number(&found["accuracy"]),
            (0..4).map(|class| confusion[class][class]).sum::<usize>() as f64 / total
        );
        let majority = &found["baselines"]["majority"];
        assert_eq!(
            (&majority["label"], number(&majority["kappa"])),
            (&json!("N2"), 0.0)
        );
        assert_eq!(
            number(&majority["accuracy"]),
            confusion[1].iter().sum::<usize>() as f64 / total
        );
    }
}

#[test]
fn a_night_is_summed_up_with_its_gaps_unscored_in_any_unit_of_time() {
    // Steps 2, 7 and 8 have no row, and step 5 has no label.
    let steps = [
        (0, "wake"),
        (1, "wake"),
        (3, "wake"),
        (4, "N1"),
        (5, "?"),
        (6, "N2"),
        (9, "wake"),
        (10, "REM"),
        (11, "N2"),
        (12, "wake"),
    ];
    let expected = json!({
        "recording": 6.5, "total_sleep": 2.0, "efficiency": 4.0 / 13.0, "onset_latency": 2.0, "wake_after_onset": 1.0, "unscored": 2.0,
        "stages": { "N1": 0.5, "N2": 1.0, "REM": 0.5, "wake": 2.5 }
    });
    let forms: [fn(usize) -> String; 3] = [
        |seconds| format!("{:.3}", seconds as f64 / 3600.0),
        |seconds| format!("2021-06-30 01:{:02}:{:02}", seconds / 60, seconds % 60),
        |seconds| {
            format!(
                "{}:{:02}:{:02}",
                if seconds < 180 { 23 } else { 0 },
                (57 + seconds / 60) % 60,
                seconds % 60
            )
        },
    ];
    let scratch = trained(&format!(
        "--inputs pulse,motion --wake Wake --step-seconds 30 {SMALL}"
    ));
    for form in forms {
        let table = format!(
            "time,pulse,motion,stage\n{}",
            String::from_iter(
                steps.map(|(step, stage)| format!("{},60,0,{stage}\n", form(30 * step)))
            )
        );
        let sleep = &scores(&scratch, &table, "")["recordings"]["scored"]["sleep"];
        assert_eq!(
            (&sleep["scored"], &sleep["predicted"]["unscored"]),
            (&expected, &json!(2.0)),
            "{table}"
        );
    }
    assert!(
        scratch
            .succeeds("eval run scored.csv --step-seconds 20")
            .err
            .contains("are 30 s apart")
    );
    scratch.succeeds("predict run scored.csv --report night.html");
    let page = scratch.text("night.html");
    assert!(page.contains("total sleep") && page.contains("Predicted") && !page.contains("Scored"));
}

#[test]
fn folds_keep_subjects_whole_and_never_see_their_own_labels() {
    let scratch = trained(&format!("--folds 4 {SMALL}"));
    let (folds, rows) = (parsed(&scratch.text("run/folds.csv")), nights());
    assert_eq!(
        (&folds[0][7..], folds.len()),
        (&["scored", "fold"].map(String::from)[..], rows.len())
    );
    let pairs: BTreeSet<_> = rows
        .iter()
        .zip(&folds)
        .skip(1)
        .map(|(row, fold)| (&row[1], &fold[8]))
        .collect();
    assert_eq!(
        (
            pairs.len(),
            BTreeSet::from_iter(pairs.iter().map(|pair| pair.1)).len()
        ),
        (4, 4)
    );

    let summary: Value = serde_json::from_slice(&scratch.read("run/folds.json")).unwrap();
    let accuracy = |fold: &str| {
        let own = folds.iter().filter(|row| row[8] == fold);
        own.clone().filter(|row| row[2] == row[7]).count() as f64 / own.count() as f64
    };
    let each = ["1", "2", "3", "4"].map(accuracy);
    let mean = each.iter().sum::<f64>() / 4.0;
    let deviation = (each.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / 3.0).sqrt();
    assert!(
        (number(&summary["mean"]["accuracy"]) - mean).abs()
            + (number(&summary["deviation"]["accuracy"]) - deviation).abs()
            < 1e-12
    );
    assert!(scratch.text("run/folds.html").contains("deviation"));

    // Other labels for one subject change every fold's predictions but that subject's own.
    scratch.write(
        "other.csv",
        with_each(|row| {
            if row[1] == "s2" {
                row[5] = "N1".into()
            }
        }),
    );
    scratch.succeeds(&format!("train other.csv --out other --folds 4 {SMALL}"));
    let other = parsed(&scratch.text("other/folds.csv"));
    let changed: BTreeSet<_> = rows
        .iter()
        .zip(folds.iter().zip(&other))
        .filter(|(_, (one, other))| one[..7] != other[..7])
        .map(|(row, _)| &*row[1])
        .collect();
    assert!(
        !changed.is_empty() && !changed.contains("s2"),
        "{changed:?}"
    );

    let before = scratch.read("run/folds.csv");
    std::fs::remove_dir_all(scratch.path("run/fold-3")).unwrap();
    scratch.succeeds("train --out run --resume");
    assert!(
        scratch.read("run/folds.csv") == before
            && scratch.path("run/fold-3/model.safetensors").exists()
    );
}

#[test]
fn artefact_and_unscored_steps_are_not_sleep_under_their_usual_names() {
    let scratch = with_nights();
    let night = ["UNS", "UNS", "wake", "ART", "N2", "MT", "wake", "N2"];
    let rows = (0..64).map(|row| format!("{},{},{}\n", row / 8, noise(0, row, 0), night[row % 8]));
    let table = format!("night,pulse,stage\n{}", String::from_iter(rows));
    // The model has no class for movement.
    scratch.write("own.csv", table.replace("MT", "wake"));
    let flags = "--wake wake --step-seconds 60";
    let said = scratch
        .succeeds(&format!("train own.csv --out run {flags} {SMALL}"))
        .err;
    assert!(said.contains(r#""ART", "UNS" as unscored"#), "{said}");
    let sleep = &scores(&scratch, &table, "")["recordings"]["0"]["sleep"];
    let expected = json!({
        "recording": 8.0, "total_sleep": 2.0, "efficiency": 0.25, "onset_latency": 4.0, "wake_after_onset": 1.0, "unscored": 4.0,
        "stages": { "N2": 2.0, "wake": 2.0 }
    });
    assert_eq!(sleep["scored"], expected);
    assert!(number(&sleep["predicted"]["unscored"]) >= 4.0);
}

#[test]
fn a_report_of_many_long_recordings_stays_under_5_mb() {
    let scratch = trained(&format!(
        "--inputs pulse --wake wake --step-seconds 30 {SMALL}"
    ));
    let long = (0..100).flat_map(|night| (0..2400).map(move |step| (night, step)));
    let short = (100..20_000).map(|night| (night, 0));
    let row = |(night, step): (usize, usize)| format!("{night},{step},60,{}\n", STAGES[step % 4]);
    for rows in [
        String::from_iter(long.map(row)),
        String::from_iter(short.map(row)),
    ] {
        scratch.write("many.csv", format!("night,time,pulse,stage\n{rows}"));
        scratch.succeeds("eval run many.csv --report page.html");
        let page = scratch.text("page.html");
        assert!(page.len() < 5_000_000, "{}", page.len());
        assert!(
            page.contains("no room here")
                && page.contains("Confusion")
                && page.contains("Predicted")
        );
    }
}
