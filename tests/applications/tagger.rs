use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::scratch::{Rows, Scratch, csv, noise, parsed};

const SMALL: &str = "--epochs 3 --hidden 8 --threads 2";
const HEADER: [&str; 6] = ["night", "subject", "time", "pulse", "motion", "stage"];
const STAGES: [&str; 4] = ["wake", "N1", "N2", "REM"];
const LENGTHS: [usize; 8] = [60, 41, 75, 1, 33, 52, 48, 66];

/// Eight nights of four subjects. The stage shows in the next step's pulse, so only a model that
/// looks ahead can know it.
fn nights() -> Rows {
    let stage = |night: usize, step: usize| {
        [0, 1, 2, 2, 3][(2.49 * (noise(night, step / 3, 0) + 1.0)) as usize]
    };
    let row = |night: usize, step: usize| {
        let pulse = 60 + 5 * stage(night, step.saturating_sub(1));
        let cells = [
            format!("n{night}"),
            format!("s{}", night / 2),
            (30 * step).to_string(),
            pulse.to_string(),
            format!("{:.2}", noise(night, step, 1)),
            STAGES[stage(night, step)].into(),
        ];
        Vec::from(cells)
    };
    let rows = LENGTHS
        .into_iter()
        .enumerate()
        .flat_map(|(night, length)| (0..length).map(move |step| row(night, step)));
    [HEADER.map(String::from).into()]
        .into_iter()
        .chain(rows)
        .collect()
}

fn edited(change: impl FnOnce(&mut Rows)) -> String {
    let mut rows = nights();
    change(&mut rows);
    csv(&rows)
}

fn with_each(change: impl Fn(&mut Vec<String>)) -> String {
    edited(|rows| rows[1..].iter_mut().for_each(change))
}

/// A table for each night, without the column that names it.
fn write_folder(scratch: &Scratch, folder: &str, table: &str) {
    let rows = parsed(table);
    for night in rows[1..].chunk_by(|one, other| one[0] == other[0]) {
        let own = rows[..1].iter().chain(night).map(|row| row[1..].to_vec());
        scratch.write(
            &format!("{folder}/{}.csv", night[0][0]),
            csv(&own.collect()),
        );
    }
}

pub fn with_nights() -> Scratch {
    let scratch = Scratch::new("refrain-tagger");
    scratch.write("all.csv", csv(&nights()));
    scratch
}

fn trained(flags: &str) -> Scratch {
    let scratch = with_nights();
    scratch.succeeds(&format!("train all.csv --out run {flags}"));
    scratch
}

fn predict(scratch: &Scratch, table: impl AsRef<[u8]>) -> Rows {
    scratch.write("asked.csv", table);
    parsed(&scratch.succeeds("predict run asked.csv").out)
}

