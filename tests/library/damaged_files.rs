//! Seeded damage to each parser's samples. `REFRAIN_CASES` sets how many files each one gets.

use rand::Rng;
use rand::seq::IndexedRandom;
use refrain_tensor::Seed;

use crate::parsers::PARSERS;

const CASES: u64 = 1000;
/// What parsers treat specially, and the extremes of the sizes that a header can claim.
const PIECES: [&[u8]; 16] = [
    b"\0",
    b"\"",
    b"\n",
    b"\r",
    b",",
    b"\t",
    b" ",
    b"-",
    b":",
    b"\xC3\xA9",
    b"1e999",
    b"18446744073709551615",
    b"4294967296",
    b"\0\0\0\0",
    b"\xFF\xFF\xFF\xFF",
    b"\xFF\xFF\xFF\x7F",
];

fn damaged(sample: &[u8], rng: &mut impl Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.random_range(1..4) {
        // Half of the damage is in the header.
        let reach = if rng.random() {
            bytes.len()
        } else {
            bytes.len().min(128)
        };
        let (start, piece) = (rng.random_range(0..=reach), *PIECES.choose(rng).unwrap());
        let end = |length: usize| (start + length).min(bytes.len());
        let (end, replacement) = match rng.random_range(0..8) {
            0 => (bytes.len(), Vec::new()),
            1 => (end(rng.random_range(1..9)), Vec::new()),
            2 => (start, bytes[start..end(rng.random_range(1..40))].to_vec()),
            3 => (start, piece.to_vec()),
            4 | 5 => (end(piece.len()), piece.to_vec()),
            _ => (end(1), vec![rng.random()]),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

#[test]
fn a_damaged_file_is_read_or_refused_by_name_and_never_panics() {
    let cases = std::env::var("REFRAIN_CASES").map_or(CASES, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    for parser in PARSERS {
        let (path, mut refused) = (folder.path().join(parser.name), 0);
        let read = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            let outcome = std::panic::catch_unwind(|| {
                (parser.read)(&path).map_err(|error| error.to_string())
            });
            outcome.unwrap_or_else(|_| {
                panic!(
                    "{} panics on {}",
                    parser.name,
                    bytes[..bytes.len().min(400)].escape_ascii()
                )
            })
        };
        parser
            .samples
            .iter()
            .for_each(|sample| read(sample).unwrap());
        for case in 0..cases {
            let mut rng = Seed::new(case).named(parser.name).rng();
            if let Err(message) = read(&damaged(parser.samples.choose(&mut rng).unwrap(), &mut rng))
            {
                assert!(
                    message.contains(parser.name),
                    "{}, case {case}: {message}",
                    parser.name
                );
                refused += 1;
            }
        }
        assert!(refused > 0, "{} takes anything", parser.name);
    }
}
