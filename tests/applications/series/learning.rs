//! What a model learns, what it may not see, and how it is scored.

use super::{
    SMALL, assert_near, date, edited, field, number, predict, rmse, scores, train, with_field,
};
use crate::scratch::{Scratch, csv, noise, parsed};

#[test]
fn the_sample_trains_and_leaves_a_site_to_try() {
    let scratch = Scratch::new("refrain-series");
    let printed = scratch.succeeds("train --out run --epochs 4");
    assert!(
        printed.err.contains("simulated")
            && printed.out.contains("test values")
            && printed.out.ends_with("predict run run/example.csv\n")
    );
    assert!(scores(&scratch, "run/model.safetensors run/example.csv")["r2"].as_f64() > Some(0.5));
    let weights = scratch.weights("run");
    for (name, dims) in [
        ("conv1_3.weight", &[16, 9, 5][..]),
        ("conv3.weight", &[128, 96, 3]),
        ("fc2.weight", &[16, 64, 1]),
        ("gru.weight_ih_l0", &[192, 160]),
        ("gru.weight_hh_l1", &[192, 64]),
        ("out.weight", &[1, 64]),
    ] {
        assert_eq!(weights[name].dims(), dims, "{name}");
    }
    let report = scratch.text("run/report.html");
    assert!(
        [
            "over time",
            "against observed",
            "Permutation importance",
            "ridge"
        ]
        .iter()
        .all(|part| report.contains(part))
    );
}

#[test]
fn memory_beats_the_ridge_and_the_scores_are_those_of_the_predictions() {
    let scratch = with_field();
    let printed = scratch.succeeds("train field.csv --target flux --test-sites C --hidden 16 --window 8 --lr 0.02 --epochs 40 --out run");
    assert!(!printed.out.contains("loses"), "{}", printed.out);
    let (found, predicted, observed) = (
        scores(
            &scratch,
            "run field.csv --sites C --after 2021-01-11 --before 2021-03-01",
        ),
        predict(&scratch, csv(&field()), ""),
        field(),
    );
    assert_eq!(predicted[0], ["site", "time", "flux_predicted"]);
    let chosen =
        (261 + 10..261 + 59).map(|row| number(&predicted[row][2]) - number(&observed[row][7]));
    assert_near(&found["rmse"], rmse(chosen));
    assert_eq!(
        (&found["count"], &found["sites"]["C"]["rmse"]),
        (&49.into(), &found["targets"]["flux"]["rmse"])
    );
    // Today's inputs explain 4 parts in 13 of the flux.
    let ridge = scores(&scratch, "run field.csv")["baselines"]["ridge"]["nse"]
        .as_f64()
        .unwrap();
    assert!(
        found["nse"].as_f64() > Some(0.85) && (0.2..0.45).contains(&ridge),
        "{found}"
    );
    let importance = scratch
        .text("run/report.html")
        .split("Permutation importance")
        .nth(1)
        .unwrap()
        .to_owned();
    assert!(
        importance.find("wet_2") < importance.find("heat")
            && importance.find("heat") < importance.find("crop")
    );

    let printed = scratch
        .succeeds("train field.csv --target flux --lr 1e-9 --epochs 1 --valid-sites B --out idle");
    assert!(
        printed.out.contains("loses to the ridge baseline")
            && scratch.text("idle/report.html").contains("loses to")
    );
    let printed =
        scratch.succeeds("train field.csv --target flux --stop-at nse=0.2 --lr 0.02 --out enough");
    assert!(printed.err.contains("has reached --stop-at") && !printed.err.contains("epoch 90/"));
}

#[test]
fn test_rows_take_no_part_and_later_rows_change_no_earlier_prediction() {
    for flags in [
        "--layered wet --transform asinh",
        "--horizon 3 --model lstm",
        "--horizon 3",
    ] {
        let (scratch, flags) = (
            with_field(),
            format!("{flags} --test-sites B --test-after 2021-05-01"),
        );
        let is_test = |row: &[String]| row[0] == "B" || row[1][..] >= *"2021-05-01";
        let spoilt = edited(|rows| {
            for row in rows[1..].iter_mut().filter(|row| is_test(row)) {
                (row[3], row[5], row[6], row[7]) = (
                    "".into(),
                    "500".into(),
                    "rye".into(),
                    format!("{}", -9.0 * number(&row[7])),
                );
            }
        });
        assert!(
            train(&scratch, "run", csv(&field()), &flags).0
                == train(&scratch, "spoilt", &spoilt, &flags).0
        );

        let whole = predict(&scratch, csv(&field()), "");
        for (before, after) in whole
            .iter()
            .zip(predict(&scratch, spoilt.clone(), ""))
            .skip(1)
        {
            assert_eq!(*before != after, is_test(before), "{before:?}");
        }
        for window in [1, 7] {
            assert_eq!(
                predict(&scratch, csv(&field()), &format!("--window {window}")),
                whole
            );
            assert_eq!(
                predict(&scratch, spoilt.clone(), &format!("--window {window}")),
                predict(&scratch, spoilt.clone(), "")
            );
        }
    }
}

