//! The forecaster of segments, known inputs, intervals, gaps, members and folds, on synthetic data.

use rand::Rng;
use refrain_tensor::Seed;
use serde_json::Value;

use super::{SMALL, date, edited, field, number, predict, rmse, scores, train, with_field};
use crate::scratch::{Rows, Scratch, csv, parsed};

/// Noise from -1 to 1, of which its own past tells nothing.
fn shock(step: usize, column: usize) -> f64 {
    let seed = Seed::new(column as u64).at(step as u64);
    f64::from(seed.rng().random_range(-100..=100)) / 100.0
}

/// The `index`th day from Monday, 1 January 2018.
fn day(index: usize) -> String {
    refrain_dataset::format_date((17_532 + index) as f64 * 86_400.0)
}

fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    format!(
        "{header}\n{}",
        String::from_iter(rows.map(|row| row + "\n"))
    )
}

fn get(scores: &Value, pointer: &str) -> f64 {
    scores
        .pointer(pointer)
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("{pointer} of {scores}"))
}

/// Demand follows that day's cold and the weekend. From the row `blank` on, it is not known yet.
fn demand(days: usize, blank: usize, spoil: impl Fn(usize, &mut [String; 4])) -> String {
    let row = |index: usize| {
        let (cold, weekend) = (10.0 * shock(index, 0), f64::from(index % 7 >= 5));
        let demand = 100.0 + 2.0 * cold.max(0.0) - 15.0 * weekend + shock(index, 1);
        let demand = if index < blank {
            format!("{demand:.3}")
        } else {
            String::new()
        };
        let mut cells = [
            day(index),
            format!("{cold:.2}"),
            format!("{:.2}", shock(index, 2)),
            demand,
        ];
        spoil(index, &mut cells);
        cells.join(",")
    };
    table("date,cold,other,demand", (0..days).map(row))
}

#[test]
fn known_inputs_and_the_calendar_reach_a_forecast_and_no_other_future_value_does() {
    let scratch = Scratch::new("refrain-series");
    scratch.write("all.csv", demand(900, 900, |_, _| ()));
    let flags = format!(
        "train all.csv --target demand --horizon 3 --hidden 8 --test-after {}",
        day(750)
    );
    scratch.succeeds(&format!("{flags} --known cold --out run"));
    let found = scores(&scratch, &format!("run all.csv --after {}", day(750)));
    // The cold alone has a deviation of 6.5, and so has the weekend.
    assert!(get(&found, "/rmse") < 2.0, "{found}");
    let steps = found["steps"].as_array().unwrap();
    assert!(
        steps
            .iter()
            .map(|own| get(own, "/step"))
            .eq([1.0, 2.0, 3.0])
    );
    let squares = steps
        .iter()
        .map(|own| get(own, "/count") * get(own, "/rmse").powi(2));
    super::assert_near(
        &found["rmse"],
        (squares.sum::<f64>() / get(&found, "/count")).sqrt(),
    );

    let ahead = predict(&scratch, demand(803, 800, |_, _| ()), "--last");
    assert!(
        ahead[1..]
            .iter()
            .map(|row| [&*row[1], &row[2]].map(String::from))
            .eq((800..803).map(|later| [day(799), day(later)]))
    );
    let from = |spoil: &dyn Fn(usize, &mut [String; 4])| {
        predict(
            &scratch,
            demand(900, 900, spoil),
            &format!("--after {}", day(799)),
        )[..4]
            .to_vec()
    };
    let others = |index, cells: &mut [String; 4]| {
        for column in [1, 2, 3]
            .into_iter()
            .filter(|&column| index >= if column == 1 { 803 } else { 800 })
        {
            cells[column] = "7".into();
        }
    };
    assert_eq!(from(&others), ahead);
    assert_ne!(
        from(&|index, cells| cells[1].push_str(if index == 801 { "9" } else { "" })),
        ahead
    );

    scratch.write("ended.csv", demand(800, 800, |_, _| ()));
    scratch.fails(
        "predict run ended.csv --last",
        1,
        &["ended.csv", "3 rows", "cold"],
    );
    scratch.write("short.csv", demand(11, 9, |_, _| ()));
    let printed = scratch.succeeds("predict run short.csv --last");
    assert_eq!(parsed(&printed.out).len(), 1 + 2);
    assert!(
        printed.err.contains("too little history")
            && printed.err.contains("has 9")
            && printed.err.contains("has 2")
    );

    scratch.write(
        "blank.csv",
        demand(803, 800, |index, cells| {
            cells[1].truncate(if index == 801 { 0 } else { 9 })
        }),
    );
    assert!(
        scratch
            .succeeds("predict run blank.csv --last")
            .err
            .contains("known inputs are empty")
    );

    for (more, parts) in [
        ("--known demand", &["--known", "target"][..]),
        ("--known snow", &["--known", "snow", "cold"]),
        ("--known cold --model gru", &["--known", "segrnn"]),
        ("--fill", &["--fill", "--horizon"]),
        ("--interval 90", &["--interval", "0.9"]),
        ("--interval 0.999", &["--interval", "validation rows"]),
        ("--folds 400", &["--folds 400"]),
    ] {
        scratch.fails(&format!("{flags} {more} --out refused"), 1, parts);
    }
}

