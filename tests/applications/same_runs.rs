//! A short run of each kind of model, and whether two of them learnt the same.

use candle_core::{DType, Device, Tensor};
use serde_json::Value;

use crate::scratch::{Scratch, parsed};
use crate::{asr, pairs, series, tagger};

const TOLERANCE: f64 = 1e-4;

/// Each has a `train` command without `--out`. Some batches have fewer than three examples.
pub fn trainings(dropout: f64) -> Vec<(Scratch, String)> {
    let all = [
        (
            asr::with_manifest(""),
            "data/list.csv --batch-size 8 --units chars --channels 2 --layers 1",
        ),
        (
            asr::with_manifest(""),
            "data/list.csv --batch-size 2 --accumulate 4 --cell rnn --unidirectional",
        ),
        (
            pairs::with_pairs(100),
            "train.csv --batch-size 22 --model aligned",
        ),
        (
            pairs::with_pairs(100),
            "train.csv --batch-size 22 --model concat --max-tokens 8",
        ),
        (
            series::with_field(),
            "field.csv --target flux --layered wet --window 20 --batch-size 4",
        ),
        (
            series::with_field(),
            "field.csv --target flux --model lstm --horizon 2 --window 20 --batch-size 5 --accumulate 2",
        ),
        (
            series::with_field(),
            "field.csv --target flux --horizon 2 --known heat --members 2 --batch-size 25 --folds 2",
        ),
        (
            series::with_field(),
            "field.csv --target flux --fill --interval 0.5 --window 20 --batch-size 4",
        ),
        (
            tagger::with_nights(),
            "all.csv --id night --batch-size 4 --folds 2",
        ),
    ];
    Vec::from(all.map(|(scratch, flags)| {
        scratch.write(
            "same.toml",
            format!("[model]\ndropout = {dropout:?}\n[train]\nlr = 0.001\n"),
        );
        (
            scratch,
            format!("train {flags} --config same.toml --epochs 2 --hidden 8 --threads 1"),
        )
    }))
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, what: &str) {
    assert!(
        (found - expected).abs() <= TOLERANCE * expected.abs().max(1.0),
        "{what} is {found}, expected {expected}"
    );
}

/// Compares each step's loss, gradient norm and items, each epoch's scores, and the weights.
pub fn assert_same(scratch: &Scratch, found: &str, expected: &str, what: &str) {
    let both = |name| [found, expected].map(|run| scratch.text(&format!("{run}/{name}")));
    let [steps, expected_steps] = both("steps.csv").map(|text| parsed(&text));
    assert!(
        steps.len() > 2 && steps.len() == expected_steps.len(),
        "{what}"
    );
    for (row, expected) in steps.iter().zip(&expected_steps).skip(1) {
        for column in (0..6).filter(|&column| row[column] != expected[column]) {
            assert_close(
                row[column].parse().unwrap(),
                expected[column].parse().unwrap(),
                &format!("{what}: {} of step {}", steps[0][column], row[0]),
            );
        }
    }
    let [epochs, expected_epochs] = both("metrics.jsonl");
    for lines in epochs.lines().zip(expected_epochs.lines()) {
        let [own, expected] =
            <[&str; 2]>::from(lines).map(|line| serde_json::from_str::<Value>(line).unwrap());
        for (name, score) in expected["valid"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, score)| own["valid"][name] != **score)
        {
            assert_close(
                own["valid"][name].as_f64().unwrap(),
                score.as_f64().unwrap(),
                &format!("{what}: {name}"),
            );
        }
    }
    let [own, expected] = [found, expected].map(|run| {
        candle_core::safetensors::load(
            scratch.path(&format!("{run}/checkpoint.safetensors")),
            &Device::Cpu,
        )
        .unwrap()
    });
    let values = |tensor: &Tensor| {
        tensor
            .flatten_all()
            .unwrap()
            .to_dtype(DType::F64)
            .unwrap()
            .to_vec1::<f64>()
            .unwrap()
    };
    assert_eq!(own.len(), expected.len(), "{what}");
    for (name, expected) in expected
        .iter()
        .filter(|(name, _)| name.starts_with("weights.") || name.starts_with("best."))
    {
        let what = format!("{what}: {name}");
        values(&own[name])
            .into_iter()
            .zip(values(expected))
            .for_each(|(own, expected)| assert_close(own, expected, &what));
    }
}
