//! Units, language models, alignment and streams, with models that have learnt the sample.

use std::io::{Read, Write};
use std::process::Stdio;

use refrain_assets::spoken_digits;
use refrain_audio::Audio;
use serde_json::Value;

use crate::scratch::Scratch;

/// With the sample's held-out clips as the Kaldi folder `held`, and the first 40 of them joined as
/// `long.wav`, which `long.csv` lists and whose samples are returned.
pub fn with_held_out() -> (Scratch, Vec<u8>) {
    let (scratch, mut tables) = (Scratch::new("refrain-asr"), [const { String::new() }; 3]);
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 8000,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let (mut long, mut texts) = (
        hound::WavWriter::create(scratch.path("long.wav"), spec).unwrap(),
        Vec::new(),
    );
    for clip in spoken_digits().filter(|clip| clip.held_out) {
        scratch.write(&format!("held/{}.flac", clip.id), clip.audio);
        for (table, value) in
            tables
                .iter_mut()
                .zip([&format!("{}.flac", clip.id), clip.text, clip.voice])
        {
            *table += &format!("{} {value}\n", clip.id);
        }
        if texts.len() < 40 {
            let audio = Audio::decode("clip", clip.audio).unwrap();
            audio
                .samples()
                .iter()
                .for_each(|sample| long.write_sample((sample * 32_768.0) as i16).unwrap());
            texts.push(clip.text);
        }
    }
    long.finalize().unwrap();
    ["wav.scp", "text", "utt2spk"]
        .iter()
        .zip(tables)
        .for_each(|(name, table)| scratch.write(&format!("held/{name}"), table));
    let samples = scratch.read("long.wav").split_off(44);
    scratch.write(
        "long.csv",
        format!("path,text\nlong.wav,{}\n", texts.join(" ")),
    );
    (scratch, samples)
}

pub fn json(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.succeeds(&format!("{arguments} --json")).out).unwrap()
}

fn wer(scratch: &Scratch, arguments: &str) -> f64 {
    json(scratch, &format!("eval run {arguments}"))["wer"]
        .as_f64()
        .unwrap()
}

#[test]
fn a_language_model_mends_spelling_and_alignments_teach_a_frame_model() {
    let (scratch, ..) = with_held_out();
    scratch.succeeds("train --out run --units chars --epochs 10");
    scratch.write(
        "digits.txt",
        Vec::from_iter(
            spoken_digits()
                .filter(|clip| !clip.held_out)
                .map(|clip| clip.text),
        )
        .join("\n"),
    );
    scratch.succeeds("lm digits.txt --out digits.arpa --order 2");
    let [greedy, with_model, with_list] = ["", "--lm digits.arpa", "--words digits.txt"]
        .map(|flags| wer(&scratch, &format!("held {flags}")));
    assert!(
        with_model < greedy && with_list < greedy && with_model < 0.1,
        "{greedy} {with_model} {with_list}"
    );
    let long = wer(&scratch, "long.csv --lm digits.arpa");
    assert!(long < 0.25, "{long}");
    let scores = json(&scratch, "eval run held");
    let speakers = scores["speakers"].as_object().unwrap();
    for key in ["count", "words", "substitutions", "insertions", "deletions"] {
        assert_eq!(
            scores[key],
            speakers
                .values()
                .map(|speaker| speaker[key].as_u64().unwrap())
                .sum::<u64>()
        );
    }
    scratch.write("upper.txt", "ONE\nTWO\n");
    scratch.fails("eval run held --words upper.txt", 1, &["upper.txt", "case"]);
    scratch.fails(
        "eval run held --lm upper.txt",
        1,
        &["upper.txt, line 2", "ARPA"],
    );
    scratch.succeeds("lm digits.txt --out digits.arpa.gz --order 2");
    assert!(scratch.read("digits.arpa.gz").starts_with(b"\x1f\x8b"));
    assert_eq!(wer(&scratch, "held --lm digits.arpa.gz"), with_model);
    scratch.fails("features long.wav --out -", 1, &["standard output"]);
    scratch.fails("lm held --out held/text", 1, &["was not overwritten"]);

    scratch.succeeds("align run held --out ali");
    let (ctm, text) = (scratch.text("ali/words.ctm"), scratch.text("held/text"));
    assert!(
        ctm.lines()
            .map(|line| line.split(' ').nth(4).unwrap())
            .eq(text.lines().flat_map(|line| line.split(' ').skip(1)))
    );
    assert!(
        scratch
            .text("ali/symbols.txt")
            .starts_with("<blank> 0\n<space> 1\ne 2\n")
    );
    assert!(
        scratch
            .text("ali/alignments.txt")
            .split_whitespace()
            .all(|label| label != "0" && label != "1")
    );
    scratch.succeeds("train held --alignments ali --out frames --hidden 32 --epochs 10 --lr 0.01");
    let scores = json(&scratch, "eval frames held --alignments ali/alignments.txt");
    assert!(
        scores["frame_accuracy"].as_f64().unwrap()
            > scores["majority_accuracy"].as_f64().unwrap() + 0.2,
        "{scores}"
    );
}

