//! `--members` and `--folds` in every application.

use serde_json::Value;

use crate::scratch::Scratch;
use crate::{asr, pairs, series, tagger};

#[test]
fn members_are_one_model_that_is_fine_tuned_as_one() {
    for (scratch, data, stack) in [
        (asr::with_manifest(""), "data/list.csv --units chars", "rnn"),
        (pairs::with_pairs(100), "train.csv", "lstm"),
        (series::with_field(), "field.csv --target flux", "gru"),
        (
            series::with_field(),
            "field.csv --target flux --horizon 2 --interval 0.5",
            "gru",
        ),
        (tagger::with_nights(), "all.csv --id night", "gru"),
    ] {
        scratch.succeeds(&format!(
            "train {data} --members 3 --epochs 2 --hidden 8 --out run"
        ));
        scratch.succeeds(&format!(
            "train {data} --init run --freeze {stack} --epochs 1 --out tuned"
        ));
        scratch.succeeds(&format!("eval tuned {}", data.split(" --").next().unwrap()));
        let values = |run: &str, name: &str| {
            scratch.weights(run)[name]
                .flatten_all()
                .unwrap()
                .to_vec1::<f32>()
                .unwrap()
        };
        let (first, last) = (
            format!("{stack}.weight_hh_l0"),
            format!("members.2.{stack}.weight_hh_l0"),
        );
        assert_ne!(values("run", &first), values("run", &last), "{data}");
        assert_eq!(values("tuned", &last), values("run", &last), "{data}");
        let mut names = scratch
            .weights("run")
            .into_keys()
            .filter(|name| name.starts_with("members.2."));
        assert!(
            names.any(|name| values("tuned", &name) != values("run", &name)),
            "{data}"
        );
    }
}

#[test]
fn folds_score_each_example_once() {
    let all: [(Scratch, _, _); 2] = [
        (asr::with_manifest(""), "data/list.csv", "wer"),
        (pairs::with_pairs(100), "train.csv", "auc"),
    ];
    for (scratch, data, score) in all {
        let printed = scratch.succeeds(&format!(
            "train {data} --folds 2 --epochs 1 --hidden 8 --out run"
        ));
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let (found, whole) = (
            json(&scratch.text("run/folds.json")),
            json(&scratch.succeeds(&format!("eval run {data} --json")).out),
        );
        let of = |key: &str| [0, 1].map(|fold| found["folds"][fold][key].as_f64().unwrap());
        assert_eq!(whole["count"].as_f64(), Some(of("count").iter().sum()));
        assert!(
            (found["mean"][score].as_f64().unwrap() - of(score).iter().sum::<f64>() / 2.0).abs()
                < 1e-12
        );
        assert!(printed.out.contains("fold 2") && printed.out.contains("deviation"));
        assert!(
            scratch.read("run/fold-1/model.safetensors")
                != scratch.read("run/fold-2/model.safetensors")
        );
    }
}
