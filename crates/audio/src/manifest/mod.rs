//! Manifests: lists of recordings and what is said in them.

mod entry;
mod json_lines;
mod table;

use std::path::Path;

use refrain_data::{lines, read_text};

use crate::{Error, Listing};

/// Reads a CSV, TSV or JSON Lines manifest, telling which from its content.
pub(crate) fn read(path: &Path) -> Result<Listing, Error> {
    let text = read_text(path)?;
    let first_line = lines(&text).map(str::trim).find(|line| !line.is_empty());
    let extension = path.extension().unwrap_or_default();
    let json = ["json", "jsonl", "ndjson"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
        || first_line
            .is_some_and(|line| line == "[" || line.trim_start_matches('[').starts_with('{'));
    let entries: Vec<_> = if json {
        json_lines::entries(path, &text)
    } else {
        table::entries(path, &text)?.into_iter().map(Ok).collect()
    };
    if entries.is_empty() {
        return Err(Error::EmptyManifest { path: path.into() });
    }
    Ok(entries
        .into_iter()
        .map(|entry| entry?.into_utterance())
        .collect())
}
