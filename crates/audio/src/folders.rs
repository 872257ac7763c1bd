//! Corpora whose folders are their index: LibriSpeech, and a folder for each label.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::file::{EXTENSIONS, has_audio_extension};
use crate::kaldi::rows;
use crate::listing::tidy;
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
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_wanted) {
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
        let extension = file.extension().unwrap_or_default();
        let is_known = |known: &&str| extension.eq_ignore_ascii_case(known);
        (extension == "scp" || file.components().count() == 1) && INDEXES.iter().any(is_known)
    };
    let indexes = files.iter().map(inside).filter(is_index).take(8);
    let indexes = Vec::from_iter(indexes.map(|file| file.display().to_string()));
    if !indexes.is_empty() {
        let names = indexes.join(", ");
        let cause = format!("it has lists of recordings, so give one of them: {names}");
        return Err(Error::file(folder, cause));
    }
    files.retain(|file| has_audio_extension(file));
    if files.is_empty() {
        let cause = "it has no recordings, wav.scp or feats.scp";
        return Err(Error::file(folder, cause));
    }
    let label = |file: &PathBuf| {
        let top = inside(file).parent()?.iter().next()?.to_owned();
        Some(tidy(&top.to_string_lossy()))
    };
    let labelled = BTreeSet::from_iter(files.iter().filter_map(label)).len() > 1;
    let utterance = |file: &PathBuf| {
        let (id, name) = (inside(file).display().to_string(), name_of(file));
        Ok(Utterance {
            text: label(file).filter(|_| labelled),
            speaker: name.split_once("_nohash_").map(|(own, _)| own.into()),
            ..Utterance::new(id, Source::File(file.clone()))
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
                text: Some(row.transcript()?),
                speaker: row.key.split_once('-').map(|(speaker, _)| speaker.into()),
                listed: Some(row.location),
                ..Utterance::new(row.key, Source::File(path))
            })
        });
        let chapter = rows.collect();
        listing.append(chapter);
    }
    let is_named = |file: &Path| named.contains(&file.with_extension(""));
    let is_unnamed = |file: &&PathBuf| has_audio_extension(file) && !is_named(file);
    let unnamed = files.iter().filter(is_unnamed);
    listing.utterances.extend(unnamed.map(Utterance::from_path));
    Ok(listing)
}
