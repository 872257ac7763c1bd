//! Corpora whose folders are their index: LibriSpeech, and a folder for each label.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::file::{EXTENSIONS, has_audio_extension};
use crate::kaldi::rows;
use crate::listing::{tidy, transcript};
use crate::{Error, Listing, Source, Utterance};

const CHAPTER: &str = ".trans.txt";
const INDEXES: [&str; 4] = ["csv", "tsv", "jsonl", "scp"];

pub(crate) fn list(folder: &Path) -> Result<Listing, Error> {
    let mut files = Vec::new();
    // Speech Commands keeps its noise in `_background_noise_`, and macOS its litter in `__MACOSX`.
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || name.starts_with('_') && entry.file_type().is_dir())
    };
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => files.push(entry.into_path()),
            // A broken link is reported with the other bad recordings.
            Err(cause) => match cause.path().filter(|path| has_audio_extension(path)) {
                Some(path) => files.push(path.into()),
                None => return Err(Error::file(folder, cause)),
            },
        }
    }
    if files.iter().any(|file| name_of(file).ends_with(CHAPTER)) {
        return librispeech(&files);
    }
    let inside = |file: &PathBuf| file.strip_prefix(folder).unwrap_or(file).to_owned();
    let is_index = |file: &PathBuf| {
        let is_script = file.extension().is_some_and(|extension| extension == "scp");
        (is_script || file.components().count() == 1)
            && INDEXES.iter().any(|known| {
                file.extension()
                    .is_some_and(|own| own.eq_ignore_ascii_case(known))
            })
    };
    let indexes = Vec::from_iter(
        files
            .iter()
            .map(inside)
            .filter(is_index)
            .take(8)
            .map(|file| file.display().to_string()),
    );
    if !indexes.is_empty() {
        return Err(Error::file(
            folder,
            format!(
                "it has lists of recordings, so give one of them: {}",
                indexes.join(", ")
            ),
        ));
    }
    files.retain(|file| has_audio_extension(file));
    if files.is_empty() {
        return Err(Error::file(
            folder,
            "it has no recordings, wav.scp or feats.scp",
        ));
    }
    let label = |file: &PathBuf| {
        Some(tidy(
            &inside(file).parent()?.iter().next()?.to_string_lossy(),
        ))
    };
    let labelled = files
        .iter()
        .filter_map(label)
        .collect::<BTreeSet<_>>()
        .len()
        > 1;
    let utterance = |file: &PathBuf| {
        Ok(Utterance {
            text: label(file).filter(|_| labelled),
            speaker: name_of(file)
                .split_once("_nohash_")
                .map(|(speaker, _)| speaker.into()),
            ..Utterance::new(
                inside(file).display().to_string(),
                Source::File(file.clone()),
            )
        })
    };
    Ok(files.iter().map(utterance).collect())
}

fn name_of(file: &Path) -> std::borrow::Cow<'_, str> {
    file.file_name().unwrap_or_default().to_string_lossy()
}

/// Each chapter has a file of transcripts beside recordings named `SPEAKER-CHAPTER-NUMBER`.
fn librispeech(files: &[PathBuf]) -> Result<Listing, Error> {
    let (mut listing, mut named) = (Listing::default(), HashSet::new());
    for chapter in files.iter().filter(|file| name_of(file).ends_with(CHAPTER)) {
        let rows = rows(chapter, &mut listing.faults)?.into_iter().map(|row| {
            let with = |extension| chapter.with_file_name(format!("{}.{extension}", row.key));
            let path = EXTENSIONS.map(with).into_iter().find(|path| path.exists());
            let path = path.unwrap_or_else(|| with("flac"));
            named.insert(path.with_extension(""));
            Ok(Utterance {
                text: Some(transcript(&row.value).map_err(|cause| cause.at(&row.location))?),
                speaker: row.key.split_once('-').map(|(speaker, _)| speaker.into()),
                listed: Some(row.location),
                ..Utterance::new(row.key, Source::File(path))
            })
        });
        let chapter = rows.collect();
        listing.append(chapter);
    }
    let unnamed = files
        .iter()
        .filter(|file| has_audio_extension(file) && !named.contains(&file.with_extension("")));
    listing.utterances.extend(unnamed.map(Utterance::from_path));
    Ok(listing)
}
