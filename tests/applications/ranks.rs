//! Training under `mpirun`, on shared memory and loopback alone.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::asr_shipping::write_tones;
use crate::encoders::{write_bert, write_whisper};
use crate::same_runs::{assert_close, assert_same, trainings};
use crate::scratch::{Printed, Scratch, exits};
use crate::{asr, pairs, series, tagger};

/// A job with the arguments of each rank. One that hangs fails after five minutes.
fn job(scratch: &Scratch, ranks: &[&str]) -> Command {
    let (own, mut command) = (scratch.command(""), Command::new("mpirun"));
    let options = "--allow-run-as-root --oversubscribe --bind-to none --timeout 300 --mca pml ob1 --mca btl self,vader \
        --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1";
    command
        .args(options.split_whitespace())
        .current_dir(scratch.path(""))
        .env("REFRAIN_CACHE", scratch.path("cache"));
    for (rank, arguments) in ranks.iter().enumerate() {
        command
            .args((rank > 0).then_some(":"))
            .args(["-n", "1"])
            .arg(own.get_program())
            .args(arguments.split_whitespace());
    }
    command
}

fn on_ranks(scratch: &Scratch, count: usize, arguments: &str, code: i32) -> Printed {
    exits(&mut job(scratch, &vec![arguments; count]), code)
}

#[test]
fn two_and_three_ranks_learn_what_one_process_does_and_the_first_alone_prints() {
    for (scratch, train) in trainings(0.0) {
        for count in [3, 2] {
            let together = on_ranks(&scratch, count, &format!("{train} --out {count}"), 0);
            let alone = scratch.succeeds(&format!("{train} --out 1 --resume"));
            assert_same(
                &scratch,
                &count.to_string(),
                "1",
                &format!("{count} ranks, {train}"),
            );
            assert_eq!(together.out.lines().count(), alone.out.lines().count());
            assert_eq!(together.err.matches("epoch 2/2  loss").count(), 1);
            assert!(
                together
                    .err
                    .contains(&format!("on {count} ranks with 1 thread each")),
                "{}",
                together.err
            );
        }
    }
}

#[test]
fn encoders_ensembles_and_other_labels_train_on_two_ranks_as_on_one() {
    let (speech, pairs) = (asr::with_manifest(""), pairs::with_pairs(60));
    let (series, tagger) = (series::with_field(), tagger::with_nights());
    write_whisper(&speech);
    write_tones(&speech, "tones.wav", 4, 0);
    write_bert(&pairs);
    let rows = pairs::rows(&pairs.text("train.csv"));
    let relabelled = |name: &str, labels: &[&str]| {
        let lines = rows.iter().zip(labels.iter().cycle());
        let lines = lines.map(|(row, label)| {
            format!(
                "{},{label}\n",
                [1, 2].map(|at| row[at].replace(',', "")).join(",")
            )
        });
        pairs.write(
            name,
            format!("text1,text2,label\n{}", String::from_iter(lines)),
        );
    };
    relabelled("scores.csv", &["0.5", "2", "3.5", "5"]);
    relabelled("classes.csv", &["more", "less", "same"]);
    relabelled("duplicates.csv", &["1"]);
    let runs = [
        (&speech, "data/list.csv --encoder encoder"),
        (
            &speech,
            "data/list.csv --negatives tones.wav --noise tones.wav --rooms --members 2 --channels 0",
        ),
        (&pairs, "train.csv --encoder encoder --members 2"),
        (&pairs, "scores.csv"),
        (&pairs, "classes.csv"),
        (&pairs, "duplicates.csv"),
        (
            &series,
            "field.csv --target flux --horizon 3 --interval 0.5",
        ),
        (&tagger, "all.csv --id night --members 2"),
    ];
    for (number, (scratch, flags)) in runs.into_iter().enumerate() {
        scratch.write("same.toml", "[model]\ndropout = 0.0\n[train]\nlr = 0.001\n");
        let train = format!(
            "train {flags} --config same.toml --epochs 2 --hidden 8 --batch-size 9 --threads 1"
        );
        let [one, two] = ["one", "two"].map(|name| format!("{name}-{number}"));
        on_ranks(scratch, 2, &format!("{train} --out {two}"), 0);
        scratch.succeeds(&format!("{train} --out {one}"));
        assert_same(scratch, &two, &one, flags);
        // What is fitted after the last epoch, such as thresholds and intervals, is in the model.
        let [one, two] =
            [one, two].map(|run| description(&scratch.read(&format!("{run}/model.safetensors"))));
        assert_alike(&two, &one, flags);
    }
}

fn description(model: &[u8]) -> Value {
    let length = u64::from_le_bytes(model[..8].try_into().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&model[8..][..length]).unwrap();
    serde_json::from_str::<Value>(header["__metadata__"]["refrain"].as_str().unwrap()).unwrap()["model"].take()
}

fn assert_alike(found: &Value, expected: &Value, what: &str) {
    match expected {
        Value::Object(all) => all
            .iter()
            .for_each(|(key, own)| assert_alike(&found[key], own, &format!("{what}: {key}"))),
        Value::Array(all) => all
            .iter()
            .enumerate()
            .for_each(|(at, own)| assert_alike(&found[at], own, what)),
        Value::Number(own) => assert_close(found.as_f64().unwrap(), own.as_f64().unwrap(), what),
        _ => assert_eq!(found, expected, "{what}"),
    }
}