#[test]
fn a_random_walk_is_not_forecast_worse_than_by_its_latest_value() {
    let (scratch, mut levels) = (Scratch::new("refrain-series"), [0.0; 3]);
    let rows = (0..1500).map(|step| {
        levels = std::array::from_fn(|column| levels[column] + shock(step, column));
        format!("{step},{:.3},{:.3},{:.3}", levels[0], levels[1], levels[2])
    });
    scratch.write("walk.csv", table("time,a,b,c", rows));
    scratch.succeeds(
        "train walk.csv --target a,b,c --horizon 12 --hidden 8 --test-after 1100 --out run",
    );
    let found = scores(&scratch, "run walk.csv --after 1100");
    assert!(
        get(&found, "/rmse") < 1.01 * get(&found, "/baselines/persistence/rmse"),
        "{found}"
    );
}

#[test]
fn a_short_series_with_a_trend_and_a_season_is_learned() {
    let scratch = Scratch::new("refrain-series");
    let rows = (0..80).map(|step| {
        format!(
            "{step},{:.2}",
            100.0 + 2.0 * step as f64 + [10.0, -5.0, -15.0, 10.0][step % 4] + shock(step, 0)
        )
    });
    scratch.write("few.csv", table("time,y", rows));
    scratch.succeeds("train few.csv --target y --horizon 4 --test-after 64 --out run");
    let found = scores(&scratch, "run few.csv --after 64");
    assert!(get(&found, "/rmse") < 2.5, "{found}");
}

#[test]
fn a_gap_on_a_holiday_is_filled_as_one() {
    let (scratch, is_holiday) = (Scratch::new("refrain-series"), |step: usize| {
        shock(step, 0) > 0.85
    });
    let (value, is_gap) = (
        |step: usize| 100.0 - 40.0 * f64::from(is_holiday(step)) + shock(step, 1),
        |step: usize| step % 7 == 3,
    );
    let text = table(
        "time,holiday,y",
        (0..900).map(|step| {
            let y = if is_gap(step) {
                String::new()
            } else {
                value(step).to_string()
            };
            format!("{step},{},{y}", if is_holiday(step) { "feast" } else { "" })
        }),
    );
    scratch.write("all.csv", &text);
    let said = scratch
        .succeeds("train all.csv --target y --fill --hidden 16 --layers 1 --out run")
        .err;
    let rows = predict(&scratch, text, "");
    let error = rmse(
        (0..900)
            .filter(|&step| is_gap(step) && is_holiday(step))
            .map(|step| number(&rows[1 + step][2]) - value(step)),
    );
    assert!(
        error < 10.0 && !said.contains("no effect"),
        "{error} {said}"
    );
}

#[test]
fn a_forecast_of_slow_sales_keeps_their_total() {
    let scratch = Scratch::new("refrain-series");
    let rows = (0..3000).map(|step| format!("{step},{}", u8::from(shock(step, 0) > 0.4)));
    scratch.write("sales.csv", table("time,sold", rows));
    scratch.succeeds(
        "train sales.csv --target sold --horizon 2 --hidden 8 --test-after 2000 --out run",
    );
    let found = scores(&scratch, "run sales.csv --after 2000");
    assert!(get(&found, "/relative_bias").abs() < 0.15, "{found}");
    assert!(get(&found, "/rmse") < 0.8 * get(&found, "/baselines/persistence/rmse"));
}

