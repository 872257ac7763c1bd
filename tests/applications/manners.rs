//! What every application does as a program in a shell.

use crate::formats::stored;
use crate::scratch::exits;

#[test]
fn help_has_examples_and_the_version_and_completions_are_printed() {
    for (scratch, _, runs) in stored() {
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
    for (scratch, predict, runs) in stored() {
        let predict = predict.replace("RUN", runs[0]);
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
    for (scratch, predict, runs) in stored() {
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