/// Sends `signal` to a rank once an epoch has ended. Returns the exit code, and the rest of what was said.
fn disturb(mut job: Command, rank: usize, signal: &str) -> (Option<i32>, String) {
    let mut job = job
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut lines, mut said) = (BufReader::new(job.stderr.take().unwrap()), String::new());
    while !said.contains("held out:") {
        assert!(lines.read_line(&mut said).unwrap() > 0, "it ended: {said}");
    }
    let children = exits(Command::new("pgrep").args(["-P", &job.id().to_string()]), 0).out;
    exits(
        Command::new("kill").args([signal, children.lines().nth(rank).unwrap()]),
        0,
    );
    lines.read_to_string(&mut said).unwrap();
    (job.wait().unwrap().code(), said)
}

/// The model carries state, and a checkpoint follows each step, so the ranks change within epochs.
#[test]
fn a_killed_rank_ends_the_job_and_any_number_of_ranks_goes_on() {
    let scratch = crate::series::with_field();
    scratch.write("endless.toml", "[model]\ndropout = 0.0\n[train]\nepochs = 1000000\naverage = 1\npatience = 0\nlr = 0.001\nschedule = 'step'\nwarmup = 0\ncheckpoint_seconds = 0\n");
    let train = "train field.csv --target flux --model lstm --hidden 8 --window 10 --batch-size 4 --threads 1 --config endless.toml";
    let resume = format!("{train} --out broken --resume");
    let mut saved = 0;
    for (count, rank, signal) in [(3, 2, "-KILL"), (2, 0, "-KILL"), (3, 1, "-TERM")] {
        let (code, said) = disturb(job(&scratch, &vec![&*resume; count]), rank, signal);
        assert_eq!(
            code,
            Some(if signal == "-KILL" { 137 } else { 143 }),
            "{said}"
        );
        assert_eq!(
            said.contains("to go on, on any number of ranks:"),
            signal == "-TERM",
            "{said}"
        );
        // An epoch that was announced is never trained again.
        let epochs = said.lines().filter(|line| line.contains("held out:"));
        let epochs = Vec::from_iter(epochs.map(|line| {
            line["epoch".len()..line.find('/').unwrap()]
                .trim()
                .parse::<usize>()
                .unwrap()
        }));
        assert!(epochs[0] > saved, "{said}");
        saved = epochs[epochs.len() - 1];
    }
    let said = scratch
        .succeeds(&format!("{resume} --epochs {}", saved + 3))
        .err;
    assert!(
        said.contains("the number of ranks was 3, and is now 1"),
        "{said}"
    );
    scratch.succeeds(&format!("{train} --out whole --epochs {}", saved + 3));
    assert_same(&scratch, "broken", "whole", "resumed");
}

#[test]
fn an_early_stop_skipped_steps_and_a_default_folder_end_on_all_ranks() {
    let scratch = crate::series::with_field();
    let train = "train field.csv --target flux --hidden 8 --window 10 --batch-size 2 --epochs 50";
    let said = on_ranks(&scratch, 3, &format!("{train} --stop-at loss=100"), 0).err;
    assert!(said.contains("has reached --stop-at"), "{said}");
    assert_eq!(scratch.path("runs").read_dir().unwrap().count(), 1);
    on_ranks(
        &scratch,
        2,
        &format!("{train} --init runs/series --stop-at loss=100"),
        0,
    );
    assert!(scratch.path("runs/series-2/init.safetensors").exists());

    let said = on_ranks(&scratch, 3, &format!("{train} --lr 1e25 --out wild"), 1).err;
    assert!(said.contains("skipping step 2"), "{said}");
    assert_eq!(
        said.matches("error: training diverged").count(),
        1,
        "{said}"
    );
}

#[test]
fn a_fault_on_one_rank_is_told_once_and_leaves_the_folder_free() {
    let scratch = crate::series::with_field();
    scratch.write(
        "other.csv",
        scratch.text("field.csv").replacen("maize", "none", 1),
    );
    let train =
        |data, flags| format!("train {data} --target flux --hidden 8 --epochs 2 --out run {flags}");
    for (other, message) in [
        (train("absent.csv", ""), "error: rank 1: "),
        (
            train("other.csv", ""),
            "error: rank 1: its data are not those of rank 0",
        ),
        (
            train("field.csv", "--seed 1"),
            "error: rank 1: its settings are not those of rank 0",
        ),
    ] {
        let said = exits(&mut job(&scratch, &[&train("field.csv", ""), &other]), 1).err;
        assert!(
            said.contains(message) && said.matches("error:").count() == 1,
            "{said}"
        );
        assert!(!scratch.path("run").exists());
    }
    scratch.write("run/notes.txt", "mine");
    let said = on_ranks(&scratch, 3, &train("field.csv", ""), 1).err;
    assert_eq!(said.matches("run is not empty").count(), 1, "{said}");
}