#[test]
fn a_season_keeps_its_phase_across_missing_rows_and_values() {
    let scratch = Scratch::new("refrain-series");
    let value =
        |step: usize| 20.0 + [0.0, 5.0, 9.0, 2.0, -6.0, -3.0][step % 6] + shock(step, 0) / 4.0;
    let rows = (0..1200)
        .filter(|step| step % 37 > 1)
        .map(|step| match step % 23 {
            0 => format!("{step},"),
            _ => format!("{step},{:.3}", value(step)),
        });
    scratch.write("tide.csv", table("time,level", rows));
    scratch.succeeds(
        "train tide.csv --target level --horizon 6 --hidden 8 --test-after 1000 --out run",
    );
    let found = scores(&scratch, "run tide.csv --after 1000");
    assert!(get(&found, "/nse") > 0.95, "{found}");
}

#[test]
fn intervals_hold_their_share_and_follow_the_size_of_the_errors() {
    let scratch = Scratch::new("refrain-series");
    let is_rough = |step: usize| step / 100 % 2 == 1;
    let rows = (0..4000).map(|step| {
        let error = shock(step, 1) * if is_rough(step) { 2.0 } else { 0.4 };
        let (x, rough) = ((step as f64 / 2.0).sin(), u8::from(is_rough(step)));
        format!("{step},{x:.3},{rough},{:.3}", 3.0 * x + error)
    });
    scratch.write("all.csv", table("time,x,rough,y", rows));
    scratch.write("refit.toml", "[train]\nrefit = 0.34\n");
    let observed = parsed(&scratch.text("all.csv"));
    for (run, flags) in [
        ("a", "--epochs 30"),
        ("b", "--horizon 2"),
        ("c", "--epochs 30 --members 2 --config refit.toml"),
    ] {
        scratch.succeeds(&format!("train all.csv --target y --hidden 12 --interval 0.8 --test-after 3000 --out {run} {flags}"));
        let rows = parsed(
            &scratch
                .succeeds(&format!("predict {run} all.csv --after 3000"))
                .out,
        );
        assert!(rows[0].join(",").ends_with("y_predicted,y_lower,y_upper"));
        let time = rows[0].iter().position(|name| name == "time").unwrap();
        let (mut widths, mut inside, mut total) = ([0.0; 2], Vec::new(), 0.0);
        for row in rows[1..].iter().filter(|row| number(&row[time]) < 4000.0) {
            let [own, lower, upper] = [3, 2, 1].map(|back| number(&row[row.len() - back]));
            let step = number(&row[time]) as usize;
            let value = number(&observed[1 + step][3]);
            assert!(lower <= own && own <= upper);
            widths[usize::from(is_rough(step))] += upper - lower;
            inside.push((lower..=upper).contains(&value));
            total += upper - lower + 10.0 * (value - value.clamp(lower, upper)).abs();
        }
        let (found, count) = (
            scores(&scratch, &format!("{run} all.csv --after 3000")),
            inside.len() as f64,
        );
        super::assert_near(
            &found["coverage"],
            inside.iter().filter(|own| **own).count() as f64 / count,
        );
        super::assert_near(&found["width"], (widths[0] + widths[1]) / count);
        super::assert_near(&found["interval_score"], total / count);
        assert!(
            (0.73..0.87).contains(&get(&found, "/coverage")) && widths[1] > 2.0 * widths[0],
            "{flags}: {widths:?} {found}"
        );
        assert!(
            scratch
                .text(&format!("{run}/report.html"))
                .contains("<polygon")
        );
    }
}

#[test]
fn gaps_are_filled_from_both_sides_and_from_the_inputs() {
    // A slow level that no input shows, and an input that a straight line would miss.
    let value = |step: usize| {
        5.0 * (step as f64 / 47.0).sin() + 3.0 * (step as f64 / 29.0).cos() + 2.0 * shock(step, 0)
    };
    let (scratch, is_gap) = (Scratch::new("refrain-series"), |step: usize| {
        step / 6 % 9 == 4
    });
    let text = |outage: bool, shift: f64| {
        let rows = (0..3000).map(|step| match is_gap(step) {
            true if outage => format!("{step},,"),
            true => format!("{step},{},", shock(step, 0)),
            false => format!(
                "{step},{},{:.3}",
                shock(step, 0),
                value(step) + if step == 30 { shift } else { 0.0 }
            ),
        });
        table("time,x,y", rows)
    };
    // Where the input is lost too, its effect of 1.15 cannot be known.
    for (outage, most) in [(true, 1.4), (false, 0.6)] {
        let _ = std::fs::remove_dir_all(scratch.path("run"));
        scratch.write("all.csv", text(outage, 0.0));
        scratch.succeeds("train all.csv --target y --fill --hidden 16 --layers 1 --out run");
        let rows = predict(&scratch, text(outage, 0.0), "");
        let error = |step: usize| number(&rows[1 + step][2]) - value(step);
        assert!((0..3000).all(|step| is_gap(step) || error(step).abs() < 1e-3));
        let (found, scored) = (
            rmse((0..3000).filter(|&step| is_gap(step)).map(error)),
            scores(&scratch, "run all.csv"),
        );
        assert!(
            found < most && (get(&scored, "/rmse") / found - 1.0).abs() < 0.25,
            "{found} {scored}"
        );
        assert_eq!(
            scored["count"],
            (0..3000).filter(|&step| !is_gap(step)).count()
        );
        assert!(get(&scored, "/baselines/interpolation/rmse") > 1.3);
        assert_ne!(
            predict(&scratch, text(outage, 3.0), "")[1 + 29],
            rows[1 + 29]
        );
    }
}

