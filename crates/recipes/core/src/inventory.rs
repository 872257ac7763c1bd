//! Noting which data a run was trained on.

use std::path::Path;

use refrain_data::{Array, Table};
use refrain_train::{Digest, Inventory};

use crate::{Error, Result};

/// Adds a file's contents. A pipe has been read to its end by now, so it is left out.
pub fn add_file(inventory: &mut Inventory, noun: &str, path: &Path) -> Result<()> {
    if path.is_file() {
        let name = path.display().to_string();
        let digest = Digest::of_file(path).map_err(Error::reading(path))?;
        inventory.add(noun, &name, &[("contents", digest)]);
    }
    Ok(())
}

/// Adds a table that has no file.
pub fn add_table(inventory: &mut Inventory, noun: &str, table: &Table) {
    let mut text = table.columns().join("\0");
    for row in table.rows() {
        text.extend((0..table.columns().len()).flat_map(|column| ["\0", row.cell(column)]));
    }
    inventory.add(noun, &table.name(), &[("contents", Digest::of(text))]);
}

/// Adds an array that has no file.
pub fn add_array(inventory: &mut Inventory, noun: &str, array: &Array) -> Result<()> {
    const AT_ONCE: usize = 1 << 16;
    let count = array.shape().iter().product();
    let mut all = format!("{:?}", array.shape());
    for start in (0..count).step_by(AT_ONCE) {
        let mut values = Vec::new();
        array.read(start..count.min(start + AT_ONCE), &mut values)?;
        let bytes = Vec::from_iter(values.into_iter().flat_map(f64::to_le_bytes));
        all += &format!("{:?}", Digest::of(bytes));
    }
    let name = array.path().display().to_string();
    inventory.add(noun, &name, &[("contents", Digest::of(all))]);
    Ok(())
}