#[test]
fn pieces_and_phones_are_learnt() {
    let lexicon = ";;; digits\nZERO Z IH R OW\nZERO(2) Z IY R OW\nONE W AH N\nTOO T UW\nTWO T UW\nTHREE TH R IY\nFOUR F AO R\nFIVE F AY V\n\
        SIX 1.0 S IH K S\nSEVEN S EH V AH N\nEIGHT EY T\nNINE N AY N\n";
    for flags in ["--units bpe --config few.toml", "--lexicon lexicon"] {
        let (scratch, ..) = with_held_out();
        scratch.write("few.toml", "[output]\npieces = 36\n");
        scratch.write("lexicon", lexicon);
        scratch.succeeds(&format!("train --out run --epochs 12 {flags}"));
        std::fs::remove_file(scratch.path("lexicon")).unwrap();
        assert!(wer(&scratch, "held") < 0.2, "{flags}");
    }
}

#[test]
fn a_stream_gives_words_before_its_end_and_the_same_as_its_file() {
    let (scratch, samples) = with_held_out();
    scratch.write("deltas.toml", "[features]\ndeltas = 2\n");
    scratch.succeeds("train --out run --unidirectional --epochs 14 --config deltas.toml");
    scratch.succeeds("lm held --out held.arpa");
    let long = wer(&scratch, "long.csv");
    assert!(long < 0.25, "{long}");
    scratch.write(
        "silence.wav",
        [&scratch.read("long.wav")[..44], &vec![0; samples.len()]].concat(),
    );
    assert_eq!(
        scratch.succeeds("transcribe run silence.wav").out,
        "silence.wav\t\n"
    );
    let start = |flags: &str| {
        scratch
            .command(&format!("transcribe run - {flags}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };

    let (mut child, (early, late)) = (start("--rate 8000"), samples.split_at(48_001));
    let (mut input, mut output, mut first) = (
        child.stdin.take().unwrap(),
        child.stdout.take().unwrap(),
        [0; 7],
    );
    input.write_all(early).unwrap();
    output.read_exact(&mut first).unwrap();
    input.write_all(late).unwrap();
    drop(input);
    let line = std::io::read_to_string(first.chain(output)).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(
        line.replace("stdin", "long.wav"),
        scratch.succeeds("transcribe run long.wav").out
    );

    // The short one goes through a batch as a file, and the long one does not.
    let short = format!(
        "held/{}.flac",
        spoken_digits().find(|clip| clip.held_out).unwrap().id
    );
    for name in ["long.wav", &short] {
        let mut child = start("--json --lm held.arpa");
        child
            .stdin
            .take()
            .unwrap()
            .write_all(&scratch.read(name))
            .unwrap();
        let lines = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
        assert!(last["words"][0]["end"].as_f64().unwrap() > 0.0);
        assert_eq!(
            last["words"],
            json(&scratch, &format!("transcribe run {name} --lm held.arpa"))["words"]
        );
    }
}