fn scores(scratch: &Scratch, table: &str, flags: &str) -> Value {
    scratch.write("scored.csv", table);
    serde_json::from_str(
        &scratch
            .succeeds(&format!("eval run scored.csv --json {flags}"))
            .out,
    )
    .unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_sample_trains_and_leaves_nights_to_try() {
    let scratch = Scratch::new("refrain-tagger");
    let printed = scratch.succeeds("train --out run --epochs 8");
    assert!(printed.err.contains("simulated") && printed.err.contains("holding out 4 subjects"));
    assert!(
        printed.out.contains("always N2") && printed.out.ends_with("predict run run/example.csv\n")
    );
    assert!(number(&scores(&scratch, &scratch.text("run/example.csv"), "")["kappa"]) > 0.5);
    let report = scratch.text("run/report.html");
    for part in [
        "Confusion",
        "wake after onset",
        "aria-label=\"Scored\"",
        "aria-label=\"Predicted\"",
        "aria-label=\"Confidence\"",
    ] {
        assert!(report.contains(part), "{part}");
    }
    let weights = scratch.weights("run");
    assert_eq!(
        (
            weights["gru.weight_ih_l1_reverse"].dims(),
            weights["out.weight"].dims()
        ),
        (&[96, 64][..], &[5, 64][..])
    );
}

#[test]
fn only_a_bidirectional_model_learns_what_the_next_step_shows() {
    let accuracy = |flags| {
        let scratch = trained(&format!(
            "--epochs 80 --lr 0.02 --hidden 12 --layers 1 {flags}"
        ));
        let other = edited(|rows| rows.retain(|row| row[0] == "night" || row[0] == "n2"));
        number(&scores(&scratch, &other, "")["accuracy"])
    };
    let [gru, lstm, forward] = ["", "--cell lstm --window 40", "--unidirectional"].map(accuracy);
    assert!(
        gru > 0.9 && lstm > 0.9 && forward < 0.85,
        "{gru}, {lstm} and {forward}"
    );
}

#[test]
fn a_recording_gets_the_same_digits_alone_and_in_any_company_or_order() {
    for flags in [
        "",
        "--normalize recording --cell lstm --hidden 37",
        "--cell rnn --class-weights none",
    ] {
        let scratch = trained(&format!("--epochs 3 {flags}"));
        let all = predict(&scratch, csv(&nights()));
        assert_eq!(
            all[0],
            [
                "id",
                "step",
                "label",
                "probability_N1",
                "probability_N2",
                "probability_REM",
                "probability_wake"
            ]
        );
        for (row, input) in all[1..].iter().zip(&nights()[1..]) {
            let shares: Vec<f64> = row[3..]
                .iter()
                .map(|share| share.parse().unwrap())
                .collect();
            let chosen = all[0]
                .iter()
                .position(|name| *name == format!("probability_{}", row[2]))
                .unwrap()
                - 3;
            assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-5);
            // Otherwise the classes' offsets have a say.
            assert!(!flags.contains("none") || shares.iter().all(|share| *share <= shares[chosen]));
            assert_eq!(
                (&row[0], 30 * row[1].parse::<usize>().unwrap()),
                (&input[0], input[2].parse().unwrap())
            );
        }
        for night in ["n1", "n2", "n3"] {
            let alone = predict(
                &scratch,
                edited(|rows| rows.retain(|row| row[0] == "night" || row[0] == night)),
            );
            assert!(
                alone[1..]
                    .iter()
                    .eq(all.iter().filter(|row| row[0] == night)),
                "{night}"
            );
        }
        // Rows backwards, columns in another order, and no labels or subjects.
        let turned = edited(|rows| {
            rows[1..].reverse();
            rows.iter_mut()
                .for_each(|row| *row = [4, 2, 0, 3].map(|column| row[column].clone()).into());
        });
        assert!(predict(&scratch, turned)[1..].iter().rev().eq(&all[1..]));
    }
}

