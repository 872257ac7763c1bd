use crate::scratch::{Scratch, exits};

#[test]
fn every_workload_prints_its_line() {
    let printed = Scratch::new("refrain-bench")
        .succeeds("--json --scale-length 0.05 --scale-batch 0.3 --seconds 0.001");
    let lines: Vec<serde_json::Value> = printed
        .out
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        lines
            .iter()
            .map(|line| &line["workload"])
            .collect::<Vec<_>>(),
        [
            "acoustic",
            "siamese",
            "small-lstm",
            "cnn-gru",
            "sleep",
            "ctc"
        ]
    );
    for line in &lines {
        assert!(
            ["median_ms", "p99_ms", "gflops"]
                .iter()
                .all(|key| line[key].as_f64() > Some(0.0)),
            "{line}"
        );
        assert_eq!(line["peak_mb"].is_f64(), cfg!(target_os = "linux"));
    }
}

#[test]
fn the_environment_forces_an_instruction_set() {
    let scratch = Scratch::new("refrain-bench");
    assert!(
        exits(
            scratch
                .command("--peak --threads 1")
                .env("REFRAIN_ISA", "portable"),
            0
        )
        .out
        .contains("portable")
    );
    assert!(
        exits(scratch.command("--peak").env("REFRAIN_ISA", "avx9"), 1)
            .err
            .contains("REFRAIN_ISA")
    );
}

#[test]
fn a_workload_is_exported_with_its_data_and_a_loss_that_falls() {
    let scratch = Scratch::new("refrain-bench");
    scratch.succeeds("sleep --scale-length 0.01 --export sleep.safetensors");
    let device = candle_core::Device::Cpu;
    let tensors =
        candle_core::safetensors::load(scratch.path("sleep.safetensors"), &device).unwrap();
    assert_eq!(tensors["input"].dims(), [8, 12, 32]);
    assert_eq!(tensors["lengths"].to_vec1::<i64>().unwrap()[7], 7);
    let losses = tensors["losses"].to_vec1::<f32>().unwrap();
    assert!(losses[1] < losses[0] && tensors.contains_key("gru.weight_hh_l1_reverse"));
    scratch.fails("--export all.safetensors", 1, &["one workload"]);
}

#[test]
fn the_steady_run_compares_its_first_tenth_with_its_last() {
    let printed = Scratch::new("refrain-bench").succeeds("--steady 30 --json");
    let line: serde_json::Value = serde_json::from_str(&printed.out).unwrap();
    assert_eq!(line["steps"], 30);
    for key in ["median_ms", "median_controls", "p99_ms", "memory_mb"] {
        assert!(
            line[key][0].as_f64() > Some(0.0) && line[key][1].as_f64() > Some(0.0),
            "{line}"
        );
    }
}

#[test]
fn each_length_is_timed_ragged_and_full() {
    let printed = Scratch::new("refrain-bench").succeeds("--lengths --json --seconds 0.001");
    assert_eq!(printed.out.lines().count(), 5);
    for line in printed.out.lines() {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        let [ragged, full] = ["ragged", "full"].map(|side| {
            1e3 * line[format!("{side}_ms")].as_f64().unwrap()
                / line[format!("{side}_row_us")].as_f64().unwrap()
        });
        assert!(
            (full - 8.0 * line["longest"].as_f64().unwrap()).abs() < 0.01
                && (ragged / full - 0.796).abs() < 0.01,
            "{line}"
        );
    }
}

#[test]
fn features_and_beam_search_are_timed_on_their_whole_input() {
    let scratch = Scratch::new("refrain-bench");
    let json = |flags| {
        serde_json::from_str::<serde_json::Value>(
            &scratch
                .succeeds(&format!("{flags} --json --seconds 0.001"))
                .out,
        )
        .unwrap()
    };
    scratch.write(
        "clip.flac",
        refrain_assets::spoken_digits().next().unwrap().audio,
    );
    assert_eq!(
        json("--mfcc clip.flac")["audio_seconds"],
        refrain_audio::Audio::read(scratch.path("clip.flac"))
            .unwrap()
            .seconds()
    );
    scratch.write("symbols", "<blank> 0\n<space> 1\na 2\n<sil> 3\n");
    scratch.write("a.ark", "u [\n -9 -9 0\n -9 0 -9\n -9 -9 0 ]\n");
    assert_eq!(json("--beam a.ark --symbols symbols")["texts"][0], "a a");
}

#[test]
fn any_layer_is_timed_with_the_operations_of_its_mode() {
    let scratch = Scratch::new("refrain-bench");
    let json = |flags: &str| {
        serde_json::from_str::<serde_json::Value>(
            &scratch
                .succeeds(&format!("{flags} --json --seconds 0.001"))
                .out,
        )
        .unwrap()
    };
    for (flags, weights) in [
        ("bigru,2,5,3,4", 30 * 19),
        ("lstm,2,5,3,4 --mode infer", 20 * 7),
        ("gru,2,5,3,4 --mode candle", 15 * 19),
    ] {
        let line = json(&format!("--shape {flags}"));
        let operations =
            1e6 * line["gflops"].as_f64().unwrap() * line["median_ms"].as_f64().unwrap();
        assert_eq!(operations.round(), f64::from(2 * 12 * weights));
    }
    assert_eq!(json("--latency 10")["calls"], 10);
    scratch.fails("--shape lstm,2,5", 2, &["CELL,INPUT,HIDDEN,BATCH,LENGTH"]);
}
