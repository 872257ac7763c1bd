//! Manifests in CSV and TSV.

use std::path::Path;

use refrain_data::Table;

use super::entry::{BOUNDS, DURATION, Entry, ID, OFFSET, PATH, SPEAKER, TEXT};
use crate::{Error, ManifestError};

pub(super) fn entries(manifest: &Path, text: &str) -> Result<Vec<Entry>, Error> {
    let table = Table::parse(manifest, text, &[PATH, TEXT, SPEAKER, ID].concat())?;
    let path = table.column(PATH)?;
    let text = table.find_column(TEXT)?;
    let speaker = table.find_column(SPEAKER)?;
    let id = table.find_column(ID)?;
    // A duration column alone only describes its files, in whatever unit its author chose.
    let offset = table.find_column(OFFSET)?;
    if offset.is_none() && table.find_column(BOUNDS)?.is_some() {
        return Err(Error::Manifest {
            location: table.header_location(),
            cause: ManifestError::StartAndEnd,
        });
    }
    let columns = 0..table.columns().len();
    if let Some(row) = table
        .rows()
        .find(|row| columns.clone().any(|column| holds_rows(row.cell(column))))
    {
        return Err(Error::Manifest {
            location: row.location(),
            cause: ManifestError::SwallowedRows,
        });
    }
    let duration = offset.and(table.find_column(DURATION)?);
    let seconds = |column: Option<usize>| match column {
        Some(column) => table.numbers(column),
        None => Ok(vec![None; table.len()]),
    };
    let times = seconds(offset)?.into_iter().zip(seconds(duration)?);

    let entries = table.rows().zip(times).map(|(row, (offset, duration))| {
        let cell = |column| row.cell(column).to_owned();
        Entry {
            location: row.location(),
            path: Some(cell(path)),
            text: text.map(cell),
            speaker: speaker.map(cell),
            id: id.map(cell),
            offset,
            duration,
        }
    });
    Ok(entries.collect())
}

/// Two stray quotes make one valid cell of the rows between them, whose file names give it away.
fn holds_rows(cell: &str) -> bool {
    refrain_data::lines(cell).nth(1).is_some()
        && [".wav", ".flac", ".mp3"]
            .iter()
            .any(|extension| cell.to_lowercase().contains(extension))
}
