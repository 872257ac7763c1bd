//! Manifests in CSV and TSV.

use std::path::Path;

use refrain_data::Table;

use super::{DURATION, Entry, ID, OFFSET, PATH, SPEAKER, TEXT};
use crate::Error;

pub(super) fn entries(manifest: &Path, text: &str) -> Result<Vec<Entry>, Error> {
    let table = Table::parse(manifest, text, &[PATH, TEXT, SPEAKER, ID].concat())?;
    let path = table.column(PATH)?;
    let text = table.find_column(TEXT)?;
    let speaker = table.find_column(SPEAKER)?;
    let id = table.find_column(ID)?;
    // A duration column alone only describes its files, in whatever unit its author chose.
    let offset = table.find_column(OFFSET)?;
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
