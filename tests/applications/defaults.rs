//! Default runs on small, repeated and uneven data. All of it is synthetic.

use refrain_assets::spoken_digits;
use refrain_audio::Audio;
use serde_json::Value;

use crate::formats::stored_for;
use crate::scratch::{Scratch, noise, parsed};

fn json(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.succeeds(&format!("{arguments} --json")).out).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn write_wav(scratch: &Scratch, name: &str, samples: impl IntoIterator<Item = f32>) {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 8000,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file = hound::WavWriter::create(scratch.path(name), spec).unwrap();
    samples
        .into_iter()
        .for_each(|sample| file.write_sample((sample * 32_767.0) as i16).unwrap());
    file.finalize().unwrap();
}

#[test]
fn a_few_cased_words_are_learned_and_found_between_pauses() {
    let scratch = Scratch::new("refrain-asr");
    let clips = Vec::from_iter(
        spoken_digits()
            .filter(|clip| ["one", "six", "seven"].contains(&clip.text))
            .take(45),
    );
    let mut manifest = String::from("path,text\n");
    for (index, clip) in clips.iter().enumerate() {
        scratch.write(&format!("{index}.flac"), clip.audio);
        let texts = [
            clip.text.into(),
            clip.text.to_uppercase() + ".",
            format!("¡{}!", clip.text),
        ];
        // Each recording is listed twice.
        manifest += &format!("{index}.flac,{}\n", texts[index % 3]).repeat(2);
    }
    scratch.write("train.csv", manifest);
    let trained = scratch.succeeds("train train.csv --out run --epochs 120 --hidden 32");
    assert!(
        trained.out.contains("The model has learned")
            && trained.out.contains("on 18 held-out utterances"),
        "{}",
        trained.out
    );
    assert!(!trained.err.contains("overlaps"), "{}", trained.err);
    assert_eq!(json(&scratch, "eval run train.csv")["wer"], 0.0);

    let hiss =
        |count: usize| (0..count).map(|step| 3e-4 * noise(step / 1000, step % 1000, 0) as f32);
    let (mut samples, mut spans) = (Vec::new(), Vec::new());
    for (clip, pause) in clips.iter().step_by(5).zip([1, 6, 2, 1, 9, 3, 1, 1, 4]) {
        samples.extend(vec![0.0; 8000 * pause]);
        let start = samples.len() as f64 / 8000.0;
        samples.extend(
            Audio::decode("clip", clip.audio)
                .unwrap()
                .samples()
                .iter()
                .map(|sample| 0.2 * sample),
        );
        spans.push((clip.text, start..samples.len() as f64 / 8000.0));
    }
    write_wav(
        &scratch,
        "long.wav",
        samples
            .iter()
            .zip(hiss(usize::MAX))
            .map(|(sample, hiss)| sample + hiss),
    );
    let heard = json(&scratch, "transcribe run long.wav");
    let words = heard["words"].as_array().unwrap();
    assert!(
        words
            .iter()
            .map(|word| word["word"].as_str().unwrap())
            .eq(spans.iter().map(|span| span.0)),
        "{heard}"
    );
    scratch.write(
        "long.csv",
        format!(
            "path,text\nlong.wav,{}.\n",
            heard["text"].as_str().unwrap().to_uppercase()
        ),
    );
    scratch.succeeds("align run long.csv --out aligned");
    for ((word, line), (_, span)) in words
        .iter()
        .zip(scratch.text("aligned/words.ctm").lines())
        .zip(&spans)
    {
        let aligned: f64 = line.split(' ').nth(2).unwrap().parse().unwrap();
        assert!(
            (span.start - 0.1..span.end).contains(&number(&word["start"]))
                && (span.start - 0.25..span.end).contains(&aligned),
            "{word} {line} {span:?}"
        );
    }
    for seconds in [1, 10] {
        write_wav(&scratch, "hiss.wav", hiss(8000 * seconds));
        assert_eq!(json(&scratch, "transcribe run hiss.wav")["text"], "");
    }

    let overlapping =
        scratch.succeeds("train train.csv --valid train.csv --as-written --epochs 1 --out other");
    assert!(
        overlapping
            .err
            .contains("overlaps the training data in 90 utterances")
    );
    assert!(
        overlapping.err.contains("with 9 words"),
        "{}",
        overlapping.err
    );
    let [plain, written] = ["", "--as-written"].map(|flag| {
        scratch
            .succeeds(&format!("lm train.csv --out - {flag}"))
            .out
    });
    assert!(!plain.contains("SIX.") && written.contains("SIX."));
}