#[test]
fn test_rows_take_no_part_in_a_model_its_calibration_or_its_folds() {
    let spoilt = edited(|rows| {
        for row in rows[1..]
            .iter_mut()
            .filter(|row| row[1][..] >= *"2021-05-01")
        {
            (row[5], row[7]) = ("500".into(), "-9".into());
        }
    });
    for flags in ["--horizon 3 --known heat", "--fill"] {
        let (scratch, flags) = (
            with_field(),
            format!("{flags} --interval 0.5 --folds 2 --test-after 2021-05-01"),
        );
        assert!(
            train(&scratch, "run", csv(&field()), &flags).0
                == train(&scratch, "spoilt", &spoilt, &flags).0,
            "{flags}"
        );
        assert_eq!(
            scratch.text("run/folds.json"),
            scratch.text("spoilt/folds.json")
        );
        let whole = predict(&scratch, csv(&field()), "");
        assert_eq!(predict(&scratch, csv(&field()), "--window 7"), whole);
        let late = Rows::from_iter(whole.iter().filter(|row| row[1] >= date(100)).cloned());
        assert_eq!(
            predict(&scratch, csv(&field()), &format!("--after {}", date(100))),
            late
        );
    }
}

#[test]
fn folds_are_tested_on_sites_or_later_times_that_they_never_saw() {
    let scratch = with_field();
    let folds = |run: &str, table: String, flags: &str| {
        train(&scratch, run, table, &format!("--folds 3 {flags}"));
        serde_json::from_str::<Value>(&scratch.text(&format!("{run}/folds.json"))).unwrap()
    };
    let model =
        |run: &str, fold: usize| scratch.read(&format!("{run}/fold-{fold}/model.safetensors"));
    let spoilt = |is_spoilt: &dyn Fn(&[String]) -> bool| {
        edited(|rows| {
            rows[1..]
                .iter_mut()
                .filter(|row| is_spoilt(row))
                .for_each(|row| row[7].push('1'))
        })
    };

    let found = folds("sites", csv(&field()), "");
    let all = found["folds"].as_array().unwrap();
    assert_eq!(
        (
            found["divided_by"].as_str(),
            all.iter().map(|own| get(own, "/count")).sum()
        ),
        (Some("site"), 340.0)
    );
    super::assert_near(
        &found["mean"]["rmse"],
        all.iter().map(|own| get(own, "/rmse")).sum::<f64>() / 3.0,
    );
    let site = all[0]["sites"].as_object().unwrap().keys().next().unwrap();
    assert_eq!(
        scores(&scratch, &format!("sites/fold-1 field.csv --sites {site}"))["rmse"],
        all[0]["rmse"]
    );
    folds("sites-2", spoilt(&|row| row[0] == *site), "");
    assert!(model("sites", 1) == model("sites-2", 1) && model("sites", 2) != model("sites-2", 2));

    let found = folds("times", csv(&field()), "--horizon 2");
    assert_eq!(
        found["folds"][1]["tested"],
        format!("the times from {} to {}", date(100), date(124))
    );
    folds("times-2", spoilt(&|row| row[1] >= date(100)), "--horizon 2");
    assert!(model("times", 2) == model("times-2", 2) && model("times", 3) != model("times-2", 3));

    let before = [
        scratch.text("times-2/folds.json").into_bytes(),
        scratch.read("times-2/model.safetensors"),
    ];
    std::fs::remove_dir_all(scratch.path("times-2/fold-3")).unwrap();
    scratch.succeeds("train --resume --out times-2");
    assert!(
        before
            == [
                scratch.read("times-2/folds.json"),
                scratch.read("times-2/model.safetensors")
            ]
    );
    scratch.fails(
        &format!("train field.csv --target flux --folds 4 --out many {SMALL}"),
        1,
        &["3 sites", "--folds 4"],
    );
}
