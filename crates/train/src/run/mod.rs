//! A run: its folder, its settings and its checkpoint.

mod changes;
mod checkpoint;
pub(crate) mod folder;
mod init;
mod inventory;

use std::path::{Path, PathBuf};
use std::time::Instant;

use candle_core::DType;
use refrain_store::{ModelFile, write_atomically};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use toml::Table;

pub use changes::differences;
pub(crate) use changes::flatten;
pub(crate) use checkpoint::{Snapshot, Tensors};
pub use inventory::{Digest, Inventory};

use crate::settings::{PLACES, RUN, TRAIN, table_of};
use crate::{Error, Overrides, Progress, Ranks, Task, TrainSettings};
use checkpoint::Checkpoint;
use folder::{CHECKPOINT, CONFIG, Folder, INIT, MODEL};

/// The locked folder of a run that is about to be [trained](crate::train).
///
/// If it is dropped before any step was saved, as on bad data, the folder is left free again.
/// On several [`Ranks`], each makes the same calls, and the first alone writes.
#[derive(Debug)]
pub struct Run {
    folder: Folder,
    application: String,
    resuming: bool,
    /// Whether the checkpoint that is resumed has no digest.
    lacks_digest: bool,
    saved: Option<Checkpoint>,
    pub(crate) settings: Table,
    data: Tensors,
    init: Option<Digest>,
    /// Warnings that wait for training to begin.
    remarks: Vec<String>,
    pub(crate) threads: usize,
    pub(crate) ranks: Ranks,
    pub(crate) profile: bool,
    pub(crate) opened: Instant,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct TrainSection {
    train: TrainSettings,
}

impl Run {
    /// Starts a run of `application` in a new or empty folder.
    pub fn create(folder: impl AsRef<Path>, application: &str) -> Result<Self, Error> {
        Self::open(folder.as_ref(), application, false)
    }

    /// Goes on with the run in `folder`. Where none was saved yet, it starts one, so that the same
    /// command serves a job however early it was killed.
    pub fn resume(folder: impl AsRef<Path>, application: &str) -> Result<Self, Error> {
        Self::open(folder.as_ref(), application, true)
    }

    fn open(path: &Path, application: &str, resuming: bool) -> Result<Self, Error> {
        let (opened, ranks) = (Instant::now(), Ranks::current());
        let folder = Folder::share(path, resuming, ranks)?;
        let read = || Checkpoint::read(&folder.path.join(CHECKPOINT), application);
        let saved = folder.keep.then(read).transpose()?;
        Ok(Self {
            init: saved.as_ref().and_then(|saved| saved.init),
            lacks_digest: saved.as_ref().is_some_and(|saved| saved.lacks_digest),
            remarks: Vec::new(),
            saved,
            folder,
            application: application.to_owned(),
            resuming,
            settings: Table::new(),
            data: Tensors::new(),
            threads: refrain_tensor::fused::engine()?.threads(),
            ranks,
            profile: false,
            opened,
        })
    }

