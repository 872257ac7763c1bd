//! Compressed formats and SPHERE, and what tools do to such files.

use crate::{assert_close, assert_fails, bytes_of, decode, patched};

fn samples(name: &str) -> Vec<f32> {
    decode(&bytes_of(name)).unwrap()
}

fn positions(bytes: &[u8], mark: &[u8]) -> Vec<usize> {
    Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(mark)))
}

#[test]
fn lossy_codecs_have_ffmpegs_samples() {
    for kind in ["ogg", "opus", "m4a"] {
        let expected = samples(&format!("chord-from-{kind}.flac"));
        assert_close(&samples(&format!("chord.{kind}")), &expected, 4e-5, kind);
    }
    // These hold the same packets, without the marks of padding and of delay.
    let (opus, webm) = (samples("chord.opus"), samples("chord.webm"));
    assert!(webm.starts_with(&opus) && webm.len() < opus.len() + 960);
    assert_eq!(samples("chord.aac")[1024..], samples("chord.m4a"));
}

#[test]
fn an_edit_list_chooses_the_part_of_an_m4a() {
    let bytes = bytes_of("chord.m4a");
    // 50 ms from sample 1100, which end in the second packet. The delay is 1024.
    let edit = [50u32, 1100].map(u32::to_be_bytes);
    let edited = patched(
        &bytes,
        positions(&bytes, b"elst")[0] + 12,
        edit.as_flattened(),
    );
    assert_eq!(decode(&edited).unwrap(), samples("chord.m4a")[76..1024]);
}

#[test]
fn a_container_that_lacks_a_part_is_refused() {
    for name in [
        "chord.ogg",
        "chord.opus",
        "chord.webm",
        "chord.m4a",
        "chord.aac",
        "chord.aiff",
    ] {
        let bytes = bytes_of(name);
        assert_fails(
            decode(&bytes[..bytes.len() * 3 / 4]),
            &["clip: ", "damaged"],
        );
    }
    let ogg = bytes_of("chord.ogg");
    let pages = positions(&ogg, b"OggS");
    let holed = [&ogg[..pages[3]], &ogg[pages[6]..]].concat();
    assert_fails(decode(&holed), &["clip: ", "unreadable"]);
}

#[test]
fn files_that_are_joined_end_to_end_are_heard_whole() {
    // The bytes of a UTF-16 title are also the header of an MPEG frame.
    let title = b"ID3\x03\0\0\0\0\0\x0FTIT2\0\0\0\x05\0\0\x01\xFF\xFET\0";
    let trailer = [&b"TAG"[..], &[b' '; 125]].concat();
    let mp3 = bytes_of("chord.mp3");
    for part in [
        mp3.clone(),
        [title, &mp3[..], &trailer].concat(),
        bytes_of("chord.ogg"),
        bytes_of("chord.opus"),
    ] {
        assert_eq!(
            decode(&part.repeat(3)).unwrap(),
            decode(&part).unwrap().repeat(3)
        );
    }
    let bare = &mp3[positions(&mp3, &mp3[..2])[1]..];
    let joined = decode(&[bare, title, &[0; 600], bare].concat()).unwrap();
    assert_eq!(joined, decode(bare).unwrap().repeat(2));
    let unlike = [bytes_of("chord.ogg"), bytes_of("chord.opus")].concat();
    for joined in [
        unlike,
        bytes_of("chord.m4a").repeat(2),
        bytes_of("chord.webm").repeat(2),
    ] {
        assert_fails(decode(&joined), &["clip: ", "several files end to end"]);
    }
}

#[test]
fn what_surrounds_the_frames_is_passed_over() {
    let id3 = [&b"TAGtitle"[..], &[0; 119], &[0xFF]].concat();
    let ape = [&b"APETAGEX"[..], &[7; 3000]].concat();
    for name in ["chord-44100.flac", "chord.mp3"] {
        for tags in [&id3, &ape, &[&ape[..], &id3].concat()] {
            assert_eq!(
                decode(&[&bytes_of(name), &tags[..]].concat()).unwrap(),
                samples(name)
            );
        }
    }
    for junk in [vec![0; 50_000], b"the end of a frame".to_vec()] {
        let late = [junk, bytes_of("chord.mp3")].concat();
        assert_eq!(decode(&late).unwrap(), samples("chord.mp3"));
    }
}

#[test]
fn a_flac_excerpt_is_read_and_a_lost_first_frame_is_not() {
    let (flac, whole) = (bytes_of("chord-44100.flac"), samples("chord-44100.flac"));
    let first = positions(&flac, b"\xFF\xF8")[0];
    let frames = positions(&flac, &flac[first..first + 4]);
    let excerpt = [&flac[..first], &flac[frames[1]..]].concat();
    assert_eq!(decode(&excerpt).unwrap(), whole[4096..]);
    assert_fails(decode(&excerpt[..excerpt.len() - 9]), &["damaged"]);
    for offset in [4, 100] {
        assert_fails(
            decode(&patched(&flac, first + offset, &[0x55])),
            &["damaged"],
        );
    }
}

#[test]
fn sphere_is_read_unless_it_is_shortened() {
    let sphere = |width: usize, fields: &str, data: &[u8]| {
        let header = format!(
            "NIST_1A\n   1024\nsample_count -i 1600\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i {width}\n{fields}\nend_head\n"
        );
        decode(&[format!("{header:1024}").as_bytes(), data].concat())
    };
    let data = |name, length| {
        let mut bytes = bytes_of(name);
        bytes.split_off(bytes.len() - length)
    };
    let little = data("chord.wav", 3200);
    for (width, fields, data, name) in [
        (2, "sample_byte_format -s2 01", &little, "chord.wav"),
        (
            2,
            "sample_byte_format -s2 10",
            &data("chord.aiff", 3200),
            "chord.wav",
        ),
        (
            1,
            "sample_coding -s4 ulaw",
            &data("chord-mu-law.wav", 1600),
            "chord-mu-law.wav",
        ),
        (
            1,
            "sample_coding -s4 alaw",
            &data("chord-a-law.wav", 1600),
            "chord-a-law.wav",
        ),
    ] {
        assert_eq!(sphere(width, fields, data).unwrap(), samples(name));
    }
    let cut = sphere(2, "sample_byte_format -s2 01", &little[..100]);
    assert_fails(cut, &["50 of its 1600 samples"]);
    let shortened = sphere(2, "sample_coding -s26 pcm,embedded-shorten-v2.00", b"ajkg");
    assert_fails(
        shortened,
        &["shortened SPHERE audio is not supported", "ffmpeg"],
    );
    assert_fails(decode(b"NIST_1A\n9999999\n"), &["64 KiB"]);
}
