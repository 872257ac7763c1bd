use std::process::Stdio;

use refrain_assets::spoken_digits;

use crate::scratch::{Scratch, exits};

pub const SMALL: &str = "--epochs 2 --hidden 8 --threads 2";

/// A folder with `data/list.csv`, which lists 40 of the sample's clips on lines 2 to 41.
pub fn with_manifest(more_rows: &str) -> Scratch {
    let (scratch, mut manifest) = (Scratch::new("refrain-asr"), String::from("path,text\n"));
    for (index, clip) in spoken_digits().take(40).enumerate() {
        scratch.write(&format!("data/clips é/{index}.flac"), clip.audio);
        manifest += &format!("clips é/{index}.flac,{}\n", clip.text);
    }
    scratch.write("data/list.csv", manifest + more_rows);
    scratch
}

fn write_tone(scratch: &Scratch, name: &str, sample_rate: u32, samples: usize) {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut writer = hound::WavWriter::create(scratch.path(name), spec).unwrap();
    (0..samples).for_each(|at| {
        writer
            .write_sample((9000.0 * (at as f32 * 0.3).sin()) as i16)
            .unwrap()
    });
    writer.finalize().unwrap();
}

#[test]
fn the_sample_trains_a_model_that_transcribes_unheard_voices() {
    let scratch = Scratch::new("refrain-asr");
    let trained = scratch.succeeds("train --epochs 8");
    assert!(trained.err.contains("synthetic"));
    let next = trained.out.lines().last().unwrap();
    assert_eq!(
        scratch
            .succeeds(&next[next.find("transcribe").unwrap()..])
            .out
            .lines()
            .count(),
        1
    );

    let (held_out, mut manifest): (Vec<_>, String) = (
        spoken_digits().filter(|clip| clip.held_out).collect(),
        String::new(),
    );
    for clip in &held_out {
        scratch.write(&format!("{}.flac", clip.id), clip.audio);
        manifest += &format!(
            "{}\n",
            serde_json::json!({ "audio_filepath": format!("{}.flac", clip.id), "text": clip.text })
        );
    }
    scratch.write("held.jsonl", manifest);
    std::fs::rename(
        scratch.path("runs/asr/model.safetensors"),
        scratch.path("alone"),
    )
    .unwrap();
    let scores: serde_json::Value =
        serde_json::from_str(&scratch.succeeds("eval alone held.jsonl --json").out).unwrap();
    let wer = scores["wer"].as_f64().unwrap();
    assert!(
        wer < 0.1 && scores["cer"].is_f64() && scores["count"] == held_out.len(),
        "{scores}"
    );
    assert!(
        trained.out.contains(&format!("WER {:.2}%", 100.0 * wer)),
        "{}",
        trained.out
    );

    let lines = scratch.succeeds("transcribe alone held.jsonl").out;
    let right = lines
        .lines()
        .zip(&held_out)
        .filter(|(line, clip)| *line == format!("{}.flac\t{}", clip.id, clip.text));
    assert!(right.count() * 4 > held_out.len() * 3, "{lines}");
}

#[test]
fn a_runs_config_reproduces_it_byte_for_byte() {
    let scratch = with_manifest("");
    let flags = "--cell gru --unidirectional --features mfcc --stack 2 --units chars --layers 3 --lr 0.01 --batch-size 5 --seed 4 --accumulate 2 --schedule step --patience 9";
    assert!(
        scratch
            .succeeds(&format!("train data/list.csv --out a {SMALL} {flags}"))
            .err
            .contains("holding out 4 utterances")
    );
    let config = scratch.text("a/config.toml");
    for line in [
        "cell = \"gru\"",
        "bidirectional = false",
        "kind = \"mfcc\"",
        "sample_rate = 8000",
        "stack = 2",
        "layers = 3",
        "lr = 0.01",
        "batch_size = 5",
        "accumulate = 2",
        "schedule = \"step\"",
        "patience = 9",
        "threads = 2",
    ] {
        assert!(
            config.lines().any(|found| found == line),
            "{line} is not in {config}"
        );
    }
    // The file names the data and the threads too, from any folder.
    let mut elsewhere = scratch.command("train --out ../b --config ../a/config.toml");
    exits(
        elsewhere
            .current_dir(scratch.path("data"))
            .env("RAYON_NUM_THREADS", "1"),
        0,
    );
    assert_eq!(scratch.text("b/config.toml"), config);
    scratch.succeeds("train data/list.csv --out c --config a/config.toml --threads 2 --seed 5");
    let [a, b, c] = ["a", "b", "c"].map(|run| scratch.read(&format!("{run}/model.safetensors")));
    assert!(a == b && a != c);

    scratch.fails("train data/list.csv --out a", 1, &["a already holds a run"]);
    assert!(scratch.read("a/model.safetensors") == a);
}

