//! Settings from a file and from flags, laid over defaults that fit the data.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{PLACES, RUN, RunSettings, suggestion};
use crate::Error;

/// The settings that the user gave, in sections as in `config.toml`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(pub(crate) Table);

impl Overrides {
    /// Reads a TOML file of settings `S`, whose every field has a default. An unknown key or a
    /// value of the wrong type is an error that shows its line and suggests a correction. The
    /// paths in `[run]`, and in `[files]` if the application has such a section, are taken from
    /// the file's folder.
    pub fn read<S: Serialize + DeserializeOwned + Default>(path: &Path) -> Result<Self, Error> {
        let text = refrain_data::read_text(path)?;
        let text = refrain_data::lines(&text).collect::<Vec<_>>().join("\n");
        let checked = toml::from_str::<S>(&text).and_then(|_| text.parse());
        let mut table: Table = checked.map_err(|error| {
            let defaults = Table::try_from(S::default()).unwrap_or_default();
            let question = suggestion::for_message(error.message(), &defaults).unwrap_or_default();
            let error = error.to_string();
            let message = format!("{}: {}\n{question}", path.display(), error.trim_end());
            Error::Settings(message.trim_end().to_owned())
        })?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for section in PLACES {
            if let Some(Value::Table(paths)) = table.get_mut(section) {
                for (_, value) in paths {
                    anchor(value, folder);
                }
            }
        }
        Ok(Self(table))
    }

    /// Sets `section.key`, if there is a value.
    pub fn set(&mut self, section: &str, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let entry = Table::from_iter([(key.to_owned(), value.into())]);
            let over = Table::from_iter([(section.to_owned(), entry.into())]);
            merge(&mut self.0, &over);
        }
    }

    /// Sets a key of `run` or `files` to a path, if there is one. It is made absolute, so that a run's
    /// `config.toml` serves from any folder.
    pub fn set_path(&mut self, section: &str, key: &str, path: Option<&Path>) {
        self.set(section, key, path.map(absolute));
    }

    /// The same for a list of paths, if there are any.
    pub fn set_paths(&mut self, section: &str, key: &str, paths: &[impl AsRef<Path>]) {
        let paths: Vec<String> = paths.iter().map(|path| absolute(path.as_ref())).collect();
        self.set(section, key, (!paths.is_empty()).then_some(paths));
    }

    /// Lays `later` over these.
    pub fn extend(&mut self, later: &Self) {
        merge(&mut self.0, &later.0);
    }

    /// The `[run]` section, which an application needs before it can fit its defaults.
    pub fn run(&self) -> Result<RunSettings, Error> {
        let section = self.0.get(RUN).and_then(Value::as_table);
        settings_of(section.cloned().unwrap_or_default())
    }

    /// `defaults` with these settings in place of theirs.
    pub fn apply<S: Serialize + DeserializeOwned>(&self, defaults: &S) -> Result<S, Error> {
        let mut settings = table_of(defaults)?;
        merge(&mut settings, &self.0);
        settings_of(settings)
    }
}

pub(crate) fn table_of(settings: &impl Serialize) -> Result<Table, Error> {
    Table::try_from(settings).map_err(|error| Error::Settings(error.to_string()))
}

pub(crate) fn settings_of<S: DeserializeOwned>(table: Table) -> Result<S, Error> {
    table.try_into().map_err(|error: toml::de::Error| {
        Error::Settings(error.to_string().trim_end().replace('\n', " "))
    })
}

fn absolute(path: &Path) -> String {
    let absolute = std::path::absolute(path);
    absolute.as_deref().unwrap_or(path).display().to_string()
}

fn anchor(value: &mut Value, folder: &Path) {
    match value {
        Value::String(path) => *path = absolute(&folder.join(&path)),
        Value::Array(values) => values.iter_mut().for_each(|value| anchor(value, folder)),
        _ => (),
    }
}

fn merge(base: &mut Table, over: &Table) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => merge(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TrainSettings;

    #[derive(Debug, Default, Serialize, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Settings {
        run: RunSettings,
        train: TrainSettings,
    }

    #[test]
    fn flags_beat_the_file_and_the_file_beats_the_defaults() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.toml");
        std::fs::write(
            &path,
            "\u{feff}[train]\r\nepochs = 3\r\nlr = 1\r\n[run]\r\ndata = ['a.csv']",
        )
        .unwrap();
        let mut overrides = Overrides::read::<Settings>(&path).unwrap();
        overrides.set("train", "epochs", Some(4));
        overrides.set("train", "seed", None::<i64>);
        let mut defaults = Settings::default();
        defaults.train.seed = 9;
        let Settings { run, train } = overrides.apply(&defaults).unwrap();
        assert_eq!(
            train,
            TrainSettings {
                epochs: 4,
                lr: 1.0,
                ..defaults.train
            }
        );
        assert_eq!(run.data, [folder.path().join("a.csv")]);
    }

    #[test]
    fn a_misspelt_name_gets_its_line_and_a_suggestion() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.toml");
        for (text, suggestion) in [
            ("[train]\nepocs = 3", Some("`epochs`?")),
            ("[train]\nnum_epochs = 3", Some("`epochs`?")),
            ("[train]\nBatch-Size = 3", Some("`batch_size`?")),
            ("[train]\nlearning_rate = 3", Some("`lr`?")),
            ("[train]\nschedule = 'plato'", Some("`plateau`?")),
            ("\n[training]", Some("`train`?")),
            ("\nepochs = 3", Some("`epochs` under [train]?")),
            ("[run]\npatiense = 3", Some("`patience` under [train]?")),
            ("[train]\nmomentum = 3", None),
        ] {
            std::fs::write(&path, text).unwrap();
            let message = Overrides::read::<Settings>(&path).unwrap_err().to_string();
            assert!(
                message.contains("config.toml") && message.contains("line 2"),
                "{message}"
            );
            assert_eq!(
                message.split_once("did you mean ").map(|(_, name)| name),
                suggestion,
                "{text}"
            );
        }
    }
}
