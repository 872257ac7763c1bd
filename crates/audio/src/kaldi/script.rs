//! Kaldi's text files with an id and a value on each line, and the places that they point to.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use refrain_data::{Location, lines, read_text};

use super::matrix::read_matrix;
use crate::{AudioError, Error, Features, ManifestError};

pub(crate) struct Row {
    pub key: String,
    pub value: String,
    pub location: Location,
}

/// The lines of a file. One whose id has come before goes to `faults`.
pub(crate) fn rows(path: &Path, faults: &mut Vec<Error>) -> Result<Vec<Row>, Error> {
    let (text, mut seen, mut rows) = (read_text(path)?, HashMap::new(), Vec::new());
    for (line, content) in (1..)
        .zip(lines(&text).map(str::trim))
        .filter(|(_, content)| !content.is_empty())
    {
        let (key, value) = content
            .split_once(char::is_whitespace)
            .unwrap_or((content, ""));
        let location = Location {
            path: path.into(),
            line,
        };
        match *seen.entry(key).or_insert(line) {
            first if first < line => faults.push(
                ManifestError::Repeated {
                    id: key.into(),
                    first,
                }
                .at(&location),
            ),
            _ => rows.push(Row {
                key: key.into(),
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
    match Path::new(written).exists() {
        true => written.into(),
        false => Some(script.with_file_name(written))
            .filter(|path| path.exists())
            .unwrap_or_else(|| written.into()),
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
        let wrong = || {
            ManifestError::value(&row.key, format!("{:?}", row.value), "FILE.ark:OFFSET")
                .at(&row.location)
        };
        let ranged = row
            .value
            .strip_suffix(']')
            .and_then(|value| value.rsplit_once('['));
        let (place, ranges) = ranged.unwrap_or((&row.value, ":"));
        if place.is_empty() || place.ends_with('|') {
            return Err(wrong());
        }
        let range = |text: &str| match text.trim().split_once(':')? {
            ("", "") => Some(None),
            (first, last) => Some(Some(
                first.parse().ok()?..last.parse::<usize>().ok()?.checked_add(1)?,
            )),
        };
        let (rows, columns) = ranges.split_once(',').unwrap_or((ranges, ":"));
        let offset = place
            .rsplit_once(':')
            .and_then(|(path, offset)| Some((path, offset.parse().ok()?)));
        let (path, offset) = offset.unwrap_or((place, 0));
        Ok(Self {
            path: resolve(&row.location.path, path),
            offset,
            ranges: [
                range(rows).ok_or_else(wrong)?,
                range(columns).ok_or_else(wrong)?,
            ],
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
        if rows.is_empty()
            || rows.start >= frames
            || rows.end > frames + Self::SPARE_ROWS
            || columns.is_empty()
            || columns.end > width
        {
            return Err(damaged(format!(
                "the range is outside the matrix of {frames} by {width}"
            )));
        }
        let values = whole
            .slice(rows)
            .rows()
            .flat_map(|row| &row[columns.clone()])
            .copied()
            .collect();
        Features::new(values, columns.len()).map_err(|cause| damaged(cause.to_string()))
    }
}
