//! The folder in which a run keeps its results.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{EpochRecord, Error};

const MODEL: &str = "model.safetensors";
const CONFIG: &str = "config.toml";
const METRICS: &str = "metrics.jsonl";

/// A folder with `model.safetensors`, `config.toml` and `metrics.jsonl`.
#[derive(Debug)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    /// Fails if [`create`](Self::create) would refuse `path`, so that a program can say so before
    /// it spends time on the data.
    pub fn check_free(path: &Path) -> Result<(), Error> {
        match fs::read_dir(path).map(|mut entries| entries.next()) {
            Ok(None) => Ok(()),
            Ok(Some(_)) => Err(Error::Occupied(path.to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(Error::writing(path)(error)),
        }
    }

    /// Starts a run in a new or empty folder, and records its settings there.
    pub fn create(path: &Path, settings: &impl Serialize) -> Result<Self, Error> {
        let text = toml::to_string(settings).map_err(|error| Error::Settings(error.to_string()))?;
        Self::check_free(path)?;
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        // Of two programs that both found the folder empty, only one can create this file.
        let config = path.join(CONFIG);
        match File::create_new(&config).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => Ok(Self(path.to_owned())),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Occupied(path.to_owned()))
            }
            Err(error) => Err(Error::writing(&config)(error)),
        }
    }

    /// The model file of `run`, which is a run folder or that file itself.
    pub fn model_of(run: &Path) -> PathBuf {
        if run.is_dir() {
            run.join(MODEL)
        } else {
            run.to_owned()
        }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves the folder free again if the run has no result, so that a corrected one can use it.
    pub(crate) fn abandon(&self) {
        if !self.0.join(MODEL).exists() {
            // The error that ended the run is the one to report.
            let _ = fs::remove_file(self.0.join(CONFIG));
        }
    }

    pub(crate) fn log(&self, record: &EpochRecord) -> Result<(), Error> {
        let path = self.0.join(METRICS);
        let append = || {
            let line = serde_json::to_string(record)? + "\n";
            File::options()
                .create(true)
                .append(true)
                .open(&path)?
                .write_all(line.as_bytes())
        };
        append().map_err(Error::writing(&path))
    }
}
