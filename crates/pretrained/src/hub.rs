//! The files of an encoder, in a folder or on the hub.

use std::path::{Path, PathBuf};

use hf_hub::{HFClientSync, HFError};
use serde_json::Value;

use crate::error::{Error, Result};

/// A file of the encoder `name`, or `None` if it has no such file.
pub(crate) fn file(name: &str, file: &str) -> Result<Option<PathBuf>> {
    let fault = |cause: String| Error::of(name, cause);
    if Path::new(name).is_dir() {
        return Ok(Some(Path::new(name).join(file)).filter(|path| path.is_file()));
    }
    let is_word = |part: &str| {
        let is_allowed = |own: char| own.is_ascii_alphanumeric() || "-_.".contains(own);
        part.starts_with(char::is_alphanumeric) && part.chars().all(is_allowed)
    };
    let parts = name.split_once('/');
    let (owner, model) = (parts.filter(|&(owner, model)| is_word(owner) && is_word(model)))
        .ok_or_else(|| fault("it is neither a folder nor a name of the form owner/model".into()))?;
    let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    let is_offline = ["1", "on", "yes", "true"].contains(&offline.to_lowercase().as_str());
    let fetched = HFClientSync::new().and_then(|client| {
        let model = client.model(owner, model);
        let request = model.download_file().filename(file);
        request.local_files_only(is_offline).send()
    });
    match fetched {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
        Err(HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => Err(fault(
            "there is no such folder, and the hub gives no such model; check the name, or set HF_TOKEN for a private one".into(),
        )),
        Err(cause) => Err(fault(format!(
            "cannot fetch {file} from the hub; check the network, or give a folder with its files: {cause}"
        ))),
    }
}

/// The same for a file that must be there.
pub(crate) fn needed(name: &str, wanted: &str) -> Result<PathBuf> {
    let place = match Path::new(name).is_dir() {
        true => "the folder has no",
        false => "no folder has this name, and neither the hub nor its cache gives",
    };
    file(name, wanted)?.ok_or_else(|| Error::of(name, format!("{place} {wanted}")))
}

pub(crate) fn json(path: &Path) -> Result<Value> {
    let fault = |cause: &dyn std::fmt::Display| Error(format!("{}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|cause| fault(&cause))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| fault(&cause))
}
