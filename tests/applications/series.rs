use std::collections::BTreeMap;

use refrain_data::{Array, write_npy};
use serde_json::Value;

use crate::scratch::{Rows, Scratch, csv, noise, parsed};

const SMALL: &str = "--epochs 3 --hidden 8 --threads 2";
const HEADER: [&str; 8] = [
    "site", "date", "wet_10", "wet_2", "wet_5", "heat", "crop", "flux",
];

fn date(day: usize) -> String {
    let (month, first) = [0, 31, 59, 90, 120, 151]
        .into_iter()
        .enumerate()
        .rfind(|&(_, first)| first <= day)
        .unwrap();
    format!("2021-{:02}-{:02}", month + 1, day - first + 1)
}

/// Sites A, B and C, of unequal length. The flux follows today's heat and yesterday's top layer.
fn field() -> Rows {
    let row = |site: usize, day: usize| {
        let flux = 10.0 + 2.0 * noise(site, day, 3) + 3.0 * noise(site, day.saturating_sub(1), 1);
        let mut cells = vec![["A", "B", "C"][site].to_owned(), date(day)];
        cells.extend((0..4).map(|column| format!("{:.2}", noise(site, day, column))));
        cells.extend([
            ["maize", "none"][day / 7 % 2].to_owned(),
            format!("{flux:.2}"),
        ]);
        cells
    };
    let rows = [150, 110, 80]
        .into_iter()
        .enumerate()
        .flat_map(|(site, days)| (0..days).map(move |day| row(site, day)));
    [HEADER.map(String::from).into()]
        .into_iter()
        .chain(rows)
        .collect()
}

fn edited(change: impl FnOnce(&mut Rows)) -> String {
    let mut rows = field();
    change(&mut rows);
    csv(&rows)
}

pub fn with_field() -> Scratch {
    let scratch = Scratch::new("refrain-series");
    scratch.write("field.csv", csv(&field()));
    scratch
}

/// Trains on `table` into a new run, and returns the model and what was said.
fn train(scratch: &Scratch, run: &str, table: impl AsRef<[u8]>, flags: &str) -> (Vec<u8>, String) {
    scratch.write("table.csv", table);
    let printed = scratch.succeeds(&format!(
        "train table.csv --target flux --out {run} {SMALL} {flags}"
    ));
    (
        scratch.read(&format!("{run}/model.safetensors")),
        printed.err,
    )
}

fn predict(scratch: &Scratch, table: String, flags: &str) -> Rows {
    scratch.write("asked.csv", table);
    parsed(
        &scratch
            .succeeds(&format!("predict run asked.csv {flags}"))
            .out,
    )
}

fn scores(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.succeeds(&format!("eval {arguments} --json")).out).unwrap()
}

fn number(cell: &str) -> f64 {
    cell.parse().unwrap()
}

