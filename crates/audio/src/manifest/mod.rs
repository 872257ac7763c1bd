//! Manifests: lists of recordings and what is said in them.

mod entry;
mod json_lines;
mod table;

use std::path::Path;

use refrain_data::TextFile;

use crate::{Error, Listing, Subset, Utterance};

/// Reads a manifest that is a table or JSON Lines, telling which from its content.
pub(crate) fn read(path: &Path) -> Result<Listing, Error> {
    let file = TextFile::open(path)?;
    let first_line = file.lines().flatten().find(|line| !line.trim().is_empty());
    let first_line = first_line.as_deref().map(str::trim);
    let extension = path.extension().unwrap_or_default();
    let json = ["json", "jsonl", "ndjson"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
        || first_line
            .is_some_and(|line| line == "[" || line.trim_start_matches('[').starts_with('{'));
    let entries: Vec<_> = if json {
        json_lines::entries(path, &file.text()?)
    } else {
        table::entries(&file)?.into_iter().map(Ok).collect()
    };
    if entries.is_empty() {
        return Err(Error::EmptyManifest { path: path.into() });
    }
    let mut listing = Listing::from_iter(entries.into_iter().map(|entry| entry?.into_utterance()));
    // A `split` field divides a manifest only if it sets some entries apart from training ones.
    let has = |subset| {
        listing
            .utterances
            .iter()
            .any(|own| own.subset == Some(subset))
    };
    let is_divided = has(Subset::Train) && (has(Subset::Valid) || has(Subset::Test));
    for Utterance { subset, .. } in &mut listing.utterances {
        if *subset != Some(Subset::Untranscribed) {
            *subset = is_divided.then(|| subset.unwrap_or(Subset::Train));
        }
    }
    Ok(listing)
}
