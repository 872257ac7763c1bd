//! What every application does as a program in a shell.

use crate::formats::stored_by;
use crate::scratch::exits;

#[test]
fn help_has_examples_and_the_version_and_completions_are_printed() {
    for (scratch, _, runs) in stored_by("1") {
        let name = format!("refrain-{}", runs[0]);
        assert!(
            scratch
                .succeeds("--help")
                .out
                .contains(&format!("Examples:\n  {name} train"))
        );
        assert_eq!(
            scratch.succeeds("--version").out,
            format!("{name} {}\n", env!("CARGO_PKG_VERSION"))
        );
        for shell in ["bash", "zsh", "fish", "powershell"] {
            let script = scratch.succeeds(&format!("completions {shell}")).out;
            assert!(
                script.contains(&name) && script.contains("batch-size"),
                "{shell}"
            );
        }
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for (scratch, predict, runs) in stored_by("1") {
        let predict = predict.replace("RUN", &runs[0]);
        let evaluate = predict
            .replace("predict", "eval")
            .replace("transcribe", "eval");
        for arguments in [&predict, &evaluate, "completions bash", "--help"] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let said = exits(scratch.command(arguments).stdout(writer), 0).err;
            assert!(!said.contains("error") && !said.contains("pipe"), "{said}");
        }
    }
}

#[test]
fn paths_may_have_spaces_and_accents() {
    for (scratch, predict, runs) in stored_by("1") {
        let words = Vec::from_iter(predict.split(' '));
        let (data, run) = ("mes données à l'été.csv", "résultats/run 1");
        std::fs::copy(scratch.path(words[2]), scratch.path(data)).unwrap();
        exits(
            scratch
                .command(&format!(
                    "train --config {}/config.toml --epochs 1",
                    runs[0]
                ))
                .args([data, "--out", run]),
            0,
        );
        exits(
            scratch.command("train --resume --epochs 2 --out").arg(run),
            0,
        );
        assert!(
            exits(scratch.command(words[0]).args([run, data]), 0)
                .out
                .lines()
                .count()
                > 5
        );
    }
}

#[test]
fn a_runs_own_files_and_read_only_ones_are_not_replaced() {
    for (scratch, predict, runs) in stored_by("1") {
        let (run, predict) = (&*runs[0], predict.replace("RUN", &runs[0]));
        let mut commands = vec![format!("{predict} --out")];
        commands.extend(
            match run {
                "asr" => vec![
                    "lm clips.csv --out",
                    "features 0.flac --out",
                    "posteriors asr clips.csv --out",
                ],
                "pairs" => vec!["search pairs pairs.csv --out"],
                "tagger" => vec!["eval tagger nights.csv --report"],
                _ => vec![],
            }
            .into_iter()
            .map(String::from),
        );
        let kept = ["kept.csv", "kept.onnx", "aligned/words.ctm"];
        for name in kept {
            scratch.write(name, "kept");
            let mut permissions = scratch.path(name).metadata().unwrap().permissions();
            permissions.set_readonly(true);
            std::fs::set_permissions(scratch.path(name), permissions).unwrap();
        }
        let config = scratch.read(&format!("{run}/config.toml"));
        for command in &commands {
            for name in ["config.toml", "metrics.jsonl", "report.html"] {
                scratch.fails(
                    &format!("{command} {run}/{name}"),
                    1,
                    &[name, "not overwritten"],
                );
            }
            scratch.fails(
                &format!("{command} kept.csv"),
                1,
                &["kept.csv", "read-only"],
            );
        }
        scratch.fails(&format!("export {run} --out kept.onnx"), 1, &["read-only"]);
        if run == "asr" {
            scratch.fails(
                "align asr clips.csv --out aligned",
                1,
                &["words.ctm", "read-only"],
            );
        }
        assert!(kept.iter().all(|name| scratch.text(name) == "kept"));
        assert_eq!(scratch.read(&format!("{run}/config.toml")), config);
        for out in ["config.toml", "config.toml", &format!("{run}/own.txt")] {
            scratch.succeeds(&format!("{predict} --out {out}"));
        }
    }
}