#[test]
fn a_folder_and_a_table_as_people_save_them_give_the_same_model() {
    let scratch = trained(SMALL);
    let (clean, expected) = (csv(&nights()), scratch.succeeds("predict run all.csv").out);
    write_folder(&scratch, "nights", &clean);
    scratch.write("nights/._n0.csv", [0, 5, 22, 7]);
    scratch.write("nights/README.txt", "Eight nights.");
    let european = format!(
        "Study 4\r\n\r\n{}",
        clean
            .replace(',', ";")
            .replace('.', ",")
            .replace('\n', "\r\n")
            .replace("stage", "Stage")
    );
    scratch.write(
        "saved.csv",
        [0xFEFF]
            .into_iter()
            .chain(european.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for data in ["nights", "saved.csv"] {
        assert_eq!(
            scratch.succeeds(&format!("predict run {data}")).out,
            expected
        );
        let said = scratch
            .succeeds(&format!("train {data} --out {data}-run {SMALL}"))
            .err;
        assert_eq!(said.contains("and not README.txt"), data == "nights");
        assert_eq!(
            scratch.succeeds(&format!("predict {data}-run all.csv")).out,
            expected
        );
    }
}

#[test]
fn labels_come_back_as_they_were_written_and_merges_are_remembered() {
    let scratch = Scratch::new("refrain-tagger");
    let coded = with_each(|row| {
        row[5] = if row[2] == "90" {
            "-1"
        } else {
            ["1", "2.0", "3", "10"][STAGES.iter().position(|stage| *stage == row[5]).unwrap()]
        }
        .into()
    });
    scratch.write("coded.csv", &coded);
    assert!(
        scratch
            .succeeds(&format!("train coded.csv --out plain {SMALL}"))
            .err
            .contains("pass it to --unscored")
    );
    assert!(scratch.succeeds("predict plain coded.csv").out.starts_with(
        "id,step,label,probability_-1,probability_1,probability_2,probability_3,probability_10\n"
    ));

    let said = scratch.succeeds(&format!("train coded.csv --out run --unscored -1 --merge 2+3+4=NREM --merge 1=<script> --merge 10=@sum {SMALL}")).err;
    assert!(
        said.contains("masking 7 unscored steps")
            && said.contains("--merge names \"4\", which no step has"),
        "{said}"
    );
    let found = scores(
        &scratch,
        &coded.replace("\nn3,s1,0,", "\nn3,s1,60,60,0,4\nn3,s1,30,60,0,7\nn3,s1,0,"),
        "--report page.html",
    );
    let rows = nights().len() - 1;
    assert_eq!(
        (&found["labels"], &found["count"]),
        (
            &json!(["<script>", "@sum", "NREM", "7"]),
            &json!(rows - 7 + 2)
        )
    );
    let light = nights()
        .iter()
        .filter(|row| row[5].starts_with('N') && row[2] != "90")
        .count();
    assert_eq!(
        (
            &found["classes"]["NREM"]["count"],
            number(&found["classes"]["7"]["recall"])
        ),
        (&json!(light + 1), 0.0)
    );
    assert!(
        !scratch.text("page.html").contains("<script")
            && !scratch.text("run/report.html").contains("<script")
    );
    assert!(
        !scratch
            .succeeds("predict run coded.csv")
            .out
            .contains(",@sum")
    );
}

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
fn a_recording_s_own_level_and_gain_do_not_matter_when_it_is_normalised_alone() {
    let moved = with_each(|row| {
        row[3] = (row[3].parse::<usize>().unwrap() * 4
            + 1000 * row[0][1..].parse::<usize>().unwrap())
        .to_string()
    });
    for (normalize, is_same) in [("recording", true), ("training", false)] {
        let scratch = trained(&format!("--normalize {normalize} {SMALL}"));
        assert_eq!(
            predict(&scratch, &moved) == predict(&scratch, csv(&nights())),
            is_same
        );
        scratch.write("moved.csv", &moved);
        assert_eq!(
            scratch
                .succeeds("predict run moved.csv")
                .err
                .contains("check their units: pulse"),
            !is_same
        );
    }
}

#[test]
fn a_heavier_class_is_predicted_more_often() {
    let count = |weights| {
        let scratch = trained(&format!(
            "--inputs motion --epochs 10 --hidden 8 --lr 0.02 --class-weights {weights}"
        ));
        predict(&scratch, csv(&nights()))
            .iter()
            .filter(|row| row[2] == "REM")
            .count()
    };
    assert!(count("none") < 50 && count("rem=20") > 300);
}

#[test]
fn whole_sequences_get_one_label_each() {
    let scratch = Scratch::new("refrain-tagger");
    let trials = |trials: std::ops::Range<usize>| {
        let row = |trial: usize, step: usize| {
            let (label, slope) = [("up", 0.2), ("down", -0.2), ("flat", 0.0)][trial % 3];
            format!(
                "{trial},{:.2},{}\n",
                slope * step as f64 + 0.3 * noise(trial, step, 0),
                if step == 2 { label } else { "" }
            )
        };
        format!(
            "trial,x,label\n{}",
            String::from_iter(
                trials.flat_map(|trial| (0..8 + trial % 7).map(move |step| row(trial, step)))
            )
        )
    };
    scratch.write("trials.csv", trials(0..60));
    scratch.succeeds("train trials.csv --id trial --per sequence --out run --epochs 15 --hidden 8");
    let found = scores(&scratch, &trials(60..90), "");
    assert!(
        found["count"] == 30 && number(&found["accuracy"]) > 0.9,
        "{found}"
    );
    let predicted = predict(&scratch, trials(60..90));
    assert_eq!(
        (predicted.len(), &predicted[2][..3]),
        (31, &["61", "", "down"].map(String::from)[..])
    );
    assert_eq!(predict(&scratch, trials(61..62))[1], predicted[2]);

    scratch.write("mixed.csv", trials(0..6) + "4,0,up\n");
    scratch.fails(
        "train mixed.csv --id trial --per sequence",
        1,
        &[
            "mixed.csv, line 65",
            "recording 4 has \"up\" here and \"down\" on line 42",
        ],
    );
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
fn a_run_repeats_from_its_config_and_lends_its_weights_to_new_classes() {
    let scratch = trained(&format!("--merge N1+N2=NREM --window 20 {SMALL}"));
    scratch.succeeds("train --config run/config.toml --out again");
    assert_eq!(
        scratch.read("run/model.safetensors"),
        scratch.read("again/model.safetensors")
    );
    write_folder(&scratch, "new", &csv(&nights()).replace("REM", "dream"));
    let said = scratch
        .succeeds("train new --valid new/n1.csv --init run --freeze gru --epochs 2 --out tuned")
        .err;
    assert!(
        said.contains("learning 1 label") && said.contains("subjects of the same names"),
        "{said}"
    );
    let [before, after] = ["run", "tuned"].map(|run| {
        scratch.weights(run)["gru.weight_hh_l1"]
            .to_vec2::<f32>()
            .unwrap()
    });
    assert_eq!(before, after);
    assert!(
        scratch
            .succeeds("predict tuned new")
            .out
            .starts_with("id,step,label,probability_NREM,probability_dream,probability_wake\n")
    );
    scratch.fails("train new --init run --hidden 9", 1, &["model.hidden"]);
}

#[test]
fn bad_input_is_named_with_its_place() {
    let scratch = trained(SMALL);
    let short = edited(|rows| {
        rows.retain(|row| row[0] != "n1" || row[2].parse::<usize>().unwrap() < 360);
        rows[71..73]
            .iter_mut()
            .for_each(|row| row[3..5].fill(String::new()));
    });
    write_folder(&scratch, "short", &short);
    scratch.write("short.csv", short);
    scratch.write("one.csv", edited(|rows| rows.truncate(40)));
    scratch.write("shared.csv", edited(|rows| rows[9][1] = "s9".into()));
    scratch.write("text.csv", edited(|rows| rows[4][3] = "low".into()));
    scratch.write("blank.csv", with_each(|row| row[5].clear()));
    scratch.write("narrow.csv", csv(&nights()).replace("motion", "other"));
    scratch.write("deep/inner/n0.csv", "");
    for (arguments, parts) in [
        (
            "train short.csv",
            &[
                "short.csv, line 72",
                "recording n1 has inputs for 10 steps, but labels for 12",
            ][..],
        ),
        (
            "eval run short",
            &[
                "n1.csv, line 12",
                "recording n1 has inputs for 10 steps, but labels for 12",
            ],
        ),
        ("train one.csv", &["one.csv", "1 subject", "--valid"]),
        (
            "train shared.csv",
            &["shared.csv, line 10", "recording n0 has \"s9\""],
        ),
        ("train text.csv", &["text.csv, line 5", "\"low\"", "pulse"]),
        ("train blank.csv", &["blank.csv", "two classes"]),
        ("eval run blank.csv", &["blank.csv", "none of the classes"]),
        ("predict run narrow.csv", &["narrow.csv", "motion"]),
        ("train deep", &["deep", "only inner"]),
        ("train all.csv all.csv", &["given twice"]),
        ("train all.csv --label sleep", &["all.csv", "sleep"]),
        ("train all.csv --folds 5", &["4 subjects", "--folds 5"]),
        (
            "train all.csv --wake W --step-seconds 30",
            &["--wake names \"W\"", "\"wake\""],
        ),
        ("train all.csv --wake wake", &["--step-seconds"]),
        ("train all.csv --class-weights N4=2", &["\"N4\""]),
        (
            "predict run short --out short/n0.csv",
            &["was not overwritten"],
        ),
    ] {
        scratch.fails(arguments, 1, parts);
    }
    scratch.fails("train all.csv --merge N1+N2", 2, &["N1+N2+N3=NREM"]);
    assert!(scratch.path("runs").read_dir().unwrap().next().is_none());
}
