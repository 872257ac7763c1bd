//! What a model learns, and what its predictions do not depend on.

use super::{SMALL, edited, nights, number, predict, scores, trained, with_each, write_folder};
use crate::scratch::{Scratch, csv, noise};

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
