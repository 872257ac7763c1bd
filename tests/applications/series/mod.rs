//! `refrain-series`: the table that its tests share, and the commands that they run on it.

mod calendars;
mod faults;
mod forecasting;
mod formats;
mod learning;
mod reading;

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
fn an_epoch_is_scored_as_eval_would_whatever_the_model_remembers() {
    for keeps in [0.5, 0.9993] {
        let (scratch, mut text) = (
            Scratch::new("refrain-series"),
            String::from("site,day,x,y\n"),
        );
        for site in 0..4 {
            let mut level = 0.0;
            for day in 0..3000 {
                let x = crate::scratch::noise(site * 3, day, 0);
                level = keeps * level + x;
                text += &format!("s{site},{day},{x},{level}\n");
            }
        }
        scratch.write("long.csv", text);
        scratch.write("last.toml", "[train]\nkeep = \"last\"\nrefit = 0.0\n");
        scratch.succeeds("train long.csv --target y --time day --hidden 16 --layers 1 --window 32 --epochs 30 --valid-after 2600 --config last.toml --out run");
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        let logged =
            json(scratch.text("run/metrics.jsonl").lines().last().unwrap())["valid"]["rmse"]
                .as_f64();
        let scored = json(
            &scratch
                .succeeds("eval run long.csv --after 2600 --json")
                .out,
        )["rmse"]
            .as_f64();
        assert!(
            (logged.unwrap() / scored.unwrap() - 1.0).abs() < 1e-3,
            "{keeps}: {logged:?} and {scored:?}"
        );
    }
}
