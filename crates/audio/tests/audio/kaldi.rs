//! Kaldi's folders and archives. kaldiio wrote the archives among the fixtures.

use std::collections::HashMap;
use std::fs;
use std::io::Write;

use refrain_audio::kaldi::{
    feature_settings, read_alignments, write_matrix_header, write_matrix_values,
};
use refrain_audio::{Extractor, FeatureConfig, FeatureKind, Listing, Reading, Source};

use crate::{
    assert_close, assert_fails, extractor, features_of, fixture, folder_with, read_utterances,
};

#[test]
fn every_kind_of_matrix_reads_as_in_kaldiio_and_is_written_as_there() {
    let utterances = read_utterances(fixture("matrices.ark")).unwrap();
    let matrices = Vec::from_iter(features_of(&utterances).into_iter().map(Result::unwrap));
    assert_eq!(matrices.len(), 10);
    let mut written = Vec::new();
    for ((ours, theirs), utterance) in matrices.iter().zip(&matrices[5..]).zip(&utterances[5..]) {
        assert_eq!((ours.frames(), ours.width()), (20, 3));
        assert_close(ours.values(), theirs.values(), 1e-5, &utterance.id);
        write_matrix_header(&mut written, &utterance.id, 20, 3).unwrap();
        write_matrix_values(&mut written, theirs.values()).unwrap();
    }
    assert!(
        fs::read(fixture("matrices.ark"))
            .unwrap()
            .ends_with(&written)
    );
}

#[test]
fn features_win_over_audio_and_each_bad_place_is_named() {
    let script = "whole raw/m.ark:7\npart raw/m.ark:7[2:21,1:1]\nbeyond raw/m.ark:7[30:40]\nshifted raw/m.ark:9\ngone none.ark:7\n";
    let folder = folder_with(&[
        ("feats.scp", script),
        ("raw/m.ark", "matrices.ark"),
        ("wav.scp", "whole a.wav\n"),
    ]);
    let [whole, part, beyond, shifted, gone] =
        features_of(&read_utterances(folder.path()).unwrap())
            .try_into()
            .unwrap();
    assert_eq!(
        part.unwrap().values(),
        Vec::from_iter(whole.unwrap().rows().skip(2).map(|row| row[1]))
    );
    assert_fails(
        beyond,
        &["feats.scp, line 3", "outside the matrix of 20 by 3"],
    );
    assert_fails(shifted, &["line 4", "m.ark", "at byte 9"]);
    assert_fails(gone, &["line 5", "none.ark"]);
    assert!(matches!(
        read_utterances(folder.path().join("wav.scp")).unwrap()[0].source,
        Source::File(_)
    ));
}

#[test]
fn a_damaged_archive_is_an_error_or_finite() {
    let (whole, folder) = (fs::read(fixture("matrices.ark")).unwrap(), folder_with(&[]));
    let path = folder.path().join("a.ark");
    for (offset, byte) in (0..whole.len())
        .step_by(3)
        .zip([0x7F, 0xFF, 0].into_iter().cycle())
    {
        fs::write(
            &path,
            [
                &whole[..offset],
                &[byte],
                &whole[offset + 1..(offset + 600).min(whole.len())],
            ]
            .concat(),
        )
        .unwrap();
        match read_utterances(&path) {
            Ok(all) => assert!(
                features_of(&all)
                    .iter()
                    .flatten()
                    .all(|matrix| matrix.values().iter().all(|value| value.is_finite()))
            ),
            Err(error) => assert!(error.to_string().contains("a.ark")),
        }
    }
}

#[test]
fn a_folder_joins_its_tables_and_lists_every_fault() {
    let folder = folder_with(&[
        ("audio/a b.wav", "chord.wav"),
        ("wav.scp", "\u{feff}r1\taudio/a b.wav \r\n"),
        (
            "segments",
            "u1 r1 0.05 0.15\nu2 r1 0.1 -1\nu3 r2 0 1\nu4 r1 2 1\nu1 r1 0 1\n",
        ),
        ("text", "u2\nu1 ONE  TWO\nu9 NINE\nu4 FOUR\n"),
        ("utt2spk", "u1 s1\n"),
    ]);
    let Listing {
        utterances,
        faults,
        strays,
        ..
    } = Listing::read(folder.path(), Reading::default()).unwrap();
    let fields = Vec::from_iter(utterances.iter().map(|each| {
        (
            each.text.as_deref(),
            each.speaker.as_deref(),
            each.read().unwrap().samples().len(),
        )
    }));
    assert_eq!(
        fields,
        [(Some("ONE TWO"), Some("s1"), 800), (Some(""), None, 800)]
    );
    let expected = [
        "line 3: r2 is not in wav.scp",
        "line 4: \"u4\"",
        "line 5: u1 is listed already, on line 1",
        "text, line 3: u9 is not in segments",
    ];
    assert_eq!((faults.len(), strays.len()), (3, 1));
    faults
        .into_iter()
        .chain(strays)
        .zip(expected)
        .for_each(|(fault, part)| assert_fails(Err::<(), _>(fault), &[part]));
}

