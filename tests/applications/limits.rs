//! Input past the stated limits, under a cap on memory that its full size would break.

use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::formats::{stored_by, stored_for};
use crate::scratch::{Scratch, exits};

#[track_caller]
fn refuses(scratch: &Scratch, arguments: &str, parts: &[&str]) {
    let (own, mut capped) = (
        scratch.command(&format!("{arguments} --threads 1")),
        Command::new("sh"),
    );
    capped
        .args(["-c", "ulimit -v 1000000 && exec \"$@\"", "sh"])
        .arg(own.get_program())
        .args(own.get_args());
    let said = exits(
        capped
            .current_dir(scratch.path(""))
            .env("REFRAIN_CACHE", "cache"),
        1,
    )
    .err;
    assert!(
        parts.iter().all(|part| said.contains(part)),
        "{arguments}: {said}"
    );
}

/// A file of `size` bytes that takes no room on the disk.
fn sparse(scratch: &Scratch, name: &str, start: &[u8], size: u64) {
    scratch.write(name, start);
    std::fs::File::options()
        .write(true)
        .open(scratch.path(name))
        .unwrap()
        .set_len(size)
        .unwrap();
}

/// `start`, and then 2 GB of `unit`.
fn bomb(start: &str, unit: &str) -> Vec<u8> {
    let [start, more] = [start.to_owned(), unit.repeat((1 << 20) / unit.len())].map(|text| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    });
    [start, more.repeat(2000)].concat()
}

#[test]
fn endless_files_long_lines_and_wide_tables_are_refused() {
    for (scratch, predict, runs) in stored_by("1") {
        let words = Vec::from_iter(predict.split(' '));
        let command = format!("{} {}", words[0], runs[0]);
        refuses(&scratch, &format!("{command} /dev/zero"), &["/dev/zero"]);
        refuses(
            &scratch,
            &format!("{} /dev/zero {}", words[0], words[2]),
            &["/dev/zero", "not a safetensors"],
        );
        refuses(
            &scratch,
            "train --config /dev/zero",
            &["/dev/zero", "zero byte"],
        );

        let header = scratch.text(words[2]).lines().next().unwrap().to_owned();
        let others = ",1".repeat(header.matches(',').count());
        for (text, message) in [
            (
                format!("{header}\n{}", "x".repeat(66 << 20)),
                "line 2 is longer than 64 MiB",
            ),
            (
                format!("{header}\n{}{others}\n", "x".repeat(17 << 20)),
                "line 2: a cell is longer than 16 MiB",
            ),
            (
                format!("{header}{}\n", ",x".repeat(1 << 20)),
                "line 1: there are over 16384 columns",
            ),
        ] {
            scratch.write("large.csv", text);
            refuses(
                &scratch,
                &format!("{command} large.csv"),
                &["large.csv", message],
            );
        }
    }
}

#[test]
fn speech_that_is_too_long_or_unpacks_too_far_is_refused() {
    let scratch = stored_for("asr");
    let header = b"RIFF\xFF\xFF\xFF\xFFWAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1F\0\0\x40\x1F\0\0\x01\0\x08\0data\xFF\xFF\xFF\xFF";
    sparse(&scratch, "day.wav", header, 24 * 3600 * 8000);
    refuses(
        &scratch,
        "features day.wav --out day.npy",
        &["day.wav", "too long"],
    );
    let fields = "sample_count -i 900000000\nchannel_count -i 1\nsample_rate -i 8000\nsample_coding -s4 ulaw";
    scratch.write(
        "day.sph",
        format!("{:1024}", format!("NIST_1A\n   1024\n{fields}\nend_head\n")),
    );
    refuses(
        &scratch,
        "features day.sph --out day.npy",
        &["day.sph", "too long"],
    );
    scratch.write("long.csv", "path,text\nday.wav,one\n0.flac,two\n");
    refuses(&scratch, "train long.csv", &["day.wav", "too long"]);

    scratch.write("bomb.gz", bomb("", &format!("{:999}\n", "")));
    refuses(
        &scratch,
        "eval asr clips.csv --lm bomb.gz",
        &["bomb.gz", "over 250 times"],
    );
    refuses(
        &scratch,
        "train clips.csv --alignments bomb.gz",
        &["bomb.gz", "over 250 times"],
    );
    refuses(
        &stored_for("pairs"),
        "train pairs.csv --model concat --hidden 4096",
        &["too large"],
    );
}

