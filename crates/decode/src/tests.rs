//! Search, language models and alignment, against exhaustive sums where there are any.

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

/// `_` is the blank.
const LETTERS: &str = "_ abt";

fn alphabet(letters: &str) -> Alphabet {
    let symbol = |letter: char| {
        if letter == ' ' {
            (String::new(), Role::First)
        } else {
            (letter.into(), Role::Inside)
        }
    };
    Alphabet::new(letters.chars().map(symbol).collect(), 0)
}

/// Each frame lists its letters, the likeliest first. The others are all but impossible.
fn scores(frames: &[&str]) -> Vec<f32> {
    let score = |frame: &str, letter| {
        frame
            .find(letter)
            .map_or(-30.0, |rank| -0.5 - 0.4 * rank as f32)
    };
    frames
        .iter()
        .flat_map(|frame| LETTERS.chars().map(|letter| score(frame, letter)))
        .collect()
}

fn text(decoder: &Decoder, scores: &[f32]) -> String {
    Vec::from_iter(
        decoder
            .decode(scores)
            .unwrap()
            .into_iter()
            .map(|word| word.text),
    )
    .join(" ")
}

fn estimated(sentences: &[impl AsRef<str>], order: usize) -> LanguageModel {
    let mut arpa = Vec::new();
    write_arpa(sentences, order, &mut arpa).unwrap();
    LanguageModel::from_arpa(String::from_utf8(arpa).unwrap().lines()).unwrap()
}

/// Each path's classes after merging runs and dropping blanks, with its log-probability.
fn paths(scores: &[f32], classes: usize) -> impl Iterator<Item = (Vec<usize>, f64)> {
    let frames = scores.len() / classes;
    (0..classes.pow(frames as u32)).map(move |number| {
        let mut path =
            Vec::from_iter((0..frames).map(|frame| number / classes.pow(frame as u32) % classes));
        let score = path
            .iter()
            .enumerate()
            .map(|(frame, class)| f64::from(scores[frame * classes + class]))
            .sum();
        path.dedup();
        path.retain(|&class| class != 0);
        (path, score)
    })
}

#[test]
fn a_model_and_a_lexicon_overrule_close_calls_and_not_clear_ones() {
    let search = |model, lexicon| {
        Decoder::beam(
            alphabet(LETTERS),
            Search {
                model,
                lexicon,
                ..Search::default()
            },
        )
    };
    let close = scores(&["a", " ", "tb", "a", "t"]);
    let clear = scores(&["a", " ", "t", "a", "t"]);
    let with_model = search(Some(estimated(&["a bat", "a bat", "tab"], 2)), None);
    assert_eq!(
        [
            text(&search(None, None), &close),
            text(&with_model, &close),
            text(&with_model, &clear)
        ],
        ["a tat", "a bat", "a tat"]
    );

    let homophones = || {
        Some(
            [("a", "a"), ("ball", "bat"), ("bawl", "bat")]
                .map(|(word, spelling)| (word.into(), spelling.into()))
                .into(),
        )
    };
    assert_eq!(text(&search(None, homophones()), &close), "a ball");
    assert_eq!(
        text(
            &search(Some(estimated(&["a bawl", "ball"], 2)), homophones()),
            &close
        ),
        "a bawl"
    );
    assert_eq!(
        text(&search(None, homophones()), &scores(&["t", "b", " ", "a"])),
        "a"
    );
}

#[test]
fn words_have_their_frames_and_settle_after_a_pause() {
    let scores = scores(&["_", "a", "ta", "t", "_", "_", "_", "_", "_", "b"]);
    let search = Search {
        model: Some(estimated(&["at b", "a b"], 3)),
        ..Search::default()
    };
    for decoder in [
        Decoder::greedy(alphabet(LETTERS).pause(2)),
        Decoder::beam(alphabet(LETTERS).pause(2), search),
    ] {
        let mut decoding = decoder.start();
        let (settled, rest) = (decoding.push(&scores).unwrap(), decoding.finish());
        let spans = |words: &[Word]| {
            Vec::from_iter(
                words
                    .iter()
                    .map(|word| (word.text.clone(), word.first_frame, word.last_frame)),
            )
        };
        assert_eq!(
            [spans(&settled), spans(&rest)],
            [[("at".into(), 1, 3)], [("b".into(), 9, 9)]]
        );
        assert!((settled[0].confidence - (-0.5f32).exp()).abs() < 1e-6);
    }
}

