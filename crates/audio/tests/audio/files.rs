//! Decoding and resampling.

use std::f64::consts::TAU;
use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use refrain_audio::{Audio, FeatureKind, is_audio_file};

use crate::{assert_close, assert_fails, decode, extractor, fixture, patched, wav};

/// The offset of the data chunk in a file from [`wav`].
const DATA: usize = 36;

#[test]
fn every_format_gives_nearly_the_same_features() {
    let extractor = extractor(FeatureKind::Fbank, 8000);
    let original = Audio::read(fixture("chord.wav")).unwrap();
    let expected = extractor.extract(&original).unwrap();
    for (name, sample_tolerance, feature_tolerance) in [
        ("chord.flac", 4e-5, 1e-2),
        ("chord-rf64.wav", 0.0, 0.0),
        ("chord-24-bit-extensible.wav", 4e-5, 1e-2),
        ("chord-24-bit-stereo.flac", 4e-5, 1e-2),
        ("chord.sph", 0.0, 0.0),
        ("chord.aiff", 0.0, 0.0),
        ("chord-alac.m4a", 0.0, 0.0),
        ("chord-8-bit.wav", 1e-2, 0.2),
        ("chord-mu-law.wav", 2e-2, 0.2),
        ("chord-a-law.wav", 2e-2, 0.2),
    ] {
        let audio = Audio::read(fixture(name)).unwrap();
        assert_close(audio.samples(), original.samples(), sample_tolerance, name);
        let features = extractor.extract(&audio).unwrap();
        assert_close(
            features.values(),
            expected.values(),
            feature_tolerance,
            name,
        );
    }
    let resampled = extractor
        .extract(&Audio::read(fixture("chord-44100.flac")).unwrap())
        .unwrap();
    assert_close(resampled.values(), expected.values(), 0.2, "44.1 kHz");
}

#[test]
fn wide_samples_and_channels_decode_exactly() {
    let in_four_bytes = |samples: [i32; 2]| {
        patched(
            &wav(1, 1, 32, samples.map(i32::to_le_bytes).as_flattened()),
            34,
            &[24],
        )
    };
    let step = 2f32.powi(-23);
    for bytes in [
        wav(
            1,
            1,
            32,
            [i32::MIN / 2, 256].map(i32::to_le_bytes).as_flattened(),
        ),
        wav(3, 1, 32, [-0.5, step].map(f32::to_le_bytes).as_flattened()),
        wav(
            3,
            1,
            64,
            [-0.5, step.into()].map(f64::to_le_bytes).as_flattened(),
        ),
        wav(
            3,
            2,
            32,
            [-1.0, 0.0, 0.0, 2.0 * step]
                .map(f32::to_le_bytes)
                .as_flattened(),
        ),
        in_four_bytes([i32::MIN / 2, 256]),
        in_four_bytes([-1 << 22, 1]),
    ] {
        assert_eq!(decode(&bytes).unwrap(), [-0.5, step]);
    }
}

#[test]
fn odd_chunks_and_streamed_lengths_lose_no_samples() {
    // Longer than one block of the decoder.
    let data: Vec<u8> = (0..40_000u16).flat_map(u16::to_le_bytes).collect();
    let plain = wav(1, 1, 16, &data);
    let expected: Vec<f32> = (0..40_000u16)
        .map(|value| f32::from(value as i16) / 32_768.0)
        .collect();
    let with_chunk = |chunk: &[u8]| [&plain[..DATA], chunk, &plain[DATA..]].concat();
    let with_length = |length: u32| patched(&plain, DATA + 4, &length.to_le_bytes());
    for bytes in [
        with_chunk(b"note\x03\0\0\0abc\0"),
        with_chunk(b"note\x03\0\0\0abc"),
        with_length(0),
        with_length(0x7FFF_F000),
        with_length(u32::MAX),
        [&plain[..], b"LIST\x04\0\0\0INFO"].concat(),
        [&plain[..12], &plain[DATA..], &plain[12..DATA]].concat(),
        [&b"ID3\x04\0\0\0\0\0\x02ab"[..], &plain].concat(),
    ] {
        assert_close(&decode(&bytes).unwrap(), &expected, 0.0, "samples");
    }
    let tagged_and_empty = [&wav(1, 1, 16, &[])[..], b"LIST\x04\0\0\0INFO"].concat();
    assert_eq!(decode(&tagged_and_empty).unwrap(), [0.0; 0]);
}

#[test]
fn bad_files_are_named_with_their_fault() {
    let plain = wav(1, 1, 16, &[1; 200]);
    let flac = fs::read(fixture("chord-44100.flac")).unwrap();
    for (bytes, part) in [
        (Vec::new(), "empty"),
        (b"path,text\n".to_vec(), "not a WAV, FLAC, MP3"),
        (b"OggS\0\x02".to_vec(), "damaged"),
        (
            b"#!AMR\n".to_vec(),
            "AMR audio is not supported; convert it",
        ),
        ([&plain[..], &plain].concat(), "several files end to end"),
        (wav(1, 257, 8, &[0; 257]), "257 channels; expected 1 to 256"),
        (wav(2, 1, 8, &[0; 4]), "ADPCM"),
        (plain[..30].to_vec(), "format chunk"),
        (plain[..DATA].to_vec(), "data chunk"),
        (plain[..144].to_vec(), "50 of its 100 samples"),
        (patched(&plain, 22, &[0]), "0 channels"),
        (patched(&plain, 24, &[0xFF; 4]), "sample rate"),
        (
            wav(
                3,
                1,
                32,
                [0.0, f32::NAN].map(f32::to_le_bytes).as_flattened(),
            ),
            "sample 1 is NaN",
        ),
        (wav(3, 1, 32, &1e30f32.to_le_bytes()), "sample 0 is 1e30"),
        (flac[..20].to_vec(), "header"),
        (flac[..flac.len() * 3 / 4].to_vec(), "cut short"),
        (
            patched(&flac, 22, &[0x0F, 0xFF, 0xFF, 0xFF]),
            "of its 268435455 samples",
        ),
        (patched(&flac, 22, &[0xFF; 4]), "or its header says so"),
        (patched(&flac, flac.len() / 4, &[0x55; 8]), "damaged"),
    ] {
        assert_fails(decode(&bytes), &["clip: ", part]);
    }
    assert_fails(Audio::read(fixture("absent.wav")), &["absent.wav"]);
}

