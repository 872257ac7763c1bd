//! The libraries name settings, and the binaries word those as flags that exist.

use std::path::Path;

use crate::scratch::Scratch;

/// The string literals of a library's source, without its comments and its tests.
fn messages(folder: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../crates")
        .join(folder)
        .join("src");
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.is_dir() || path.starts_with(root.join("tests")) || path.ends_with("tests.rs") {
            continue;
        }
        let source = std::fs::read_to_string(path).unwrap();
        let lines = source.lines().take_while(|line| *line != "mod tests {");
        for line in lines.filter(|line| !line.trim_start().starts_with("//")) {
            let line = line.replace("\\\"", "");
            all.extend(line.split('"').skip(1).step_by(2).map(String::from));
        }
    }
    all
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    text.split(|own: char| !(own.is_alphanumeric() || own == '-'))
        .filter(|word| word.starts_with("--") && word.contains(char::is_alphabetic))
}

#[test]
fn each_setting_that_a_message_names_is_a_flag_of_its_program() {
    for (application, commands, folders) in [
        ("asr", &["train", "posteriors"][..], &["recipes/asr"][..]),
        ("pairs", &["train", "search"], &["recipes/pairs", "text"]),
        (
            "series",
            &["train", "eval"],
            &["recipes/series", "dataset", "data"],
        ),
        ("tagger", &["train"], &["recipes/tagger"]),
    ] {
        let scratch = Scratch::new(&format!("refrain-{application}"));
        let help = String::from_iter(
            commands
                .iter()
                .map(|command| scratch.succeeds(&format!("{command} --help")).out),
        );
        let mut named = 0;
        for message in folders
            .iter()
            .chain(&["recipes/core", "train"])
            .flat_map(|folder| messages(folder))
        {
            // These are cargo's.
            let message = message.replace("--features", "").replace("{set}", "test");
            assert_eq!(flags(&message).next(), None, "{message}");
            for flag in flags(&refrain_cli::worded(&message)) {
                assert!(
                    flags(&help).any(|own| own == flag),
                    "{application}: {message}"
                );
                named += 1;
            }
        }
        assert!(named > 30, "{application}: {named}");
    }
}