#[test]
fn a_few_bad_entries_are_named_and_skipped_and_more_stop_training() {
    let bad = [
        ("gone.wav,one", "gone.wav"),
        ("list.csv,one", "WAV"),
        ("cut.flac,one", "cut.flac"),
        (",one", "path"),
    ];
    let scratch = with_manifest(&String::from_iter(bad.map(|(row, _)| format!("{row}\n"))));
    scratch.write("data/cut.flac", &scratch.read("data/clips é/0.flac")[..300]);
    let trained = scratch
        .succeeds(&format!("train data/list.csv --out run {SMALL}"))
        .err;
    let (checked, transcribed) = (
        exits(&mut scratch.command("check data/list.csv"), 1).out,
        exits(&mut scratch.command("transcribe run data/list.csv"), 1),
    );
    for (line, (_, cause)) in (42..).zip(bad) {
        for report in [&trained, &checked, &transcribed.err] {
            assert!(
                report
                    .lines()
                    .any(|found| found.contains(&format!("list.csv, line {line}"))
                        && found.contains(cause)),
                "{report}"
            );
        }
    }
    assert!(checked.contains("40 at 8000 Hz") && transcribed.out.lines().count() == 40);
    scratch.fails("eval run data/list.csv", 1, &["list.csv, line 45"]);

    scratch.write("data/more.csv", "path,text\nabsent.wav,one\n");
    scratch.fails(
        "train data/list.csv data/more.csv --out other",
        1,
        &["5 of the 45 entries", "line 42"],
    );
    scratch.write("data/more.csv", "path,text\na.wav,one,two,three\n");
    scratch.fails(
        "train data/list.csv data/more.csv --out other",
        1,
        &["more.csv, line 2", "4"],
    );
    assert!(!scratch.path("other").exists());
}

#[test]
fn the_cache_changes_no_result() {
    let scratch = with_manifest("");
    scratch.write(
        "all.toml",
        "[augment]\nspeeds = [0.9]\nnoisy_copies = 2\nstretch = 0.2\nwarp = 0.1\njoin = 0.5\n",
    );
    let models = [
        ("a", "", "40 of 40"),
        ("b", "", "0 of 40"),
        ("c", "--no-cache", ""),
    ]
    .map(|(run, flag, note)| {
        let printed = scratch.succeeds(&format!(
            "train data/list.csv --config all.toml --channels 4 --out {run} {SMALL} {flag}"
        ));
        assert!(
            printed.err.contains(&format!(": {note}")),
            "{}",
            printed.err
        );
        scratch.read(&format!("{run}/model.safetensors"))
    });
    assert!(models[0] == models[1] && models[0] == models[2]);
}

