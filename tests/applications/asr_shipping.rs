//! A pretrained encoder, rejection, calibrated confidence, subtitles and lists of errors.

use rand::Rng;
use refrain_tensor::Seed;

use crate::asr_decoding::{json, with_held_out};
use crate::encoders::write_whisper;
use crate::scratch::{Scratch, exits};

/// Bursts of warbling tones, which are no words.
pub fn write_tones(scratch: &Scratch, name: &str, seconds: usize, seed: u64) {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 8000,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file = hound::WavWriter::create(scratch.path(name), spec).unwrap();
    let mut rng = Seed::new(seed).rng();
    for _ in 0..2 * seconds {
        let (pitch, slide) = (
            rng.random_range(0.08..0.2f32),
            rng.random_range(-5e-6..5e-6f32),
        );
        for time in (0..4000).map(|own| own as f32) {
            let phase = time * (pitch + slide * time);
            let sound: f32 = (1..9)
                .map(|own| (own as f32 * phase).sin() / own as f32)
                .sum();
            let level = (time / 1000.0).sin().max(0.0) * 6000.0;
            file.write_sample((sound * level) as i16).unwrap();
        }
    }
    file.finalize().unwrap();
}

#[test]
fn a_model_learns_through_an_encoder_and_then_needs_no_other_file() {
    let (scratch, _) = with_held_out();
    write_whisper(&scratch);
    scratch.write("plain.toml", "augment = { speeds = [], noisy_copies = 1, stretch = 0 }\nmasking = { time_masks = 0, frequency_masks = 0 }");
    let train = "train held --valid held --encoder encoder --out run --epochs 60 --lr 0.01 --config plain.toml";
    scratch.succeeds(train);
    let before = scratch.read("run/model.safetensors");
    let resumed = scratch.succeeds("train --out run --resume");
    assert!(resumed.err.contains(": 0 of") && scratch.read("run/model.safetensors") == before);
    scratch.fails(
        &format!("{train} --resume --unidirectional"),
        1,
        &["--encoder", "unidirectional"],
    );

    std::fs::remove_dir_all(scratch.path("encoder")).unwrap();
    let wer = |arguments: &str| {
        json(&scratch, &format!("eval {arguments}"))["wer"]
            .as_f64()
            .unwrap()
    };
    let first = wer("run held");
    let long = wer("run long.csv");
    assert!(first < 0.3 && long < 0.8, "{first} {long}");
    scratch.succeeds("train held --valid held --init run --out tuned --epochs 1 --lr 1e-9");
    scratch.succeeds("export run --out weights.safetensors");
    scratch.succeeds("import weights.safetensors --out imported");
    assert_eq!([wer("tuned held"), wer("imported held")], [first; 2]);
    let encoder = |run| {
        scratch.weights(run)["pretrained.conv1.weight"]
            .to_vec3::<f32>()
            .unwrap()
    };
    assert_eq!(encoder("tuned"), encoder("run"));
}

