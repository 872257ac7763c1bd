//! Corpora that are folders.

use refrain_audio::Utterance;

use crate::{assert_fails, features_of, folder_with, read_utterances};

fn described(utterances: &[Utterance]) -> Vec<String> {
    assert!(features_of(utterances).iter().all(Result::is_ok));
    let or_dash = |field: &Option<String>| field.clone().unwrap_or("-".into());
    utterances
        .iter()
        .map(|each| {
            format!(
                "{}|{}|{}",
                each.id,
                or_dash(&each.text),
                or_dash(&each.speaker)
            )
        })
        .collect()
}

#[test]
fn librispeech_is_read_at_any_depth() {
    let folder = folder_with(&[
        ("dev/19/198/19-198.trans.txt", "19-198-0000 ONE  TWO\n"),
        ("dev/19/198/19-198-0000.flac", "chord.flac"),
        ("dev/2/7/2-7.trans.txt", "2-7-0001 THREE\r\n"),
        ("dev/2/7/2-7-0001.wav", "chord.wav"),
        ("README.TXT", "notes"),
    ]);
    assert_eq!(
        described(&read_utterances(folder.path()).unwrap()),
        ["19-198-0000|ONE TWO|19", "2-7-0001|THREE|2"]
    );
}

#[test]
fn common_voice_finds_its_clips_and_keeps_its_quotes() {
    let rows = "client_id\tpath\tsentence\tup_votes\nc1\ta.mp3\t\"Go,\" I said.\t2\nc2\tb\tNo\t0\n";
    let folder = folder_with(&[
        ("train.tsv", rows),
        ("clips/a.mp3", "chord.mp3"),
        ("clips/b.mp3", "chord.mp3"),
    ]);
    assert_eq!(
        described(&read_utterances(folder.path().join("train.tsv")).unwrap()),
        ["a.mp3|\"Go,\" I said.|c1", "b|No|c2"]
    );
    assert_fails(
        read_utterances(folder.path()),
        &["give one of them: train.tsv"],
    );
}

#[test]
fn folders_are_labels_if_there_are_several() {
    let folder = folder_with(&[
        ("no/f3_nohash_0.wav", "chord.wav"),
        ("no/._f3_nohash_0.wav", "litter"),
        ("go on/more/1.FLAC", "chord.flac"),
        ("_background_noise_/hum.wav", "chord.wav"),
    ]);
    assert_eq!(
        described(&read_utterances(folder.path()).unwrap()),
        ["go on/more/1.FLAC|go on|-", "no/f3_nohash_0.wav|no|f3"]
    );
    assert_eq!(
        described(&read_utterances(folder.path().join("go on")).unwrap()),
        ["more/1.FLAC|-|-"]
    );
    assert_fails(read_utterances(folder_with(&[]).path()), &["no recordings"]);
}
