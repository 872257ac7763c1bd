//! Keeping the cache's folder to a size. An entry's time of change is that of its last use.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

/// Removes the entries of a [`Cache`](crate::Cache)'s folder that were used least recently, until
/// the rest have at most so many `bytes`. Other files are neither counted nor touched.
pub fn trim_cache(folder: &Path, bytes: u64) {
    let is_ours = |entry: &DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        matches!((entry.depth(), name.len()), (1, 2) | (2, 30))
            && name.iter().all(u8::is_ascii_hexdigit)
    };
    let described = |entry: DirEntry| {
        let is_entry = |own: &fs::Metadata| own.is_file() && entry.depth() == 2;
        let file = entry.metadata().ok().filter(is_entry)?;
        Some((file.modified().ok()?, file.len(), entry.into_path()))
    };
    let walk = WalkDir::new(folder).min_depth(1).into_iter();
    let mut entries = Vec::from_iter(walk.filter_entry(is_ours).flatten().filter_map(described));
    entries.sort_unstable();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += size;
        if kept > bytes {
            // Another run may have removed it, or may own it.
            _ = fs::remove_file(path);
        }
    }
}

/// An entry that is absent, or another user's, stays as it is.
pub(crate) fn mark_used(entry: &Path) {
    let file = File::options().write(true).open(entry);
    _ = file.and_then(|file| file.set_modified(SystemTime::now()));
}
