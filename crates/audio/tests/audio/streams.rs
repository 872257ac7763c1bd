//! Features of audio that comes bit by bit.

use std::io::{Cursor, Read};

use refrain_audio::{Audio, Error, Extractor, FeatureConfig, Frames, Segment, Utterance};

use crate::{assert_fails, bytes_of, decode, fixture, patched, wav};

/// Gives no more than so many bytes at a time.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

fn joined(frames: Result<Frames, Error>) -> Result<Vec<f32>, Error> {
    Ok(frames?
        .map(|block| Ok(block?.into_values()))
        .collect::<Result<Vec<_>, Error>>()?
        .concat())
}

#[test]
fn a_stream_has_exactly_the_features_of_its_file() {
    for (sample_rate, shift_ms) in [(8000, 10.0), (11_025, 40.0)] {
        let extractor = Extractor::new(&{
            let mut config = FeatureConfig::default();
            config.sample_rate = sample_rate;
            config.shift_ms = shift_ms;
            config.dither = 1.0;
            config
        })
        .unwrap();
        for (name, header) in [
            ("chord.wav", 44),
            ("chord.wav", 0),
            ("chord-24-bit-extensible.wav", 0),
            ("chord-rf64.wav", 0),
            ("chord-44100.flac", 0),
            ("chord.mp3", 0),
            ("chord-24-bit-stereo.flac", 0),
            ("chord.aiff", 0),
            ("chord.ogg", 0),
            ("chord.opus", 0),
            ("chord.webm", 0),
            ("chord.m4a", 0),
        ] {
            let expected = extractor
                .extract(&Audio::read(fixture(name)).unwrap())
                .unwrap()
                .into_values();
            for at_once in [1, 333, usize::MAX] {
                let input = Trickle(
                    Cursor::new(std::fs::read(fixture(name)).unwrap().split_off(header)),
                    at_once,
                );
                assert_eq!(
                    joined(Frames::live("pipe", input, 8000, &extractor)).unwrap(),
                    expected,
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn a_segment_is_cut_alike_from_a_stream() {
    let extractor = Extractor::new(&FeatureConfig::default()).unwrap();
    let part = |offset, duration| {
        let mut utterance = Utterance::from_path(fixture("chord-44100.flac"));
        utterance.segment = Some(Segment { offset, duration });
        utterance
    };
    for utterance in [part(0.05, Some(0.1)), part(0.1, None)] {
        let expected = extractor
            .extract(&utterance.read().unwrap())
            .unwrap()
            .into_values();
        assert!(!expected.is_empty());
        assert_eq!(
            joined(Frames::of(&utterance, &extractor)).unwrap(),
            expected
        );
    }
    assert_fails(
        joined(Frames::of(&part(0.1, Some(5.0)), &extractor)),
        &["outside the recording"],
    );
}

#[test]
fn raw_samples_are_not_taken_for_mp3_and_a_cut_wav_is_refused() {
    let extractor = crate::extractor(Default::default(), 8000);
    let wav = std::fs::read(fixture("chord.wav")).unwrap();
    let stream =
        |bytes: Vec<u8>| joined(Frames::live("pipe", Cursor::new(bytes), 8000, &extractor));
    assert_eq!(
        stream([b"\xFF\xFB\x90\0", &wav[48..]].concat())
            .unwrap()
            .len(),
        18 * 13
    );
    assert_fails(
        stream(wav[..2044].into()),
        &["pipe: ", "1000 of its 1600 samples"],
    );
}

#[test]
fn a_stream_finds_its_scale_and_its_first_frame_as_a_file_does() {
    let extractor = crate::extractor(Default::default(), 8000);
    let chord = decode(&bytes_of("chord.wav")).unwrap();
    // Sound comes only after a second of silence and one of faint hiss.
    let hiss = chord
        .iter()
        .map(|sample| sample / 1000.0)
        .cycle()
        .take(8000);
    let late = Vec::from_iter([0.0; 8000].into_iter().chain(hiss).chain(chord.clone()));
    let floats = |scale: f32| {
        wav(
            3,
            1,
            32,
            &Vec::from_iter(late.iter().flat_map(|own| (own * scale).to_le_bytes())),
        )
    };
    let low = late
        .iter()
        .flat_map(|own| ((own * 8e6) as i32).to_le_bytes());
    for bytes in [
        floats(32_768.0),
        floats(1.0),
        patched(&wav(1, 1, 32, &Vec::from_iter(low)), 34, &[24]),
        [vec![0; 20_000], bytes_of("chord.mp3")].concat(),
    ] {
        let expected = extractor
            .extract(&Audio::decode("clip", &bytes).unwrap())
            .unwrap();
        let found = joined(Frames::live("pipe", Cursor::new(bytes), 8000, &extractor));
        assert_eq!(found.unwrap(), expected.into_values());
    }
}
