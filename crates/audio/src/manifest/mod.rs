//! Manifests: lists of recordings and what is said in them.

mod entry;
mod json_lines;
mod table;

use std::path::Path;

use entry::{Entry, ID, PATH, SPEAKER, TEXT};
use refrain_data::{Readable, Table, TextFile};

use crate::{Error, Listing, Subset, Utterance};

/// Reads a manifest that is a table or JSON Lines, telling which from its content.
pub(crate) fn read(path: &Path) -> Result<Listing, Error> {
    let file = TextFile::open(path)?;
    let first_line = file.lines().flatten().find(|line| !line.trim().is_empty());
    let first_line = first_line.as_deref().map(str::trim);
    let extension = path.extension().unwrap_or_default();
    let is_extension = |known: &&str| extension.eq_ignore_ascii_case(known);
    let opens_json = |line: &str| line == "[" || line.trim_start_matches('[').starts_with('{');
    let is_named_json = ["json", "jsonl", "ndjson"].iter().any(is_extension);
    if is_named_json || first_line.is_some_and(opens_json) {
        return listing(path, json_lines::entries(path, &file.text()?));
    }
    let table = Table::from_file(&file, &[PATH, TEXT, SPEAKER, ID].concat())?;
    Listing::of_table(&table)
}

impl Listing {
    /// The entries of a manifest that is in memory.
    #[doc(hidden)]
    pub fn of_table(table: &Table) -> Result<Self, Error> {
        let entries = table::entries(table)?.into_iter().map(Ok);
        listing(table.path(), entries.collect())
    }
}

fn listing(path: &Path, entries: Vec<Result<Entry, Error>>) -> Result<Listing, Error> {
    if entries.is_empty() {
        return Err(Error::EmptyManifest { path: path.into() });
    }
    let mut listing = Listing::from_iter(entries.into_iter().map(|entry| entry?.into_utterance()));
    // A `split` field divides a manifest only if it sets some entries apart from training ones.
    let utterances = &listing.utterances;
    let has = |subset| utterances.iter().any(|own| own.subset == Some(subset));
    let is_divided = has(Subset::Train) && (has(Subset::Valid) || has(Subset::Test));
    for Utterance { subset, .. } in &mut listing.utterances {
        if *subset != Some(Subset::Untranscribed) {
            *subset = is_divided.then(|| subset.unwrap_or(Subset::Train));
        }
    }
    Ok(listing)
}