#[test]
fn a_flipped_bit_in_a_checkpoint_leaves_the_model_as_it_is() {
    // The stored checkpoint has no digest, and that of the resumed run has one.
    for extension in ["", "--epochs 21"] {
        let scratch = stored_for("tagger");
        scratch.succeeds(&format!("train --out tagger --resume {extension}"));
        let (model, mut bytes) = (
            scratch.read("tagger/model.safetensors"),
            scratch.read("tagger/checkpoint.safetensors"),
        );
        let length = u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let header: Value = serde_json::from_slice(&bytes[8..8 + length]).unwrap();
        assert_eq!(
            header["__metadata__"]["refrain"]
                .as_str()
                .unwrap()
                .contains("digest"),
            !extension.is_empty()
        );
        bytes[8 + length + number(&header["best.out.weight"]["data_offsets"][0]) as usize + 3] ^=
            0x40;
        scratch.write("tagger/checkpoint.safetensors", bytes);
        scratch.fails(
            "train --out tagger --resume",
            1,
            &["checkpoint.safetensors", "damaged"],
        );
        assert_eq!(scratch.read("tagger/model.safetensors"), model);
    }
}

/// Two rivers that get the same rain and a third that is a hundredth of their size, with floods.
fn rivers() -> String {
    let mut table = String::from("site,time,size,rain,flow\n");
    for (site, size) in [1.0, 0.7, 0.01].into_iter().enumerate() {
        let mut store = 0.0;
        for day in 0..900 {
            let rain =
                (3.0 * noise(site / 2, day, 0)).exp() * f64::from(noise(site / 2, day, 1) > 0.6);
            store = 0.6 * store + rain;
            table += &format!(
                "{site},{day},{},{rain},{}\n",
                f64::ln(size),
                size * store * store * (1.0 + 0.6 * noise(site, day, 2))
            );
        }
    }
    table
}

#[test]
fn skewed_flows_keep_their_total_and_their_sign_at_every_site() {
    let scratch = Scratch::new("refrain-series");
    scratch.write("rivers.csv", rivers());
    let trained =
        scratch.succeeds("train rivers.csv --target flow --test-after 700 --hidden 16 --out run");
    assert!(
        trained.err.contains("of 3 sites") && trained.out.contains("Its median NSE is"),
        "{}{}",
        trained.err,
        trained.out
    );
    let scores = json(&scratch, "eval run rivers.csv");
    assert!(number(&scores["relative_bias"]).abs() < 0.1, "{scores}");
    assert!(
        scores["sites"]
            .as_object()
            .unwrap()
            .values()
            .all(|site| number(&site["nse"]) > 0.6),
        "{scores}"
    );
    assert!(
        parsed(&scratch.succeeds("predict run rivers.csv").out)[1..]
            .iter()
            .all(|row| row[2].parse::<f64>().unwrap() >= 0.0)
    );
    let overlapping = scratch
        .succeeds("train rivers.csv --valid rivers.csv --target flow --epochs 1 --out other");
    assert!(
        overlapping.err.contains("900 rows of site 2"),
        "{}",
        overlapping.err
    );
}

#[test]
fn levels_and_neighbouring_rows_do_not_pass_for_learning() {
    let scratch = Scratch::new("refrain-series");
    let mut table = String::from("site,time,a,b,walk,level\n");
    for site in 0..4 {
        let mut walk = 0.0;
        for day in 0..300 {
            walk += noise(site, day, 2);
            let [a, b, own] = [0, 1, 3].map(|column| noise(site, day, column));
            table += &format!("{site},{day},{a},{b},{walk},{}\n", own + 10.0 * site as f64);
        }
    }
    scratch.write("noise.csv", table);
    for (target, reason) in [
        ("walk", "give the held-out ones away"),
        ("level", "each site's training mean does better"),
    ] {
        let command = format!("train noise.csv --target {target} --inputs a,b --out {target}");
        let said = scratch.succeeds(&command).out;
        assert!(said.contains(reason), "{said}");
    }
}

#[test]
fn a_small_shop_is_forecast_as_well_as_a_large_one_and_so_is_a_new_one() {
    let scratch = Scratch::new("refrain-series");
    let shops = |sizes: &[f64]| {
        let row = |(shop, size): (usize, &f64)| {
            String::from_iter((0..280).map(|day| {
                format!(
                    "{size},{day},{}\n",
                    size * (1.0 + 0.3 * f64::from(day % 7 > 4) + 0.03 * noise(shop, day, 0))
                )
            }))
        };
        format!(
            "site,time,sales\n{}",
            String::from_iter(sizes.iter().enumerate().map(row))
        )
    };
    scratch.write("shops.csv", shops(&[10.0, 300.0, 9000.0]));
    scratch.write("later.csv", shops(&[30.0, 10.0, 9000.0]));
    scratch.succeeds("train shops.csv --target sales --horizon 2 --hidden 24 --out run");
    let scores = json(&scratch, "eval run later.csv --after 100");
    for site in scores["sites"].as_object().unwrap().values() {
        assert!(number(&site["nse"]) > 0.9, "{site}");
        assert!(
            ["seasonal", "seasonal_mean", "lags"]
                .iter()
                .all(|name| number(&site["baselines"][name]["nse"]) > 0.9),
            "{site}"
        );
    }
}

