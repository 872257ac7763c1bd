//! Kaldi's text files with an id and a value on each line, and the places that they point to.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use refrain_data::{Location, lines, read_text};

use super::matrix::read_matrix;
use crate::listing::transcript;
use crate::{AudioError, Error, Features, ManifestError};

pub(crate) struct Row {
    pub key: String,
    pub value: String,
    pub location: Location,
}

impl Row {
    pub fn transcript(&self) -> Result<String, Error> {
        transcript(&self.value).map_err(|cause| cause.at(&self.location))
    }

    pub fn fault(&self, found: impl ToString, expected: &'static str) -> Error {
        ManifestError::value(&self.key, found, expected).at(&self.location)
    }
}

/// The lines of a file. One whose id has come before goes to `faults`.
pub(crate) fn rows(path: &Path, faults: &mut Vec<Error>) -> Result<Vec<Row>, Error> {
    let (text, mut seen, mut rows) = (read_text(path)?, HashMap::new(), Vec::new());
    let numbered = (1..).zip(lines(&text).map(str::trim));
    for (line, content) in numbered.filter(|(_, content)| !content.is_empty()) {
        let parts = content.split_once(char::is_whitespace);
        let (key, value) = parts.unwrap_or((content, ""));
        let (id, path) = (key.to_owned(), path.to_owned());
        let location = Location { path, line };
        match *seen.entry(key).or_insert(line) {
            first if first < line => {
                faults.push(ManifestError::Repeated { id, first }.at(&location))
            }
            _ => rows.push(Row {
                key: id,
                value: value.trim_start().into(),
                location,
            }),
        }
    }
    Ok(rows)
}

/// A path that `script` lists: from the working folder if it is there, and else from the script's.
/// One that is in neither stays as it is written, for the error.
pub(super) fn resolve(script: &Path, written: &str) -> PathBuf {
    let beside = script.with_file_name(written);
    match !Path::new(written).exists() && beside.exists() {
        true => beside,
        false => written.into(),
    }
}

/// Where an object lies in an archive: `FILE:OFFSET`, perhaps with `[ROWS]` or `[ROWS,COLUMNS]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub(crate) path: PathBuf,
    offset: u64,
    ranges: [Option<Range<usize>>; 2],
}

impl Place {
    /// Rows that Kaldi lets a range run past the end, for the rounding of segments.
    const SPARE_ROWS: usize = 3;

    /// The archive.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn new(path: PathBuf, offset: u64) -> Self {
        Self {
            path,
            offset,
            ranges: [None, None],
        }
    }

    pub(super) fn parse(row: &Row) -> Result<Self, Error> {
        let wrong = || row.fault(format!("{:?}", row.value), "FILE.ark:OFFSET");
        let ranged = row.value.strip_suffix(']');
        let ranged = ranged.and_then(|value| value.rsplit_once('['));
        let (place, ranges) = ranged.unwrap_or((&row.value, ":"));
        if place.is_empty() || place.ends_with('|') {
            return Err(wrong());
        }
        let after = |last: &str| last.parse::<usize>().ok()?.checked_add(1);
        let range = |text: &str| match text.trim().split_once(':')? {
            ("", "") => Some(None),
            (first, last) => Some(Some(first.parse().ok()?..after(last)?)),
        };
        let (rows, columns) = ranges.split_once(',').unwrap_or((ranges, ":"));
        let offset = place.rsplit_once(':');
        let offset = offset.and_then(|(path, offset)| Some((path, offset.parse().ok()?)));
        let (path, offset) = offset.unwrap_or((place, 0));
        let (rows, columns) = range(rows).zip(range(columns)).ok_or_else(wrong)?;
        Ok(Self {
            path: resolve(&row.location.path, path),
            offset,
            ranges: [rows, columns],
        })
    }

    pub(super) fn open(&self) -> std::io::Result<BufReader<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(BufReader::new(file))
    }

    pub(crate) fn read(&self) -> Result<Features, AudioError> {
        let damaged =
            |cause: String| AudioError::Damaged(format!("at byte {}, {cause}", self.offset));
        let whole = read_matrix(&mut self.open()?).map_err(|cause| damaged(cause.to_string()))?;
        let (frames, width) = (whole.frames(), whole.width());
        let [rows, columns] = match self.ranges.clone() {
            [None, None] => return Ok(whole),
            [rows, columns] => [rows.unwrap_or(0..frames), columns.unwrap_or(0..width)],
        };
        let has_rows = rows.start < frames && rows.end <= frames + Self::SPARE_ROWS;
        if rows.is_empty() || !has_rows || columns.is_empty() || columns.end > width {
            let cause = format!("the range is outside the matrix of {frames} by {width}");
            return Err(damaged(cause));
        }
        let part = whole.slice(rows);
        let values = Vec::from_iter(part.rows().flat_map(|row| &row[columns.clone()]).copied());
        Features::new(values, columns.len()).map_err(|cause| damaged(cause.to_string()))
    }
}
