//! Manifests, and extraction over them.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use refrain_audio::{Audio, Error, FeatureKind, Source, Utterance, extract_all};
use tempfile::TempDir;

use crate::{assert_fails, extractor, features_of, fixture, read_utterances};

/// A folder with `clips/a.wav` (0.2 s), `clips/b.wav` and `bad.wav`.
struct Corpus(TempDir);

impl Corpus {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("clips")).unwrap();
        fs::copy(fixture("chord.wav"), folder.path().join("clips/a.wav")).unwrap();
        fs::copy(
            fixture("chirp-16000.wav"),
            folder.path().join("clips/b.wav"),
        )
        .unwrap();
        fs::write(folder.path().join("bad.wav"), "not sound").unwrap();
        Self(folder)
    }

    fn list(&self, text: &str) -> Result<Vec<Utterance>, Error> {
        let path = self.0.path().join("list");
        fs::write(&path, text).unwrap();
        read_utterances(path)
    }
}

#[test]
fn every_form_lists_the_same_utterances() {
    let corpus = Corpus::new();
    for text in [
        "path,text,speaker\nclips/a.wav,café one,7\nclips/b.wav,,\n",
        "Clips\r\n\r\nSpeaker ID;Transcript;WAV\r\n7;cafe\u{301}\u{A0} one;clips\\a.wav\r\n;;clips\\b.wav\r\n",
        "client_id\tpath\tsentence\tduration\n7\tclips/a.wav\tcafé one\t200\n\tclips/b.wav\t\t158\n",
        concat!(
            "\u{FEFF}{\"audio_filepath\": \"clips/a.wav\", \"text\": \"caf\\u00e9 one\", \"speaker\": 7}\r\n \n",
            "{\"audio_filepath\": \"clips/b.wav\", \"text\": \"\", \"speaker\": null, \"lang\": []}",
        ),
    ] {
        let utterances = corpus.list(text).unwrap();
        let found: Vec<_> = utterances
            .iter()
            .map(|each| {
                (
                    each.source.clone(),
                    each.transcript().unwrap(),
                    each.speaker.as_deref(),
                    each.segment,
                )
            })
            .collect();
        let file = |name| Source::File(corpus.0.path().join(name));
        let expected = [
            (file("clips/a.wav"), "café one", Some("7"), None),
            (file("clips/b.wav"), "", None, None),
        ];
        assert_eq!(found, expected, "{text:?}");
    }
}

#[test]
fn text_is_needed_only_when_asked_for() {
    let corpus = Corpus::new();
    let utterances = corpus
        .list("id,path\nfirst,clips/a.wav\n,clips/b.wav\n")
        .unwrap();
    assert!(
        utterances
            .iter()
            .map(|each| &each.id)
            .eq(["first", "clips/b.wav"])
    );
    assert_fails(
        utterances[0].transcript(),
        &["list, line 2: first has no transcript"],
    );
    assert_eq!(
        read_utterances(corpus.0.path().join("list")).unwrap(),
        utterances
    );

    let path = corpus.0.path().join("clips/a.wav");
    assert_eq!(
        read_utterances(&path).unwrap(),
        [Utterance::from_path(path)]
    );
}

