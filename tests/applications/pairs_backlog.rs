//! Pairs with a sentence encoder, without negatives, or with scores and classes; clusters and vectors.

use std::collections::BTreeSet;

use rand::seq::{IndexedRandom, SliceRandom};
use refrain_tensor::Seed;

use crate::asr_decoding::json;
use crate::encoders::write_bert;
use crate::pairs::{rows, with_pairs};
use crate::scratch::Scratch;

/// Headless rows of two texts of five words, with what `label` makes of how many they share. The
/// first text of every other pair has a sixth.
fn shared_words(count: u64, first: u64, label: fn(usize, bool) -> String) -> String {
    let row = |index: u64| {
        let (mut words, mut rng) = (
            Vec::from_iter(('a'..='t').map(|own| format!("w{own}"))),
            Seed::new(index).rng(),
        );
        words.shuffle(&mut rng);
        let (shared, has_more) = (
            *[0, 1, 2, 3, 4].choose(&mut rng).unwrap(),
            index.is_multiple_of(2),
        );
        let (left, right) = (
            words[..5].join(" "),
            words[5 - shared..10 - shared].join(" "),
        );
        let [before, after] = if has_more {
            ["more ", ""]
        } else {
            ["", " more"]
        };
        format!(
            "{before}{left},{right}{after},{}\n",
            label(shared, has_more)
        )
    };
    (first..first + count).map(row).collect()
}

#[test]
fn graded_scores_are_learned_from_a_file_without_a_header() {
    let scratch = Scratch::new("refrain-pairs");
    let score = |shared, _| format!("{}", 1.5 + 2.0 * shared as f64);
    scratch.write("train.csv", shared_words(400, 0, score));
    scratch.write("test.csv", shared_words(100, 400, score));
    scratch.succeeds("train train.csv --out run --hidden 8 --epochs 8 --folds 2");
    let scores = json(&scratch, "eval run test.csv");
    assert!(
        scores["count"] == 100
            && ["pearson", "spearman"]
                .iter()
                .all(|own| scores[own].as_f64().unwrap() > 0.9),
        "{scores}"
    );
    let said = rows(&scratch.succeeds("predict run test.csv").out);
    let given = scratch.text("test.csv");
    let errors = given.lines().zip(&said).map(|(row, said)| {
        row.rsplit(',').next().unwrap().parse::<f64>().unwrap() - said[1].parse::<f64>().unwrap()
    });
    let rmse = (errors.map(|own| own * own).sum::<f64>() / 100.0).sqrt();
    assert!(
        rmse < 1.5 && (rmse - scores["rmse"].as_f64().unwrap()).abs() < 1e-4,
        "{rmse}"
    );
    scratch.write("coded.csv", scratch.text("train.csv") + "a b,c d,-999\n");
    scratch.fails(
        "train coded.csv --out other",
        1,
        &["line 401", "-999", "from 1.5 to 9.5"],
    );
    scratch.write("train.csv", scratch.text("train.csv") + "a b,c d,high\n");
    scratch.fails(
        "train train.csv --out other",
        1,
        &["train.csv", "line 401", "high", "number"],
    );
}

#[test]
fn classes_may_depend_on_the_order_of_a_pair() {
    let scratch = Scratch::new("refrain-pairs");
    let class = |shared, has_more| {
        ["Apart", "narrower", "wider"][usize::from(shared > 1) * (1 + usize::from(has_more))]
            .to_owned()
    };
    scratch.write(
        "train.csv",
        format!("text1,text2,label\n{}", shared_words(500, 0, class)),
    );
    scratch.write(
        "test.csv",
        format!(
            "text1,text2,label\n{}",
            shared_words(100, 500, class).to_lowercase()
        ),
    );
    scratch.succeeds("train train.csv --out run --hidden 8 --epochs 8");
    let scores = json(&scratch, "eval run test.csv");
    assert!(
        scores["accuracy"].as_f64().unwrap() > 0.9
            && scores["classes"]["wider"]["recall"].as_f64().unwrap() > 0.8,
        "{scores}"
    );
    let said = BTreeSet::from_iter(
        rows(&scratch.succeeds("predict run test.csv").out)
            .into_iter()
            .map(|own| own[1].clone()),
    );
    assert!(said.iter().eq(["Apart", "narrower", "wider"]));
    scratch.write("new.csv", "text1,text2,label\na,b,equal\n");
    scratch.fails("eval run new.csv", 1, &["new.csv", "line 2", "equal"]);
    scratch.fails("cluster run test.csv", 1, &["classes"]);
}

#[test]
fn duplicates_alone_train_and_their_score_says_what_it_means() {
    let scratch = with_pairs(1500);
    let all = rows(&scratch.text("train.csv"));
    let merged = all
        .iter()
        .filter(|own| own[3] == "1")
        .map(|own| format!("\"{}\",\"{}\"\n", own[1], own[2]));
    let merged = String::from_iter(merged);
    scratch.write("merged.csv", format!("question1,question2\n{merged}"));
    let printed = scratch.succeeds("train merged.csv --out run --hidden 16");
    assert!(
        printed.err.contains("taken for a duplicate") && printed.out.contains("look-alikes"),
        "{}",
        printed.out
    );
    let scores = json(&scratch, "eval run held.csv");
    assert!(scores["auc"].as_f64().unwrap() > 0.7, "{scores}");
    // A column that may be the label under another name is not passed over.
    scratch.write(
        "verdicts.csv",
        format!(
            "question1,question2,verdict\n{}",
            merged.replace('\n', ",0\n")
        ),
    );
    scratch.fails(
        "train verdicts.csv --out other",
        1,
        &["no label column", "verdict"],
    );
}

