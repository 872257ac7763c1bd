//! Models, checkpoints and configs as each release wrote them. Later releases must pass this
//! unchanged: add a folder for a new format or new kinds of model, and never edit an old one.

use std::path::Path;

use crate::scratch::Scratch;

/// The first release's files, and those of each later one that added kinds of model.
const RELEASES: [&str; 2] = ["1", "1-release-0.2"];

/// Each application, and how it predicts with `RUN`.
const APPLICATIONS: [(&str, &str); 4] = [
    ("asr", "transcribe RUN clips.csv --json"),
    ("pairs", "predict RUN pairs.csv"),
    ("series", "predict RUN field.csv"),
    ("tagger", "predict RUN nights.csv"),
];

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A copy of a release's files for each application, with its command and its runs. The first run
/// has a checkpoint and a config.
pub fn stored_by(release: &str) -> impl Iterator<Item = (Scratch, &'static str, Vec<String>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures/formats")
        .join(release);
    APPLICATIONS.into_iter().map(move |(application, predict)| {
        let scratch = Scratch::new(&format!("refrain-{application}"));
        copy(&folder, &scratch.path(""));
        let names = folder
            .read_dir()
            .unwrap()
            .map(|own| own.unwrap().file_name().into_string().unwrap());
        let mut runs =
            Vec::from_iter(names.filter(|name| name.split('-').next() == Some(application)));
        runs.sort();
        (scratch, predict, runs)
    })
}

fn stored() -> impl Iterator<Item = (Scratch, &'static str, Vec<String>)> {
    RELEASES.into_iter().flat_map(stored_by)
}

pub fn stored_for(application: &str) -> Scratch {
    stored()
        .find(|(_, _, runs)| runs[0] == application)
        .unwrap()
        .0
}

/// Text must be equal, and numbers within 1e-4 or, where they are rounded more, their last digit.
fn assert_predicts(scratch: &Scratch, predict: &str, run: &str) {
    let (found, expected) = (
        scratch.succeeds(&predict.replace("RUN", run)).out,
        scratch.text(&format!("{run}/predicted.txt")),
    );
    let [found, expected] =
        [&found, &expected].map(|text| Vec::from_iter(text.split([',', ':', '}', '\n'])));
    assert!(
        expected.len() > 20 && found.len() == expected.len(),
        "{run}"
    );
    for (found, expected) in found
        .into_iter()
        .zip(expected)
        .filter(|(found, expected)| found != expected)
    {
        let digit = expected
            .split_once('.')
            .filter(|(_, decimals)| decimals.len() >= 3)
            .map_or(0.0, |(_, decimals)| {
                1.01 * 0.1f64.powi(decimals.len() as i32)
            });
        let numbers = found.parse::<f64>().ok().zip(expected.parse::<f64>().ok());
        assert!(
            numbers.is_some_and(|(found, expected)| (found - expected).abs() <= digit.max(1e-4)),
            "{run}: {found}, expected {expected}"
        );
    }
}

#[test]
fn stored_models_predict_as_they_did() {
    for (scratch, predict, runs) in stored() {
        runs.iter()
            .for_each(|run| assert_predicts(&scratch, predict, run));
    }
}

#[test]
fn stored_checkpoints_give_back_their_models_and_go_on() {
    for (scratch, predict, runs) in stored() {
        let run = &runs[0];
        std::fs::remove_file(scratch.path(&format!("{run}/model.safetensors"))).unwrap();
        scratch.succeeds(&format!("train --out {run} --resume"));
        assert_predicts(&scratch, predict, run);

        let config = scratch.text(&format!("{run}/config.toml"));
        let epochs: usize = config
            .lines()
            .find_map(|line| line.strip_prefix("epochs = "))
            .unwrap()
            .parse()
            .unwrap();
        scratch.succeeds(&format!(
            "train --out {run} --resume --epochs {}",
            epochs + 1
        ));
        assert!(
            scratch
                .text(&format!("{run}/metrics.jsonl"))
                .starts_with(&format!("{{\"epoch\":{},", epochs + 1))
        );
    }
}

#[test]
fn stored_configs_keep_every_setting() {
    for (scratch, _, runs) in stored() {
        let config = format!("{}/config.toml", runs[0]);
        scratch.succeeds(&format!("train --config {config} --out again"));
        let (stored, written) = (scratch.text(&config), scratch.text("again/config.toml"));
        for line in stored.lines().filter(|line| !line.contains("\"../")) {
            assert!(written.lines().any(|own| own == line), "{config}: {line}");
        }
    }
}
