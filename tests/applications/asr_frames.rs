//! Frame labels on archives.

use refrain_audio::kaldi::{write_matrix_header, write_matrix_values};
use refrain_audio::{Extractor, FeatureConfig, Features, Listing, Reading, extract_all};

use crate::scratch::{Scratch, noise};

/// The Kaldi folder `name`, of 13 features that each class has at its own random place. Utterances
/// have 100 frames, and run through the classes in turn. Returns the alignments.
fn generate(
    scratch: &Scratch,
    name: &str,
    utterances: std::ops::Range<usize>,
    classes: usize,
) -> String {
    let (mut archive, mut script, mut alignments) = (Vec::new(), String::new(), String::new());
    for utterance in utterances {
        let labels =
            Vec::from_iter((0..100).map(|frame| (utterance * 100 + frame) * 7919 % classes));
        let value = |(frame, label), column| {
            (noise(label, column, 0) + 0.02 * noise(utterance, frame, column)) as f32
        };
        script += &format!(
            "u{utterance} a.ark:{}\n",
            archive.len() + format!("u{utterance} ").len()
        );
        write_matrix_header(&mut archive, &format!("u{utterance}"), 100, 13).unwrap();
        let values = labels
            .iter()
            .copied()
            .enumerate()
            .flat_map(|frame| (0..13).map(move |column| value(frame, column)));
        write_matrix_values(&mut archive, &Vec::from_iter(values)).unwrap();
        alignments += &format!(
            "u{utterance}{}\n",
            String::from_iter(labels.iter().map(|label| format!(" {label}")))
        );
    }
    scratch.write(&format!("{name}/a.ark"), archive);
    scratch.write(&format!("{name}/feats.scp"), script);
    alignments
}

fn matrices(scratch: &Scratch, name: &str) -> Vec<Features> {
    let utterances = Listing::read(scratch.path(name), Reading::default())
        .unwrap()
        .utterances;
    let all = extract_all(
        &utterances,
        &Extractor::new(&FeatureConfig::default()).unwrap(),
        f64::INFINITY,
        || (),
    );
    all.into_iter()
        .map(|matrix| matrix.unwrap().unwrap())
        .collect()
}

#[test]
fn a_small_rnn_learns_8845_classes() {
    let scratch = Scratch::new("refrain-asr");
    scratch.write(
        "ali",
        generate(&scratch, "train", 0..900, 8845) + &generate(&scratch, "test", 900..910, 8845),
    );
    scratch.succeeds("train train --loss frame --alignments ali --classes 8845 --out run --cell rnn --unidirectional --layers 1 --hidden 32 --batch-size 8 --lr 0.03 --epochs 4");
    let scores: serde_json::Value = serde_json::from_str(
        &scratch
            .succeeds("eval run test --alignments ali --json")
            .out,
    )
    .unwrap();
    assert!(
        scores["frames"] == 1000 && scores["frame_accuracy"].as_f64().unwrap() > 0.8,
        "{scores}"
    );
}

#[test]
fn posteriors_sum_to_one_and_likelihoods_divide_by_the_priors() {
    let scratch = Scratch::new("refrain-asr");
    scratch.write(
        "ali",
        generate(&scratch, "data", 0..4, 5).replace(" 4", " 3"),
    );
    scratch.succeeds("train data --valid data --alignments ali --classes 5 --stack 3 --out run --hidden 4 --epochs 1");
    scratch.succeeds("posteriors run data --out p.ark");
    scratch.succeeds("posteriors run data --out l.ark --likelihoods");
    let [posteriors, likelihoods] =
        ["p.ark", "l.ark"].map(|name| matrices(&scratch, name).remove(3));
    assert_eq!((posteriors.frames(), posteriors.width()), (100, 5));
    for (posterior, likelihood) in posteriors.rows().zip(likelihoods.rows()) {
        assert!((posterior.iter().map(|score| score.exp()).sum::<f32>() - 1.0).abs() < 1e-5);
        for (class, prior) in [0.2, 0.2, 0.2, 0.4, 1.0].into_iter().enumerate() {
            assert!(((posterior[class] - likelihood[class]).exp() - prior).abs() < 1e-5);
        }
    }
    scratch.fails(
        "posteriors run data --out data/a.ark",
        1,
        &["was not overwritten"],
    );
    scratch.write("data/text", "u0 a\n");
    scratch.fails(
        "posteriors run data/a.ark --out data/text",
        1,
        &["was not overwritten"],
    );
    scratch.fails("transcribe run data", 1, &["--loss frame"]);
    scratch.fails("eval run data", 1, &["--alignments"]);

    // Audio needs the settings that made the archives.
    scratch.write(
        "clip.flac",
        refrain_assets::spoken_digits().next().unwrap().audio,
    );
    scratch.fails(
        "posteriors run clip.flac --out c.ark",
        1,
        &["clip.flac", "settings are not known"],
    );
    scratch.write("data/conf/mfcc.conf", "--use-energy=false\n");
    scratch.succeeds("train data --alignments ali --out known --hidden 4 --epochs 1");
    scratch.succeeds("posteriors known clip.flac --out c.ark");
    assert_eq!(matrices(&scratch, "c.ark")[0].width(), 4);
}

#[test]
fn alignments_a_little_off_are_trimmed_and_others_are_named() {
    let scratch = Scratch::new("refrain-asr");
    let alignments = generate(&scratch, "data", 0..10, 5);
    let with = |frames| {
        scratch.write(
            "ali",
            format!(
                "u0{}\n{}",
                " 1".repeat(frames),
                alignments.split_once('\n').unwrap().1
            ),
        )
    };
    let train = |run: usize| {
        format!("train data --valid data --alignments ali --out run{run} --hidden 4 --epochs 1")
    };
    for (frames, scored) in [(98, "998"), (102, "1000")] {
        with(frames);
        scratch.succeeds(&train(frames));
        assert!(
            scratch
                .succeeds(&format!("eval run{frames} data --alignments ali"))
                .out
                .contains(&format!("of {scored} frames"))
        );
    }
    with(150);
    scratch.fails(&train(0), 1, &["ali: u0 has 150 labels for 100 frames"]);
    with(100);
    scratch.fails(
        &format!("{} --classes 4", train(0)),
        1,
        &["u1 has the label 4"],
    );
    scratch.fails("train data --loss frame", 1, &["--alignments"]);
    scratch.write("ali", alignments.split_once('\n').unwrap().1);
    assert!(
        scratch
            .succeeds(&train(1))
            .err
            .contains("skipping a bad entry: u0")
    );
}

#[test]
fn alignments_beside_a_kaldi_model_must_be_known_to_be_pdf_ids() {
    let scratch = Scratch::new("refrain-asr");
    let pdfs = generate(&scratch, "data", 0..10, 5);
    let train = |flags| format!("train data --hidden 4 --epochs 1 --alignments {flags}");
    scratch.write("exp/final.mdl", "");
    scratch.write("exp/ali.1.gz", pdfs.replace(" 0", " 5"));
    for flags in ["exp", "exp/ali.1.gz", "exp --classes 3"] {
        scratch.fails(&train(flags), 1, &["ali.1.gz", "ali-to-pdf", "--classes"]);
    }
    scratch.succeeds(&train("exp --classes 6 --out told"));
    scratch.write("exp/ali.1.gz", pdfs);
    scratch.succeeds(&train("exp --out from-zero"));
}
