use std::io::Write;
use std::process::Stdio;

use refrain_assets::question_pairs;
use serde_json::Value;

use crate::scratch::Scratch;

const SMALL: &str = "--epochs 2 --hidden 8 --threads 2";

/// A folder with `train.csv` and `held.csv`, from the sample.
pub fn with_pairs(training: usize) -> Scratch {
    let scratch = Scratch::new("refrain-pairs");
    for (name, held_out, count) in [
        ("train.csv", false, training),
        ("held.csv", true, usize::MAX),
    ] {
        let pairs = question_pairs()
            .filter(|pair| pair.held_out == held_out)
            .take(count);
        let rows = pairs.map(|pair| {
            format!(
                "{},\"{}\",\"{}\",{}\n",
                pair.id,
                pair.left,
                pair.right,
                u8::from(pair.is_duplicate)
            )
        });
        scratch.write(
            name,
            "id,question1,question2,is_duplicate\n".to_owned() + &rows.collect::<String>(),
        );
    }
    scratch
}

pub fn rows(text: &str) -> Vec<Vec<String>> {
    let records = csv::Reader::from_reader(text.as_bytes()).into_records();
    records
        .map(|record| record.unwrap().iter().map(String::from).collect())
        .collect()
}

fn probabilities(scratch: &Scratch, run: &str, pairs: &[[&str; 2]]) -> Vec<String> {
    let lines = pairs
        .iter()
        .map(|[left, right]| format!("{}\n", serde_json::json!({ "text1": left, "text2": right })));
    scratch.write("asked.jsonl", lines.collect::<String>());
    rows(&scratch.succeeds(&format!("predict {run} asked.jsonl")).out)
        .into_iter()
        .map(|row| row[1].clone())
        .collect()
}