#[test]
fn an_encoder_is_kept_in_the_model_and_few_labels_do_not_spoil_it() {
    let scratch = with_pairs(150);
    write_bert(&scratch);
    scratch.succeeds("train train.csv --encoder encoder --out run --hidden 8");
    std::fs::remove_dir_all(scratch.path("encoder")).unwrap();
    let scores = json(&scratch, "eval run held.csv");
    let [own, alone] =
        [&scores, &scores["baselines"]["encoder"]].map(|own| own["accuracy"].as_f64().unwrap());
    assert!(alone > 0.5 && own >= alone, "{scores}");
    scratch.succeeds("train train.csv --init run --out tuned --epochs 1");
    scratch.fails("export run --out model.onnx", 1, &["encoder"]);

    scratch.write("unread.csv", "q1,q2\nลืมรหัส,😀\n");
    let unread = scratch.succeeds("predict run unread.csv");
    assert!(unread.out.ends_with(",0.000000,0\n") && unread.err.contains("lacks many tokens"));
    let search = "search run held.csv --top 2 --index kept.safetensors";
    let first = scratch.succeeds(search).out;
    assert_eq!(first, scratch.succeeds(search).out);
    let hit = &rows(&first)[0];
    scratch.write("pair.txt", format!("{}\n{}\n", hit[4], hit[1]));
    assert_eq!(
        rows(&scratch.succeeds("search run pair.txt").out)[0][5],
        hit[5]
    );

    scratch.write(
        "texts.txt",
        format!("{0}\n{1}\n{0}\n", hit[1], "word ".repeat(99)),
    );
    scratch.succeeds("embed run texts.txt --out vectors.npy");
    scratch.succeeds("embed run texts.txt --out vectors.parquet");
    let vectors = candle_core::Tensor::read_npy(scratch.path("vectors.npy"))
        .unwrap()
        .to_vec2::<f32>()
        .unwrap();
    assert!(vectors.len() == 3 && vectors[0] == vectors[2] && vectors[0] != vectors[1]);
    assert!((vectors[1].iter().map(|own| own * own).sum::<f32>() - 1.0).abs() < 1e-5);
}

#[test]
fn clusters_do_not_chain_and_copies_stay_together() {
    let scratch = Scratch::new("refrain-pairs");
    let label = |shared, _| u8::from(shared >= 3).to_string();
    scratch.write("train.csv", shared_words(800, 0, label).replace("more", ""));
    scratch.succeeds("train train.csv --out run --model aligned --hidden 8 --epochs 5");
    // Each text is a duplicate of the two before and after it.
    let words = Vec::from_iter(('a'..='t').map(|own| format!("w{own}")));
    let chain = String::from_iter(words.windows(5).map(|own| own.join(" ") + "\n"));
    scratch.write("list.txt", chain + &"The same\nthe  same\n".repeat(20));
    let all = rows(&scratch.succeeds("cluster run list.txt --threshold 0.5").out);
    assert_eq!(
        BTreeSet::from_iter(all.iter().map(|own| &own[2])).len(),
        all.len()
    );
    assert!(
        all.len() == 56
            && all[0][1] == "40"
            && all[0][2] == all[0][4]
            && ["4", "5"].contains(&&*all[40][1]),
        "{all:?}"
    );
    let apart = |own: &Vec<String>| {
        own[2]
            .parse::<usize>()
            .unwrap()
            .abs_diff(own[4].parse().unwrap())
    };
    assert!(all[40..].iter().all(|own| apart(own) <= 2), "{all:?}");
}

#[test]
fn labels_under_another_name_are_not_ignored_and_missing_texts_match_nothing() {
    let scratch = Scratch::new("refrain-pairs");
    let table = shared_words(60, 0, |shared, _| u8::from(shared > 2).to_string());
    scratch.write("train.csv", format!("old,new,dup?\n{table}"));
    let train = "train train.csv --out run --epochs 1 --hidden 8 --columns old,new";
    scratch.fails(train, 1, &["train.csv", "\"dup?\" seems to hold labels"]);
    scratch.succeeds(&format!("{train},dup?"));

    scratch.write("blank.csv", "id,old,new\n1,,\n2,wa,\n");
    let predicted = scratch.succeeds("predict run blank.csv").out;
    assert!(
        predicted.ends_with("1,0.000000,0\n2,0.000000,0\n"),
        "{predicted}"
    );
    scratch.write("list.csv", "id,text\n1,\n2,\n3,wa wb\n4,wa wb\n");
    let clusters = rows(&scratch.succeeds("cluster run list.csv").out);
    assert_eq!(
        Vec::from_iter(clusters.iter().map(|row| &*row[1])),
        ["2", "2", "1", "1"]
    );
}
