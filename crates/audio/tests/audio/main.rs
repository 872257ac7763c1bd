//! The crate through its public interface. `scripts/make_fixtures.py` writes the fixtures.

mod features;
mod files;
mod manifests;

use std::path::{Path, PathBuf};

use refrain_audio::{Extractor, FeatureConfig, FeatureKind};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

fn extractor(kind: FeatureKind, sample_rate: u32) -> Extractor {
    Extractor::new(&FeatureConfig {
        kind,
        sample_rate,
        ..FeatureConfig::default()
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
