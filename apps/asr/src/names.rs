//! The format that the name of an output promises.

use std::path::Path;

use anyhow::{Result, ensure};
use refrain_audio::is_audio_file;

/// The extensions that other programs take for one format. Any other name promises none.
const KNOWN: &str = "ark arpa ass binary bz2 csv ctm doc docx eaf fst gz h5 htk htm html json jsonl \
    klm lrc mat ndjson npy npz ods parquet pdf pkl pt rttm sbv scp srt ssa stm sub textgrid trs tsv \
    ttml vtt xls xlsx xml xz yaml zip zst";
pub const JSON: [&str; 3] = ["json", "jsonl", "ndjson"];

pub fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

/// Fails if `out` is named as a known format other than those that are `written`.
pub fn check_format(out: &Path, written: &[&str]) -> Result<()> {
    let own = extension(out);
    let is_recording = !out.exists() && is_audio_file(out);
    ensure!(
        written.contains(&own.as_str())
            || !(is_recording || KNOWN.split(' ').any(|known| known == own)),
        "{}: this command does not write .{own}; end --out with .{}",
        out.display(),
        written.join(" or .")
    );
    Ok(())
}
