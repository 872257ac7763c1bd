//! Manifests that are tables.

use refrain_data::Table;

use super::entry::{
    CHANNEL, DURATION, END, Entry, ID, OFFSET, PATH, SPEAKER, SPLIT, TEXT, check_bounds, subset,
};
use crate::file::EXTENSIONS;
use crate::{Error, ManifestError, Subset};

pub(super) fn entries(table: &Table) -> Result<Vec<Entry>, Error> {
    let path = table.column(PATH)?;
    let text = table.find_column(TEXT)?;
    let speaker = table.find_column(SPEAKER)?;
    let id = table.find_column(ID)?;
    let (channel, split) = (table.find_column(CHANNEL)?, table.find_column(SPLIT)?);
    check_bounds(table.columns().iter()).map_err(|cause| cause.at(&table.header_location()))?;
    // Common Voice's Spontaneous Speech lists recordings that nobody has transcribed yet.
    let has = |names: &[&str]| table.find_column(names).map(|column| column.is_some());
    let is_spontaneous = has(&["audio_file"])? & has(&["client_id"])?;
    for row in table.rows() {
        if (0..table.columns().len()).any(|column| holds_rows(row.cell(column))) {
            return Err(ManifestError::SwallowedRows.at(&row.location()));
        }
    }
    // A duration column alone only describes its files, in whatever unit its author chose.
    let has_offset = has(OFFSET)?;
    let seconds = |names| match table.find_column(names)?.filter(|_| has_offset) {
        Some(column) => table.numbers(column),
        None => Ok(vec![None; table.len()]),
    };
    let (offsets, durations, ends) = (seconds(OFFSET)?, seconds(DURATION)?, seconds(END)?);

    let entries = table.rows().enumerate().map(|(index, row)| {
        let cell = |column| row.cell(column).to_owned();
        let text = text.map(cell);
        let is_untranscribed =
            is_spontaneous && text.as_ref().is_some_and(|own| own.trim().is_empty());
        Entry {
            location: row.location(),
            path: Some(cell(path)),
            text: text.filter(|_| !is_untranscribed),
            speaker: speaker.map(cell),
            id: id.map(cell),
            channel: channel.map(cell),
            subset: match is_untranscribed {
                true => Some(Subset::Untranscribed),
                false => split.and_then(|column| subset(row.cell(column))),
            },
            offset: offsets[index],
            duration: durations[index],
            end: ends[index],
        }
    });
    Ok(entries.collect())
}

/// Two stray quotes make one valid cell of the rows between them, whose file names give it away.
fn holds_rows(cell: &str) -> bool {
    let is_extension = |rest: &str| {
        let word = rest.split(|own: char| !own.is_alphanumeric()).next();
        word.is_some_and(|word| EXTENSIONS.contains(&word.to_lowercase().as_str()))
    };
    refrain_data::lines(cell).nth(1).is_some() && cell.split('.').skip(1).any(is_extension)
}