#[test]
fn content_decides_the_format() {
    let folder = tempfile::tempdir().unwrap();
    for (source, name) in [("chord.flac", "a.wav"), ("chord.wav", "b")] {
        let path = folder.path().join(name);
        fs::copy(fixture(source), &path).unwrap();
        assert!(is_audio_file(&path));
        assert_eq!(
            Audio::read(&path).unwrap(),
            Audio::read(fixture(source)).unwrap()
        );
    }
    assert!(is_audio_file("absent.WAV"));
    assert!(!is_audio_file(fixture("chirp-8000-mfcc.txt")));
}

fn tone(hertz: f64, rate: u32, length: usize) -> Audio {
    let sample = |index| (TAU * hertz * index as f64 / f64::from(rate)).sin() as f32;
    Audio::new((0..length).map(sample).collect(), rate).unwrap()
}

#[test]
fn resampling_keeps_time_and_length_and_removes_aliases() {
    for (from, to) in [
        (44_100, 16_000),
        (48_000, 8000),
        (8000, 16_000),
        (11_025, 8000),
        (8001, 8000),
    ] {
        let expected_length = |length: usize| (length * to as usize).div_ceil(from as usize);
        for length in [0, 1, 7] {
            let resampled = tone(440.0, from, length).resampled(to).unwrap();
            assert_eq!(resampled.samples().len(), expected_length(length));
        }
        let found = tone(3000.0, from, 9999).resampled(to).unwrap();
        let expected = tone(3000.0, to, expected_length(9999));
        assert_eq!(found.samples().len(), expected.samples().len());
        let middle = 300..expected.samples().len() - 300;
        let what = format!("{from} to {to}");
        assert_close(
            &found.samples()[middle.clone()],
            &expected.samples()[middle],
            2e-3,
            &what,
        );
    }
    let above_the_band = tone(4200.0, 48_000, 9600).resampled(8000).unwrap();
    assert_close(
        &above_the_band.samples()[300..1300],
        &[0.0; 1000],
        1e-4,
        "alias",
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_header_gives_finite_samples_or_a_named_error(
        name in select(&["chord.flac", "chord-rf64.wav", "chord-24-bit-extensible.wav", "chord-a-law.wav", "chord.mp3", "chord.aiff", "chord.m4a", "chord.webm"][..]),
        changes in vec((0..110usize, prop_oneof![Just(0u8), Just(255), any::<u8>()]), 1..4),
        cut in any::<Option<Index>>(),
    ) {
        let mut bytes = fs::read(fixture(name)).unwrap();
        for (offset, byte) in changes {
            bytes[offset] = byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        match decode(&bytes) {
            Ok(samples) => prop_assert!(samples.iter().all(|sample| sample.is_finite())),
            Err(error) => prop_assert!(error.to_string().starts_with("clip: ")),
        }
    }
}

#[test]
fn floats_on_the_16_bit_scale_keep_their_values_and_give_the_same_features() {
    let floats = |scale: f32| {
        let samples = tone(440.0, 8000, 400)
            .samples()
            .iter()
            .flat_map(|sample| (sample * scale).to_le_bytes())
            .collect::<Vec<_>>();
        Audio::decode("clip", &wav(3, 1, 32, &samples)).unwrap()
    };
    let (quiet, integers, overloaded) = (floats(0.5), floats(16_384.0), floats(3.0));
    assert_eq!(
        [&quiet, &integers, &overloaded].map(Audio::full_scale),
        [1.0, 32_768.0, 1.0]
    );
    assert_eq!(integers.samples()[1], quiet.samples()[1] * 32_768.0);
    let extractor = extractor(FeatureKind::Mfcc, 8000);
    assert_eq!(
        extractor.extract(&quiet).unwrap(),
        extractor.extract(&integers).unwrap()
    );
}

#[test]
fn mp3_has_libsndfiles_samples_and_a_cut_one_is_refused() {
    let bytes = fs::read(fixture("chord.mp3")).unwrap();
    let original = Audio::read(fixture("chord-from-mp3.flac")).unwrap();
    assert_close(&decode(&bytes).unwrap(), original.samples(), 4e-5, "MP3");
    assert_eq!(
        decode(&[&b"ID3\x04\0\0\0\0\0\x02ab"[..], &bytes].concat()).unwrap(),
        decode(&bytes).unwrap()
    );
    assert_fails(decode(&bytes[..bytes.len() / 3]), &["clip: ", "damaged"]);
}
