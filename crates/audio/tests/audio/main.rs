//! The crate through its public interface. `scripts/make_fixtures.py` writes the fixtures.

mod cache;
mod channels;
mod containers;
mod corpora;
mod features;
mod files;
mod kaldi;
mod manifests;
mod streams;

use std::path::{Path, PathBuf};

use refrain_audio::{
    Audio, Error, Extractor, FeatureConfig, FeatureKind, Features, Listing, Reading, Utterance,
    extract_all,
};

fn read_utterances(path: impl AsRef<Path>) -> Result<Vec<Utterance>, Error> {
    Listing::read(path, Reading::default())?.sound()
}

/// MFCC at 8 kHz, or what is in an archive.
fn features_of(utterances: &[Utterance]) -> Vec<Result<Features, Error>> {
    let all = extract_all(
        utterances,
        &extractor(FeatureKind::Mfcc, 8000),
        f64::INFINITY,
        || (),
    );
    all.into_iter()
        .map(|features| features.map(Option::unwrap))
        .collect()
}

/// A folder with these files. Content that names a fixture stands for its bytes.
fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(
            path,
            std::fs::read(fixture(content)).unwrap_or_else(|_| content.as_bytes().into()),
        )
        .unwrap();
    }
    folder
}

/// A WAV file at 8 kHz. Its data chunk is at byte 36.
fn wav(codec: u16, channels: u16, bits: u16, data: &[u8]) -> Vec<u8> {
    let frame = channels * bits / 8;
    [
        &b"RIFF"[..],
        &(36 + data.len() as u32).to_le_bytes(),
        b"WAVEfmt \x10\0\0\0",
        &codec.to_le_bytes(),
        &channels.to_le_bytes(),
        &8000u32.to_le_bytes(),
        &(8000 * u32::from(frame)).to_le_bytes(),
        &frame.to_le_bytes(),
        &bits.to_le_bytes(),
        b"data",
        &(data.len() as u32).to_le_bytes(),
        data,
    ]
    .concat()
}

fn patched(bytes: &[u8], offset: usize, patch: &[u8]) -> Vec<u8> {
    [&bytes[..offset], patch, &bytes[offset + patch.len()..]].concat()
}

fn decode(bytes: &[u8]) -> Result<Vec<f32>, Error> {
    Audio::decode("clip", bytes).map(|audio| audio.samples().to_vec())
}

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

fn extractor(kind: FeatureKind, sample_rate: u32) -> Extractor {
    Extractor::new(&{
        let mut config = FeatureConfig::default();
        config.kind = kind;
        config.sample_rate = sample_rate;
        config
    })
    .unwrap()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "{what}, value {index}: {found} for {expected}"
        );
    }
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, impl ToString>, parts: &[&str]) {
    let message = outcome.err().expect("an error").to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{message:?} lacks one of {parts:?}"
    );
}
