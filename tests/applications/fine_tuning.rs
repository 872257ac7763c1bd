use std::collections::HashMap;

use candle_core::{Device, Tensor};

use crate::asr::{SMALL, with_manifest};
use crate::scratch::Scratch;

fn weights(scratch: &Scratch, run: &str) -> HashMap<String, Tensor> {
    candle_core::safetensors::load(scratch.path(run).join("model.safetensors"), &Device::Cpu)
        .unwrap()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

#[test]
fn init_takes_a_models_settings_and_weights_and_freeze_keeps_them() {
    let scratch = with_manifest("");
    scratch.succeeds(&format!(
        "train data/list.csv --out base --cell rnn --units words --stack 2 {SMALL}"
    ));
    scratch.succeeds(
        "train data/list.csv --out tuned --init base --freeze rnn.l0,fc1.bias --epochs 1 --seed 3",
    );
    let (base, tuned) = (weights(&scratch, "base"), weights(&scratch, "tuned"));
    for (name, tensor) in &base {
        assert_eq!(
            values(tensor) == values(&tuned[name]),
            name.contains("_l0") || name == "fc1.bias",
            "{name}"
        );
    }

    // The run has its own copy of the model that it started from.
    scratch.succeeds("train --out base --resume --epochs 3");
    assert!(
        scratch
            .succeeds("train --out tuned --resume --init base")
            .err
            .contains("no longer the model")
    );
    scratch.succeeds("train --out again --config tuned/config.toml");
    assert!(scratch.read("again/model.safetensors") == scratch.read("tuned/model.safetensors"));
    scratch.fails(
        "train --out base --resume --init again",
        1,
        &["run.init was not set"],
    );
    scratch.fails(
        "train data/list.csv --init base --hidden 9",
        1,
        &["--init model", "model.hidden was 8, and is now 9"],
    );
    scratch.fails(
        "train data/list.csv --init base --freeze rn1",
        1,
        &["cannot freeze `rn1`", "rnn"],
    );
}

#[test]
fn new_words_get_new_outputs_and_old_ones_keep_theirs() {
    let scratch = with_manifest("");
    scratch.succeeds(&format!(
        "train data/list.csv --out base --units words {SMALL}"
    ));
    // The new word sorts first, so every old class moves.
    scratch.write(
        "data/new.csv",
        "path,text\nclips é/0.flac,aha\nclips é/1.flac,aha two\n",
    );
    let tune = "train data/new.csv --valid data/new.csv --init base --epochs 1 --lr 1e-30";
    assert!(
        scratch
            .succeeds(&format!("{tune} --out tuned"))
            .err
            .contains("learning 1 word")
    );
    let (mut base, tuned) = (
        values(&weights(&scratch, "base")["fc1.bias"]),
        values(&weights(&scratch, "tuned")["fc1.bias"]),
    );
    base.insert(1, tuned[1]);
    assert_eq!(base, tuned);
    scratch.fails(
        &format!("{tune} --freeze fc1"),
        1,
        &["fc1 cannot be frozen"],
    );
    scratch.succeeds(&format!("{tune} --units chars --freeze rnn"));
}