#[test]
fn bad_usage_settings_and_models_are_told_apart() {
    let scratch = with_manifest("");
    for arguments in [
        "train --epochs 0",
        "train --stack 17",
        "train --lr nan",
        "train --cell tree",
        "train --threads 0",
        "eval run",
    ] {
        scratch.fails(arguments, 2, &["error"]);
    }
    scratch.write("typo.toml", "[model]\nhiden = 3\n");
    scratch.fails(
        "train --config typo.toml",
        1,
        &["typo.toml", "line 2", "hiden", "did you mean `hidden`?"],
    );
    scratch.write("huge.toml", "[model]\nhidden = 4000000000\n");
    scratch.fails(
        "train --config huge.toml",
        1,
        &["model.hidden is 4000000000"],
    );
    scratch.fails("train --hidden 4096 --layers 32", 1, &["too large"]);
    scratch.write("silent.csv", "path\ndata/clips é/0.flac\n");
    scratch.fails("train silent.csv", 1, &["silent.csv", "line 2"]);

    scratch.succeeds(&format!(
        "train data/list.csv --valid data/list.csv --out run {SMALL}"
    ));
    let model = scratch.read("run/model.safetensors");
    scratch.write("cut", &model[..model.len() - 9]);
    scratch.fails("eval cut data/list.csv", 1, &["cut off"]);
    scratch.fails(
        "eval data/list.csv data/list.csv",
        1,
        &["not a Refrain model"],
    );
    scratch.write("0.flac", scratch.read("data/clips é/0.flac"));
    for kept in ["data/list.csv", "0.flac", "run/model.safetensors"] {
        scratch.fails(
            &format!("transcribe run data/list.csv --out {kept}"),
            1,
            &["was not overwritten"],
        );
    }
    scratch.write("other.csv", "path,text\n0.flac,uno\n0.flac,\n");
    let warnings = scratch.succeeds("eval run other.csv").err;
    assert!(
        warnings.contains("that the training ones lack") && warnings.contains("empty transcript"),
        "{warnings}"
    );
    for (key, cause) in [
        ("hidden\\\":8", "shape"),
        ("layers\\\":2", "is not in the model"),
    ] {
        let mut changed = model.clone();
        let at = model
            .windows(key.len())
            .position(|window| window == key.as_bytes())
            .unwrap();
        changed[at + key.len() - 1] = b'1';
        scratch.write("changed", &changed);
        scratch.fails("eval changed data/list.csv", 1, &["damaged", "digest"]);
        // A file of the first release has no digest to give it away.
        let at = changed.windows(6).position(|key| key == b"digest").unwrap();
        changed[at] = b'_';
        scratch.write("changed", changed);
        scratch.fails(
            "eval changed data/list.csv",
            1,
            &["changed: the model is damaged", cause],
        );
    }
}

#[test]
fn short_clips_are_named_and_odd_names_stay_text() {
    let scratch = with_manifest("blip.wav,one two three\n");
    write_tone(&scratch, "data/blip.wav", 8000, 300);
    let trained = scratch.succeeds(&format!(
        "train data/list.csv --valid data/list.csv --out run {SMALL}"
    ));
    assert!(
        trained.err.contains("skipping 1 utterance") && trained.err.contains("line 42"),
        "{}",
        trained.err
    );

    write_tone(&scratch, "=1+1.wav", 44_100, 100);
    let printed = scratch.succeeds("transcribe run =1+1.wav");
    assert_eq!(printed.out, "'=1+1.wav\t\n");
    assert!(printed.err.contains("shorter than one window"));
    scratch.succeeds("transcribe run =1+1.wav --out texts.tsv");
    assert_eq!(scratch.read("texts.tsv"), printed.out.as_bytes());

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = scratch
        .command("transcribe run data/list.csv")
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert!(closed.status.success() && closed.stderr.is_empty());
}

#[test]
fn features_are_taken_at_the_recordings_own_rate() {
    let scratch = Scratch::new("refrain-asr");
    write_tone(&scratch, "tone.wav", 8000, 8000);
    for (kind, width) in [("mfcc", 13), ("fbank", 23)] {
        scratch.succeeds(&format!("features tone.wav --out tone.npy --kind {kind}"));
        assert_eq!(
            candle_core::Tensor::read_npy(scratch.path("tone.npy"))
                .unwrap()
                .dims(),
            [98, width]
        );
    }
    scratch.fails("features tone.npy --out again.npy", 1, &["tone.npy"]);
}
