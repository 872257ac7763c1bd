//! Data that is missing, odd or wrong, and what is said of it.

use super::{SMALL, assert_near, date, edited, field, predict, scores, train, with_field};
use crate::scratch::{Rows, csv, noise};

#[test]
fn missing_values_are_masked_or_filled_from_the_past() {
    let scratch = with_field();
    let holes = |rows: &mut Rows| {
        // Whole windows of every site have no target.
        rows[1..]
            .iter_mut()
            .filter(|row| row[1].starts_with("2021-02"))
            .for_each(|row| row[7] = "NA".into());
        rows[1..].iter_mut().for_each(|row| row[2] = "4".into());
        (rows[5][3], rows[6][3], rows[270][5]) = ("".into(), "-9999".into(), "NaN".into());
    };
    let said = train(
        &scratch,
        "run",
        edited(holes),
        "--valid-sites C --window 8 --batch-size 2",
    )
    .1;
    for part in [
        "3 missing inputs from the past: 2 of wet_2, 1 of heat",
        "84 missing targets",
        "no effect: wet_10",
    ] {
        assert!(said.contains(part), "{said}");
    }
    assert!(
        !said.contains("NaN") && !said.contains("skipping"),
        "{said}"
    );
    // Four numbers, two crops, and a flag for the one input with gaps in training.
    assert_eq!(scratch.weights("run")["gru.weight_ih_l0"].dims(), [24, 7]);
    assert_eq!(scores(&scratch, "run table.csv")["count"], 340 - 84);
    let filled = predict(
        &scratch,
        edited(|rows| rows[20][5] = rows[19][5].clone()),
        "",
    );
    assert_eq!(
        predict(
            &scratch,
            edited(|rows| (rows[20][5], rows[9][2]) = ("".into(), "77".into())),
            ""
        ),
        filled
    );
}

#[test]
fn data_at_another_pace_or_scale_is_named_and_scored_by_its_times() {
    let scratch = with_field();
    let table = |pace: f64, level: f64| {
        format!(
            "time,x,flux\n{}",
            String::from_iter((0..41).map(|row| format!(
                "{},{},{row}\n",
                pace * row as f64,
                level + noise(0, row, 0)
            )))
        )
    };
    train(&scratch, "run", table(1.0, 0.0), "--horizon 2");
    scratch.write("fine.csv", table(0.125, 273.0));
    let said = scratch.succeeds("predict run fine.csv").err;
    assert!(
        said.contains("0.125 steps") && said.contains("check their units: x"),
        "{said}"
    );
    // A step is eight rows, over which the flux rises by 8.
    assert_near(
        &scores(&scratch, "run fine.csv  --before 1.01")["baselines"]["persistence"]["mae"],
        8.0,
    );
}

#[test]
fn names_stay_text() {
    let scratch = with_field();
    train(
        &scratch,
        "run",
        csv(&field())
            .replace("\nA,", "\n<script>,")
            .replace("\nB,", "\n=1+1,")
            .replace("heat", "<script>"),
        "",
    );
    assert!(
        !scratch.text("run/report.html").contains("<script>")
            && scratch.text("run/report.html").contains("&lt;script&gt;")
    );
    assert!(
        scratch
            .succeeds("predict run table.csv")
            .out
            .contains("\n'=1+1,2021-01-01,")
    );
}

#[test]
fn faults_name_their_place() {
    let scratch = with_field();
    scratch.write("text.csv", edited(|rows| rows[9][5] = "warm".into()));
    scratch.write("time.csv", edited(|rows| rows[9][1] = "2021-02-31".into()));
    scratch.write("huge.csv", edited(|rows| rows[9][5] = "9.97e36".into()));
    scratch.write("unnamed.csv", edited(|rows| rows[0][0] = "station".into()));
    scratch.write("day.csv", edited(|rows| rows[0][1] = "day".into()));
    scratch.write(
        "unit.csv",
        edited(|rows| rows[1..].iter_mut().for_each(|row| row[5] += "%")),
    );
    scratch.write("bare.csv", "time,flux\n1,2\n2,3\n3,4\n");
    scratch.write("one.csv", "time,x,flux\n1,2,3\n");
    scratch.write("header.csv", "time,x,flux\n");
    for (arguments, parts) in [
        (
            "text.csv",
            &["text.csv, line 10", "\"warm\"", "\"heat\""][..],
        ),
        ("time.csv", &["time.csv, line 10", "2021-02-31"]),
        ("huge.csv", &["huge.csv, line 10", "--missing"]),
        ("unnamed.csv", &["unnamed.csv, line 152", "--site"]),
        ("day.csv", &["\"day\" holds dates", "--time"]),
        ("unit.csv", &["unit.csv, line 2", "remove its unit"]),
        ("field.csv --layered heat", &["heat_1"]),
        ("bare.csv", &["no inputs", "--horizon"]),
        ("one.csv", &["one.csv", "too few rows"]),
        ("header.csv", &["header.csv", "no rows"]),
        ("field.csv --inputs heat,flux", &["\"flux\" is named twice"]),
        ("field.csv --layered damp", &["--layered", "damp_1"]),
        ("field.csv --test-sites A,D", &["\"D\"", "--test-sites"]),
        ("field.csv --test-sites A,B,C", &["left to train on"]),
        (
            "field.csv --test-after 2022-01-01",
            &["--test-after", "2021-01-01 to 2021-05-30"],
        ),
        (
            "field.csv --valid-after soon",
            &["--valid-after", "\"soon\""],
        ),
        (
            "field.csv --stop-at 0.9",
            &["SCORE=NUMBER", "nse, loss, median_nse, r2, rmse"],
        ),
        ("field.csv --horizon 500", &["--horizon"]),
    ] {
        scratch.fails(
            &format!("train {arguments} --target flux --out run"),
            1,
            parts,
        );
    }
    scratch.fails("train field.csv --out run", 1, &["--target"]);
    scratch.fails("train field.csv --target flux --window 0", 2, &["--window"]);
}

