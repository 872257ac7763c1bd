//! Extraction and the steps after it.

use std::fs;

use refrain_audio::{
    Audio, Extractor, FeatureConfig, FeatureKind, Features, Masking, Normalization, Statistics,
};
use refrain_data::Seed;

use crate::{assert_close, assert_fails, extractor, fixture};

fn silence(samples: usize) -> Audio {
    Audio::new(vec![0.0; samples], 16_000).unwrap()
}

#[test]
fn features_match_kaldi_native_fbank() {
    for rate in [8000, 16_000] {
        let audio = Audio::read(fixture(&format!("chirp-{rate}.wav"))).unwrap();
        for (kind, name) in [(FeatureKind::Mfcc, "mfcc"), (FeatureKind::Fbank, "fbank")] {
            let name = format!("chirp-{rate}-{name}.txt");
            let text = fs::read_to_string(fixture(&name)).unwrap();
            let expected: Vec<f32> = text
                .split_whitespace()
                .map(|value| value.parse().unwrap())
                .collect();
            let features = extractor(kind, rate).extract(&audio).unwrap();
            assert_eq!(features.frames(), text.lines().count());
            assert_close(features.values(), &expected, 3e-3, &name);
        }
    }
}

#[test]
fn silence_and_short_clips_pass_through_every_step() {
    for kind in [FeatureKind::Mfcc, FeatureKind::Fbank] {
        for (samples, frames) in [(0, 0), (399, 0), (400, 1), (559, 1), (560, 2), (16_000, 98)] {
            let raw = extractor(kind, 16_000).extract(&silence(samples)).unwrap();
            let mut features = raw.with_deltas(2);
            features.normalize(Normalization::Utterance, None).unwrap();
            features.mask(&Masking::default(), 2, Seed::new(1));
            assert_close(
                features.values(),
                &vec![0.0; frames * 3 * raw.width()],
                1e-5,
                "silence",
            );
        }
    }
}

#[test]
fn dither_is_seeded_and_on_the_16_bit_scale() {
    let [first, again, other] = [1, 1, 2].map(|dither_seed| {
        let mut config = FeatureConfig::default();
        config.dither = 2.0;
        config.dither_seed = dither_seed;
        Extractor::new(&config)
            .unwrap()
            .extract(&silence(400))
            .unwrap()
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
    assert_close(
        &first.values()[..1],
        &[(400.0f32 * 4.0).ln()],
        0.25,
        "log energy",
    );
}

#[test]
fn deltas_are_derivatives_with_repeated_ends() {
    let squares = (0..12)
        .flat_map(|time| [(time * time) as f32, 5.0])
        .collect();
    let features = Features::new(squares, 2).unwrap().with_deltas(2);
    let rows: Vec<_> = features.rows().collect();
    assert_close(rows[5], &[25.0, 5.0, 10.0, 0.0, 2.0, 0.0], 1e-4, "middle");
    // The second-order filter's right half is (-4, 1, 4, 4) / 100.
    assert_close(rows[0], &[0.0, 5.0, 0.9, 0.0, 1.0, 0.0], 1e-4, "start");
}

#[test]
fn each_normalisation_uses_its_own_statistics() {
    let short = Features::new(vec![0.0, 7.0, 4.0, 7.0], 2).unwrap();
    let long = Features::new([7.0; 16].to_vec(), 2).unwrap();
    let corpus = Statistics::fit([&short, &long]).unwrap();
    let deviation = 4.8f32.sqrt();
    for (method, expected) in [
        (Normalization::None, [0.0, 7.0, 4.0, 7.0]),
        (Normalization::UtteranceMean, [-2.0, 0.0, 2.0, 0.0]),
        (Normalization::Utterance, [-1.0, 0.0, 1.0, 0.0]),
        (
            Normalization::Corpus,
            [-6.0 / deviation, 0.0, -2.0 / deviation, 0.0],
        ),
    ] {
        let mut features = short.clone();
        features.normalize(method, Some(&corpus)).unwrap();
        assert_close(features.values(), &expected, 1e-6, &format!("{method:?}"));
    }
    assert_fails(
        short.clone().normalize(Normalization::Corpus, None),
        &["no statistics"],
    );
    assert_fails(corpus.apply(&mut short.with_deltas(1)), &["2 columns", "4"]);
    assert_fails(Statistics::fit(Vec::<Features>::new()), &["no recording"]);

    let stored = serde_json::to_string(&corpus).unwrap();
    assert_eq!(serde_json::from_str::<Statistics>(&stored).unwrap(), corpus);
    for damaged in [
        r#"{"mean":[0],"deviation":[0]}"#,
        r#"{"mean":[0],"deviation":[]}"#,
    ] {
        assert_fails(
            serde_json::from_str::<Statistics>(damaged),
            &["positive deviation"],
        );
    }
}

#[test]
fn stored_settings_are_checked() {
    let parse = serde_json::from_str::<FeatureConfig>;
    let config =
        parse(r#"{"kind":"fbank","mel_bins":80,"deltas":1,"normalization":"utterance-mean"}"#);
    let config = config.unwrap();
    config.validate().unwrap();
    assert_eq!((config.width(), config.frame_seconds()), (160, 0.01));
    assert_fails(parse(r#"{"bins":40}"#), &["unknown field"]);
    for (settings, part) in [
        (r#"{"sample_rate":0}"#, "sample_rate is 0"),
        (r#"{"cepstra":24}"#, "cepstra is 24; expected 1 to 23"),
        (r#"{"shift_ms":0}"#, "shift_ms"),
        (r#"{"window_ms":1e30}"#, "window_ms"),
        (r#"{"dither":-1}"#, "dither"),
        (r#"{"deltas":100}"#, "deltas"),
        (r#"{"sample_rate":8000,"mel_bins":200}"#, "too many"),
    ] {
        assert_fails(Extractor::new(&parse(settings).unwrap()), &[part]);
    }
}

#[test]
fn masks_are_seeded_bounded_and_alike_in_the_deltas() {
    let masked = |seed| {
        let mut features = Features::new(vec![1.0; 100 * 40], 40).unwrap();
        features.mask(&Masking::default(), 1, Seed::new(seed));
        features
    };
    assert_eq!(masked(1), masked(1));
    assert_ne!(masked(1), masked(2));
    for features in (0..20).map(masked) {
        assert!(features.rows().all(|row| row[..20] == row[20..]));
        assert!(features.values().iter().sum::<f32>() >= 80.0 * 28.0);
    }
}

#[test]
fn npy_has_an_aligned_header_and_little_endian_values() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("features.npy");
    let features = Features::new(vec![1.0, -2.0], 1).unwrap();
    features.write_npy(&path).unwrap();
    let bytes = fs::read(&path).unwrap();
    assert!(bytes.starts_with(
        b"\x93NUMPY\x01\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (2, 1), }"
    ));
    assert_eq!(&bytes[127..], b"\n\0\0\x80\x3F\0\0\0\xC0");
    assert_fails(
        features.write_npy(path.join("below.npy")),
        &["cannot write", "below.npy"],
    );
}

#[test]
fn stretching_and_warping_interpolate_and_keep_the_ends() {
    let ramp = |width| Features::new(vec![0.0, 1.0, 2.0, 3.0, 4.0], width).unwrap();
    assert_eq!(ramp(1).stretched(10).values()[..4], [0.0, 0.25, 0.75, 1.25]);
    let mut spectrum = ramp(5);
    spectrum.warp(0.1);
    assert_close(
        spectrum.values(),
        &[0.0, 1.283, 2.4, 3.283, 4.0],
        1e-3,
        "warped",
    );
}