#[test]
fn a_forecast_has_every_step_from_every_row_and_beats_persistence() {
    let scratch = Scratch::new("refrain-series");
    let value = |day: usize| 50.0 + [0.0, 4.0, 6.0, 1.0, -5.0][day % 5];
    let days = || (0..170).filter(|&day| day != 160);
    scratch.write(
        "tide.csv",
        format!(
            "date,level\n{}",
            String::from_iter(days().map(|day| format!("{},{}\n", date(day), value(day))))
        ),
    );
    scratch.succeeds("train tide.csv --target level --horizon 2 --hidden 8 --lr 0.03 --test-after 2021-05-31 --out run");
    let rows = parsed(&scratch.succeeds("predict run tide.csv").out);
    assert_eq!(
        (rows[0].join(","), rows.len()),
        ("site,origin,time,step,level_predicted".into(), 1 + 2 * 169)
    );
    assert_eq!(rows[2 * 169][1..4], [date(169), date(171), "2".into()]);

    // Neither the day in the gap nor those past the end can be scored.
    let pairs = days()
        .filter(|&day| day >= 150)
        .flat_map(|day| [(day, day + 1), (day, day + 2)])
        .filter(|&(_, later)| later != 160 && later < 170);
    let found = scores(&scratch, "run tide.csv --after 2021-05-31");
    assert_eq!(found["count"], pairs.clone().count());
    assert_near(
        &found["baselines"]["persistence"]["rmse"],
        rmse(pairs.clone().map(|(day, later)| value(day) - value(later))),
    );
    let forecast = |day, later| {
        number(
            &rows
                .iter()
                .find(|row| row[1..3] == [date(day), date(later)])
                .unwrap()[4],
        )
    };
    assert_near(
        &found["rmse"],
        rmse(pairs.map(|(day, later)| forecast(day, later) - value(later))),
    );
    assert!(
        found["rmse"].as_f64().unwrap()
            < 0.5 * found["baselines"]["persistence"]["rmse"].as_f64().unwrap(),
        "{found}"
    );
}

#[test]
fn attributes_and_several_targets_are_learned_and_kept() {
    let scratch = Scratch::new("refrain-series");
    let rows = (0..12).flat_map(|site| {
        (0..20).map(move |day| {
            format!(
                "{site},{day},{},{},{}\n",
                noise(site, day, 0),
                site % 2,
                1000 * (site % 3)
            )
        })
    });
    scratch.write(
        "plots.csv",
        format!("plot,time,x,odd,size\n{}", String::from_iter(rows)),
    );
    let attributes =
        (0..12).map(|site| format!("{site},{},{}\n", ["clay", "sand"][site % 2], site % 3));
    scratch.write(
        "soils.csv",
        format!("plot,soil,depth\n{}", String::from_iter(attributes)),
    );
    let said = scratch.succeeds("train plots.csv --site plot --target odd,size --static soils.csv --hidden 16 --lr 0.02 --valid-sites 0,1 --out run").err;
    assert!(said.contains("the inputs are x, soil, depth"), "{said}");
    let found = scores(&scratch, "run plots.csv --sites 0,1");
    assert!(
        ["odd", "size"]
            .iter()
            .all(|target| found["targets"][target]["nse"].as_f64() > Some(0.8)),
        "{found}"
    );

    scratch.write("new.csv", "plot,time,x\nfar,0,0.5\n");
    scratch.fails(
        "predict run new.csv",
        1,
        &["new.csv", "\"far\"", "--static"],
    );
    scratch.write("more.csv", "depth,plot,soil\n1,far,peat\n");
    let printed = scratch.succeeds("predict run new.csv --static more.csv");
    assert!(
        printed
            .out
            .starts_with("site,time,odd_predicted,size_predicted\nfar,0,")
            && printed.err.contains("\"peat\"")
    );
    assert!(
        scratch
            .succeeds(&format!(
                "train plots.csv --site plot --target odd --out whole {SMALL}"
            ))
            .err
            .contains("holding out a tenth of the time")
    );
}

#[test]
fn a_resumed_or_repeated_run_gives_the_same_bytes() {
    let scratch = with_field();
    let flags = "train field.csv --target flux --layered wet --window 16 --hidden 8 --threads 2 --config steady.toml";
    scratch.write(
        "steady.toml",
        "[train]\nschedule = 'constant'\nwarmup = 0.0\n",
    );
    scratch.succeeds(&format!("{flags} --epochs 4 --out whole"));
    scratch.succeeds(&format!("{flags} --epochs 2 --out halves"));
    scratch.succeeds("train --resume --epochs 4 --out halves");
    scratch.succeeds("train --config whole/config.toml --out again");
    for file in ["halves/checkpoint", "halves/model", "again/model"] {
        assert!(
            scratch.read(&format!("{file}.safetensors"))
                == scratch.read(&format!(
                    "whole/{}.safetensors",
                    file.split('/').nth(1).unwrap()
                )),
            "{file}"
        );
    }
    scratch.write("field.csv", edited(|rows| rows[3][7] = "1".into()));
    scratch.fails("train --resume --out halves", 1, &["field.csv"]);
}

#[test]
fn a_test_site_is_also_left_out_of_the_validation_file() {
    let scratch = with_field();
    let printed = scratch.succeeds(&format!(
        "train field.csv --valid field.csv --test-sites A --target flux --out run {SMALL}"
    ));
    assert!(
        printed.out.contains("flux, 190 validation values"),
        "{}",
        printed.out
    );
}