fn rmse(errors: impl Iterator<Item = f64> + Clone) -> f64 {
    (errors.clone().map(|error| error * error).sum::<f64>() / errors.count() as f64).sqrt()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!(
        (found.as_f64().unwrap() - expected).abs() < 1e-6,
        "{found} and {expected}"
    );
}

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
fn a_table_as_people_save_it_gives_the_same_model() {
    let (scratch, flags) = (with_field(), "--layered wet --test-after 2021-05-01");
    let clean = train(&scratch, "run", csv(&field()), flags).0;
    assert!(String::from_utf8_lossy(&clean).contains(r#"[\"wet_2\",\"wet_5\",\"wet_10\"]"#));
    let mut shuffled = field();
    shuffled[1..].sort_by_key(|row| row[7].clone());
    let european: String = shuffled
        .iter()
        .map(|row| row.join(";").replace('.', ",") + "\r\n\r\n")
        .collect();
    let european = format!("\u{FEFF}Feldmessungen Süd\r\n\r\n{european}");
    assert!(
        train(
            &scratch,
            "saved",
            european
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>(),
            flags
        )
        .0 == clean
    );

    let expected = predict(&scratch, csv(&field()), "");
    let by_key: BTreeMap<_, _> = expected.iter().map(|row| (&row[..2], row)).collect();
    let found = predict(&scratch, csv(&shuffled), "");
    assert!(
        shuffled[1..]
            .iter()
            .zip(&found[1..])
            .all(|(input, output)| by_key[&input[..2]] == output)
    );
    let reordered = edited(|rows| {
        rows[0]
            .iter_mut()
            .for_each(|name| *name = name.to_uppercase());
        rows.iter_mut()
            .for_each(|row| row.pop().map(|_| row.reverse()).unwrap());
    });
    assert_eq!(predict(&scratch, reordered, ""), expected);
    scratch.write(
        "lacking.csv",
        edited(|rows| rows.iter_mut().for_each(|row| drop(row.remove(4)))),
    );
    scratch.fails("predict run lacking.csv", 1, &["lacking.csv", "\"wet_5\""]);
}

#[test]
fn dates_are_settled_by_their_column_or_a_flag_and_gaps_are_reported() {
    let scratch = with_field();
    let slashed = |rows: &mut Rows| {
        rows[1..]
            .iter_mut()
            .for_each(|row| row[1] = row[1].rsplit('-').collect::<Vec<_>>().join("/"))
    };
    let early = |rows: &mut Rows| rows.retain(|row| row[1] == "date" || row[1][8..] <= *"12");
    train(&scratch, "run", csv(&field()), "");
    train(&scratch, "settled", edited(slashed), "");
    assert_eq!(
        scores(&scratch, "settled field.csv"),
        scores(&scratch, "run field.csv")
    );

    scratch.write("early.csv", edited(early));
    scratch.write(
        "unclear.csv",
        edited(|rows| [early, slashed].iter().for_each(|change| change(rows))),
    );
    scratch.fails(
        "train unclear.csv --target flux --out no",
        1,
        &["unclear.csv, line 3", "--dates"],
    );
    let expected = scores(&scratch, "run early.csv");
    assert_eq!(
        [
            scores(&scratch, "run unclear.csv --dates dmy"),
            scores(&scratch, "settled unclear.csv")
        ],
        [expected.clone(), expected]
    );
    assert!(
        scratch
            .succeeds("eval run early.csv")
            .err
            .contains("9 gaps in time; the longest is 20 days in site A after 2021-01-12")
    );
}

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
fn test_rows_take_no_part_and_later_rows_change_no_earlier_prediction() {
    for flags in [
        "--layered wet --transform asinh",
        "--horizon 3 --model lstm",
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
fn arrays_match_tables_and_a_model_of_one_is_tuned_on_the_other() {
    let scratch = Scratch::new("refrain-series");
    let write = |name: &str, shape: &[usize], value: &dyn Fn(usize) -> f64| {
        write_npy(
            std::fs::File::create(scratch.path(name)).unwrap(),
            shape,
            (0..shape.iter().product()).map(|place| value(place) as f32),
        )
        .unwrap();
    };
    let value = |place: usize| {
        if place.is_multiple_of(97) {
            f64::NAN
        } else {
            (16.0 * noise(0, place, 0)).round()
        }
    };
    write("x.npy", &[40, 3, 2, 4], &value);
    write("y.npy", &[40, 3, 1], &|row| value(8 * row + 5));
    write("short.npy", &[39, 3], &value);
    scratch.fails("train x.npy --out no", 1, &["x.npy", "--targets"]);
    scratch.fails(
        "train x.npy --targets short.npy --out no",
        1,
        &["short.npy", "[39, 3]", "[40, 3"],
    );
    scratch.succeeds(&format!(
        "train x.npy --targets y.npy --inputs wet,heat --valid-sites 2 --out run {SMALL}"
    ));
    assert_eq!(scratch.weights("run")["conv1_1.weight"].dims(), [16, 4, 1]);
    scratch.succeeds("predict run x.npy --out p.npy");
    let (array, mut values) = (
        Array::open(&scratch.path("p.npy"), &[]).unwrap().remove(0),
        Vec::new(),
    );
    assert_eq!(array.shape(), [40, 3, 1]);
    array.read(0..120, &mut values).unwrap();

    let rows = (0..120).map(|row| {
        format!(
            "{},{}{},{}\n",
            row % 3,
            row / 3,
            String::from_iter((0..8).map(|place| format!(",{}", value(8 * row + place)))),
            value(8 * row + 5)
        )
    });
    let table = format!(
        "site,time,wet_1,wet_2,wet_3,wet_4,heat_1,heat_2,heat_3,heat_4,flux\n{}",
        String::from_iter(rows)
    );
    let rows = predict(&scratch, table.clone(), "");
    assert!(
        rows.len() == 121
            && rows[1..]
                .iter()
                .zip(values)
                .all(|(row, value)| (number(&row[2]) - value).abs() < 1e-5)
    );
    assert_eq!(parsed(&scratch.succeeds("predict run x.npy").out), rows);

    train(&scratch, "tuned", &table, "--init run --freeze conv,fc");
    let [before, after] = ["run", "tuned"].map(|run| scratch.weights(run));
    for (name, weight) in before {
        let [old, new] = [&weight, &after[&name]]
            .map(|weight| weight.flatten_all().unwrap().to_vec1::<f32>().unwrap());
        assert_eq!(
            old == new,
            name.starts_with("conv") || name.starts_with("fc"),
            "{name}"
        );
    }
    scratch.fails(
        "train table.csv --target flux --init run --hidden 9 --out no",
        1,
        &["--init", "hidden"],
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

#[test]
fn files_are_sites_and_dates_come_before_a_numeric_time() {
    let scratch = with_field();
    for (name, site) in [("north", "A"), ("south", "B")] {
        scratch.write(
            &format!("{name}.csv"),
            edited(|rows| {
                rows.retain(|row| row[0] == site || row[0] == "site");
                rows.iter_mut().for_each(|row| drop(row.remove(0)));
                rows[0][4] = "time".into();
            }),
        );
    }
    scratch.write("plots.csv", "site,area,height\nNorth,1,5\nSouth,2,3\n");
    let said = scratch.succeeds(&format!("train north.csv south.csv --target flux --static plots.csv --inputs time,area,flux --horizon 1 --out run {SMALL}")).err;
    assert!(
        said.contains("the inputs are time, area, past flux\n"),
        "{said}"
    );
    let [both, alone] = ["north.csv south.csv", "south.csv"]
        .map(|files| scratch.succeeds(&format!("predict run {files}")).out);
    assert!(
        alone.contains("\nsouth,2021-01-01,2021-01-02,1,")
            && both.ends_with(alone.split_once('\n').unwrap().1)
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