#[test]
fn back_off_follows_the_arpa_rules() {
    let arpa = "a \\data\\ comment\n\\data\\\nngram 1=4\nngram  2 = 1\nngram 3=1\n\n\\1-grams:\n-99 <s> -0.5\n-1 </s>\n-0.25 a -0.125\n-2 <UNK>\n\
        \\2-grams:\n-0.75\t<s> a\t-4\n\\3-grams:\n-3 a a a\n\\end\\";
    let model = LanguageModel::from_arpa(arpa.lines()).unwrap();
    for (sentence, expected) in [
        ("", -1.5),
        ("a", -5.875),
        ("z", -3.5),
        ("a a a", -0.75 - 4.375 - 3.0 - 1.125),
    ] {
        assert!(
            (model.score(sentence) - expected).abs() < 1e-5,
            "{sentence}"
        );
    }
    for (from, to, message) in [
        ("\\end\\", "", "line 15: the file is cut short"),
        (
            "ngram 1=4",
            "ngram 1=5",
            "line 12: there are 4 1-grams, but the header declares 5",
        ),
        (
            "a \\data\\ comment",
            "iARPA",
            "line 1: it is IRSTLM's iARPA",
        ),
        ("-3 a a a", "-3 a b a", "line 15: \"b\" is not among"),
        ("-1 </s>", "NaN </s>", "line 9: expected a logarithm"),
        ("\n\\data\\", "", "not an ARPA model"),
    ] {
        let error = LanguageModel::from_arpa(arpa.replace(from, to).lines())
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_wide_beam_finds_the_most_probable_spelling(scores in vec(-3.0f32..0.0, 18)) {
        let mut totals = HashMap::<String, f64>::new();
        for (path, score) in paths(&scores, 3) {
            *totals.entry(path.iter().map(|&class| ['_', 'a', 'b'][class]).collect()).or_default() += score.exp();
        }
        let found = text(&Decoder::beam(alphabet("_ab"), Search { width: 200, ..Search::default() }), &scores);
        prop_assert!(totals.values().all(|&total| total <= totals[&found] * 1.000_01));
    }

    #[test]
    fn words_do_not_depend_on_how_frames_are_divided(scores in vec(-9.0f32..0.0, 300), at_once in 1..20usize) {
        let search = Search { model: Some(estimated(&["a bat", "at a tab"], 3)), width: 6, ..Search::default() };
        for decoder in [Decoder::greedy(alphabet(LETTERS).pause(2)), Decoder::beam(alphabet(LETTERS).pause(2), search)] {
            let mut decoding = decoder.start();
            let mut words = Vec::from_iter(scores.chunks(5 * at_once).flat_map(|block| decoding.push(block).unwrap()));
            words.extend(decoding.finish());
            prop_assert!(words.is_sorted_by(|left, right| left.last_frame < right.first_frame));
            prop_assert_eq!(words, decoder.decode(&scores).unwrap());
        }
    }

    #[test]
    fn every_context_of_an_estimate_sums_to_one(sentences in vec("([a-e] ){0,6}", 1..60), order in 1..5usize, context in "([a-f] ){0,4}") {
        let model = estimated(&sentences, order);
        let state = context.split_whitespace().fold(model.start(), |state, word| model.step(state, model.id(word)).1);
        let total: f32 = model.words().chain(["</s>", "<unk>"]).map(|word| model.step(state, model.id(word)).0.exp()).sum();
        prop_assert!((total - 1.0).abs() < 1e-4, "{total}");
    }

    #[test]
    fn an_alignment_is_the_best_path_of_its_transcript(scores in vec(-3.0f32..0.0, 15), target in vec(1..3usize, 0..5)) {
        let best = paths(&scores, 3).filter(|(path, _)| *path == target).map(|(_, score)| score).reduce(f64::max);
        let found = align(&scores, 3, 0, &target).ok().map(|tokens| {
            let class = |frame| tokens.iter().find(|token| (token.first_frame..=token.last_frame).contains(&frame)).map_or(0, |token| token.class);
            (0..5).map(|frame| f64::from(scores[3 * frame + class(frame)])).sum::<f64>()
        });
        prop_assert_eq!(found, best);
    }
}
