//! Other toolkits' corpora and files, as they come.

use refrain_assets::spoken_digits;
use serde_json::Value;

use crate::asr::{SMALL, with_manifest};
use crate::scratch::{Scratch, exits};

#[test]
fn spontaneous_speech_is_divided_as_it_says_and_untranscribed_rows_are_not_silence() {
    let scratch = Scratch::new("refrain-asr");
    let mut table = String::from("client_id\taudio_id\taudio_file\tprompt\ttranscription\tsplit\n");
    for (index, clip) in spoken_digits().take(40).enumerate() {
        let (text, split) = match index {
            0..20 => (clip.text, "train"),
            20..24 => (clip.text, "dev"),
            24..27 => ("unseen", "test"),
            _ => ("", ""),
        };
        scratch.write(&format!("ss/audios/{index}.flac"), clip.audio);
        table += &format!("c\t{index}\t{index}.flac\tSay it\t{text}\t{split}\n");
    }
    scratch.write("ss/all.tsv", table);
    let notes = scratch
        .succeeds(&format!("train ss/all.tsv --out run {SMALL}"))
        .err;
    for part in [
        "3 utterances of the test split",
        "13 utterances that nobody",
        "of 24 utterances are new",
    ] {
        assert!(notes.contains(part), "{notes}");
    }
    assert!(
        !notes.contains("silence") && !notes.contains("holding out"),
        "{notes}"
    );
    let scores: Value =
        serde_json::from_str(&scratch.succeeds("eval run ss/all.tsv --json").out).unwrap();
    assert_eq!(scores["count"], 3);
    assert_eq!(
        scratch
            .succeeds("transcribe run ss/all.tsv")
            .out
            .lines()
            .count(),
        40
    );
    assert!(
        !scratch
            .succeeds("lm ss/all.tsv --out -")
            .out
            .contains("unseen")
    );
    scratch.succeeds("check ss/all.tsv");
}

#[test]
fn paths_and_word_lists_are_read_as_their_toolkits_read_them_and_outputs_match_their_names() {
    let scratch = with_manifest("");
    scratch.succeeds(&format!("train data/list.csv --out run {SMALL}"));
    scratch.write(
        "data/m.json",
        r#"{"audio_filepath": "data/clips é/0.flac"}"#,
    );
    scratch.succeeds("transcribe run data/m.json --out heard.jsonl");
    let heard: Value = serde_json::from_str(&scratch.text("heard.jsonl")).unwrap();
    assert_eq!(heard["id"], "data/clips é/0.flac");
    for (command, out) in [
        ("transcribe run data/m.json", "x.TTML"),
        ("transcribe run data/m.json", "x.csv"),
        ("transcribe run data/m.json --json", "x.tsv"),
        ("posteriors run data/m.json", "x.npy"),
        ("lm data/list.csv", "x.binary"),
    ] {
        scratch.fails(
            &format!("{command} --out {out}"),
            1,
            &[out, "does not write"],
        );
        assert!(!scratch.path(out).exists());
    }

    let word = spoken_digits()
        .next()
        .unwrap()
        .text
        .split(' ')
        .next()
        .unwrap();
    let grams = format!("-1 <s> 0\n-1 </s> 0\n-1 {word} 0\n-1 {word}\u{A0}! 0\n-1 \u{A0}\n");
    scratch.write(
        "a.arpa",
        format!("\\data\\\nngram 1=5\n\\1-grams:\n{grams}\\end\\\n"),
    );
    scratch.succeeds("transcribe run data/m.json --lm a.arpa");
    scratch.write("words.txt", format!("{word}\u{A0}! 1\n"));
    scratch.fails(
        "transcribe run data/m.json --words words.txt",
        1,
        &["none of its words"],
    );
}

#[cfg(unix)]
#[test]
fn a_command_that_dithers_as_sox_does_resumes_from_the_cache() {
    let scratch = with_manifest("");
    // It has a new tag at each call, unless it is told to be repeatable.
    scratch.write(
        "sox",
        "cat data/*/$1.flac; case $SOX_OPTS in *-R*) ;; *) echo APETAGEX$$; esac",
    );
    let clips = || spoken_digits().take(40).enumerate();
    let script = clips().map(|(index, _)| format!("u{index} sh sox {index} |\n"));
    let text = clips().map(|(index, clip)| format!("u{index} {}\n", clip.text));
    scratch.write("kaldi/wav.scp", String::from_iter(script));
    scratch.write("kaldi/text", String::from_iter(text));
    scratch.succeeds(&format!("train kaldi --allow-commands --out run {SMALL}"));
    let notes = scratch
        .succeeds("train --allow-commands --out run --resume --epochs 3")
        .err;
    assert!(notes.contains(": 0 of 40 utterances are new"), "{notes}");
}

#[test]
fn the_cache_ends_within_its_limit() {
    let scratch = with_manifest("");
    let size = || {
        let files = walkdir::WalkDir::new(scratch.path("cache"))
            .into_iter()
            .flatten();
        let files = files.filter(|entry| entry.file_type().is_file());
        files
            .map(|entry| entry.metadata().unwrap().len())
            .sum::<u64>()
    };
    let notes = scratch
        .succeeds(&format!(
            "train data/list.csv --out a {SMALL} --cache-limit 0.0001"
        ))
        .err;
    assert!(notes.contains("over --cache-limit"), "{notes}");
    assert!((50_000..=100_000).contains(&size()), "{}", size());
    let mut again = scratch.command(&format!("train data/list.csv --out b {SMALL}"));
    exits(again.env("REFRAIN_CACHE_LIMIT", "0"), 0);
    assert_eq!(size(), 0);
    assert!(scratch.read("a/model.safetensors") == scratch.read("b/model.safetensors"));
}