#[test]
fn a_command_runs_only_when_allowed() {
    let folder = folder_with(&[("a.wav", "chord.wav")]);
    let inside = folder.path().display();
    fs::write(
        folder.path().join("wav.scp"),
        format!("a cd '{inside}' && touch ran && cat a.wav |\nb echo no >&2; false|\n"),
    )
    .unwrap();
    let mut reading = Reading::default();
    let read = |reading| features_of(&Listing::read(folder.path(), reading).unwrap().utterances);
    assert_fails(
        read(reading).remove(0),
        &["wav.scp, line 1", "`reading.allow_commands`"],
    );
    assert!(!folder.path().join("ran").exists());
    reading.allow_commands = true;
    assert_eq!(read(reading).remove(0).unwrap().frames(), 18);
    assert_fails(read(reading).remove(1), &["line 2", "failed", ": no"]);
}

#[test]
fn alignments_read_alike_in_every_form() {
    let folder = folder_with(&[
        ("binary", "labels.ark"),
        ("text", "\u{feff}a 0 10 8844 \r\n\r\nb\t32"),
        ("brackets", "a  [ 0 10 8844 ]\nb  [ 32 ]\n"),
        ("ali.scp", "a binary:2\nb binary:26\n"),
        ("bad", "a 1\nb 2 -1\n"),
    ]);
    let mut zipped = flate2::write::GzEncoder::new(
        fs::File::create(folder.path().join("ali.1.gz")).unwrap(),
        Default::default(),
    );
    zipped
        .write_all(&fs::read(fixture("labels.ark")).unwrap())
        .unwrap();
    zipped.finish().unwrap();
    let expected = HashMap::from([("a".into(), vec![0, 10, 8844]), ("b".into(), vec![32])]);
    for name in ["binary", "text", "brackets", "ali.scp", "ali.1.gz"] {
        assert_eq!(
            read_alignments(folder.path().join(name)).unwrap(),
            expected,
            "{name}"
        );
    }
    assert_fails(
        read_alignments(folder.path().join("bad")),
        &["bad: entry 2, b", "\"-1\" is not a label"],
    );
    assert_fails(
        read_alignments(fixture("matrices.ark")),
        &["matrices.ark", "32-bit integers"],
    );
}

#[test]
fn settings_are_known_only_if_every_option_is() {
    let read = |options| feature_settings(folder_with(&[("conf/mfcc_hires.conf", options)]).path());
    let config = read(
        "# x\n--use-energy=false # y\n--num-mel-bins=40\n--high-freq=-400\n--snip-edges=true\n",
    )
    .unwrap();
    assert_eq!(config, {
        let mut config = FeatureConfig::default();
        config.energy = false;
        config.mel_bins = 40;
        config.high_hertz = -400.0;
        config.dither = 1.0;
        config
    });
    assert_fails(
        read("\n--snip-edges=false\n"),
        &["mfcc_hires.conf: line 2", "--snip-edges=false"],
    );

    // Without energy, the first coefficient is the scaled sum of the log-mel energies.
    let audio = refrain_audio::Audio::read(fixture("chord.wav")).unwrap();
    let cepstra = Extractor::new(&{
        let mut config = FeatureConfig::default();
        config.energy = false;
        config
    })
    .unwrap()
    .extract(&audio)
    .unwrap();
    let bands = extractor(FeatureKind::Fbank, 16_000)
        .extract(&audio)
        .unwrap();
    assert_close(
        &cepstra.values()[..1],
        &[bands.values()[..23].iter().sum::<f32>() / 23f32.sqrt()],
        1e-4,
        "C0",
    );
}
