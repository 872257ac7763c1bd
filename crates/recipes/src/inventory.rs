//! Noting which files a run was trained on.

use std::path::Path;

use anyhow::{Context, Result};
use refrain_train::{Digest, Inventory};

/// Adds a file's contents. A pipe has been read to its end by now, so it is left out.
pub(crate) fn add_file(inventory: &mut Inventory, noun: &str, path: &Path) -> Result<()> {
    if path.is_file() {
        let name = path.display().to_string();
        let digest = Digest::of_file(path).with_context(|| format!("{name}: cannot read it"))?;
        inventory.add(noun, &name, &[("contents", digest)]);
    }
    Ok(())
}
