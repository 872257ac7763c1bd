//! Features on disk.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use refrain_audio::{Cache, FeatureKind, Utterance, Variation, trim_cache};

use crate::{assert_fails, extractor, features_of, fixture, folder_with};

#[test]
fn an_entry_is_reused_until_its_audio_or_settings_change_and_damage_is_mended() {
    let folder = folder_with(&[("a.wav", "chord.wav")]);
    let store = folder.path().join("cache");
    let utterance = [Utterance::from_path(folder.path().join("a.wav"))];
    let fill = |kind| {
        let variations = vec![Variation::NONE, Variation::new(0.5, Some([10.0, 20.0]))];
        let cache = Cache::new(Some(&store), extractor(kind, 8000), variations).unwrap();
        let is_new = AtomicBool::new(false);
        let cached = cache
            .fill(&utterance, |computed| is_new.store(computed, SeqCst))
            .remove(0)
            .unwrap();
        (cache, cached, is_new.into_inner())
    };
    let damage = || {
        for entry in store
            .read_dir()
            .unwrap()
            .flat_map(|part| part.unwrap().path().read_dir().unwrap())
        {
            let path = entry.unwrap().path();
            fs::write(
                &path,
                [&[1, 2, 3, 4], &fs::read(&path).unwrap()[4..]].concat(),
            )
            .unwrap();
        }
    };
    let (cache, cached, is_new) = fill(FeatureKind::Mfcc);
    assert!(is_new && !fill(FeatureKind::Mfcc).2 && fill(FeatureKind::Fbank).2);
    assert_eq!(cached.frames, [18, 38]);
    let load = |variation| cache.load(&utterance[0], &cached, variation);
    let noisy = load(1).unwrap();
    assert_eq!(load(0).unwrap(), features_of(&utterance).remove(0).unwrap());
    damage();
    assert_eq!(load(1).unwrap(), noisy);

    // The same length, and perhaps the same time of writing.
    fs::copy(fixture("chord.wav"), folder.path().join("a.wav")).unwrap();
    let mut bytes = fs::read(folder.path().join("a.wav")).unwrap();
    bytes[500] ^= 1;
    fs::write(folder.path().join("a.wav"), bytes).unwrap();
    assert!(fill(FeatureKind::Mfcc).2);
    damage();
    assert_fails(load(1), &["a.wav", "changed while it was in use"]);
}

#[test]
fn trimming_drops_what_was_used_least_recently_and_nothing_else() {
    let folder = folder_with(&[("notes.txt", "mine"), ("ab/notes.txt", "mine")]);
    let extractor = extractor(FeatureKind::Mfcc, 8000);
    let cache = Cache::new(Some(folder.path()), extractor, vec![Variation::NONE]).unwrap();
    let fill = |name| {
        let is_new = AtomicBool::new(false);
        let utterance = [Utterance::from_path(fixture(name))];
        let cached = cache
            .fill(&utterance, |computed| is_new.store(computed, SeqCst))
            .remove(0);
        (is_new.into_inner(), cached.unwrap().bytes())
    };
    let names = ["chord.wav", "chord.flac", "chord.aiff"];
    let [(_, size), ..] = names.map(fill);
    fill(names[0]);
    trim_cache(folder.path(), 2 * size);
    assert_eq!(names.map(|name| fill(name).0), [false, true, false]);
    trim_cache(folder.path(), size - 1);
    assert_eq!(names.map(|name| fill(name).0), [true; 3]);
    assert!(
        folder.path().join("notes.txt").exists() && folder.path().join("ab/notes.txt").exists()
    );
}
