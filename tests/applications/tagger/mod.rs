//! `refrain-tagger`: the nights that its tests share, and the commands that they run on them.

mod learning;
mod reading;
mod scoring;

use serde_json::Value;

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
