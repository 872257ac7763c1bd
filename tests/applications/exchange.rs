//! `import`, `export` and `--init` with bare weights. The comparisons with PyTorch and ONNX Runtime
//! are in `tests/python`.

use candle_core::{Device, Tensor};

use crate::scratch::{Scratch, noise};

fn trained() -> Scratch {
    let scratch = Scratch::new("refrain-series");
    let rows = (0..120).map(|day| format!("{day},{},{}\n", noise(0, day, 0), noise(0, day, 1)));
    scratch.write(
        "river.csv",
        format!("time,rain,flow\n{}", String::from_iter(rows)),
    );
    scratch.succeeds("train river.csv --target flow --hidden 5 --epochs 1 --out run");
    candle_core::safetensors::save(
        &scratch.weights("run").into_iter().collect(),
        scratch.path("bare.safetensors"),
    )
    .unwrap();
    scratch
}

#[test]
fn weights_come_back_as_the_same_model_and_overwrite_nothing() {
    let scratch = trained();
    scratch.succeeds("export run --out out.safetensors");
    scratch.succeeds("import out.safetensors --out whole");
    scratch.succeeds("import bare.safetensors --config run/config.toml --out described");
    for run in ["whole", "described"] {
        assert!(
            scratch.read(&format!("{run}/model.safetensors"))
                == scratch.read("run/model.safetensors")
        );
    }
    scratch.fails(
        "export run --out whole/model.safetensors",
        1,
        &["never overwritten"],
    );
    scratch.write("copy.toml", scratch.read("run/config.toml"));
    scratch.fails(
        "import bare.safetensors --config copy.toml --out new",
        1,
        &["copy.toml", "lack its scalers"],
    );
    scratch.write(
        "other.toml",
        "[columns]\ninputs = ['rain']\n[import]\ntarget_mean = [1e6]",
    );
    scratch.succeeds("import out.safetensors --config other.toml --out shifted");
    let predicted = crate::scratch::parsed(&scratch.succeeds("predict shifted river.csv").out);
    assert!(predicted[1].last().unwrap().parse::<f64>().unwrap() > 9e5);
    scratch.fails("export run --out model.pt", 2, &[".onnx"]);
    scratch.fails(
        "import bare.safetensors --out run",
        1,
        &["run: it is in use"],
    );
    scratch.fails(
        "import river.csv --out new",
        1,
        &["river.csv", "torch.save"],
    );
    scratch.fails(
        "predict bare.safetensors river.csv",
        1,
        &["bare.safetensors", "import"],
    );
}

#[test]
fn bare_weights_give_their_sizes_and_list_what_does_not_fit() {
    let scratch = trained();
    let train = "train river.csv --target flow --init bare.safetensors --freeze gru --out tuned";
    scratch.fails(
        &format!("{train} --layers 1"),
        1,
        &["bare.safetensors", "gru.bias_ih_l1 is not in the model"],
    );
    scratch.succeeds(&format!("{train} --epochs 1"));
    scratch.succeeds("train --out tuned --resume --epochs 2");
    let weight = |run| {
        scratch.weights(run)["gru.weight_hh_l1"]
            .to_vec2::<f32>()
            .unwrap()
    };
    assert_eq!(weight("tuned"), weight("run"));

    scratch.write(
        "own.toml",
        "[columns]\ninputs = ['rain']\ntarget = ['flow']\n[import]\nmean = [1, 2]",
    );
    scratch.fails(
        "import bare.safetensors --config own.toml --out new",
        1,
        &["own.toml", "import.mean has 2 values"],
    );
    scratch.write(
        "own.toml",
        "[columns]\ninputs = ['rain']\ntarget = ['flow']",
    );
    scratch.succeeds("import bare.safetensors --config own.toml --out new");
    assert!(
        scratch
            .succeeds("eval new river.csv")
            .err
            .contains("baselines were fitted to no training data")
    );
}

#[test]
fn a_plain_rnn_is_imported_only_with_its_nonlinearity() {
    let scratch = crate::tagger::with_nights();
    // The state is the nonlinearity of the pulse, and the second class has it as its logit.
    let weights = [
        ("rnn.weight_ih_l0", &[1f32][..], &[1, 1][..]),
        ("rnn.weight_hh_l0", &[0.0], &[1, 1]),
        ("rnn.bias_ih_l0", &[0.0], &[1]),
        ("rnn.bias_hh_l0", &[0.0], &[1]),
        ("out.weight", &[0.0, 1.0], &[2, 1]),
        ("out.bias", &[0.0, 0.0], &[2]),
    ];
    let weights = weights.map(|(name, values, shape)| {
        (
            name,
            Tensor::from_slice(values, shape, &Device::Cpu).unwrap(),
        )
    });
    candle_core::safetensors::save(&weights.into(), scratch.path("bare.safetensors")).unwrap();
    scratch.write("new.csv", "pulse\n2\n-1\n");
    let config = "[columns]\ninputs = ['pulse']\n[import]\nlabels = ['a', 'b']\n";
    let import = "import bare.safetensors --config own.toml --out";
    scratch.write("own.toml", config);
    for command in [import, "train all.csv --init bare.safetensors --out"] {
        scratch.fails(
            &format!("{command} run"),
            1,
            &["bare.safetensors", "cell = \"rnn-relu\""],
        );
    }
    for (cell, logits) in [
        ("rnn", [2.0, -1.0].map(f64::tanh)),
        ("rnn-relu", [2.0, 0.0]),
    ] {
        scratch.write("own.toml", format!("{config}[model]\ncell = '{cell}'"));
        scratch.succeeds(&format!("{import} {cell}"));
        let rows =
            crate::scratch::parsed(&scratch.succeeds(&format!("predict {cell} new.csv")).out);
        for (step, logit) in logits.into_iter().enumerate() {
            let found: f64 = rows[step + 1][4].parse().unwrap();
            assert!(
                (found - 1.0 / (1.0 + (-logit).exp())).abs() < 1e-4,
                "{cell}: {rows:?}"
            );
        }
    }
}