fn piped(scratch: &Scratch, arguments: &str, input: &str) -> String {
    let mut child = scratch
        .command(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn the_sample_trains_a_model_that_beats_word_overlap() {
    let scratch = with_pairs(0);
    let trained = scratch.succeeds("train --epochs 5 --hidden 24");
    assert!(trained.err.contains("synthetic"));
    let next = trained.out.lines().last().unwrap();
    assert_eq!(
        rows(&scratch.succeeds(&next[next.find("predict").unwrap()..]).out).len(),
        10
    );

    let scores: Value = serde_json::from_str(
        &scratch
            .succeeds("eval runs/pairs/model.safetensors held.csv --json")
            .out,
    )
    .unwrap();
    let number = |pointer| scores.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(
        number("/accuracy") > 0.85 && number("/baselines/word_overlap/accuracy") < 0.7,
        "{scores}"
    );
    assert!(
        number("/auc") > 0.9
            && number("/f1") > 0.85
            && number("/log_loss") < 0.5
            && number("/baselines/majority/accuracy") < 0.6
    );
    assert!(
        trained
            .out
            .contains(&format!("accuracy {:.2}%", 100.0 * number("/accuracy")))
    );

    scratch.succeeds("predict runs/pairs held.csv --out scores.csv");
    assert!(
        scratch
            .text("scores.csv")
            .starts_with("id,probability,is_duplicate\n")
    );
    let (predicted, held) = (
        rows(&scratch.text("scores.csv")),
        rows(&scratch.text("held.csv")),
    );
    let right = predicted
        .iter()
        .zip(&held)
        .filter(|(ours, theirs)| ours[0] == theirs[0] && ours[2] == theirs[3]);
    assert_eq!(
        (right.count() as f64 / held.len() as f64, held.len() as f64),
        (number("/accuracy"), number("/count"))
    );
    assert!(
        predicted
            .iter()
            .all(|row| (row[1].parse::<f64>().unwrap() >= number("/threshold")) == (row[2] == "1"))
    );
    let report = scratch.text("runs/pairs/report.html");
    assert!(
        [
            "Precision and recall",
            "Calibration",
            "most confident mistakes"
        ]
        .iter()
        .all(|part| report.contains(part))
    );
}

#[test]
fn every_model_scores_every_row_and_searches_with_the_same_scores() {
    let (scratch, long) = (with_pairs(300), "word ".repeat(300));
    let questions = [
        "n/a",
        "???",
        "भारत की राजधानी क्या है?",
        long.trim(),
        "=1+1",
        "How do I learn to swim, \"really\"?",
    ];
    let mut pairs: Vec<[&str; 2]> = questions
        .iter()
        .map(|question| ["How can I learn?", question])
        .collect();
    pairs.extend([["", ""], ["", "Why?"], [questions[5], "How can I learn?"]]);
    scratch.write("list.txt", questions.join("\n"));
    for model in ["concat", "pooled", "aligned"] {
        let trained = scratch.succeeds(&format!(
            "train train.csv --model {model} --out {model} {SMALL}"
        ));
        assert!(!trained.err.contains("warning"), "{}", trained.err);
        let scores = probabilities(&scratch, model, &pairs);
        assert!(
            scores.len() == 9
                && scores
                    .iter()
                    .all(|score| (0.0..=1.0).contains(&score.parse::<f64>().unwrap()))
        );
        assert!(scores[5] == scores[8] && scores[5] != scores[4], "{model}");
        assert_eq!(probabilities(&scratch, model, &pairs[5..6])[0], scores[5]);
        assert!(
            scratch
                .succeeds(&format!("search {model} list.txt"))
                .err
                .contains("cut 1 long question")
        );

        let hits = rows(&piped(
            &scratch,
            &format!("search {model} list.txt --query - --top 9"),
            "How can I learn?\n",
        ));
        assert!(
            hits.len() == 6
                && hits.is_sorted_by(|a, b| a[5] >= b[5])
                && hits.iter().any(|hit| hit[4] == "'=1+1")
        );
        assert!(
            hits.iter()
                .all(|hit| hit[5] == scores[hit[3].parse::<usize>().unwrap() - 1]),
            "{model}: {hits:?}"
        );
    }
}

#[test]
fn search_finds_others_and_reuses_its_encodings_until_they_are_stale() {
    let scratch = with_pairs(300);
    scratch.succeeds(&format!("train train.csv --out run {SMALL}"));
    let search = "search run train.csv --top 2 --index kept";
    let (first, second) = (scratch.succeeds(search), scratch.succeeds(search));
    assert!(
        first.err.contains("kept the encoded") && second.err.is_empty() && first.out == second.out
    );
    let hits = rows(&first.out);
    assert!(
        hits.len() > 1000
            && hits
                .chunks(2)
                .all(|two| two[0][0] == two[1][0] && two.iter().all(|hit| hit[0] != hit[3]))
    );

    scratch.succeeds("train --out run --resume --epochs 9");
    let retrained = scratch.succeeds(search);
    assert!(
        retrained.out != first.out
            && retrained.out == scratch.succeeds("search run train.csv --top 2").out
    );
    assert!(
        scratch
            .succeeds("search run held.csv --index kept --query why")
            .err
            .contains("kept the encoded")
    );
    for precious in [
        "held.csv",
        "run/model.safetensors",
        "run/checkpoint.safetensors",
    ] {
        scratch.fails(
            &format!("search run train.csv --index {precious}"),
            1,
            &["not a Refrain search index", "not overwritten"],
        );
    }
}

#[test]
fn a_model_keeps_the_first_vectors_and_tells_unknown_words_apart() {
    let scratch = with_pairs(300);
    scratch.write(
        "words.vec",
        "5 3\nzebra 1 2 3\nquagga 1 2 3\nokapi 1 2 3\ntapir 1 2 3\nhow 0.5 -0.25 2\n",
    );
    let table = |run: &str| {
        let weights = candle_core::safetensors::load(
            scratch.path(run).join("model.safetensors"),
            &candle_core::Device::Cpu,
        )
        .unwrap();
        weights["word_embeddings.weight"].to_vec2::<f32>().unwrap()
    };
    for (mode, is_kept) in [("frozen", true), ("trainable", false)] {
        let said = scratch.succeeds(&format!("train train.csv --vectors words.vec --max-vectors 2 --embedding {mode} --out {mode} {SMALL}")).err;
        assert!(said.contains("warning: the vectors cover"), "{said}");
        assert_eq!(table(mode).contains(&vec![0.5, -0.25, 2.0]), is_kept);
        assert_eq!(
            table(mode)
                .iter()
                .filter(|row| **row == [1.0, 2.0, 3.0])
                .count(),
            2
        );
    }
    let scores = probabilities(
        &scratch,
        "frozen",
        &[
            ["zebra", "okapi"],
            ["quagga", "okapi"],
            ["okapi", "zebra"],
            ["tapir", "zebra"],
        ],
    );
    assert!(
        scores[0] == scores[1] && scores[2] != scores[3],
        "{scores:?}"
    );

    scratch.write("words.vec", "how 1 2 4\n");
    scratch.fails(
        "train --out frozen --resume",
        1,
        &["1 vector file with changed contents"],
    );
}

#[test]
fn each_tokenizer_repeats_from_its_config_and_can_be_fine_tuned() {
    let scratch = with_pairs(200);
    scratch.write(
        "tokenizer.json",
        r#"{"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "How": 1}, "unk_token": "[UNK]"}}"#,
    );
    for (run, flags) in [
        ("a", "--units bpe --layers 2"),
        ("b", "--tokenizer tokenizer.json --model aligned"),
        (
            "c",
            "--normalizer quora --model concat --layers 2 --max-tokens 9",
        ),
    ] {
        scratch.succeeds(&format!("train train.csv --out {run} {flags} {SMALL}"));
        scratch.succeeds(&format!(
            "train --config {run}/config.toml --out {run}-again"
        ));
        assert!(
            scratch.read(&format!("{run}/model.safetensors"))
                == scratch.read(&format!("{run}-again/model.safetensors"))
        );
        scratch.succeeds(&format!(
            "train train.csv --init {run} --out {run}-tuned --epochs 1 --lr 1e-30 --freeze lstm"
        ));
        let [before, after] = [run, &format!("{run}-tuned")]
            .map(|run| probabilities(&scratch, run, &[["How so?", "Why so?"]]));
        assert_eq!(before, after);
    }
    scratch.fails(
        "train train.csv --init a --model concat",
        1,
        &["model.kind was \"pooled\""],
    );
}

#[test]
fn columns_are_remembered_and_faults_are_named() {
    let scratch = with_pairs(100);
    let renamed =
        scratch
            .text("train.csv")
            .replacen("question1,question2,is_duplicate", "old,new,same", 1);
    scratch.write(
        "tickets.csv",
        renamed.clone() + "=1+1,<script>,\"a,\n\"\"b\"\"\",\n",
    );
    scratch.fails("train tickets.csv", 1, &["tickets.csv", "--columns"]);
    scratch.fails("train tickets.csv --columns old", 2, &["--columns"]);
    let said = scratch
        .succeeds(&format!(
            "train tickets.csv --columns old,new,same --out run {SMALL}"
        ))
        .err;
    assert!(
        said.contains("skipping 1 pair without a label, on line 102"),
        "{said}"
    );
    let predicted = rows(&scratch.succeeds("predict run tickets.csv held.csv").out);
    assert_eq!(
        (predicted[100][0].as_str(), predicted.len()),
        ("'=1+1", 101 + 900)
    );
    assert!(
        scratch
            .succeeds("eval run tickets.csv")
            .out
            .contains("word overlap")
    );

    assert!(
        scratch
            .succeeds("search run tickets.csv --query <script>")
            .out
            .contains("query_id")
    );
    scratch.write("scores.csv", "earlier");
    scratch.write("ragged.csv", renamed.clone() + "1,2\n");
    scratch.fails(
        "predict run ragged.csv --out scores.csv",
        1,
        &["ragged.csv, line 102"],
    );
    assert!(
        scratch.text("scores.csv") == "earlier"
            && scratch.path("").read_dir().unwrap().all(|entry| !entry
                .unwrap()
                .file_name()
                .to_string_lossy()
                .ends_with(".partial"))
    );
    scratch.fails(
        "predict run held.csv --out held.csv",
        1,
        &["not overwritten"],
    );
    scratch.write("odd.csv", renamed + "1,a,b,maybe\n");
    scratch.fails("eval run odd.csv", 1, &["odd.csv, line 102", "maybe"]);
    scratch.write("few.csv", "q1,q2,label\na,b,1\nc,d,0\ne,f,0\n");
    assert!(
        scratch
            .succeeds("train few.csv --epochs 1")
            .err
            .contains("all have one label")
    );
    scratch.write("same.csv", "q1,q2,label\na,b,0\nc,d,0\n");
    scratch.fails("train same.csv", 1, &["0 of 2 are duplicates"]);
}

#[test]
fn normalize_gives_a_line_for_each_line() {
    let (scratch, input) = (Scratch::new("refrain-pairs"), "What’s 5k?\r\n\nWhat's 5k?");
    assert_eq!(
        piped(&scratch, "normalize", input),
        "what is 5k ?\n\nwhat is 5k ?\n"
    );
    assert_eq!(
        piped(&scratch, "normalize --normalizer quora", input),
        "what s 5000\n\nwhat is 5000\n"
    );
}