#[test]
fn an_encoder_that_cannot_be_had_is_named_with_the_cause() {
    let scratch = Scratch::new("refrain-asr");
    let train = |name: &str| format!("train --out run --encoder {name}");
    scratch.fails(&train("./nowhere"), 1, &["./nowhere", "neither a folder"]);
    scratch.write("other/config.json", r#"{"model_type": "wav2vec2"}"#);
    scratch.fails(
        &train("other"),
        1,
        &["wav2vec2", "not supported", "openai/whisper-tiny"],
    );
    write_whisper(&scratch);
    scratch.write(
        "encoder/config.json",
        r#"{"model_type": "whisper", "encoder_attention_heads": 5}"#,
    );
    scratch.fails(&train("encoder"), 1, &["encoder", "attention"]);
    scratch.write(
        "encoder/model.safetensors",
        &scratch.read("encoder/model.safetensors")[..999],
    );
    scratch.fails(&train("encoder"), 1, &["model.safetensors", "cut off"]);

    // A hub that hangs up.
    let hub = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", hub.local_addr().unwrap());
    std::thread::spawn(move || hub.incoming().for_each(drop));
    let mut command = scratch.command(&train("owner/model"));
    command
        .env("HF_ENDPOINT", address)
        .env("HF_HUB_CACHE", scratch.path("hub"));
    command
        .env_remove("HF_HUB_OFFLINE")
        .env("NO_PROXY", "127.0.0.1");
    let message = exits(&mut command, 1).err;
    assert!(
        message.contains("owner/model") && message.contains("check the network"),
        "{message}"
    );
}

#[test]
fn confidence_is_calibrated_negatives_end_false_alarms_and_words_become_subtitles() {
    let (scratch, _) = with_held_out();
    write_tones(&scratch, "tones.wav", 60, 1);
    write_tones(&scratch, "others.wav", 18, 2);
    let truth = scratch.text("held/text");
    // Half of the validation transcripts are wrong, whatever the model hears.
    let listed = scratch.text("held/text");
    let line = |(index, own): (usize, &str)| match index % 2 {
        0 => format!("{own}\n"),
        _ => format!("{} zero\n", own.split(' ').next().unwrap()),
    };
    scratch.write(
        "held/text",
        String::from_iter(listed.lines().enumerate().map(line)),
    );
    scratch.succeeds("train --valid held --out plain --epochs 8");
    let scores = json(&scratch, "eval plain held");
    let [words, wrong, lost, added] = ["words", "substitutions", "deletions", "insertions"]
        .map(|own| scores[own].as_f64().unwrap());
    let right = (words - wrong - lost) / (words - lost + added);
    let all = scratch.succeeds("transcribe plain held --json").out;
    let words = all.lines().flat_map(|own| {
        serde_json::from_str::<serde_json::Value>(own).unwrap()["words"]
            .as_array()
            .unwrap()
            .clone()
    });
    let said = Vec::from_iter(words.map(|word| word["confidence"].as_f64().unwrap()));
    let mean = said.iter().sum::<f64>() / said.len() as f64;
    assert!(right < 0.7 && (mean - right).abs() < 0.08, "{mean} {right}");
    scratch.write("held/text", truth);

    scratch.succeeds("train --out run --epochs 10 --negatives tones.wav");
    let [plain, taught] = ["plain", "run"]
        .map(|run| json(&scratch, &format!("eval {run} held --negatives others.wav")));
    let alarms = plain["wordless"]["false_alarms"].as_f64().unwrap();
    assert!(
        alarms >= 5.0 && taught["wordless"]["false_alarms"] == 0,
        "{plain} {taught}"
    );
    assert!(
        (plain["wordless"]["false_alarms_per_hour"].as_f64().unwrap() - 200.0 * alarms).abs()
            < 1e-6
    );
    assert!(taught["wer"].as_f64().unwrap() < 0.15, "{taught}");

    let heard = json(&scratch, "transcribe run long.wav")["text"]
        .as_str()
        .unwrap()
        .to_owned();
    for (name, start, mark) in [
        ("a.srt", "1\n00:00:0", b','),
        ("a.vtt", "WEBVTT\n\n1\n00:00:0", b'.'),
    ] {
        scratch.succeeds(&format!("transcribe run long.wav --out {name}"));
        let text = scratch.text(name);
        let cues = Vec::from_iter(
            text.split("\n\n")
                .filter(|own| own.contains("-->"))
                .map(|own| Vec::from_iter(own.lines())),
        );
        let times = Vec::from_iter(cues.iter().flat_map(|own| own[1].split(" --> ")));
        assert!(
            text.starts_with(start)
                && times.is_sorted()
                && times[0].as_bytes()[8] == mark
                && cues.len() > 3
        );
        assert_eq!(
            Vec::from_iter(cues.iter().map(|own| own[2])).join(" "),
            heard
        );
    }
    scratch.fails("transcribe run held --out a.srt", 1, &["one recording"]);

    let rest = heard.split_once(' ').unwrap().1;
    scratch.write(
        "wrong.csv",
        format!("path,text\nlong.wav,hello {rest} there\n"),
    );
    let errors = json(&scratch, "eval run wrong.csv --errors");
    let words = errors["errors"][0]["words"].as_array().unwrap();
    assert!(
        words[0][0] == "hello" && words[0][1].is_string() && words[words.len() - 1][1].is_null()
    );
}

#[test]
fn the_users_noise_and_rooms_reach_training() {
    let (scratch, _) = with_held_out();
    write_tones(&scratch, "tones.wav", 5, 1);
    for (run, flags) in [("rooms", "--rooms"), ("both", "--rooms --noise tones.wav")] {
        let trained = scratch.succeeds(&format!(
            "train held --valid held --out {run} --epochs 1 {flags}"
        ));
        assert!(!trained.err.contains(": 0 of"), "{}", trained.err);
    }
    assert_ne!(
        scratch.read("rooms/model.safetensors"),
        scratch.read("both/model.safetensors")
    );
    write_tones(&scratch, "tones.wav", 5, 2);
    scratch.fails("train --out both --resume --epochs 2", 1, &["noise"]);
}
