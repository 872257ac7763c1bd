//! What a reader of tables takes.

use std::path::Path;

use crate::Table;

/// The path of a file, or a [`Table`] in memory.
pub trait Readable {
    /// The file, or the name that stands for the table in messages.
    fn path(&self) -> &Path;

    /// The table, if there is no file.
    fn table(&self) -> Option<&Table> {
        None
    }
}

impl<P: AsRef<Path> + ?Sized> Readable for P {
    fn path(&self) -> &Path {
        self.as_ref()
    }
}

impl Readable for Table {
    fn path(&self) -> &Path {
        &self.header().location().path
    }

    fn table(&self) -> Option<&Table> {
        Some(self)
    }
}