#[test]
fn vectors_arrays_and_models_that_are_too_large_are_refused() {
    let scratch = stored_for("pairs");
    scratch.write("bomb.gz", bomb("tea 1\n", &format!("{:999}\n", "")));
    refuses(
        &scratch,
        "train pairs.csv --vectors bomb.gz",
        &["bomb.gz", "over 250 times"],
    );
    scratch.write("wide.toml", "[model]\nembedding = 4096\nmembers = 16\n");
    refuses(
        &scratch,
        "train pairs.csv --model aligned --config wide.toml",
        &["over 536870912 parameters"],
    );

    let scratch = stored_for("series");
    sparse(
        &scratch,
        "huge.csv",
        "a,b\n".repeat(2000).as_bytes(),
        5 << 30,
    );
    refuses(
        &scratch,
        "predict series huge.csv",
        &["huge.csv", "over 4 GiB"],
    );
    sparse(
        &scratch,
        "huge.safetensors",
        b"\x10\0\0\0\0\0\0\0{",
        17 << 30,
    );
    refuses(
        &scratch,
        "predict huge.safetensors field.csv",
        &["huge.safetensors", "over 16 GiB"],
    );
    for (order, shape, size, message) in [
        ("True", "5, 1073741824", 5 << 30, "over 4 GiB"),
        ("False", "2, 1073741824", 2 << 30, "over 16384 values"),
    ] {
        let header = format!(
            "{:117}\n",
            format!("{{'descr': '|u1', 'fortran_order': {order}, 'shape': ({shape}), }}")
        );
        sparse(
            &scratch,
            "x.npy",
            &[b"\x93NUMPY\x01\0\x76\0", header.as_bytes()].concat(),
            128 + size,
        );
        refuses(&scratch, "train x.npy --targets x.npy", &["x.npy", message]);
    }
}

#[test]
fn a_size_in_a_model_file_is_not_trusted() {
    for (scratch, predict, runs) in stored_by("1") {
        let bytes = scratch.read(&format!("{}/model.safetensors", runs[0]));
        let (header, values) =
            bytes[8..].split_at(u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize);
        let (before, after) = str::from_utf8(header)
            .unwrap()
            .split_once(r#"hidden\":"#)
            .unwrap();
        let header = format!(
            r#"{before}hidden\":{}{}"#,
            u64::MAX,
            after.trim_start_matches(char::is_numeric)
        );
        scratch.write(
            "huge",
            [
                &(header.len() as u64).to_le_bytes(),
                header.as_bytes(),
                values,
            ]
            .concat(),
        );
        refuses(
            &scratch,
            &predict.replace("RUN", "huge"),
            &["huge: the model is damaged", "`hidden`"],
        );
    }
}

#[test]
fn a_model_or_a_batch_that_the_memory_cannot_hold_is_refused_before_training() {
    let rows = (0..120_000).map(|row| format!("{},{row},{},{}\n", row / 40_000, row % 7, row % 2));
    let long = format!("site,time,x,y\n{}", String::from_iter(rows));
    let text = "tea ".repeat(2000);
    let pairs = (0..60).map(|row| format!("{row} {text},{text},{}\n", row % 2));
    let wordy = format!("q1,q2,label\n{}", String::from_iter(pairs));
    let header = b"RIFF\xFF\xFF\xFF\xFFWAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1F\0\0\x40\x1F\0\0\x01\0\x08\0data\xFF\xFF\xFF\xFF";
    for (application, data, remedy) in [
        (
            "tagger",
            "long.csv --id site --window 40000",
            "--batch-size or --window",
        ),
        (
            "series",
            "long.csv --target y --window 40000",
            "--batch-size or --window",
        ),
        (
            "pairs",
            "wordy.csv --max-tokens 2000",
            "--batch-size or --max-tokens",
        ),
        ("asr", "long.csv --valid long.csv --stack 1", "--batch-size"),
    ] {
        let scratch = Scratch::new(&format!("refrain-{application}"));
        scratch.write("wordy.csv", &wordy);
        scratch.write("long.csv", &long);
        if application == "asr" {
            sparse(&scratch, "0.wav", header, 150 * 8000);
            sparse(&scratch, "1.wav", header, 151 * 8000);
            scratch.write("long.csv", "path,text\n0.wav,one\n1.wav,two\n");
        }
        let train = format!("train {data} --out run");
        let deep = format!("{train} --hidden 96 --layers 32");
        refuses(&scratch, &deep, &["on a batch of", "GB of memory", remedy]);
        let wide = format!("{train} --hidden 2048 --layers 4");
        refuses(&scratch, &wide, &["a model of", "GB of memory", "--hidden"]);
        assert!(!scratch.path("run").exists());
    }
}
