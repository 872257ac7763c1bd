//! The flags that every application has.

use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use refrain_train::{Error, Overrides, Run};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::hardware::{HardwareFlags, MOST_THREADS, machines_threads};
use crate::program::Held;

/// The arguments of `train`.
#[derive(Args, Clone, Debug)]
pub struct TrainFlags {
    /// Training data [default: a synthetic sample that is built in]
    #[arg(value_name = "DATA")]
    data: Vec<PathBuf>,
    /// Validation data [default: a seeded part of the training data]
    #[arg(long, value_name = "DATA")]
    valid: Option<PathBuf>,
    /// A new or empty folder for the results [default: a new one in ./runs]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Go on with the run in --out, or else the last that had none, with its data and settings
    #[arg(long)]
    resume: bool,
    /// Start from this run folder or model file, or from PyTorch's weights
    #[arg(long, value_name = "WEIGHTS")]
    init: Option<PathBuf>,
    /// Keep the parameters whose names begin with these as they are: a layer as --profile names it, or its start
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',')]
    freeze: Option<Vec<String>>,
    /// Show the time of each layer at the end
    #[arg(long)]
    profile: bool,
    /// Settings in the form of a run's config.toml. Flags override them
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// Passes over the training data
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// Stop after this many epochs without a better model; 0 never does
    #[arg(long, value_name = "N")]
    patience: Option<u32>,
    /// Stop once the best model's held-out score is this good, as in loss=0.1
    #[arg(long, value_name = "SCORE=X")]
    stop_at: Option<String>,
    /// Examples in a batch
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    /// Batches whose gradients add up to one step
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    accumulate: Option<u32>,
    /// Validate and save the mean of the weights of about this many epochs
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    average: Option<u32>,
    /// How the learning rate falls
    #[arg(long, value_parser = ["cosine", "step", "plateau", "constant"])]
    schedule: Option<String>,
    /// bf16 rounds the factors of training's products, which is faster on a CPU with AMX or AVX512-BF16 [default: f32]
    #[arg(long, value_parser = ["f32", "bf16"])]
    precision: Option<String>,
    /// The highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    lr: Option<f64>,
    /// Units of each layer in each direction
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    hidden: Option<u32>,
    /// Recurrent layers
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=32))]
    layers: Option<u32>,
    /// Train this many networks side by side, and average their outputs
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=16))]
    members: Option<u32>,
    /// Also cross-validate in this many parts
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(2..))]
    folds: Option<u32>,
    /// The seed of every random choice
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(0..))]
    seed: Option<i64>,
}

/// Parses a flag's finite number above 0.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value > 0.0)
        .ok_or("expected a number above 0")
}

impl TrainFlags {
    /// The threads that the config file or the resumed run asks for. `S` is as in
    /// [`open`](Self::open), which reports any fault in those files.
    fn threads<S: Serialize + DeserializeOwned + Default>(&self, application: &str) -> Option<u16> {
        let recorded = || Run::config_of(&self.folder(application));
        let configs = [self.config.clone(), self.resume.then(recorded)];
        let threads = |config: &PathBuf| Overrides::read::<S>(config).ok()?.run().ok()?.threads;
        let mut files = configs.iter().flatten().filter(|config| config.is_file());
        Some(files.find_map(threads)?.get())
    }

    /// Locks the run's folder, and returns the settings `S` that the user gave: those of a
    /// resumed run, then the config file's, then these flags, and then the application's own, which
    /// `adjust` sets. Each overrides the one before.
    pub fn open<S: Serialize + DeserializeOwned + Default>(
        &self,
        application: &str,
        adjust: impl FnOnce(&mut Overrides),
    ) -> Result<(Run, Overrides), Error> {
        self.open_with::<S>(application, &Held::default(), adjust)
    }

    /// The same where the data may be `held` in memory.
    #[doc(hidden)]
    pub fn open_with<S: Serialize + DeserializeOwned + Default>(
        &self,
        application: &str,
        held: &Held,
        adjust: impl FnOnce(&mut Overrides),
    ) -> Result<(Run, Overrides), Error> {
        let has_data = !self.data.is_empty() || held.data.contains_key("data");
        let config = self.config.as_deref().map(Overrides::read::<S>);
        let config = config.transpose()?;
        let folder = self.folder(application);
        let run = match self.resume {
            true if !has_data && config.is_none() && !Run::exists(&folder) => {
                return Err(Error::NoRun(folder));
            }
            true => Run::resume(folder, application)?,
            false => Run::create(folder, application)?,
        };
        let mut overrides = run.recorded::<S>()?;
        overrides.extend(&config.unwrap_or_default());
        overrides.set_paths("run", "data", &self.data);
        overrides.set_path("run", "valid", self.valid.as_deref());
        overrides.set_path("run", "init", self.init.as_deref());
        overrides.set("run", "threads", u32::try_from(machines_threads()).ok());
        overrides.set("train", "epochs", self.epochs);
        overrides.set("train", "patience", self.patience);
        overrides.set("train", "stop_at", self.stop_at.as_deref());
        overrides.set("train", "batch_size", self.batch_size);
        overrides.set("train", "accumulate", self.accumulate);
        overrides.set("train", "average", self.average);
        overrides.set("train", "schedule", self.schedule.as_deref());
        overrides.set("train", "precision", self.precision.as_deref());
        overrides.set("train", "lr", self.lr);
        overrides.set("train", "seed", self.seed);
        let prefixes = self.freeze.as_ref().map(|all| {
            let trimmed = all.iter().map(|prefix| prefix.trim());
            trimmed.filter(|prefix| !prefix.is_empty())
        });
        overrides.set("train", "freeze", prefixes.map(Vec::from_iter));
        overrides.set("model", "hidden", self.hidden);
        overrides.set("model", "layers", self.layers);
        overrides.set("model", "members", self.members);
        let section = if application == "tagger" {
            "tagging"
        } else {
            "split"
        };
        overrides.set(section, "folds", self.folds);
        adjust(&mut overrides);
        run.sketch(&overrides)?;
        Ok((run.profile(self.profile), overrides))
    }

    /// `--out`, or else one of `runs/NAME`, `runs/NAME-2` and so on: the last to resume, and
    /// otherwise the one after it.
    fn folder(&self, name: &str) -> PathBuf {
        let runs = Path::new("runs");
        let number_of =
            |entry: std::fs::DirEntry| match entry.file_name().to_str()?.strip_prefix(name)? {
                "" => Some(1),
                rest => rest.strip_prefix('-')?.parse::<u16>().ok().map(u32::from),
            };
        self.out.clone().unwrap_or_else(|| {
            let entries = runs.read_dir().into_iter().flatten().flatten();
            let last = entries.filter_map(number_of).max();
            match last.unwrap_or(0) + u32::from(!self.resume) {
                0 | 1 => runs.join(name),
                number => runs.join(format!("{name}-{number}")),
            }
        })
    }
}

impl HardwareFlags {
    /// The same for a command that may be `train`. That joins the other processes under `mpirun`,
    /// and takes the threads of its config file or resumed run. `S` is as in [`TrainFlags::open`].
    #[must_use]
    pub fn for_training<S: Serialize + DeserializeOwned + Default>(
        self,
        train: Option<&TrainFlags>,
        application: &str,
    ) -> Self {
        let recorded = train.and_then(|train| train.threads::<S>(application));
        Self {
            recorded: recorded.map(|count| count.min(MOST_THREADS).into()),
            trains: train.is_some(),
            ..self
        }
    }
}
