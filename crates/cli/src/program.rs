//! An application's commands, which a shell or another language may call.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use refrain_data::{Array, Readable, Table};
use refrain_train::Progress;

use crate::HardwareFlags;
use crate::arguments::set_arguments;

/// The flags of an application, and the work that they ask for.
pub trait Program: clap::Parser + Send {
    /// What to compute on.
    fn hardware(&self) -> HardwareFlags;

    /// Does the work.
    fn execute(self, held: Held, progress: &dyn Progress) -> Result<()>;
}

/// The whole of a binary, given its name and its arguments.
pub fn main<P: Program>(arguments: Vec<OsString>) -> ExitCode {
    let flags = P::parse_from(&arguments);
    set_arguments(arguments);
    crate::run(flags.hardware(), |progress| {
        flags.execute(Held::default(), progress)
    })
}

/// One file, or what stands for it in memory.
pub enum Given {
    /// A file or a folder.
    File(PathBuf),
    /// A table. A manifest may have the samples and the rate of each row's recording.
    Table(Box<Table>, Vec<(Vec<f32>, u32)>),
    /// An array of numbers.
    Array(Array),
}

impl Readable for Given {
    fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Table(table, _) => Readable::path(&**table),
            Self::Array(array) => array.path(),
        }
    }

    fn table(&self) -> Option<&Table> {
        match self {
            Self::Table(table, _) => Some(table),
            _ => None,
        }
    }
}

impl Given {
    /// The paths and the tables of `all`, which must be of one of these kinds.
    pub fn divide(all: Vec<Self>) -> Result<(Vec<PathBuf>, Vec<Table>)> {
        let (mut paths, mut tables) = (Vec::new(), Vec::new());
        for given in all {
            match given {
                Self::File(path) if tables.is_empty() => paths.push(path),
                Self::Table(table, _) if paths.is_empty() => tables.push(*table),
                other => bail!("{}: give either paths or tables", other.path().display()),
            }
        }
        Ok((paths, tables))
    }
}

/// What the caller has in memory, in place of the files that the flags name.
#[derive(Default)]
pub struct Held {
    /// The model, if it is open already.
    pub model: Option<Arc<dyn Any + Send + Sync>>,
    /// The data of each argument, by its name.
    pub data: BTreeMap<String, Vec<Given>>,
}

impl Held {
    /// The model, or else that of `run`.
    pub fn open<M: Any + Send + Sync>(
        &self,
        run: &Path,
        open: fn(&Path) -> refrain_recipes_core::Result<M>,
    ) -> Result<Arc<M>> {
        match self.model.clone().map(Arc::downcast) {
            Some(Ok(model)) => Ok(model),
            _ => Ok(Arc::new(open(run)?)),
        }
    }

    /// The data of the argument `name`, or else its `paths`.
    pub fn take(&mut self, name: &str, paths: &[PathBuf]) -> Vec<Given> {
        let files = || paths.iter().cloned().map(Given::File).collect();
        self.data.remove(name).unwrap_or_else(files)
    }
}
