//! The flags that every application has.

use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use refrain_train::{Error, Overrides};
use serde::de::DeserializeOwned;

/// `--threads`.
#[derive(Args, Clone, Copy, Debug)]
pub struct Threads {
    /// Threads to compute with [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    /// The number that the user gave.
    pub fn count(self) -> Option<usize> {
        self.threads.map(usize::from)
    }
}

/// The arguments of `train`.
#[derive(Args, Clone, Debug)]
pub struct TrainFlags {
    /// Training data [default: a synthetic sample that is built in]
    #[arg(value_name = "DATA")]
    pub data: Vec<PathBuf>,
    /// Validation data [default: a seeded part of the training data]
    #[arg(long, value_name = "DATA")]
    pub valid: Option<PathBuf>,
    /// A new or empty folder for the results [default: a new one in ./runs]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Settings in the form of a run's config.toml. Flags override them
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// Passes over the training data
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// Examples in a step
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    /// The highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    lr: Option<f64>,
    /// Units of each layer in each direction
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    hidden: Option<u32>,
    /// Recurrent layers
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=32))]
    layers: Option<u32>,
    /// The seed of every random choice
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(0..))]
    seed: Option<i64>,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value > 0.0)
        .ok_or("expected a number above 0")
}

impl TrainFlags {
    /// The config file, which holds settings `S`, with these flags laid over it.
    pub fn overrides<S: DeserializeOwned>(&self) -> Result<Overrides, Error> {
        let mut overrides = self
            .config
            .as_deref()
            .map(Overrides::read::<S>)
            .transpose()?
            .unwrap_or_default();
        overrides.set("train", "epochs", self.epochs);
        overrides.set("train", "batch_size", self.batch_size);
        overrides.set("train", "lr", self.lr);
        overrides.set("train", "seed", self.seed);
        overrides.set("model", "hidden", self.hidden);
        overrides.set("model", "layers", self.layers);
        Ok(overrides)
    }

    /// `--out`, or else the first of `runs/NAME`, `runs/NAME-2` and so on that does not exist.
    pub fn run_folder(&self, name: &str) -> PathBuf {
        let (mut folder, mut number) = (Path::new("runs").join(name), 1);
        while self.out.is_none() && folder.exists() {
            number += 1;
            folder.set_file_name(format!("{name}-{number}"));
        }
        self.out.clone().unwrap_or(folder)
    }
}