#[test]
fn one_held_out_value_has_no_nse_in_the_closing_line() {
    let scratch = with_field();
    let rows = (0..20).map(|row| format!("{row},{},{row}\n", noise(0, row, 0)));
    scratch.write(
        "tiny.csv",
        format!("time,x,flux\n{}", String::from_iter(rows)),
    );
    let command = format!("train tiny.csv --target flux --valid-after 19 --out run {SMALL}");
    let printed = scratch.succeeds(&command).out;
    assert!(
        printed.contains("no held-out NSE, since") && !printed.contains("NSE NaN"),
        "{printed}"
    );
}

#[test]
fn a_target_that_never_varies_is_refused() {
    let scratch = with_field();
    let flat = |rows: &mut Rows| rows[1..].iter_mut().for_each(|row| row[7] = "2.5".into());
    scratch.write("flat.csv", edited(flat));
    for flags in ["--out run", "--horizon 2 --out forecast"] {
        let command = format!("train flat.csv --target flux {flags}");
        scratch.fails(&command, 1, &["flat.csv", "never varies", "\"flux\""]);
    }
}

#[test]
fn a_forecast_writes_its_time_as_its_origin_is_written() {
    let scratch = with_field();
    let table = |clock: &str| {
        let rows = (0..60).map(|day| format!("{}{clock},{}\n", date(day), noise(0, day, 0)));
        format!("time,flux\n{}", String::from_iter(rows))
    };
    train(&scratch, "run", table(""), "--horizon 1");
    for clock in [
        "",
        " 00:00:00",
        "T00:00:00",
        "T06:30",
        " 00:00",
        "T00:00:00Z",
        " 00:00:00+02:00",
    ] {
        let rows = predict(&scratch, table(clock), "--last");
        assert_eq!(rows[1][1..3], [59, 60].map(|day| date(day) + clock));
    }
}

#[test]
fn a_time_without_an_offset_is_by_the_clock_of_the_data() {
    let scratch = with_field();
    let zoned = |rows: &mut Rows| {
        rows[1..]
            .iter_mut()
            .for_each(|row| row[1] += "T00:00+09:00")
    };
    scratch.write("zoned.csv", edited(zoned));
    let train = format!(
        "train zoned.csv --target flux --test-after {} --out run {SMALL}",
        date(140)
    );
    assert!(scratch.succeeds(&train).out.contains("10 test values"));
    for (offset, count) in [("", 10), ("T00:00+09:00", 10), ("T00:00Z", 9)] {
        let after = format!("run zoned.csv --after {}{offset}", date(140));
        let scores = crate::asr_decoding::json(&scratch, &format!("eval {after}"));
        let rows = scratch
            .succeeds(&format!("predict {after}"))
            .out
            .lines()
            .count();
        assert_eq!(
            (scores["count"].as_u64(), rows),
            (Some(count), count as usize + 1)
        );
    }
}

#[test]
fn a_year_alone_orders_the_rows() {
    let scratch = with_field();
    let rows = (1950..2020)
        .rev()
        .map(|year| format!("{year},{}\n", noise(0, year, 0)));
    let table = format!("year,flux\n{}", String::from_iter(rows));
    train(&scratch, "run", &table, "--horizon 1");
    assert_eq!(
        predict(&scratch, table, "--last")[1][1..3],
        ["2019", "2020"]
    );
}

#[test]
fn a_regression_names_short_sites_and_another_pace() {
    let scratch = with_field();
    scratch.succeeds("train field.csv --target flux --epochs 1 --hidden 8 --window 40 --out run");
    let said = |step: usize, count: usize| {
        let kept = |rows: &mut Rows| {
            *rows = [
                &rows[..1],
                &Vec::from_iter(rows[1..].iter().step_by(step).take(count).cloned()),
            ]
            .concat()
        };
        scratch.write("part.csv", edited(kept));
        let said = scratch.succeeds("predict run part.csv").err;
        ["too little history", "usually are 3 steps"].map(|own| said.contains(own))
    };
    assert_eq!(
        [said(1, 40), said(1, 5), said(3, 40)],
        [[false, false], [true, false], [false, true]]
    );
}
