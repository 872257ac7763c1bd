//! Runs that are killed, stopped, starved of disk and resumed. Those that are to be interrupted
//! have no end in sight, so no result depends on how fast they go.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rand::Rng;
use refrain_tensor::Seed;

use crate::asr::{SMALL, with_manifest};
use crate::scratch::Scratch;

/// Saves after every step, at a rate that does not depend on the number of epochs.
const ENDLESS: &str =
    "[train]\nepochs = 1000000\nschedule = 'step'\nwarmup = 0\ncheckpoint_seconds = 0\n";

/// A trainer that cannot outlive its test.
struct Running(Child);

impl Running {
    fn start(scratch: &Scratch, arguments: &str) -> Self {
        Self(
            scratch
                .command(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    fn until_an_epoch_ends(mut self) -> Self {
        let (mut lines, mut seen) = (
            BufReader::new(self.0.stderr.as_mut().unwrap()).lines(),
            String::new(),
        );
        while !seen.contains("held out:") {
            seen += &lines
                .next()
                .unwrap_or_else(|| panic!("it ended: {seen}"))
                .unwrap();
        }
        self
    }

    /// The exit code, and the rest of what it said.
    fn signal(mut self, name: &str) -> (Option<i32>, String) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
        let mut said = String::new();
        self.0
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut said)
            .unwrap();
        (self.0.wait().unwrap().code(), said)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Speech has dropout, shuffling and augmentation. The example also carries state.
fn applications() -> [(Scratch, &'static str); 2] {
    let all = [
        (
            with_manifest(""),
            "train data/list.csv --hidden 8 --batch-size 4 --config endless.toml --threads 2",
        ),
        (
            Scratch::new("own_model"),
            "--accumulate 2 --config endless.toml --threads 2",
        ),
    ];
    all.iter()
        .for_each(|(scratch, _)| scratch.write("endless.toml", ENDLESS));
    all
}

/// Lets the run in `broken` end, and compares it with one that was never interrupted.
fn assert_ends_like_an_unbroken_run(scratch: &Scratch, train: &str) {
    let epochs = scratch.text("broken/metrics.jsonl").lines().count() + 2;
    assert!(
        scratch
            .succeeds(&format!("{train} --out broken --resume --epochs {epochs}"))
            .err
            .contains("resuming broken")
    );
    scratch.succeeds(&format!("{train} --out whole --epochs {epochs}"));
    for file in ["model.safetensors", "checkpoint.safetensors", "config.toml"] {
        assert!(
            scratch.read(&format!("broken/{file}")) == scratch.read(&format!("whole/{file}")),
            "{file}"
        );
    }
    for (log, timeless) in [("steps.csv", 6), ("metrics.jsonl", 5)] {
        let [broken, whole] = ["broken", "whole"].map(|run| -> Vec<String> {
            let start = |line: &str| line.split(',').take(timeless).collect();
            scratch
                .text(&format!("{run}/{log}"))
                .lines()
                .map(start)
                .collect()
        });
        assert_eq!(broken, whole);
    }
}

#[test]
fn a_run_that_is_killed_at_random_moments_ends_with_the_same_bytes() {
    let mut rng = Seed::new(3).rng();
    for (scratch, train) in applications() {
        for kill in 0..16 {
            let running = Running::start(&scratch, &format!("{train} --out broken --resume"));
            let mut running = if kill % 4 == 3 {
                running.until_an_epoch_ends()
            } else {
                running
            };
            std::thread::sleep(Duration::from_micros(
                rng.random_range(0..4000 * (kill + 1)),
            ));
            assert_eq!(running.0.try_wait().unwrap(), None);
        }
        assert_ends_like_an_unbroken_run(&scratch, train);
    }
}

#[cfg(unix)]
#[test]
fn a_signal_saves_the_run_and_says_how_to_go_on() {
    for (scratch, train) in applications() {
        scratch.write(
            "endless.toml",
            ENDLESS.replace("seconds = 0", "seconds = 1000"),
        );
        let mut command = format!("{train} --out broken");
        for (signal, expected) in [("INT", 130), ("TERM", 143)] {
            let (code, said) = Running::start(&scratch, &command)
                .until_an_epoch_ends()
                .signal(signal);
            let logged = scratch.text("broken/steps.csv").lines().count() - 1;
            assert!(
                code == Some(expected) && said.contains(&format!("stopped after step {logged},")),
                "{code:?} {said}"
            );
            let (checkpoint, step) = (
                scratch.read("broken/checkpoint.safetensors"),
                format!("\\\"step\\\":{logged},\\\"loss"),
            );
            assert!(String::from_utf8_lossy(&checkpoint).contains(&step));
            assert!(scratch.text("broken/report.html").contains("Interrupted"));
            command = format!("{train} --out broken --resume");
            assert!(said.trim_end().ends_with(&command), "{said}");
        }
        assert_ends_like_an_unbroken_run(&scratch, train);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_the_last_checkpoint_whole() {
    for (scratch, train) in applications() {
        drop(Running::start(&scratch, &format!("{train} --out broken")).until_an_epoch_ends());
        for file in ["broken/checkpoint.safetensors", "broken/model.safetensors"] {
            let (before, partial) = (scratch.read(file), scratch.path(&format!("{file}.partial")));
            let _ = std::fs::remove_file(&partial);
            std::os::unix::fs::symlink("/dev/full", &partial).unwrap();
            scratch.fails(
                &format!("{train} --out broken --resume"),
                1,
                &[file, "No space left"],
            );
            assert!(scratch.read(file) == before && !partial.is_symlink());
        }
        assert_ends_like_an_unbroken_run(&scratch, train);
    }
}

#[test]
fn a_second_trainer_is_refused_while_the_first_shows_its_progress() {
    let [_, (scratch, train)] = applications();
    let first = Running::start(&scratch, &format!("{train} --out broken")).until_an_epoch_ends();
    for flag in ["", "--resume"] {
        scratch.fails(
            &format!("--out broken --lr 1 {flag}"),
            1,
            &["broken is in use by another trainer"],
        );
    }
    let report = scratch.text("broken/report.html");
    assert!(report.contains("Training: epoch") && report.contains("http-equiv=\"refresh\""));
    drop(first);
    scratch.fails("--out broken", 1, &["already holds a run", "--resume"]);
    assert_ends_like_an_unbroken_run(&scratch, train);
}

#[test]
fn resuming_says_what_has_changed_and_changes_nothing() {
    let scratch = with_manifest("");
    scratch.succeeds(&format!("train data/list.csv {SMALL}"));
    let files = || {
        ["config.toml", "checkpoint.safetensors", "report.html"]
            .map(|file| scratch.read(&format!("runs/asr/{file}")))
    };
    let (before, manifest, clip) = (
        files(),
        scratch.text("data/list.csv"),
        scratch.read("data/clips é/3.flac"),
    );

    scratch.write("data/clips é/3.flac", scratch.read("data/clips é/4.flac"));
    scratch.write(
        "data/list.csv",
        manifest
            .replace("/5.flac,", "/5.flac,one ")
            .replace("clips é/6.flac", "./clips é/6.flac"),
    );
    scratch.fails(
        "train --resume --hidden 9 --lr 0.5",
        1,
        &[
            "model.hidden was 8, and is now 9",
            "and is now 0.5",
            "1 training utterance with changed audio: clips é/3.flac",
            "1 training utterance with changed text: clips é/5.flac",
            "1 training utterance added: ./clips é/6.flac",
            "1 training utterance removed",
        ],
    );
    assert!(files() == before);

    scratch.write("data/clips é/3.flac", clip);
    scratch.write("data/list.csv", manifest);
    std::fs::rename(scratch.path("data"), scratch.path("moved")).unwrap();
    assert!(
        scratch
            .succeeds("train moved/list.csv --resume")
            .err
            .contains("has finished")
    );
    scratch.write(
        "runs/asr/config.toml",
        scratch
            .text("runs/asr/config.toml")
            .replace("\nepochs = 2", "\nepochs = 3"),
    );
    let said = scratch.succeeds("train --resume --threads 1").err;
    assert!(
        said.contains(
            "train.epochs was 2, and is now 3; the number of threads was 2, and is now 1"
        ) && said.contains("epoch 3/3"),
        "{said}"
    );
}

#[test]
fn resuming_never_falls_back_on_the_sample() {
    let scratch = with_manifest("");
    scratch.fails(
        "train --out typo --resume",
        1,
        &["typo has no run to resume"],
    );
    scratch.fails("train --resume", 1, &["no run to resume"]);
    // What a kill leaves while the data is being read.
    scratch.write("run/.refrain.lock", "");
    scratch.write(
        "run/config.toml",
        "[run]\ndata = ['../later/list.csv']\n[train]\nepochs = 1",
    );
    scratch.fails("train --out run --resume", 1, &["list.csv"]);
    std::fs::rename(scratch.path("data"), scratch.path("later")).unwrap();
    assert!(
        scratch
            .succeeds("train --out run --resume --hidden 8")
            .err
            .contains("on 36 utterances")
    );
}

#[test]
fn a_wrong_file_gets_a_message_that_says_which_kind() {
    let (scratch, other) = (with_manifest(""), Scratch::new("own_model"));
    scratch.succeeds(&format!("train data/list.csv --out run {SMALL}"));
    other.succeeds("--out run --epochs 1");
    for (kind, wrong_kind, command) in [
        ("model", "checkpoint", "eval run data/list.csv"),
        ("checkpoint", "model", "train --out run --resume"),
    ] {
        let file = format!("run/{kind}.safetensors");
        let (sound, mut newer) = (scratch.read(&file), scratch.read(&file));
        newer[sound
            .windows(10)
            .position(|window| window == b"format\\\":1")
            .unwrap()
            + 9] = b'2';
        for (bytes, cause) in [
            (
                sound[..sound.len() / 2].to_vec(),
                format!("the {kind} file is cut off"),
            ),
            (
                other.read(&file),
                format!("a {kind} of the waves application, not of asr"),
            ),
            (
                newer,
                format!("the {kind} has format 2, and this release reads up to 1"),
            ),
            (
                scratch.read(&format!("run/{wrong_kind}.safetensors")),
                format!("it is a {wrong_kind}"),
            ),
        ] {
            scratch.write(&file, &bytes);
            scratch.fails(command, 1, &[&file, &cause]);
            assert!(scratch.read(&file) == bytes);
        }
        scratch.write(&file, sound);
    }
}

#[test]
fn the_report_stands_alone_and_keeps_users_text_as_text() {
    let scratch = with_manifest("");
    scratch.write(
        "data/odd.csv",
        "id,path,text\n<script>,clips é/0.flac,<b>one</b>\n",
    );
    let said = scratch
        .succeeds(&format!(
            "train data/list.csv --valid data/odd.csv --out <i> {SMALL}"
        ))
        .err;
    assert!(
        said.contains("frames a second") && !said.contains(['\r', '\u{1b}']),
        "{said}"
    );
    let report = scratch.text("<i>/report.html");
    for part in [
        "Run &lt;i&gt;",
        "&lt;script&gt;",
        "Said: &lt;b&gt;one",
        "data:image/png",
        "<polyline",
        "Where the time went",
        "batch_size",
    ] {
        assert!(report.contains(part), "{part}");
    }
    assert!(
        !["<script", "<b>", "href=", "src=\"http", "refresh"]
            .iter()
            .any(|part| report.contains(part))
    );

    // An event holds a value as its tag, the byte 0x15 and an f32.
    let mut files = scratch
        .path("<i>")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let events = std::fs::read(
        files
            .find(|path| path.to_string_lossy().contains("events.out.tfevents."))
            .unwrap(),
    )
    .unwrap();
    for line in scratch.text("<i>/metrics.jsonl").lines() {
        let loss = serde_json::from_str::<serde_json::Value>(line).unwrap()["train_loss"]
            .as_f64()
            .unwrap();
        let value = [&b"train/loss\x15"[..], &(loss as f32).to_le_bytes()].concat();
        assert!(events.windows(value.len()).any(|window| window == value));
    }
}