    /// Whether to break the time down by layer.
    #[must_use]
    pub fn profile(self, profile: bool) -> Self {
        Self { profile, ..self }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    /// The model file of `run`, which is a run folder or that file itself.
    pub fn model_of(run: &Path) -> PathBuf {
        if run.is_dir() {
            run.join(MODEL)
        } else {
            run.to_owned()
        }
    }

    pub(crate) fn existing_model(run: &Path) -> Result<PathBuf, Error> {
        let path = Self::model_of(run);
        match !path.exists() && run.join(CHECKPOINT).exists() {
            true => Err(Error::Unfinished(run.to_owned())),
            false => Ok(path),
        }
    }

    /// Whether `folder` has the checkpoint or the settings of a run.
    #[doc(hidden)]
    pub fn exists(folder: &Path) -> bool {
        folder.join(CHECKPOINT).exists() || folder.join(CONFIG).exists()
    }

    /// Whether `path` is that of a file which training writes, in a folder that has a run.
    #[doc(hidden)]
    pub fn owns(path: &Path) -> bool {
        let is_there = |name| path.with_file_name(name).exists();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        folder::is_own(&name) && (is_there(CHECKPOINT) || is_there(MODEL))
    }

    /// The config file of the run in `folder`.
    pub fn config_of(folder: &Path) -> PathBuf {
        folder.join(CONFIG)
    }

    /// The settings `S` that a resumed run had, with any edits to its `config.toml`. A new run
    /// has none.
    pub fn recorded<S: Serialize + DeserializeOwned + Default>(&self) -> Result<Overrides, Error> {
        let mut recorded = Overrides::default();
        if let Some(saved) = &self.saved {
            recorded.0 = table_of(&Overrides(saved.settings.clone()).apply(&S::default())?)?;
        }
        let config = Self::config_of(self.path());
        if self.resuming && config.exists() {
            recorded.extend(&Overrides::read::<S>(&config)?);
        }
        Ok(recorded)
    }

    /// Writes down what the user asked for, so that a new run can be resumed even if it is killed
    /// while it reads its data.
    #[doc(hidden)]
    pub fn sketch(&self, overrides: &Overrides) -> Result<(), Error> {
        // The other ranks may still be reading the file that this replaces.
        self.ranks.gather(())?;
        if self.saved.is_none() {
            self.write_config(&overrides.0)?;
        }
        Ok(())
    }

    /// Says what the run is made of: every setting, in the sections of its `config.toml`, and its
    /// data. If a resumed run had others, the error lists the changes.
    ///
    /// Without this call, a run knows the trainer's settings and the sizes of its examples.
    pub fn declare<S: Serialize + DeserializeOwned>(
        &mut self,
        settings: &S,
        data: &Inventory,
    ) -> Result<(), Error> {
        self.compare(settings, Some(data).filter(|data| !data.is_empty()))?;
        let mut declared = Overrides(table_of(settings)?);
        let has_init = self.init.is_some() && declared.0.contains_key(RUN);
        let init = has_init.then(|| self.path().join(INIT));
        declared.set_path(RUN, "init", init.as_deref());
        (self.settings, self.data) = (declared.0, data.tensors()?);
        // A saved run's file stays as it is until every check has passed.
        if self.saved.is_none() {
            self.write_config(&self.settings)?;
        }
        Ok(())
    }

    /// The last checks. Returns where a resumed run stood.
    pub(crate) fn begin(
        &mut self,
        settings: &TrainSettings,
        examples: impl FnOnce() -> Inventory,
        progress: &dyn Progress,
    ) -> Result<Option<Snapshot>, Error> {
        let train = settings.clone();
        let section = TrainSection { train };
        let examples = self.data.is_empty().then(examples);
        let mut adjusted = self.compare(&section, examples.as_ref())?;
        self.settings.extend(table_of(&section)?);
        if let Some(examples) = examples {
            self.data = examples.tensors()?;
        }

        let path = self.folder.path.display();
        if let Some(error) = &self.folder.unlocked {
            progress.warn(&format!(
                "{path} cannot be locked, so nothing keeps a second trainer out: {error}"
            ));
        }
        self.remarks.iter().for_each(|remark| progress.warn(remark));
        let Some(saved) = self.saved.take() else {
            if self.resuming {
                progress.warn(&format!(
                    "{path} has no checkpoint to resume, so training starts from the beginning"
                ));
            }
            return Ok(None);
        };
        let standing = &saved.snapshot.standing;
        let begun = standing.epochs + usize::from(standing.batches > 0);
        let epochs = settings.epochs;
        if epochs < begun {
            let message = format!("train.epochs is {epochs}, but {path} has reached epoch {begun}");
            return Err(Error::Settings(message));
        }
        let counts = [
            ("threads", saved.threads, self.threads),
            ("ranks", saved.ranks, self.ranks.count()),
        ];
        for (name, old, new) in counts.into_iter().filter(|(_, old, new)| old != new) {
            adjusted.push(format!("the number of {name} was {old}, and is now {new}"));
        }
        if !adjusted.is_empty() {
            progress.warn(&format!(
                "{}; the result may differ from that of an unbroken run",
                adjusted.join("; ")
            ));
        }
        Ok(Some(saved.snapshot))
    }

    /// Returns the changes that are allowed, or fails with all.
    fn compare<S: Serialize + DeserializeOwned>(
        &self,
        settings: &S,
        data: Option<&Inventory>,
    ) -> Result<Vec<String>, Error> {
        let Some(saved) = &self.saved else {
            return Ok(Vec::new());
        };
        let of_settings = changes::between(&saved.settings, settings)?;
        let (keys, mut changes): (Vec<_>, Vec<_>) = of_settings.into_iter().unzip();
        let adjustable = TrainSettings::ADJUSTABLE.map(|key| format!("{TRAIN}.{key}"));
        let of_data = data.map_or(Ok(Vec::new()), |data| data.changes(&saved.data));
        let of_data = of_data.map_err(|error| self.damaged(error))?;
        if of_data.is_empty() && keys.iter().all(|key| adjustable.contains(key)) {
            return Ok(changes);
        }
        changes.extend(of_data);
        Err(self.changed(changes))
    }

    pub(crate) fn changed(&self, changes: Vec<String>) -> Error {
        Error::Changed {
            folder: self.path().to_owned(),
            changes,
            has_model: self.has_model(),
        }
    }

    pub(crate) fn damaged(&self, what: impl ToString) -> Error {
        checkpoint::damaged(&self.path().join(CHECKPOINT), what)
    }

    pub(crate) fn write_config(&self, settings: &Table) -> Result<(), Error> {
        if self.ranks.is_first() {
            write_atomically(&self.path().join(CONFIG), settings.to_string().as_bytes())?;
        }
        Ok(())
    }

    pub(crate) fn has_model(&self) -> bool {
        self.path().join(MODEL).exists()
    }

    /// Fails if the folder's model has nearly these `weights` of the checkpoint. Those of another
    /// epoch differ almost everywhere, so one of the two files has been damaged. Only a checkpoint
    /// without a digest needs this.
    pub(crate) fn check_model(&self, weights: &Tensors) -> Result<(), Error> {
        let read = || ModelFile::<IgnoredAny>::read(&self.path().join(MODEL), &self.application);
        let Some(Ok(model)) = self.lacks_digest.then(read) else {
            return Ok(());
        };
        let mut changed = Vec::new();
        for (name, tensor) in weights {
            let own: Vec<f32> = tensor.flatten_all()?.to_dtype(DType::F32)?.to_vec1()?;
            let stored = model.weights.get(name).map_or(&[][..], |own| &own.values);
            let differs = |(own, stored): &(&f32, &f32)| own.to_bits() != stored.to_bits();
            let differing = own.iter().zip(stored).filter(differs).count();
            if 2 * differing > own.len() && differing > 1 {
                return Ok(());
            }
            changed.extend((differing > 0).then_some(name));
        }
        changed.first().map_or(Ok(()), |name| {
            Err(self.damaged(format!(
                "a few values of {name} differ from those in {MODEL}, which was not changed. Start a new run from that model with `run.init`, or delete it if it is the damaged one"
            )))
        })
    }

    /// Writes the model of `task`.
    pub(crate) fn save_model(&self, task: &impl Task, is_refitted: bool) -> Result<(), Error> {
        if self.ranks.is_first() {
            let path = Self::model_of(self.path());
            match is_refitted {
                true => task.save_refitted(&path)?,
                false => task.save(&path)?,
            }
        }
        Ok(())
    }

    /// Fails unless all ranks have the same settings and data, from which vocabularies and
    /// scalers follow, and start from the same place.
    pub(crate) fn check_ranks(
        &self,
        start: impl FnOnce() -> Result<Snapshot, Error>,
    ) -> Result<(), Error> {
        self.ranks.agree(|| {
            let (settings, start) = (self.settings_without_places(), start()?);
            let (mut data, mut weights) = (Vec::new(), Vec::new());
            for digests in self.data.values() {
                let digests = digests.flatten_all()?.to_vec1::<i64>()?;
                data.extend(digests.into_iter().flat_map(i64::to_le_bytes));
            }
            for tensor in start.weights.values() {
                let tensor = tensor.to_dtype(DType::F32)?;
                let values = refrain_tensor::fused::read(&tensor)?;
                weights.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }
            Ok([
                ("data", Digest::of(data)),
                ("settings", Digest::of(settings.to_string())),
                ("saved steps", Digest::of(start.standing.step.to_le_bytes())),
                ("weights", Digest::of(weights)),
            ])
        })
    }

    fn settings_without_places(&self) -> Table {
        let mut settings = self.settings.clone();
        settings.retain(|section, _| !PLACES.contains(&section));
        settings
    }

    /// Writes the checkpoint.
    pub(crate) fn save(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        if !self.ranks.is_first() {
            return Ok(());
        }
        let has_steps = snapshot.standing.step > 0;
        let checkpoint = Checkpoint {
            settings: self.settings_without_places(),
            threads: self.threads,
            ranks: self.ranks.count(),
            init: self.init,
            data: self.data.clone(),
            snapshot,
            lacks_digest: false,
        };
        checkpoint.write(&self.path().join(CHECKPOINT), &self.application)?;
        self.folder.keep |= has_steps;
        Ok(())
    }
}
