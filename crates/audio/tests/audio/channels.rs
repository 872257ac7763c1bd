//! Choosing and mixing channels.

use refrain_audio::{Cache, FeatureKind, Frames, Variation};

use crate::{assert_fails, decode, extractor, features_of, folder_with, read_utterances, wav};

fn tone(step: f32) -> Vec<f32> {
    Vec::from_iter((0..2000).map(|index| 0.5 * (step * index as f32).sin()))
}

fn stereo(left: &[f32], right: &[f32]) -> Vec<u8> {
    let frames = left
        .iter()
        .zip(right)
        .flat_map(|(left, right)| [left, right]);
    wav(
        3,
        2,
        32,
        &Vec::from_iter(frames.flat_map(|own| own.to_le_bytes())),
    )
}

#[test]
fn channels_are_averaged_unless_they_cancel() {
    let (left, right) = (tone(0.3), tone(0.7));
    let mean = Vec::from_iter(
        left.iter()
            .zip(&right)
            .map(|(left, right)| (left + right) / 2.0),
    );
    assert_eq!(decode(&stereo(&left, &right)).unwrap(), mean);
    for gain in [-1.0, -0.7] {
        let opposed = Vec::from_iter(
            left.iter()
                .zip(&right)
                .map(|(own, hum)| gain * own + 0.01 * hum),
        );
        assert_eq!(decode(&stereo(&left, &opposed)).unwrap(), left);
    }
}

#[test]
fn manifests_and_segments_choose_a_channel_and_kaldi_takes_the_first() {
    let folder = folder_with(&[
        ("a.csv", "path,Channel\ncall.wav,0\ncall.wav,B\n"),
        (
            "a.jsonl",
            "{\"path\": \"call.wav\", \"channel\": \"A\"}\n{\"path\": \"call.wav\", \"channel\": 1.0}",
        ),
        ("cut/wav.scp", "call ../call.wav\n"),
        ("cut/segments", "left call 0 -1\nright call 0 -1 1\n"),
        ("whole/wav.scp", "call ../call.wav\n"),
        ("third.csv", "path,channel\ncall.wav,2\n"),
        ("named.csv", "path,channel\ncall.wav,BBC\n"),
    ]);
    let sides = [tone(0.3), tone(0.7)];
    std::fs::write(folder.path().join("call.wav"), stereo(&sides[0], &sides[1])).unwrap();
    let list = |name| read_utterances(folder.path().join(name));
    let (store, extractor) = (
        folder.path().join("cache"),
        extractor(FeatureKind::Mfcc, 8000),
    );
    let cache = Cache::new(Some(&store), extractor.clone(), vec![Variation::NONE]).unwrap();
    for name in ["a.csv", "a.jsonl", "cut"] {
        let both = list(name).unwrap();
        assert_ne!(both[0].id, both[1].id);
        let (features, cached) = (features_of(&both), cache.fill(&both, |_| ()));
        for (index, utterance) in both.iter().enumerate() {
            let audio = utterance.read().unwrap();
            assert_eq!(audio.samples(), sides[index], "{name}");
            let expected = extractor.extract(&audio).unwrap();
            assert_eq!(features[index].as_ref().unwrap(), &expected);
            assert_eq!(
                cache
                    .load(utterance, cached[index].as_ref().unwrap(), 0)
                    .unwrap(),
                expected
            );
            let frames = Frames::of(utterance, &extractor).unwrap();
            assert!(
                frames
                    .flat_map(|own| own.unwrap().into_values())
                    .eq(expected.into_values())
            );
        }
    }
    assert_eq!(
        list("whole").unwrap()[0].read().unwrap().samples(),
        sides[0]
    );
    assert_fails(
        list("third.csv").unwrap()[0].read(),
        &["line 2", "no channel 2", "it has 2"],
    );
    assert_fails(list("named.csv"), &["line 2", "\"BBC\""]);
}
