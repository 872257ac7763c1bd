//! A label for each frame of each utterance.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use refrain_data::{decode_text, lines, unpacked};

use super::objects::{array, bytes, invalid, is_binary, peek, sized_count, word};
use super::script::{Place, rows};
use crate::Error;

/// The bytes of an archive once it is unpacked: the labels of over 1,000 hours.
const LARGEST: u64 = 2 << 30;

/// Each utterance's labels, from an archive that is text or binary and may be gzipped, or from a
/// `.scp` file that points into archives.
pub fn read_alignments(path: impl AsRef<Path>) -> Result<HashMap<String, Vec<u32>>, Error> {
    let (path, mut all) = (path.as_ref(), HashMap::new());
    if path.extension().is_some_and(|extension| extension == "scp") {
        let mut faults = Vec::new();
        for row in rows(path, &mut faults)? {
            let place = Place::parse(&row)?;
            let labels = place.open().and_then(|mut input| labels(&mut input));
            let (key, location) = (&row.key, &row.location);
            let fault = |cause| Error::file(&place.path, format!("{key} ({location}): {cause}"));
            all.insert(row.key.clone(), labels.map_err(fault)?);
        }
        return faults.into_iter().next().map_or(Ok(all), Err);
    }
    let mut input = Cursor::new(content(path).map_err(|cause| Error::file(path, cause))?);
    let entry = |number: usize| format!("entry {}", number + 1);
    let fault = |place: &str, cause: io::Error| Error::file(path, format!("{place}: {cause}"));
    while let Some(key) = word(&mut input).map_err(|cause| fault(&entry(all.len()), cause))? {
        let place = format!("{}, {key}", entry(all.len()));
        let labels = labels(&mut input).map_err(|cause| fault(&place, cause))?;
        if all.insert(key, labels).is_some() {
            return Err(fault(&place, invalid("it is listed already")));
        }
    }
    Ok(all)
}

/// The archive without its compression, and in UTF-8 with plain line ends if it is text.
fn content(path: &Path) -> io::Result<Vec<u8>> {
    let (mut input, mut bytes) = (unpacked(BufReader::new(File::open(path)?))?, Vec::new());
    if input.fill_buf()?.starts_with(&[0, 0]) {
        let cause = "it begins with zeros, so it is damaged or is no archive";
        return Err(invalid(cause));
    }
    if input.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        let most = LARGEST >> 30;
        let cause = format!("it has over {most} GiB of labels; split it into several files");
        return Err(invalid(cause));
    }
    let is_utf16 = bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF");
    if !is_utf16 && bytes.windows(3).take(8192).any(|mark| mark == b" \0B") {
        return Ok(bytes);
    }
    let text = decode_text(&bytes).map_err(invalid)?;
    Ok(Vec::from_iter(lines(&text)).join("\n").into_bytes())
}

fn labels(input: &mut impl BufRead) -> io::Result<Vec<u32>> {
    if is_binary(input)? {
        if peek(input)? != Some(4) {
            let cause = "expected a vector of 32-bit integers, as ali-to-pdf writes";
            return Err(invalid(cause));
        }
        let count = sized_count(array(input)?)?;
        let bytes = bytes(input, 5 * u64::from(count))?;
        let (numbers, _) = bytes.as_chunks();
        return numbers.iter().copied().map(sized_count).collect();
    }
    let mut line = String::new();
    input.read_line(&mut line)?;
    let label = |text: &str| {
        let cause = || format!("{text:?} is not a label; expected whole numbers from 0 up");
        text.parse().map_err(|_| invalid(cause()))
    };
    let line = line.trim().trim_start_matches('[').trim_end_matches(']');
    line.split_whitespace().map(label).collect()
}
