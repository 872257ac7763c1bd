//! Claiming a run's folder, and the names in it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{Error, Ranks};

pub(crate) const MODEL: &str = "model.safetensors";
pub(crate) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(crate) const INIT: &str = "init.safetensors";
pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const STEPS: &str = "steps.csv";
pub(crate) const WARNINGS: &str = "warnings.jsonl";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const EVENTS: &str = "events.out.tfevents.";
const LOCK: &str = ".refrain.lock";

/// A folder that no other trainer can use while this lives. The system holds the lock, so it
/// ends with the process, however that ends.
#[derive(Debug)]
pub(crate) struct Folder {
    pub path: PathBuf,
    /// `None` on a rank that only reads the folder.
    lock: Option<File>,
    /// Why the lock is only a file, on a file system that has no locks.
    pub unlocked: Option<std::io::Error>,
    /// Whether there is anything to lose. If not, dropping leaves the place as it was found.
    pub keep: bool,
    made: bool,
    /// What was there before, beside the lock.
    found: Vec<String>,
}

fn names(path: &Path) -> Result<Vec<String>, Error> {
    let list = || -> std::io::Result<_> {
        fs::read_dir(path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    };
    match list() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(Error::writing(path)),
    }
}

fn stem(name: &str) -> &str {
    name.strip_suffix(".partial").unwrap_or(name)
}

/// Whether the trainer writes a file of this name.
pub(crate) fn is_own(name: &str) -> bool {
    let own = [
        MODEL, CHECKPOINT, CONFIG, INIT, METRICS, STEPS, WARNINGS, REPORT, LOCK,
    ];
    own.contains(&stem(name)) || name.starts_with(EVENTS)
}

impl Folder {
    /// The first rank claims its `path`. The others take that one, whatever their own, to read it.
    pub fn share(path: &Path, resume: bool, ranks: Ranks) -> Result<Self, Error> {
        let claim = || Self::claim(path, resume);
        let claimed = ranks.is_first().then(claim).transpose()?;
        let told = ranks.gather(claimed.as_ref().map(|own| (own.path.clone(), own.keep)))?;
        let (path, keep) = told.into_iter().flatten().next().unwrap_or_default();
        Ok(claimed.unwrap_or_else(|| Self {
            path,
            lock: None,
            unlocked: None,
            keep,
            made: false,
            found: Vec::new(),
        }))
    }

    /// Takes a folder that is new, is empty, or has what a trainer left before its first
    /// checkpoint. To `resume`, it may have a checkpoint too.
    fn claim(path: &Path, resume: bool) -> Result<Self, Error> {
        let (made, found) = (!path.exists(), names(path)?);
        let has = |names: &[String], wanted| names.iter().any(|name| name == wanted);
        if !(found.is_empty() || has(&found, LOCK) || has(&found, CHECKPOINT)) {
            return Err(Error::Occupied(path.to_owned()));
        }
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        let lock_path = path.join(LOCK);
        let lock = File::options().create(true).append(true).open(&lock_path);
        let lock = lock.map_err(Error::writing(&lock_path))?;
        let unlocked = match lock.try_lock() {
            Ok(()) => None,
            Err(TryLockError::WouldBlock) => return Err(Error::Locked(path.to_owned())),
            Err(TryLockError::Error(error)) => Some(error),
        };

        // Only now can nobody else change what is there.
        let mut found = names(path)?;
        found.retain(|name| name != LOCK);
        let is_run = has(&found, CHECKPOINT);
        if is_run && !resume {
            return Err(Error::Exists(path.to_owned()));
        }
        let is_left_over = |name: &String| [CONFIG, INIT, CHECKPOINT].contains(&stem(name));
        if !is_run && !found.iter().all(is_left_over) {
            return Err(Error::Occupied(path.to_owned()));
        }
        Ok(Self {
            path: path.to_owned(),
            lock: Some(lock),
            unlocked,
            keep: is_run,
            made,
            found,
        })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let Some(lock) = &self.lock else { return };
        // The error that ended the run is the one to report, so these have none.
        if !self.keep {
            let mut names = names(&self.path).unwrap_or_default();
            names.retain(|name| is_own(name) && ![MODEL, LOCK].contains(&stem(name)));
            names.retain(|name| !self.found.contains(name));
            names.extend(self.found.is_empty().then(|| LOCK.to_owned()));
            for name in names {
                let _ = fs::remove_file(self.path.join(name));
            }
            if self.made {
                let _ = fs::remove_dir(&self.path);
            }
        }
        // Closing would not do, while a child that another thread has just forked has a copy.
        let _ = lock.unlock();
    }
}
