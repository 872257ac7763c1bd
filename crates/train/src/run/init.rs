//! The model that a run starts from.

use std::path::PathBuf;

use refrain_store::{Cause, ModelFile, read_weights, write_atomically};
use serde::de::IgnoredAny;

use super::folder::INIT;
use super::{Digest, Run};
use crate::{Error, Overrides};

impl Run {
    /// The file to start from, if `run.init` names one: a model, or bare weights.
    ///
    /// A run keeps its own copy, which its `config.toml` names. So it can be resumed and repeated
    /// after the original has been trained further or deleted.
    pub fn initial_model(&mut self, overrides: &Overrides) -> Result<Option<PathBuf>, Error> {
        let (given, copy) = (overrides.run()?.init, self.path().join(INIT));
        let read =
            |path: &PathBuf| std::fs::read(path).map_err(|error| Cause::Read(error).at(path));
        let Some(saved) = self.saved.as_ref().map(|saved| saved.init) else {
            let Some(given) = given else { return Ok(None) };
            let source = Self::existing_model(&given)?;
            match ModelFile::<IgnoredAny>::read(&source, &self.application) {
                Err(error) if matches!(error.cause, Cause::Bare(_)) => drop(read_weights(&source)?),
                model => drop(model?),
            }
            let bytes = read(&source)?;
            self.init = Some(Digest::of(&bytes));
            if !self.ranks.is_first() {
                return Ok(Some(source));
            }
            write_atomically(&copy, &bytes)?;
            return Ok(Some(copy));
        };

        let Some(saved) = saved else {
            let Some(given) = given else { return Ok(None) };
            let change = format!("run.init was not set, and is now {}", given.display());
            return Err(self.changed(vec![change]));
        };
        if Digest::of(read(&copy)?) != saved {
            let copy = copy.display();
            let change = format!("{copy} is not the model that the run started from");
            return Err(self.changed(vec![change]));
        }
        if let Some(given) = given
            && Digest::of_file(&Self::model_of(&given)).is_ok_and(|digest| digest != saved)
        {
            self.remarks.push(format!(
                "{} is no longer the model that this run started from, and is not used",
                given.display()
            ));
        }
        Ok(Some(copy))
    }
}