#[test]
fn probabilities_and_labels_follow_the_true_shares() {
    let scratch = Scratch::new("refrain-tagger");
    let is_rare = |night, step| noise(night, step, 0) + 1.5 * noise(night, step, 1) > 1.0;
    let rows = (0..20).flat_map(|night| {
        (0..200).map(move |step| {
            format!(
                "{night},{},{}\n",
                noise(night, step, 0),
                ["usual", "rare"][usize::from(is_rare(night, step))]
            )
        })
    });
    scratch.write(
        "nights.csv",
        format!("id,x,label\n{}", String::from_iter(rows)),
    );
    let truth = scratch.text("nights.csv").matches("rare").count() as f64;
    for (run, flags) in [
        ("plain", "--folds 2"),
        ("weighted", "--class-weights balanced"),
    ] {
        let trained = scratch.succeeds(&format!(
            "train nights.csv --hidden 8 --epochs 20 --out {run} {flags}"
        ));
        let rows = parsed(&scratch.succeeds(&format!("predict {run} nights.csv")).out);
        let column = rows[0]
            .iter()
            .position(|name| name == "probability_rare")
            .unwrap();
        let expected: f64 = rows[1..]
            .iter()
            .map(|row| row[column].parse::<f64>().unwrap())
            .sum();
        let said = rows.iter().filter(|row| row[2] == "rare").count() as f64;
        assert!(
            (expected / truth - 1.0).abs() < 0.15,
            "{expected} for {truth}"
        );
        if run == "plain" {
            assert!((said / truth - 1.0).abs() < 0.1, "{said} for {truth}");
            assert!(
                trained
                    .out
                    .contains("20 out-of-fold recordings, divided by recording")
            );
            let report = scratch.text("plain/report.html");
            assert!(
                report.find("out-of-fold recordings").unwrap()
                    < report.find("The run took").unwrap()
            );
        } else {
            assert!(said > 1.5 * truth, "{said} for {truth}");
        }
    }
}

#[test]
fn labels_that_are_noise_get_no_praise_even_where_recordings_repeat() {
    let scratch = Scratch::new("refrain-tagger");
    let rows = (0..120).flat_map(|id| {
        (0..6).map(move |step| {
            format!(
                "{id},{},{}\n",
                noise(id % 40, step, 0),
                noise(id % 40, 0, 5) > 0.0
            )
        })
    });
    scratch.write(
        "noise.csv",
        format!("id,x,label\n{}", String::from_iter(rows)),
    );
    let trained = scratch
        .succeeds("train noise.csv --per sequence --hidden 16 --epochs 30 --folds 3 --out run");
    assert!(
        trained.out.contains("has learned nothing") || trained.out.contains("It is not clear"),
        "{}",
        trained.out
    );
    let folds = parsed(&scratch.text("run/folds.csv"));
    assert!((1..=120).all(|row| folds[row].last() == folds[(row - 1) % 40 + 1].last()));
}

#[test]
fn mirrored_pairs_stay_together_and_identical_texts_are_duplicates() {
    let scratch = Scratch::new("refrain-pairs");
    let rows = refrain_assets::question_pairs().take(200).map(|pair| {
        let label = u8::from(pair.is_duplicate);
        format!(
            "{0}\t{1}\t{label}\n{1}\t{0}\t{label}\n",
            pair.left,
            pair.right.to_uppercase()
        )
    });
    scratch.write(
        "both.tsv",
        format!(
            "question1\tquestion2\tis_duplicate\n{}",
            String::from_iter(rows)
        ),
    );
    for (run, is_grouped) in [("run", true), ("leaky", false)] {
        scratch.write("split.toml", format!("split.group_copies = {is_grouped}"));
        let trained = scratch.succeeds(&format!(
            "train both.tsv --config split.toml --hidden 8 --epochs 3 --out {run}"
        ));
        assert_eq!(
            trained.err.contains("overlaps the training data"),
            !is_grouped,
            "{}",
            trained.err
        );
    }
    scratch.write(
        "same.csv",
        "question1,question2\nA zebra plays chess.,a zebra  plays chess.\n雨が降る,雨が降る\n",
    );
    assert!(
        parsed(&scratch.succeeds("predict run same.csv").out)[1..]
            .iter()
            .all(|row| row[1..] == ["1.000000", "1"])
    );
    scratch.write(
        "list.txt",
        "A zebra plays chess\nWhere is the zebra\nA zebra plays chess\n",
    );
    for (threshold, flagged) in [(1, 2), (0, 6)] {
        let hits = parsed(
            &scratch
                .succeeds(&format!("search run list.txt --threshold {threshold}"))
                .out,
        );
        assert_eq!(hits.iter().filter(|row| row[6] == "1").count(), flagged);
    }
}