#[test]
fn offsets_and_durations_cut_the_recording() {
    let corpus = Corpus::new();
    let whole = Audio::read(fixture("chord.wav")).unwrap();
    for (times, range) in [
        (r#""offset": 0.05, "duration": 0.1"#, 400..1200),
        (r#""offset": "0.05""#, 400..1600),
        (r#""offset": 0.05, "end": 0.15"#, 400..1200),
        (
            r#""offset": 0.05, "duration": 0.1, "stop": 0.15"#,
            400..1200,
        ),
        (r#""duration": 0.1"#, 0..800),
        (r#""duration": 0.21"#, 0..1600),
    ] {
        let listed = corpus
            .list(&format!(r#"{{"audio_filepath": "clips/a.wav", {times}}}"#))
            .unwrap();
        assert_eq!(listed[0].read().unwrap().samples(), &whole.samples()[range]);
    }
    let ended = corpus
        .list("path,Offset,End Time\nclips/a.wav,0.05,0.15\n")
        .unwrap();
    assert_eq!(
        ended[0].read().unwrap().samples(),
        &whole.samples()[400..1200]
    );
    let rows = "path;offset;duration\nclips/a.wav;0,05;0,1\nclips/a.wav;0,3;\nclips/a.wav;0;9\n";
    let listed = corpus.list(rows).unwrap();
    assert_eq!(listed[0].id, "clips/a.wav@0.05");
    assert_eq!(
        listed[0].read().unwrap().samples(),
        &whole.samples()[400..1200]
    );
    assert_fails(
        listed[1].read(),
        &["list, line 3: ", "a.wav", "outside the recording"],
    );
    assert_fails(
        listed[2].read(),
        &["list, line 4: ", "to 9 s", "lasts 0.2 s"],
    );
}

#[test]
fn bad_entries_name_their_line() {
    let corpus = Corpus::new();
    for (text, part) in [
        ("", "list: the file is empty"),
        ("path,text\na.wav,\x1b[32mone\n", "no control characters"),
        ("path,text\n", "list: the manifest lists no recordings"),
        (
            "clip,text\na.wav,one\n",
            "list, line 1: no column is named \"path\"",
        ),
        (
            "path,text\na.wav,one\n,two\n",
            "list, line 3: no audio file",
        ),
        ("path,text\na.wav,one, two\n", "list, line 2: the header"),
        (
            "{\"path\": \"a\"}\n\n{\"path\": ",
            "list, line 3: expected one whole JSON object",
        ),
        ("[{\"path\": \"a\"}]", "found an array"),
        ("{\"text\": \"one\"}", "list, line 1: no audio file"),
        ("{\"path\": \"a\", \"text\": [1]}", "\"text\" is an array"),
        ("{\"path\": \"a\", \"offset\": -1}", "\"offset\" is -1"),
        (
            "{\"path\": \"a\", \"duration\": \"NaN\"}",
            "a number of seconds",
        ),
    ] {
        assert_fails(corpus.list(text), &[part]);
    }
}

#[test]
fn a_list_is_extracted_in_order() {
    let corpus = Corpus::new();
    let rows = "path,offset\nclips/a.wav,0.1\nclips/b.wav,\nclips/a.wav,0\n";
    let mut utterances = corpus.list(rows).unwrap();
    let embedded = Source::Memory(include_bytes!("../fixtures/chord-44100.flac"));
    utterances.push(Utterance::new("embedded", embedded));

    let (extractor, done) = (extractor(FeatureKind::Mfcc, 8000), AtomicUsize::new(0));
    let features = extract_all(&utterances, &extractor, 60.0, || {
        _ = done.fetch_add(1, SeqCst)
    });
    let features = Vec::from_iter(
        features
            .into_iter()
            .map(|features| features.unwrap().unwrap()),
    );
    let alone = utterances
        .iter()
        .map(|each| extractor.extract(&each.read().unwrap()).unwrap());
    assert_eq!(features, alone.collect::<Vec<_>>());
    assert_eq!(done.into_inner(), 4);
}

#[test]
fn each_unreadable_entry_is_named() {
    let corpus = Corpus::new();
    let utterances = corpus
        .list("path\nclips/a.wav\nbad.wav\nclips/b.wav\nabsent.wav\n")
        .unwrap();
    let [first, bad, third, absent] = features_of(&utterances).try_into().unwrap();
    assert!(first.is_ok() && third.is_ok());
    assert_fails(bad, &["list, line 3: ", "bad.wav: not a WAV"]);
    assert_fails(absent, &["list, line 5: ", "absent.wav"]);
}

#[test]
fn what_would_be_misread_is_refused() {
    let corpus = Corpus::new();
    for (text, parts) in [
        (
            "path,text\na.wav,one\nb.wav,\"two\nc.WAV,three\"\n",
            ["line 3", "quote"],
        ),
        ("path,text,start,end\na.wav,one,5,6\n", ["line 1", "offset"]),
        ("path,begin,duration\na.wav,5,1\n", ["line 1", "offset"]),
        ("path,offset,end_ms\na.wav,5,6000\n", ["line 1", "offset"]),
        ("path,offset,end\na.wav,5,4\n", ["line 2", "\"end\" is 4"]),
        (
            "path,offset,duration,end\na.wav,5,1,9\n",
            ["line 2", "\"end\" is 9"],
        ),
        ("{\"path\": \"a.wav\", \"stop\": 6}\n", ["line 1", "offset"]),
    ] {
        assert_fails(corpus.list(text), &parts);
    }
    let wrapped = corpus.list("path,text\na.wav,\"one,\ntwo\"\n").unwrap();
    assert_eq!(wrapped[0].transcript().unwrap(), "one, two");
}

#[test]
fn the_usual_names_of_held_out_splits_are_known() {
    use refrain_audio::Subset::{Test, Train, Valid};
    let text = "path,split\na,train-100\nb,dev_other\nc,Eval92\nd,held-out\ne,extra\n";
    let table = refrain_data::Table::parse("list.csv", text, &[]).unwrap();
    let utterances = refrain_audio::Listing::of_table(&table).unwrap().utterances;
    let found = Vec::from_iter(utterances.iter().map(|own| own.subset.unwrap()));
    assert_eq!(found, [Train, Valid, Test, Test, Train]);
}
