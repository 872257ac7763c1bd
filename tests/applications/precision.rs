//! Training on tiles of bf16, through AMX's stand-in.

use refrain_tensor::Isa;
use serde_json::Value;

use crate::same_runs::trainings;
use crate::scratch::{Scratch, exits};

const NOTE: &str = "--precision bf16 needs a CPU with AMX or AVX512-BF16";

#[test]
fn tiles_change_training_a_little_and_prediction_not_at_all() {
    let mut names = Isa::available().into_iter().map(Isa::name);
    let vectors = names.find(|&name| name != "amx").unwrap();
    for (scratch, train) in trainings(0.2) {
        // An untrained segrnn repeats the latest value, whatever its products give.
        if train.contains("--known") {
            continue;
        }
        let on =
            |isa, arguments: &str| exits(scratch.command(arguments).env("REFRAIN_ISA", isa), 0);
        // The weights stay as they are, so the two runs validate one model.
        let train = train.replace(
            "--epochs 2 --hidden 8",
            "--epochs 1 --hidden 160 --lr 1e-30",
        );
        on(vectors, &format!("{train} --out exact"));
        let said = on(
            "amx-stand-in",
            &format!("{train} --out rounded --precision bf16"),
        );
        assert!(!said.err.contains(NOTE));
        let epoch =
            |run| serde_json::from_str::<Value>(&scratch.text(&format!("{run}/metrics.jsonl")));
        let [exact, rounded] = ["exact", "rounded"].map(|run| epoch(run).unwrap());
        assert_eq!(exact["valid"], rounded["valid"], "{train}");
        let loss = |epoch: &Value| epoch["train_loss"].as_f64().unwrap();
        let change = (loss(&rounded) / loss(&exact) - 1.0).abs();
        assert!(0.0 < change && change < 0.01, "{train}: {change}");
        assert!(
            scratch
                .text("rounded/config.toml")
                .contains("precision = \"bf16\"")
        );

        let eval = format!("eval rounded {} --json", train.split(' ').nth(1).unwrap());
        assert_eq!(
            on("amx-stand-in", &eval).out,
            on(vectors, &eval).out,
            "{train}"
        );
    }
}

#[test]
fn a_cpu_without_bf16_says_so_once_and_trains_in_f32() {
    let scratch = crate::tagger::with_nights();
    let train = |flags: &str| {
        let arguments = format!("train all.csv --id night --epochs 2 --folds 2 {flags}");
        exits(
            scratch.command(&arguments).env("REFRAIN_ISA", "portable"),
            0,
        )
        .err
    };
    assert_eq!(
        train("--out asked --precision bf16").matches(NOTE).count(),
        1
    );
    assert!(scratch.text("asked/warnings.jsonl").contains(NOTE));
    assert!(!train("--out plain").contains(NOTE));
    assert!(scratch.read("asked/model.safetensors") == scratch.read("plain/model.safetensors"));
    scratch.fails("train --precision f16", 2, &["f32, bf16"]);

    let mut bench =
        Scratch::new("refrain-bench").command("small-lstm sleep --seconds 0.01 --precision bf16");
    let said = exits(
        bench
            .current_dir(scratch.path(""))
            .env("REFRAIN_ISA", "portable"),
        0,
    );
    assert_eq!(said.err.matches(NOTE).count(), 1);
}
