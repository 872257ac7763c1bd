//! All that a run needs to go on, in its file.

use std::collections::BTreeMap;
use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{Device, Tensor};
use refrain_store::{Cause, Kind, TensorFile};
use serde::{Deserialize, Serialize};
use toml::Table;

use super::inventory::Digest;
use crate::Error;
use crate::run_state::RunState;

pub(crate) type Tensors = BTreeMap<String, Tensor>;

/// What changes as a run goes.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub standing: RunState,
    pub weights: Tensors,
    /// The trainable weights of the best epoch.
    pub best: Tensors,
    /// Their mean over the last epochs, if the run averages them.
    pub average: Tensors,
    pub optimizer: Tensors,
    pub carried: Tensors,
}

/// It holds no times and no paths, so equal runs have equal files.
#[derive(Debug, Default)]
pub(super) struct Checkpoint {
    pub settings: Table,
    pub threads: usize,
    pub ranks: usize,
    /// That of the model that the run started from.
    pub init: Option<Digest>,
    pub data: Tensors,
    pub snapshot: Snapshot,
    pub lacks_digest: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    /// As TOML, which unlike JSON has `inf`.
    settings: String,
    threads: usize,
    ranks: usize,
    init: Option<Digest>,
    standing: RunState,
}

/// The error for a checkpoint whose parts do not fit together.
pub(super) fn damaged(path: &Path, what: impl ToString) -> Error {
    let cause = Cause::Damaged(Kind::Checkpoint, what.to_string());
    cause.at(path).into()
}

impl Checkpoint {
    /// The tensors, by the first part of their names in the file.
    fn groups(&mut self) -> [(&'static str, &mut Tensors); 6] {
        [
            ("weights.", &mut self.snapshot.weights),
            ("best.", &mut self.snapshot.best),
            ("average.", &mut self.snapshot.average),
            ("optimizer.", &mut self.snapshot.optimizer),
            ("carried.", &mut self.snapshot.carried),
            ("data.", &mut self.data),
        ]
    }

    pub fn write(mut self, path: &Path, application: &str) -> Result<(), Error> {
        let mut tensors = Tensors::new();
        for (prefix, group) in self.groups() {
            for (name, tensor) in group {
                tensors.insert(format!("{prefix}{name}"), tensor.to_device(&Device::Cpu)?);
            }
        }
        let state = State {
            settings: self.settings.to_string(),
            threads: self.threads,
            ranks: self.ranks,
            init: self.init,
            standing: self.snapshot.standing,
        };
        Ok(TensorFile { state, tensors }.write(Kind::Checkpoint, path, application)?)
    }

    pub fn read(path: &Path, application: &str) -> Result<Self, Error> {
        let file = TensorFile::<State, _>::read(Kind::Checkpoint, path, application, |view| {
            view.load(&Device::Cpu)
        });
        let (TensorFile { state, tensors }, has_digest) = file?;
        if !state.standing.is_possible() {
            let what = "its position is not one that a run can reach";
            return Err(damaged(path, what));
        }
        let settings = state.settings.parse();
        let mut checkpoint = Self {
            settings: settings.map_err(|error| damaged(path, error))?,
            threads: state.threads,
            ranks: state.ranks,
            init: state.init,
            lacks_digest: !has_digest,
            ..Self::default()
        };
        checkpoint.snapshot.standing = state.standing;
        for (name, tensor) in tensors {
            let mut groups = checkpoint.groups().into_iter();
            let place =
                groups.find_map(|(prefix, group)| Some((group, name.strip_prefix(prefix)?)));
            let (group, rest) =
                place.ok_or_else(|| damaged(path, format!("{name} is not part of a run")))?;
            group.insert(rest.to_owned(), tensor);
        }
        Ok(checkpoint)
    }
}
